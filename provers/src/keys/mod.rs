//! Key files. Each reader checks the file's structure, and finds the points of one section.

use bucketworks_client::{Check, Group, PointEncoding, Points};
use bucketworks_curves::PointCodec;

use crate::{Error, PointOptions};

pub(crate) mod arkworks;
mod basis;
pub(crate) mod eth_setup;
pub(crate) mod gnark;
pub(crate) mod halo2;
mod pasta;
pub(crate) mod ptau;
pub(crate) mod zkey;

/// G1 and G2 of the curve that a group belongs to, if it has both.
pub(crate) fn pair(group: Group) -> Option<[Group; 2]> {
    let curve = group.name().strip_suffix(['1', '2'])?;
    Some([format!("{curve}1").parse().ok()?, format!("{curve}2").parse().ok()?])
}

/// Whether up to `most` of the first points pass a check.
pub(crate) fn starts_well(points: &Points, most: u64, check: Check) -> Result<bool, Error> {
    let codec = PointCodec::new(points.group(), points.encoding())?;
    Ok(codec.decode(&points.read(0..most.min(points.count()))?, 0, check).is_ok())
}

impl PointOptions {
    /// The chosen one of a format's sections, or its default.
    fn section<T: Copy>(&self, sections: &[(&str, T)], default: Option<&str>) -> Result<T, Error> {
        let asked = self.section.as_deref().or(default);
        let found = asked
            .and_then(|asked| sections.iter().find(|(name, _)| name.eq_ignore_ascii_case(asked)));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = sections.iter().map(|(name, _)| format!("`{name}`")).collect();
            let names = names.join(", ");
            Error::Mismatch(match asked {
                Some(asked) => format!("there is no section {asked:?}; the file has {names}"),
                None => format!("the file has {names}; give the section"),
            })
        })
    }

    /// Refuses a group or an encoding that contradicts the file.
    pub(crate) fn confirm(&self, group: Group, encoding: PointEncoding) -> Result<(), Error> {
        if let Some(other) = self.group.filter(|&other| other != group) {
            return Err(Error::Mismatch(format!(
                "those points are in {group}, not in {other}; try group `{group}`"
            )));
        }
        if let Some(other) = self.encoding.filter(|&other| other != encoding) {
            return Err(Error::Mismatch(format!(
                "the file's encoding is `{encoding}`, not `{other}`; give no encoding"
            )));
        }
        Ok(())
    }
}
