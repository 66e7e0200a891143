//! Seeded inputs with known answers, and the contestants that compute them in this process.

use std::path::Path;

use anyhow::{Context, Result};
use bucketworks_backend::{Bases, Options, Runner, ScalarEncoding};
use bucketworks_curves::{
    Group, cases,
    reference::{self, KnownBases},
};
use bucketworks_peers::PEERS;
use bytes::Bytes;
use num_bigint::BigUint;

use crate::{gnark, race::Contestant};

/// What the scalars, or the bases, look like.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Shape {
    Uniform,
    /// Copies of a Penumbra circuit's witness: 41% zeros, 14% ones. Needs BUCKETWORKS_VECTORS
    Witness,
    /// All 0 or 1
    Bits,
    /// All of 32 bits
    Words,
    EqualScalars,
    EqualBases,
}

pub(crate) struct Input {
    pub(crate) group: Group,
    pub(crate) points: Bytes,
    pub(crate) scalars: Bytes,
    pub(crate) expected: Vec<u8>,
}

/// Uniform scalars of at most this many bits.
pub(crate) fn scalars(group: Group, count: usize, bits: usize) -> Vec<u8> {
    let mut scalars = reference::uniform_scalars(group, 1, count);
    for scalar in scalars.chunks_exact_mut(group.scalar_bytes()) {
        for (index, byte) in scalar.iter_mut().enumerate().skip(bits / 8) {
            *byte &= (1 << bits.saturating_sub(8 * index)) - 1;
        }
    }
    scalars
}

/// The long values differ from copy to copy, so no more of them repeat than in the circuit itself.
fn witness(group: Group, count: usize) -> Result<Vec<u8>> {
    let vectors =
        std::env::var_os("BUCKETWORKS_VECTORS").context("the witness needs BUCKETWORKS_VECTORS")?;
    let file =
        std::fs::read(Path::new(&vectors).join("arkworks-bls12-377/penumbra_output_witness.wtns"))?;
    let values = file.get(76..).context("the witness is cut off")?.chunks_exact(32);
    let values: Vec<_> = values.map(BigUint::from_bytes_le).collect();
    let [theirs, ours] = [Group::Bls12_377G1, group].map(|group| &group.parameters().order);
    let scalar = |index: usize| {
        let value = &values[index % values.len()];
        match (value.bits(), theirs - value) {
            (..=64, _) => value.clone(),
            (_, negated) if negated.bits() <= 64 => ours - negated,
            _ => (value + (index / values.len())) % ours,
        }
    };
    Ok((0..count).flat_map(|index| cases::le(group, &scalar(index))).collect())
}

impl Shape {
    pub(crate) fn scalars(self, group: Group, count: usize) -> Result<Vec<u8>> {
        let bits = 8 * group.scalar_bytes();
        Ok(match self {
            Self::Uniform | Self::EqualBases => scalars(group, count, bits),
            Self::Witness => witness(group, count)?,
            Self::Bits => scalars(group, count, 1),
            Self::Words => scalars(group, count, 32),
            Self::EqualScalars => scalars(group, 1, bits).repeat(count),
        })
    }
}

impl Input {
    pub(crate) fn new(group: Group, log_size: u32, shape: Shape) -> Result<Self> {
        let (count, size) = (1 << log_size, group.scalar_bytes());
        let scalars = shape.scalars(group, count)?;
        if shape != Shape::EqualBases {
            return Ok(Self::with_scalars(group, scalars));
        }
        let (points, known) = (
            KnownBases { group, seed: 1 }.points(0..1).repeat(count),
            KnownBases { group, seed: 1 },
        );
        let total = scalars.chunks(size).map(BigUint::from_bytes_le).sum::<BigUint>();
        let mut total = (total % &group.parameters().order).to_bytes_le();
        total.resize(size, 0);
        Ok(Self {
            group,
            expected: known.msm(0, &total),
            points: points.into(),
            scalars: scalars.into(),
        })
    }

    pub(crate) fn with_scalars(group: Group, scalars: Vec<u8>) -> Self {
        let known = KnownBases { group, seed: 1 };
        let points = known.points(0..scalars.len() / group.scalar_bytes()).into();
        Self { group, points, expected: known.msm(0, &scalars), scalars: scalars.into() }
    }

    pub(crate) fn contestant<'a>(
        &'a self,
        name: &str,
        run: impl Fn() -> Result<Vec<u8>> + 'a,
    ) -> Contestant<'a> {
        Contestant { name: name.to_owned(), run: Box::new(run), expected: &self.expected }
    }

    pub(crate) fn engine(&self, name: &str, options: &Options) -> Result<Contestant<'_>> {
        let engine = Runner::cpu(options)?;
        let bases = engine.load_unchecked(self.group, &self.points)?;
        Ok(self.loaded(name, engine, bases))
    }

    pub(crate) fn loaded(&self, name: &str, engine: Runner, bases: Bases) -> Contestant<'_> {
        self.contestant(name, move || {
            Ok(engine.msm_bytes(&bases, 0, ScalarEncoding::Le, &self.scalars)?)
        })
    }

    /// The peers that have the group: all of them, or the one with this name.
    pub(crate) fn peers(&self, only: Option<&str>) -> Result<Vec<Contestant<'_>>> {
        let wanted = |name: &str| only.is_none_or(|only| only == name);
        let linked =
            PEERS.into_iter().filter(|(name, _)| wanted(name)).filter_map(|(name, prepare)| {
                let msm = prepare(self.group, &self.points, &self.scalars)?;
                Some(self.contestant(name, move || Ok(msm())))
            });
        let gnark = if wanted(gnark::NAME) { gnark::contestant(self)? } else { None };
        Ok(linked.chain(gnark).collect())
    }
}
