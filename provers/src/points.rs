//! Files of points: laid end to end, or inside a key file.

use std::{fmt, path::Path, str::FromStr};

use bucketworks_client::{Check, Group, PointEncoding, Points};
use strum::VariantArray;

use crate::{Error, keys, plain, recognise::FileKind, region::Region};

/// How a file holds its points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PointFormat {
    /// Nothing but points in one encoding.
    Plain(PointEncoding),
    /// Ethereum's `trusted_setup.txt`, or its JSON form. Its sections are `lagrange`, the default, and `monomial`.
    EthSetup,
    /// Powers of tau, from snarkjs: `tau-g1`, the default, `tau-g2` and `lagrange-K`.
    Ptau,
    /// A proving key of snarkjs: `a`, `b1`, `b2`, `c` and `h` for Groth16, or `srs` for PLONK.
    Zkey,
    /// halo2's parameters, for KZG or on the Pasta curves: `monomial`, the default, and `lagrange`.
    Halo2Params,
    /// gnark-crypto's `kzg.SRS` or `kzg.ProvingKey`, from `WriteTo`, `WriteRawTo` or `WriteDump`.
    GnarkSrs,
    /// A proving key of ark-groth16, or an `.arkzkey`: `a`, `b1`, `b2`, `h` and `l`.
    ArkworksGroth16,
    /// A Groth16 proving key of gnark: `a`, `b1`, `b2`, `k` and `z`.
    GnarkGroth16,
    /// A PLONK proving key of gnark: `monomial`, the default, and `lagrange`.
    GnarkPlonk,
}

impl PointFormat {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        use PointFormat::*;
        let keys = [
            EthSetup,
            Ptau,
            Zkey,
            Halo2Params,
            GnarkSrs,
            GnarkGroth16,
            GnarkPlonk,
            ArkworksGroth16,
        ];
        PointEncoding::VARIANTS.iter().copied().map(Plain).chain(keys)
    }

    /// What an error calls a file of this format.
    pub(crate) fn description(self) -> String {
        match self {
            Self::Plain(encoding) => return format!("a file of `{encoding}` points"),
            Self::EthSetup => "an Ethereum setup",
            Self::Ptau => "a ptau file",
            Self::Zkey => "a zkey file",
            Self::Halo2Params => "a file of halo2 parameters",
            Self::GnarkSrs => "a gnark SRS",
            Self::GnarkGroth16 => "a gnark Groth16 proving key",
            Self::GnarkPlonk => "a gnark PLONK proving key",
            Self::ArkworksGroth16 => "an ark-groth16 proving key",
        }
        .to_owned()
    }
}

impl From<PointFormat> for &'static str {
    fn from(format: PointFormat) -> Self {
        match format {
            PointFormat::Plain(encoding) => encoding.into(),
            PointFormat::EthSetup => "eth-setup",
            PointFormat::Ptau => "ptau",
            PointFormat::Zkey => "zkey",
            PointFormat::Halo2Params => "halo2-params",
            PointFormat::GnarkSrs => "gnark-srs",
            PointFormat::GnarkGroth16 => "gnark-groth16",
            PointFormat::GnarkPlonk => "gnark-plonk",
            PointFormat::ArkworksGroth16 => "arkworks-groth16",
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

/// What a file does not say about its points. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PointOptions {
    /// Their group, if the file and its format leave that open.
    pub group: Option<Group>,
    /// The part of a key file to take.
    pub section: Option<String>,
    /// Their encoding, if the file does not say and it is not its tool's default.
    pub encoding: Option<PointEncoding>,
}

/// The points of a file. They are validated only when they are used.
pub struct PointFile {
    pub(crate) points: Points,
    /// The line of each point, if the file is text.
    pub(crate) lines: Vec<usize>,
}

impl PointFile {
    /// Opens a file, and checks its structure. Powers of tau and Lagrange bases are also checked not
    /// to be something else. The points stay in the file until they are read.
    pub fn open(path: &Path, format: PointFormat, options: &PointOptions) -> Result<Self, Error> {
        Self::read(&Region::open(path)?, format, options)
    }

    pub(crate) fn read(
        file: &Region,
        format: PointFormat,
        options: &PointOptions,
    ) -> Result<Self, Error> {
        let binary = |points| Self { points, lines: Vec::new() };
        let opened = match format {
            PointFormat::Plain(encoding) => {
                plain::read(file.clone(), encoding, options).map(binary)
            }
            PointFormat::EthSetup => keys::eth_setup::read(file, options),
            PointFormat::Ptau => keys::ptau::read(file.clone(), options).map(binary),
            PointFormat::Zkey => keys::zkey::read(file.clone(), options).map(binary),
            PointFormat::Halo2Params => keys::halo2::read(file.clone(), options).map(binary),
            PointFormat::GnarkSrs => keys::gnark::srs::read(file.clone(), options).map(binary),
            PointFormat::GnarkGroth16 => {
                keys::gnark::groth16::read(file.clone(), options).map(binary)
            }
            PointFormat::GnarkPlonk => keys::gnark::plonk::read(file.clone(), options).map(binary),
            PointFormat::ArkworksGroth16 => keys::arkworks::read(file.clone(), options).map(binary),
        };
        // A good point may start with any magic bytes, so a file is judged only if it is not good.
        let good =
            |opened: &Self| keys::starts_well(&opened.points, 8, Check::Curve).unwrap_or(false);
        if !opened.as_ref().is_ok_and(good)
            && let Some(found) = FileKind::of(file)
            && let Some(error) = found.instead_of(FileKind::Points(format), true)
        {
            return Err(error);
        }
        let opened = opened?;
        options.confirm(opened.points.group(), opened.points.encoding()).map(|()| opened)
    }

    /// Its points.
    pub fn points(&self) -> &Points {
        &self.points
    }

    /// The line on which a point stands, from one, if the file is text.
    pub fn line(&self, index: u64) -> Option<usize> {
        self.lines.get(usize::try_from(index).ok()?).copied()
    }

    /// Gives an error about one of its points the line of that point.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let Error::Content(bucketworks_client::Error::Failed(failure)) = &error else {
            return error;
        };
        match failure.index.and_then(|index| self.line(index)) {
            Some(line) => Error::Line { line, problem: failure.message.clone() },
            None => error,
        }
    }
}
