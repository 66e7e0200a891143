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

/// All that a file of points holds, whether that is one list or the several of a proving key.
pub enum KeyFile {
    /// Each section of a Groth16 key of snarkjs, gnark or arkworks, with its name.
    Sections(Vec<(&'static str, Points)>),
    /// What [`PointFile::open`] gives, for any other file or if the options name a section.
    Single(PointFile),
}

impl KeyFile {
    /// Opens the file once, so it may be a pipe. For a Groth16 key, the group in `options` may be
    /// either of the key's curve.
    pub fn open(path: &Path, format: PointFormat, options: &PointOptions) -> Result<Self, Error> {
        let file = Region::open(path)?;
        let names = match format {
            _ if options.section.is_some() => None,
            PointFormat::Zkey if zkey::is_groth16(file.clone()) => {
                Some(zkey::SECTIONS.map(|(name, _)| name))
            }
            PointFormat::GnarkGroth16 => Some(groth16::SECTIONS.map(|(name, _)| name)),
            PointFormat::ArkworksGroth16 => Some(arkworks::SECTIONS.map(|(name, _)| name)),
            _ => None,
        };
        let Some(names) = names else {
            return PointFile::read(&file, format, options).map(Self::Single);
        };
        let read = |name: &'static str| {
            let on_its_side =
                |group| keys::pair(group).map(|both| both[usize::from(name == IN_G2)]);
            let group = options.group.and_then(on_its_side).or(options.group);
            let options = PointOptions { group, section: Some(name.into()), ..options.clone() };
            Ok((name, PointFile::read(&file, format, &options)?.points))
        };
        names.into_iter().map(read).collect::<Result<_, _>>().map(Self::Sections)
    }
}
