//! Powers of tau, as snarkjs keeps them.
//!
//! Section 1 has the base field and the power p. Sections 2 and 3 have `2^(p + 1) - 1` powers in G1
//! and `2^p` in G2. Once the file is prepared for phase 2, sections 12 and 13 have their Lagrange
//! forms, level K from point `2^K - 1` on.

use bucketworks_client::{PointEncoding::Montgomery, Points};

use super::basis::{BasisOrder, ExpectedSums, check_lagrange, check_powers};
use crate::{
    Error, PointOptions,
    iden3::{Container, take_curve},
    region::Region,
};

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let file = Container::open(file, "ptau", 1)?;
    let mut header = file.section(1, "the header")?;
    let (curve, power) = (take_curve(&mut header)?, header.take_u32("the power")?);
    let [g1, g2] = super::pair(curve).expect("the curves of snarkjs have pairings");
    if power > 32 {
        return Err(Error::Mismatch(format!("a power of {power} is more than the curve allows")));
    }

    let powers = |group| {
        let (id, count) = if group == g2 { (3, 1 << power) } else { (2, (2 << power) - 1) };
        let mut section = file.section(id, "the powers of tau")?;
        let points = section.take_points("the powers of tau", count, (group, Montgomery))?;
        section.finish(&format!("section {id}"))?;
        check_powers(&format!("the points of section {id}"), &points).map(|()| points)
    };

    let name = options.section.as_deref().unwrap_or_default().to_ascii_lowercase();
    let Some(level) = name.strip_prefix("lagrange-").and_then(|level| level.parse::<u32>().ok())
    else {
        let default = if options.group == Some(g2) { "tau-g2" } else { "tau-g1" };
        let group = options.section(&[("tau-g1", g1), ("tau-g2", g2)], Some(default));
        return powers(group.map_err(|error| {
            Error::Mismatch(format!("{error} and `lagrange-K`, for K from 0 to {power}"))
        })?);
    };
    // G1 has one more level, but it is made with infinity in place of the last power.
    if level > power {
        return Err(Error::Mismatch(format!(
            "there is no section {name:?}; the last is `lagrange-{power}`"
        )));
    }
    let (id, group) = if options.group == Some(g2) { (13, g2) } else { (12, g1) };
    let mut levels = file.section(id, "which `snarkjs powersoftau prepare phase2` adds")?;
    levels.take("the lower levels", (1 << level) - 1, group.point_bytes())?;
    let basis = levels.take_points(&name, 1 << level, (group, Montgomery))?;
    let sums = ExpectedSums::of(&powers(group)?, 1 << level)?;
    check_lagrange(&format!("the points of `{name}`"), &basis, BasisOrder::Natural, &sums)?;
    Ok(basis)
}
