//! The container of snarkjs's `ptau`, `zkey` and `wtns` files.
//!
//! Four magic bytes, a version and a count of sections, then for each its id, its 64-bit length and
//! its body. All are little-endian, and the sections come in any order.

use std::collections::HashMap;

use bucketworks_client::Group;
use num_bigint::BigUint;

use crate::{Error, region::Region};

/// Real files have at most some twenty.
const MAX_SECTIONS: u32 = 256;

/// The curves of snarkjs, by their G1.
const CURVES: [Group; 2] = [Group::Bn254G1, Group::Bls12_381G1];

pub(crate) struct Container {
    kind: &'static str,
    sections: HashMap<u32, Region>,
}

impl Container {
    pub(crate) fn open(mut file: Region, kind: &'static str, newest: u32) -> Result<Self, Error> {
        if file.peek(4)? != kind {
            return Err(Error::Mismatch(format!(
                "this is no {kind} file: it does not start with `{kind}`"
            )));
        }
        file.take_u32("the magic")?;
        let (version, count) = (file.take_u32("the version")?, file.take_u32("the section count")?);
        if !(1..=newest).contains(&version) {
            return Err(Error::Mismatch(format!(
                "version {version} of the {kind} format is unknown"
            )));
        }
        if count > MAX_SECTIONS {
            return Err(Error::Mismatch(format!(
                "{count} sections are more than a {kind} file has"
            )));
        }
        let mut sections = HashMap::new();
        for ordinal in 1..=count {
            let (id, length) = (file.take_u32("a section's id")?, file.take_u64("its length")?);
            let section = file.take(&format!("section {id}"), length, 1).and_then(|section| {
                let twice = || Error::Mismatch(format!("the {kind} file has section {id} twice"));
                sections.insert(id, section).is_none().then_some(()).ok_or_else(twice)
            });
            // After a wrong length, this id and length may be the bits of a scalar.
            let secret = || {
                Error::Mismatch(format!(
                    "section {ordinal} of {count} of the wtns file repeats an id, or runs past the end"
                ))
            };
            section.map_err(|error| if kind == "wtns" { secret() } else { error })?;
        }
        Ok(Self { kind, sections })
    }

    pub(crate) fn section(&self, id: u32, what: &str) -> Result<Region, Error> {
        let missing =
            || Error::Mismatch(format!("the {} file lacks section {id}, {what}", self.kind));
        self.sections.get(&id).cloned().ok_or_else(missing)
    }
}

/// A prime's size, and then the prime.
pub(crate) fn take_prime(header: &mut Region) -> Result<(usize, BigUint), Error> {
    match header.take_u32("the size of a prime")? {
        size @ 1..=96 => {
            let prime = header.take("a prime", size.into(), 1)?.read()?;
            Ok((size as usize, BigUint::from_bytes_le(&prime)))
        }
        size => Err(Error::Mismatch(format!("a prime of {size} bytes belongs to no known curve"))),
    }
}

/// The G1 of the curve whose base field the header names next.
pub(crate) fn take_curve(header: &mut Region) -> Result<Group, Error> {
    let (size, prime) = take_prime(header)?;
    let fits = |g1: &Group| g1.parameters().modulus == prime && g1.point_bytes() == 2 * size;
    let unknown = || Error::Mismatch("the file's curve is neither BN254 nor BLS12-381".to_owned());
    CURVES.into_iter().find(fits).ok_or_else(unknown)
}
