//! The index of sets by their start: their group, their count and their first chunk.
//!
//! When a client asks whether the store has some compressed points (see `recognise`), the index
//! narrows the search to a few sets. An entry is written after its manifest and deleted before it,
//! under the set's lock. Two sets with one start may race, a write may fail, and a coordinator of a
//! release without the index does not update it. Any of those only makes a client decompress points
//! that the store has, until the next sweep.

use bucketworks_curves::{BasesId, Digest, Group, chunk_count};
use bucketworks_proto::Failure;

use super::{Catalog, failure, skip_damaged};
use crate::manifest::Manifest;

pub(super) const FOLDER: &str = "starts";
/// An entry keeps only this many of the latest sets, since each costs a search at least one chunk.
const MOST_SETS: usize = 8;

/// The id that a set would have if its first chunk were its only one.
fn start_id(group: Group, count: u64, first: Digest) -> BasesId {
    BasesId::new(group, count, &[first])
}

/// A set of one chunk needs no entry, since its start gives its id.
pub(super) fn start_key(set: &Manifest) -> Option<String> {
    let &[first, _, ..] = &set.digests[..] else { return None };
    Some(format!("{FOLDER}/{}", start_id(set.group, set.count, first)))
}

impl Catalog {
    pub(crate) async fn sets_starting(
        &self,
        group: Group,
        count: u64,
        first: Digest,
    ) -> Result<Vec<Manifest>, Failure> {
        let start = start_id(group, count, first);
        let ids = match chunk_count(count) {
            1 => vec![start],
            _ => self.start_entry(&format!("{FOLDER}/{start}")).await?,
        };
        let mut sets = Vec::new();
        for id in ids {
            sets.extend(skip_damaged(self.manifest(id).await)?);
        }
        Ok(sets)
    }

    /// The ids in one entry of the index, which is stored with an id on each line.
    async fn start_entry(&self, key: &str) -> Result<Vec<BasesId>, Failure> {
        let decode = |bytes: &[u8]| -> Option<Vec<_>> {
            str::from_utf8(bytes).ok()?.lines().map(|line| line.parse().ok()).collect()
        };
        Ok(skip_damaged(self.read(key, decode).await)?.unwrap_or_default())
    }

    /// Whether the index lacks this set, and its entry has room for it.
    pub(super) async fn lacks_start(&self, set: &Manifest) -> Result<bool, Failure> {
        let Some(key) = start_key(set) else { return Ok(false) };
        let ids = self.start_entry(&key).await?;
        Ok(!ids.contains(&set.id) && ids.len() < MOST_SETS)
    }

    /// Adds a set to the index if `is_stored`, and otherwise takes it out. A failure is only
    /// logged.
    pub(super) async fn index_start(&self, set: &Manifest, is_stored: bool) {
        let Some(key) = start_key(set) else { return };
        let update = async {
            let mut ids = self.start_entry(&key).await?;
            if ids.contains(&set.id) == is_stored {
                return Ok(());
            }
            ids.retain(|&id| id != set.id);
            let ids = is_stored.then_some(set.id).into_iter().chain(ids).take(MOST_SETS);
            let lines: String = ids.map(|id| format!("{id}\n")).collect();
            match lines.is_empty() {
                true => self.store.delete(&key).await.map_err(failure),
                false => self.store.put(&key, lines.into()).await.map_err(failure),
            }
        };
        if let Err(error) = update.await {
            tracing::warn!(%error, id = %set.id, "cannot update the index of sets");
        }
    }
}
