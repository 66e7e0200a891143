//! gnark's `groth16.ProvingKey`.
//!
//! `WriteTo` and `WriteRawTo` write the domain; alpha, beta and delta in G1; the lists A, B, Z and K;
//! beta and delta in G2; the list B of G2; the wires; and two lists for each commitment. `WriteDump`
//! starts with its marker, and moves all the lists to the end, in the same order.

use bucketworks_client::{PointEncoding::Montgomery, Points};
use num_bigint::BigUint;

use super::{
    Curve, DUMP_MARKER, curves_of_domain, on_its_curve, take_count, take_first_points, take_list,
};
use crate::{Error, PointFormat, PointOptions, region::Region};

/// Each with its place among the lists.
pub(crate) const SECTIONS: [(&str, usize); 5] =
    [("a", 0), ("b1", 1), ("b2", 4), ("k", 3), ("z", 2)];

/// Each takes two reads to skip. Real circuits have a few.
const MAX_COMMITMENTS: u64 = 1 << 16;

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let (file, dump) = after_marker(file);
    let what = PointFormat::GnarkGroth16.description();
    let mut lists = on_its_curve(&what, &file, |file, curve| lists(file, curve, dump))?;
    Ok(lists.swap_remove(options.section(&SECTIONS, None)?))
}

/// Whether the file starts as such a key does, with a root of unity and its inverse in its domain.
/// An unversioned PLONK key has the same start, but then a count of public inputs.
pub(crate) fn fits(file: &Region) -> bool {
    let (file, _) = after_marker(file.clone());
    curves_of_domain(&file).any(|Curve { g1, .. }| {
        let size = g1.scalar_bytes();
        let head = file.peek(8 + 3 * size as u64).unwrap_or_default();
        head.get(8 + size..).is_some_and(|roots| {
            let product: BigUint = roots.chunks(size).map(BigUint::from_bytes_be).product();
            roots.len() == 2 * size && product % &g1.parameters().order == 1u8.into()
        })
    })
}

/// The rest of the file, and whether it is a dump.
fn after_marker(file: Region) -> (Region, bool) {
    let mut rest = file.clone();
    match rest.take_array("the marker") {
        Ok(DUMP_MARKER) => (rest, true),
        _ => (file, false),
    }
}

fn lists(mut file: Region, Curve { g1, g2, .. }: Curve, dump: bool) -> Result<Vec<Points>, Error> {
    // Its size, five scalars, and whether it has precomputed tables.
    file.take("the domain", 1, 8 + 5 * g1.scalar_bytes() + 1)?;
    let single = take_first_points(&mut file, "alpha, beta and delta", 3, g1)?;
    let listed = if dump { Montgomery } else { single };
    let take_g1_lists = |file: &mut Region| -> Result<Vec<_>, _> {
        let names =
            ["the points of `a`", "the points of `b1`", "the points of `z`", "the points of `k`"];
        names.into_iter().map(|what| take_list(file, what, (g1, listed))).collect()
    };
    let take_g2_list = |file: &mut Region| take_list(file, "the points of `b2`", (g2, listed));
    let skip_g2 = |file: &mut Region| file.take_points("beta and delta in G2", 2, (g2, single));

    let (mut lists, commitments);
    if dump {
        skip_g2(&mut file)?;
        commitments = skip_wires(&mut file)?;
        lists = take_g1_lists(&mut file)?;
        lists.push(take_g2_list(&mut file)?);
    } else {
        lists = take_g1_lists(&mut file)?;
        skip_g2(&mut file)?;
        lists.push(take_g2_list(&mut file)?);
        commitments = skip_wires(&mut file)?;
    }
    for _ in 0..2 * commitments {
        take_list(&mut file, "the points of a commitment", (g1, listed))?;
    }
    file.finish("the file").map(|()| lists)
}

/// Skips the bytes that say which wires A and B leave out, and returns the count of commitments.
fn skip_wires(file: &mut Region) -> Result<u64, Error> {
    let wires = u64::from_be_bytes(file.take_array("the count of wires")?);
    file.take("the counts of infinities", 2, 8)?;
    file.take("the flags of the wires", wires, 2)?;
    match take_count(file, "commitments")? {
        count @ 0..=MAX_COMMITMENTS => Ok(count),
        count => Err(Error::Mismatch(format!(
            "{count} commitments are more than the limit of {MAX_COMMITMENTS}"
        ))),
    }
}
