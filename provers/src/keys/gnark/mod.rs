//! The keys of gnark and gnark-crypto. None has magic bytes or names its curve.
//!
//! `WriteTo` and `WriteRawTo` write big-endian integers, and points whose flag bits say whether they
//! are compressed. `WriteDump` writes the long lists of points as they lie in memory, which is the
//! `montgomery` encoding, and adds a marker by which its reader checks the byte order.

use bucketworks_client::{
    Check, Group,
    PointEncoding::{self, Gnark, GnarkCompressed, Montgomery},
    Points,
};
use num_bigint::BigUint;

use super::starts_well;
use crate::{Error, region::Region};

pub(crate) mod groth16;
pub(crate) mod plonk;
pub(crate) mod srs;

const DUMP_MARKER: [u8; 8] = 0xdead_beef_u64.to_le_bytes();

/// A pairing curve that we share with gnark.
#[derive(Clone, Copy)]
struct Curve {
    g1: Group,
    g2: Group,
    /// The steps of its Miller loop.
    steps: u64,
}

const CURVES: [Curve; 4] = [
    Curve { g1: Group::Bn254G1, g2: Group::Bn254G2, steps: 66 },
    Curve { g1: Group::Bls12_381G1, g2: Group::Bls12_381G2, steps: 63 },
    Curve { g1: Group::Bls12_377G1, g2: Group::Bls12_377G2, steps: 63 },
    Curve { g1: Group::Bw6_761G1, g2: Group::Bw6_761G2, steps: 189 },
];

impl Curve {
    /// Skips the precomputed lines of a KZG verifying key: two for each step and each of its two
    /// points of G2. A line is two coordinates, and is never compressed.
    fn skip_lines(self, file: &mut Region) -> Result<(), Error> {
        file.take("the pairing lines", 4 * self.steps, self.g2.point_bytes()).map(drop)
    }
}

/// The curves that fit a file which starts with the size of a domain and its inverse in the scalar
/// field, as proving keys do. Several fit only if the size is 1.
fn curves_of_domain(file: &Region) -> impl Iterator<Item = Curve> {
    let head = file.peek(8 + 48).unwrap_or_default();
    CURVES.into_iter().filter(move |curve| {
        head.get(..8 + curve.g1.scalar_bytes()).is_some_and(|head| {
            let [size, inverse] = [&head[..8], &head[8..]].map(BigUint::from_bytes_be);
            size.count_ones() == 1 && size * inverse % &curve.g1.parameters().order == 1u8.into()
        })
    })
}

/// Walks a proving key, which an error calls `what`, on the curve that its domain belongs to.
fn on_its_curve<T>(
    what: &str,
    file: &Region,
    walk: impl Fn(Region, Curve) -> Result<T, Error>,
) -> Result<T, Error> {
    let walks = curves_of_domain(file).map(|curve| {
        walk(file.clone(), curve).map_err(|error| error.reading(&format!("{what} in {}", curve.g1)))
    });
    walks.reduce(|first, next| if first.is_err() && next.is_ok() { next } else { first }).unwrap_or_else(|| {
        Err(Error::Mismatch(format!(
            "expected {what}, but the file does not start with a domain of BN254, BLS12-381, BLS12-377 or BW6-761"
        )))
    })
}

fn take_count(file: &mut Region, what: &str) -> Result<u64, Error> {
    Ok(u32::from_be_bytes(file.take_array(&format!("the count of {what}"))?).into())
}

/// The encoding of the next point, which must not be infinity.
fn next_encoding(file: &Region) -> Result<PointEncoding, Error> {
    let compressed = file.peek(1)?.first().is_some_and(|byte| byte & 0x80 != 0);
    Ok(if compressed { GnarkCompressed } else { Gnark })
}

/// A count and that many points. `Montgomery` stands for a list of a dump.
fn take_list(
    file: &mut Region,
    what: &str,
    (group, encoding): (Group, PointEncoding),
) -> Result<Points, Error> {
    let count = match encoding {
        Montgomery => file.take_u64(&format!("the count of {what}"))?,
        _ => take_count(file, what)?,
    };
    file.take_points(what, count, (group, encoding))
}

/// Takes a key's first points of G1, and returns their encoding. Checking one tells BLS12-377 from
/// BLS12-381, whose points have the same size.
fn take_first_points(
    file: &mut Region,
    what: &str,
    count: u64,
    g1: Group,
) -> Result<PointEncoding, Error> {
    let encoding = next_encoding(file)?;
    let points = file.take_points(what, count, (g1, encoding))?;
    match starts_well(&points, 1, Check::Subgroup)? {
        true => Ok(encoding),
        false => Err(Error::Mismatch("its first point is not in that group".to_owned())),
    }
}
