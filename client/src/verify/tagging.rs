//! Making the tags of a caller's points, at first and whenever the cluster has lost some.
//!
//! The secrets of a set depend on its id, so its points are read once for that and again for the
//! tags. A file may change in between, and tags of two different points under one mask would reveal
//! the set's secret factor. So every chunk is compared with its digest each time that it is tagged.

use std::{
    io,
    ops::Range,
    sync::{Arc, LazyLock},
};

use bucketworks_backend::{Backend, Cpu};
use bucketworks_curves::{BasesId, CHUNK_POINTS, Digest};
use bucketworks_engine::Cancel;
use bucketworks_tags::{Infinities, SetKey, Tagger};
use bytes::Bytes;
use rayon::prelude::*;

use super::key::TaggedSet;
use crate::{Check, EngineError, EngineOptions, Error, PointEncoding, Points, Progress};

/// The most points that are in work at once, in `raw` bytes. The more there are, the less their
/// subgroup test costs for each.
const BATCH_BYTES: usize = 32 << 20;

/// An upload declares its digests first, so all tags are made before any is sent. This many bytes
/// of them are kept in memory, and the rest are made a second time.
const KEPT_BYTES: usize = 1 << 30;

/// The CPU backend for tagging. It has no threads of its own, and works on the current rayon pool.
fn cpu() -> Result<&'static Cpu, EngineError> {
    static CPU: LazyLock<Result<Cpu, EngineError>> =
        LazyLock::new(|| Cpu::new(&EngineOptions::default()));
    CPU.as_ref().map_err(Clone::clone)
}

/// Points, with the digests that this process has computed of them.
#[derive(Clone)]
pub(super) struct HashedPoints {
    pub(super) points: Points,
    pub(super) digests: Arc<[Digest]>,
}

impl HashedPoints {
    pub(super) fn id(&self) -> BasesId {
        BasesId::new(self.points.group(), self.points.count(), &self.digests)
    }

    fn chunk_bytes(&self) -> usize {
        CHUNK_POINTS * self.points.group().point_bytes()
    }

    fn digests_of(&self, raw: &[u8]) -> Vec<Digest> {
        raw.par_chunks(self.chunk_bytes()).map(Digest::of).collect()
    }

    /// The `raw` points of whole chunks, if they are still those that were hashed.
    fn read(&self, range: Range<u64>, check: Check, cancel: &Cancel) -> Result<Vec<u8>, Error> {
        let (first, encoded) = (range.start, self.points.read(range)?);
        let raw = cpu()?.validate(&self.points.codec, &encoded, first, check, cancel)?;
        if !self.digests[first as usize / CHUNK_POINTS..].starts_with(&self.digests_of(&raw)) {
            return Err(io::Error::other("they have changed since they were first read").into());
        }
        Ok(raw)
    }

    /// Checks that all the points are in the subgroup, and tags them. Also returns the first chunks
    /// of tags, up to [`KEPT_BYTES`].
    pub(super) fn tag(
        &self,
        secret: &[u8; 32],
        progress: &dyn Fn(Progress),
        cancel: &Cancel,
    ) -> Result<(TaggedSet, Vec<Bytes>), Error> {
        let (id, group, count) = (self.id(), self.points.group(), self.points.count());
        let (key, chunk_bytes) = (SetKey::new(secret, group, id), self.chunk_bytes());
        let tagger = Tagger::new(cpu()?, &key, count)?;
        let (mut tag_digests, mut infinities, mut kept) = (vec![], Infinities::default(), vec![]);
        let step = BATCH_BYTES / chunk_bytes * CHUNK_POINTS;
        for first in (0..count).step_by(step) {
            let done = count.min(first + step as u64);
            let bases = self.read(first..done, Check::Subgroup, cancel)?;
            infinities.mark(group, first, &bases);
            let tags = Bytes::from(tagger.tag(first, &bases)?);
            tag_digests.extend(self.digests_of(&tags));
            if tag_digests.len() * chunk_bytes <= KEPT_BYTES {
                kept.extend(tags.chunks(chunk_bytes).map(|chunk| tags.slice_ref(chunk)));
            }
            progress(Progress { step: "tagging points", done, total: count });
        }
        Ok((TaggedSet { id, group, count, tag_digests, infinities, key }, kept))
    }

    /// The tags of these points, for an upload to read a chunk at a time. Chunks that are not in
    /// `kept` are made when they are read. The points passed the subgroup test when they were first
    /// tagged, so matching their digests replaces that test.
    pub(super) fn tags(&self, set: &Arc<TaggedSet>, kept: Vec<Bytes>) -> Points {
        let (bases, tagged) = (self.clone(), set.clone());
        let make = move |chunk: Range<u64>| {
            let raw = bases.read(chunk.clone(), Check::Curve, &Cancel::default())?;
            let tagger = Tagger::new(cpu()?, &tagged.key, chunk.end - chunk.start)?;
            Ok::<_, Error>(tagger.tag(chunk.start, &raw)?.into())
        };
        let read = move |chunk: Range<u64>| match kept.get(chunk.start as usize / CHUNK_POINTS) {
            Some(tags) => Ok(tags.clone()),
            None => make(chunk).map_err(|error| match error {
                Error::Read(cause) => cause,
                other => io::Error::other(other),
            }),
        };
        Points::from_fn(set.group, PointEncoding::Raw, set.count, read)
            .expect("every group has `raw`")
    }
}
