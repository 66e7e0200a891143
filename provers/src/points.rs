//! Files of points: laid end to end, or inside a key file.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
    str::FromStr,
    sync::{Mutex, PoisonError},
};

use bucketworks_client::{Group, InputError, PointEncoding, Points};
use bucketworks_curves::PointCodec;
use strum::VariantArray;

use crate::{Error, eth_setup};

/// How a file holds its points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PointFormat {
    /// Nothing but points in one encoding.
    Plain(PointEncoding),
    /// Ethereum's `trusted_setup.txt`. Its sections are `lagrange`, the default, and `monomial`.
    EthSetup,
}

impl PointFormat {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        PointEncoding::VARIANTS.iter().copied().map(Self::Plain).chain([Self::EthSetup])
    }
}

impl From<PointFormat> for &'static str {
    fn from(format: PointFormat) -> Self {
        match format {
            PointFormat::Plain(encoding) => encoding.into(),
            PointFormat::EthSetup => "eth-setup",
        }
    }
}

impl fmt::Display for PointFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad((*self).into())
    }
}

impl FromStr for PointFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::all().find(|&format| name.eq_ignore_ascii_case(format.into()));
        found.ok_or_else(|| Error::Mismatch(format!("unknown format {name:?}")))
    }
}

/// The points of a file. They are decoded and validated only when they are used.
pub struct PointFile {
    pub(crate) points: Points,
    /// The line of each point, if the file is text.
    pub(crate) lines: Vec<usize>,
}

impl PointFile {
    /// Opens a file. The group is needed where the format does not imply one.
    pub fn open(
        path: &Path,
        format: PointFormat,
        group: Option<Group>,
        section: Option<&str>,
    ) -> Result<Self, Error> {
        let file = File::open(path)?;
        let encoding = match format {
            PointFormat::EthSetup => return eth_setup::read(file, group, section),
            PointFormat::Plain(encoding) => encoding,
        };
        if section.is_some() {
            return Err(Error::Mismatch(format!("the {format} format has no sections")));
        }
        let group = group.ok_or_else(|| {
            Error::Mismatch(format!("the {format} format does not say its group; add `--group`"))
        })?;
        Ok(Self { points: plain(file, group, encoding)?, lines: Vec::new() })
    }

    /// Its points.
    pub fn points(&self) -> &Points {
        &self.points
    }

    /// The line on which a point stands, from one, if the file is text.
    pub fn line(&self, index: u64) -> Option<usize> {
        self.lines.get(usize::try_from(index).ok()?).copied()
    }
}

fn plain(mut file: File, group: Group, encoding: PointEncoding) -> Result<Points, Error> {
    let (metadata, size) = (file.metadata()?, PointCodec::new(group, encoding)?.point_bytes());
    if !metadata.is_file() {
        // A pipe can be read only once.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(Points::from_bytes(group, encoding, bytes)?);
    }
    let (count, file) = (InputError::whole("point", metadata.len(), size, 0)?, Mutex::new(file));
    Ok(Points::from_fn(group, encoding, count, move |range| {
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; (range.end - range.start) as usize * size];
        file.seek(SeekFrom::Start(range.start * size as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    })?)
}
