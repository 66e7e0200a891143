//! Content addresses of base sets. Users store them, so nothing here may ever change.

use std::{fmt, ops::Range, str::FromStr};

use crate::Group;

/// Points per chunk: the unit in which bases are hashed, stored and sent to workers.
pub const CHUNK_POINTS: usize = 1 << 14;

/// The number of chunks that `count` points fill.
pub fn chunk_count(count: u64) -> usize {
    count.div_ceil(CHUNK_POINTS as u64) as usize
}

/// The points of chunk `index` in a set of `count`.
pub fn chunk_range(index: usize, count: u64) -> Range<u64> {
    let start = index as u64 * CHUNK_POINTS as u64;
    start..count.min(start + CHUNK_POINTS as u64)
}

/// The plain BLAKE3 hash of a chunk's `raw` points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Hashes a chunk.
    pub fn of(raw: &[u8]) -> Self {
        Self(blake3::hash(raw).into())
    }
}

/// The permanent id of a base set. It depends on the points and their order, not on any encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BasesId(blake3::Hash);

impl BasesId {
    /// The id of the `count` points whose chunks have these digests.
    pub fn new(group: Group, count: u64, chunks: &[Digest]) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("bucketworks base set v1");
        hasher.update(group.name().as_bytes()).update(&[0]).update(&count.to_le_bytes());
        for digest in chunks {
            hasher.update(&digest.0);
        }
        Self(hasher.finalize())
    }
}

impl fmt::Display for BasesId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for BasesId {
    type Err = blake3::HexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        hex.parse().map(Self)
    }
}
