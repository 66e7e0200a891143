//! The `ProvingKey` of ark-groth16, as `CanonicalSerialize` writes it.
//!
//! It has no magic, curve id or mark of compression. Its vectors have little-endian 64-bit counts,
//! so a wrong curve or encoding shows as a walk that does not end with the file.
//!
//! An `.arkzkey` goes on with the constraint matrices: six counts, of which the first is that of the
//! public inputs, and three lists of rows. We need none of them, and check only that first count.

use bucketworks_client::{
    Check, Group,
    PointEncoding::{self, Arkworks, ArkworksCompressed},
    Points,
};

use crate::{Error, PointFormat, PointOptions, region::Region};

/// Each with its place in the file, and whether it is in G1 (0) or in G2 (1).
pub(crate) const SECTIONS: [(&str, (usize, usize)); 5] =
    [("a", (0, 0)), ("b1", (1, 0)), ("b2", (2, 1)), ("h", (3, 0)), ("l", (4, 0))];

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let (place, side) = options.section(&SECTIONS, None)?;
    let encoding = options.encoding.unwrap_or(ArkworksCompressed);
    let problem = match options.group.map(|group| (group, super::pair(group))) {
        None => "the file does not say its curve".to_owned(),
        Some((group, None)) => format!("{group} has no pairing"),
        Some((_, Some(groups))) => match queries(file.clone(), groups, encoding) {
            Ok(mut queries) => return Ok(queries.swap_remove(place)),
            Err(error) => {
                let what = PointFormat::ArkworksGroth16.description();
                error.reading(&format!("{what} in {}", groups[0])).to_string()
            }
        },
    };
    let advice = match find(&file) {
        Some((groups, encoding)) => {
            format!("; try group `{}` and encoding `{encoding}`", groups[side])
        }
        None if options.group.is_none() => "; give the group".to_owned(),
        None => String::new(),
    };
    Err(Error::Mismatch(problem + &advice))
}

pub(crate) fn fits(file: &Region) -> bool {
    find(file).is_some()
}

/// The curve and the encoding in which the file is a key.
fn find(file: &Region) -> Option<([Group; 2], PointEncoding)> {
    let curves =
        Group::ALL.iter().filter_map(|&group| super::pair(group).filter(|both| both[0] == group));
    let mut readings = curves.flat_map(|groups| [(groups, ArkworksCompressed), (groups, Arkworks)]);
    readings.find(|&(groups, encoding)| queries(file.clone(), groups, encoding).is_ok())
}

fn queries(
    mut file: Region,
    groups: [Group; 2],
    encoding: PointEncoding,
) -> Result<Vec<Points>, Error> {
    let [g1, g2] = groups.map(|group| (group, encoding));
    let vector = |file: &mut Region, name: &str, layout| {
        let count = file.take_u64(&format!("the count of `{name}`"))?;
        file.take_points(&format!("the points of `{name}`"), count, layout)
    };
    let alpha = file.take_points("alpha", 1, g1)?;
    file.take_points("beta, gamma and delta", 3, g2)?;
    let inputs = vector(&mut file, "gamma_abc", g1)?.count();
    file.take_points("beta and delta", 2, g1)?;
    let queries = SECTIONS.iter().map(|&(name, (_, side))| vector(&mut file, name, [g1, g2][side]));
    let queries = queries.collect::<Result<_, _>>()?;
    // The constant one is an input, so a file of zeros is no key.
    if inputs == 0 {
        return Err(Error::Mismatch("it has no point for the constant input".to_owned()));
    }
    let matrices = file.clone().take_array::<{ (6 + 3) * 8 }>("the matrices");
    if !matrices.is_ok_and(|counts| counts.starts_with(&inputs.to_le_bytes())) {
        file.finish("the file")?;
    }
    // Some curves have points of the same size.
    match super::starts_well(&alpha, 1, Check::Subgroup)? {
        true => Ok(queries),
        false => Err(Error::Mismatch("its first point is not in that group".to_owned())),
    }
}
