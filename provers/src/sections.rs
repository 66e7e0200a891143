//! Reading all the sections of a Groth16 proving key at once.

use std::path::Path;

use bucketworks_client::Points;

use crate::{
    Error, PointFile, PointFormat, PointOptions,
    keys::{self, arkworks, gnark::groth16, zkey},
    region::Region,
};

/// The only section in G2, under the same name in every format.
const IN_G2: &str = "b2";

impl PointFile {
    /// Opens each section of a Groth16 key of snarkjs, gnark or arkworks. The group in `options` may
    /// be either of the key's curve. Other files, and options that name a section, give `None`:
    /// [`Self::open`] reads those.
    pub fn open_sections(
        path: &Path,
        format: PointFormat,
        options: &PointOptions,
    ) -> Result<Option<Vec<(&'static str, Points)>>, Error> {
        let names = match format {
            _ if options.section.is_some() => return Ok(None),
            PointFormat::Zkey if zkey::is_groth16(Region::open(path)?) => {
                zkey::SECTIONS.map(|(name, _)| name)
            }
            PointFormat::GnarkGroth16 => groth16::SECTIONS.map(|(name, _)| name),
            PointFormat::ArkworksGroth16 => arkworks::SECTIONS.map(|(name, _)| name),
            _ => return Ok(None),
        };
        let open = |name: &'static str| {
            let on_its_side =
                |group| keys::pair(group).map(|both| both[usize::from(name == IN_G2)]);
            let group = options.group.and_then(on_its_side).or(options.group);
            let options = PointOptions { group, section: Some(name.into()), ..options.clone() };
            Ok((name, Self::open(path, format, &options)?.points))
        };
        names.into_iter().map(open).collect::<Result<_, _>>().map(Some)
    }
}
