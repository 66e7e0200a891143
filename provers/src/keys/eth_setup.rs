//! Ethereum's `trusted_setup.txt`.
//!
//! It has the G1 count n and the G2 count m, then n Lagrange points of G1, m monomial points of G2
//! and, except in older files, n monomial points of G1. Each is a line of compressed hex.

use bucketworks_client::{Group, PointEncoding, Points};

use crate::{
    Error, PointFile, PointOptions,
    source::Source,
    text::{self, Line},
};

/// The file is read whole. Mainnet's has 0.8 MB.
const MAX_BYTES: u64 = 1 << 28;

pub(crate) fn read(file: &Source, options: &PointOptions) -> Result<PointFile, Error> {
    if file.len() > MAX_BYTES {
        return Err(Error::Mismatch(format!("an eth-setup file may have {MAX_BYTES} bytes")));
    }
    let (content, group, section) = (file.read()?, options.group, options.section.as_deref());
    let lines: Vec<_> = text::lines(&content)?.collect();
    let [g1, g2, points @ ..] = &lines[..] else {
        return Err(Error::Mismatch("the file ends before its two counts".to_owned()));
    };
    let count = |line: &Line<'_>| {
        line.text
            .parse::<u32>()
            .map(|count| count as usize)
            .map_err(|_| line.error("expected a count of points"))
    };
    let (n, m) = (count(g1)?, count(g2)?);
    if !n.is_power_of_two() {
        return Err(g1.error("the count of G1 points is not a power of two"));
    }
    if ![n + m, 2 * n + m].contains(&points.len()) {
        return Err(Error::Mismatch(format!(
            "wrong length: the counts call for {} lines of points, but there are {}",
            2 * n + m,
            points.len()
        )));
    }

    let group = group.unwrap_or(Group::Bls12_381G1);
    let chosen: Vec<_> = match (group, section.map(str::to_ascii_lowercase).as_deref()) {
        // The file has natural order, but a blob's scalars are for the bit-reversed one.
        (Group::Bls12_381G1, None | Some("lagrange")) => (0..n)
            .map(|index| points[index.reverse_bits().unbounded_shr(usize::BITS - n.ilog2())])
            .collect(),
        (Group::Bls12_381G1, Some("monomial")) if points.len() > n + m => points[n + m..].to_vec(),
        (Group::Bls12_381G2, None | Some("monomial")) => points[n..n + m].to_vec(),
        (_, section) => {
            let (section, g1) = (
                section.unwrap_or("lagrange"),
                if points.len() > n + m { "`lagrange` and `monomial`" } else { "`lagrange`" },
            );
            return Err(Error::Mismatch(format!(
                "the file has no section {section:?} in {group}, only {g1} in bls12-381-g1 and `monomial` in bls12-381-g2"
            )));
        }
    };
    let (size, mut bytes) = (group.point_bytes() / 2, Vec::new());
    for line in &chosen {
        let point = line.hex()?;
        if point.len() != size {
            return Err(line.error(format_args!("expected a point of {} hex digits", 2 * size)));
        }
        bytes.extend(point);
    }
    let points = Points::from_bytes(group, PointEncoding::ZcashCompressed, bytes)?;
    Ok(PointFile { points, lines: chosen.into_iter().map(Line::number).collect() })
}
