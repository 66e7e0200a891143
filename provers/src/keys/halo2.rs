//! halo2's `ParamsKZG`, as `SerdeFormat::RawBytes` writes it.
//!
//! A little-endian k, `2^k` powers of tau, their `2^k` Lagrange forms, and two points of G2. There
//! is no magic and no curve id, so only the length tells the curve.

use bucketworks_client::{Group, PointEncoding::Montgomery, Points};

use super::basis::{BasisOrder, ExpectedSums, check_lagrange, point};
use crate::{Error, PointOptions, region::Region};

pub(crate) fn read(mut file: Region, options: &PointOptions) -> Result<Points, Error> {
    let lagrange = options.section(&[("monomial", false), ("lagrange", true)], Some("monomial"))?;
    let k = file.take_u32("k")?;
    if k > 32 {
        return Err(Error::Mismatch(format!(
            "these are no halo2 parameters: their k would be {k}"
        )));
    }
    let length = |g1: Group| {
        let [g1, g2] = super::pair(g1)?.map(|group| group.point_bytes() as u64);
        Some((g1 << (k + 1)) + 2 * g2)
    };
    let curves = [Group::Bn254G1, Group::Bls12_381G1];
    let group = options.group.unwrap_or(curves[0]);
    if !curves.contains(&group) {
        return Err(Error::Mismatch(format!(
            "halo2 parameters are read in bn254-g1 or bls12-381-g1, not in {group}"
        )));
    }
    if length(group) != Some(file.len()) {
        if let Some(other) = curves.into_iter().find(|&other| length(other) == Some(file.len())) {
            return Err(Error::Mismatch(format!("wrong length for {group}; try group `{other}`")));
        }
        // Versions of halo2curves disagree on the sign bit, which would negate points silently.
        if length(group) == Some(2 * file.len()) {
            return Err(Error::Mismatch(
                "the parameters are compressed; write them with `SerdeFormat::RawBytes`".to_owned(),
            ));
        }
    }
    let monomial = file.take_points("the monomial points", 1 << k, (group, Montgomery))?;
    let basis = file.take_points("the Lagrange points", 1 << k, (group, Montgomery))?;
    file.take("the points of G2", 4, group.point_bytes())?;
    file.finish("the file")?;
    // `ParamsKZG::setup` starts with the generator, but `from_parts` takes the powers of any point.
    // Those are accepted if the Lagrange points agree with them.
    if lagrange || point(&monomial, 0)? != Some(group.generator()) {
        let sums = ExpectedSums::of(&monomial, 1 << k)?;
        check_lagrange("the points of `lagrange`", &basis, BasisOrder::Natural, &sums)?;
    }
    Ok(if lagrange { basis } else { monomial })
}
