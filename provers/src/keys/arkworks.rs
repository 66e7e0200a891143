//! The `ProvingKey` of ark-groth16, as `CanonicalSerialize` writes it.
//!
//! It has no magic, curve id or mark of compression. Its vectors have little-endian 64-bit counts,
//! so a wrong curve or encoding shows as a walk that does not end with the file.

use bucketworks_client::{
    Check, Group,
    PointEncoding::{self, Arkworks, ArkworksCompressed},
    Points,
};

use crate::{Error, PointOptions, region::Region};

/// Each with its place in the file, and whether it is in G1 (0) or in G2 (1).
const SECTIONS: [(&str, (usize, usize)); 5] =
    [("a", (0, 0)), ("b1", (1, 0)), ("b2", (2, 1)), ("h", (3, 0)), ("l", (4, 0))];

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let (place, side) = options.section(&SECTIONS, None)?;
    let encoding = options.encoding.unwrap_or(ArkworksCompressed);
    let problem = match options.group.map(|group| (group, super::pair(group))) {
        None => "the file does not say its curve".to_owned(),
        Some((group, None)) => format!("{group} has no pairing"),
        Some((_, Some(groups))) => match queries(file.clone(), groups, encoding) {
            Ok(mut queries) => return Ok(queries.swap_remove(place)),
            Err(error) => error.to_string(),
        },
    };
    let curves =
        Group::ALL.iter().filter_map(|&group| super::pair(group).filter(|both| both[0] == group));
    let mut readings = curves.flat_map(|groups| [(groups, ArkworksCompressed), (groups, Arkworks)]);
    let advice = match readings
        .find(|&(groups, encoding)| queries(file.clone(), groups, encoding).is_ok())
    {
        Some((groups, encoding)) => {
            format!("; try group `{}` and encoding `{encoding}`", groups[side])
        }
        None if options.group.is_none() => "; give the group".to_owned(),
        None => String::new(),
    };
    Err(Error::Mismatch(problem + &advice))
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
    vector(&mut file, "gamma_abc", g1)?;
    file.take_points("beta and delta", 2, g1)?;
    let queries = SECTIONS.iter().map(|&(name, (_, side))| vector(&mut file, name, [g1, g2][side]));
    let queries = queries.collect::<Result<_, _>>()?;
    file.finish("the file")?;
    // Some curves have points of the same size.
    match super::starts_well(&alpha, 1, Check::Subgroup)? {
        true => Ok(queries),
        false => Err(Error::Mismatch(format!("the key's first point is not in {}", groups[0]))),
    }
}
