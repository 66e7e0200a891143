//! The proving keys of snarkjs, for Groth16 and PLONK.
//!
//! Section 1 names the protocol. Section 2 starts with both fields, the count of variables, the
//! count of public ones and the size of the domain. Points are in Montgomery form.

use bucketworks_client::{Group, PointEncoding::Montgomery, Points};

use crate::{
    Error, PointOptions,
    iden3::{Container, take_curve, take_prime},
    region::Region,
};

const GROTH16: u32 = 1;
const PLONK: u32 = 2;
const FFLONK: u32 = 10;

/// The points of a Groth16 key, by the id of their section.
#[derive(Clone, Copy)]
pub(crate) enum Query {
    Inputs = 3,
    A = 5,
    B1,
    B2,
    C,
    H,
}

pub(crate) const SECTIONS: [(&str, Query); 5] =
    [("a", Query::A), ("b1", Query::B1), ("b2", Query::B2), ("c", Query::C), ("h", Query::H)];

pub(crate) struct Zkey {
    file: Container,
    protocol: u32,
    pub(crate) groups: [Group; 2],
    pub(crate) variables: u32,
    pub(crate) public: u32,
    pub(crate) domain: u32,
    /// What follows those in the header.
    pub(crate) rest: Region,
}

impl Zkey {
    pub(crate) fn open(file: Region) -> Result<Self, Error> {
        let file = Container::open(file, "zkey", 1)?;
        let protocol = file.section(1, "the protocol")?.take_u32("the protocol")?;
        if protocol == FFLONK {
            return Err(Error::Mismatch(
                "this is an FFLONK key, not a Groth16 or a PLONK key".to_owned(),
            ));
        }
        if ![GROTH16, PLONK].contains(&protocol) {
            return Err(Error::Mismatch(format!(
                "the key's protocol, {protocol}, is neither Groth16 nor PLONK"
            )));
        }
        let mut rest = file.section(2, "the header")?;
        let g1 = take_curve(&mut rest)?;
        if take_prime(&mut rest)? != (g1.scalar_bytes(), g1.parameters().order.clone()) {
            return Err(Error::Mismatch(format!("the key's scalar field is not that of {g1}")));
        }
        let mut count = || rest.take_u32("the key's sizes");
        let (variables, public, domain) = (count()?, count()?, count()?);
        if public >= variables || !domain.is_power_of_two() {
            return Err(Error::Mismatch(format!(
                "expected fewer public inputs than variables and a domain that is a power of two, but the header has {public}, {variables} and {domain}"
            )));
        }
        let groups = super::pair(g1).expect("the curves of snarkjs have pairings");
        Ok(Self { file, protocol, groups, variables, public, domain, rest })
    }

    /// The entries of section 4, and their count. Each is three 32-bit words and a scalar.
    pub(crate) fn coefficients(&self) -> Result<(Region, u64), Error> {
        let mut section = self.file.section(4, "the coefficients")?;
        let count = section.take_u32("the count of coefficients")?.into();
        let entries =
            section.take("the coefficients", count, 12 + self.groups[0].scalar_bytes())?;
        section.finish("section 4").map(|()| (entries, count))
    }

    pub(crate) fn query(&self, query: Query) -> Result<Points, Error> {
        if self.protocol != GROTH16 {
            return Err(Error::Mismatch("this is a PLONK key, not a Groth16 key".to_owned()));
        }
        let [g1, g2] = self.groups;
        let (what, group, count) = match query {
            Query::Inputs => ("the points of the public inputs", g1, self.public + 1),
            Query::A => ("the points of `a`", g1, self.variables),
            Query::B1 => ("the points of `b1`", g1, self.variables),
            Query::B2 => ("the points of `b2`", g2, self.variables),
            Query::C => ("the points of `c`", g1, self.variables - self.public - 1),
            Query::H => ("the points of `h`", g1, self.domain),
        };
        let mut section = self.file.section(query as u32, what)?;
        let points = section.take_points(what, count.into(), (group, Montgomery))?;
        section.finish(&format!("section {}", query as u32)).map(|()| points)
    }
}

pub(crate) fn is_groth16(file: Region) -> bool {
    Zkey::open(file).is_ok_and(|key| key.protocol == GROTH16)
}

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let key = Zkey::open(file)?;
    if key.protocol == GROTH16 {
        return key.query(options.section(&SECTIONS, None)?);
    }
    options.section(&[("srs", ())], Some("srs"))?;
    let (mut section, g1) = (key.file.section(14, "the powers of tau")?, key.groups[0]);
    let count = (section.len() / g1.point_bytes() as u64).max(key.domain.into());
    let points = section.take_points("the powers of tau", count, (g1, Montgomery))?;
    section.finish("section 14")?;
    super::basis::check_powers("the points of section 14", &points).map(|()| points)
}
