//! Chunks of points: their keys, reading and writing them, and which of a set's are missing.
//!
//! A chunk's folder is its set's id, or a random name while an upload does not know the id yet.

use std::{collections::HashSet, time::Duration};

use bucketworks_curves::{Check, Digest};
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Error;
use bytes::Bytes;
use tokio::time::timeout;

use super::{Catalog, failure, set_key};
use crate::manifest::Manifest;

const READ_TIMEOUT: Duration = Duration::from_secs(12);

/// What the store has of a chunk.
pub(crate) enum ChunkRead {
    Sound(Bytes),
    Missing,
    Damaged,
}

fn chunk_key(folder: &str, index: usize, check: Check) -> String {
    format!(
        "chunks/{folder}/{index}.{}",
        if check == Check::Subgroup { "subgroup" } else { "curve" }
    )
}

/// The checks that are as good as `check`.
fn at_least(check: Check) -> impl Iterator<Item = Check> {
    [Check::Curve, Check::Subgroup].into_iter().filter(move |&other| other >= check)
}

pub(crate) fn chunks_missing(manifest: &Manifest, missing: &[u32]) -> Failure {
    let (id, some) = (manifest.id, &missing[..missing.len().min(32)]);
    let message = format!(
        "the store lacks {} chunks of {id}, starting with {some:?}; add the bases again to send only those",
        missing.len()
    );
    Failure::new(Reason::ChunksMissing, message)
}

/// Puts a timeout on a read of the store, for a caller that holds memory or a place meanwhile. A
/// store in a directory has no timeout of its own.
pub(crate) async fn timed_read<T>(
    read: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let slow = |_| Failure::new(Reason::StoreUnavailable, "the store is too slow to give bases");
    timeout(READ_TIMEOUT, read).await.map_err(slow)?
}

impl Catalog {
    /// The chunks that the store does not have with the manifest's check.
    pub(crate) async fn missing(&self, manifest: &Manifest) -> Result<Vec<u32>, Failure> {
        let folder = manifest.id.to_string();
        let keys = self.chunk_keys(&folder, Some(manifest.digests.len())).await?;
        let keys: HashSet<_> = keys.into_iter().collect();
        let present = |index| {
            at_least(manifest.check).any(|check| keys.contains(&chunk_key(&folder, index, check)))
        };
        Ok((0..manifest.digests.len())
            .filter(|&index| !present(index))
            .map(|index| index as u32)
            .collect())
    }

    /// A chunk that passed `check`. A damaged one is removed, so that it counts as missing.
    pub(crate) async fn chunk(
        &self,
        folder: &str,
        index: usize,
        check: Check,
    ) -> Result<Option<Bytes>, Failure> {
        for key in at_least(check).map(|check| chunk_key(folder, index, check)) {
            match self.store.get(&key).await {
                Ok(None) => {}
                Err(error @ Error::Damaged(_)) => {
                    tracing::warn!(%error, "removing a chunk");
                    // Spawned, so that a job which is cancelled does not leave the lock behind.
                    let (catalog, folder) = (self.clone(), folder.to_owned());
                    tokio::spawn(async move { catalog.delete_if_damaged(&folder, &key).await })
                        .await??;
                }
                found => return found.map_err(failure),
            }
        }
        Ok(None)
    }

    /// Reads the copy of a chunk that a job would, and compares it with its digest.
    pub(crate) async fn check_chunk(
        &self,
        set: &Manifest,
        index: usize,
    ) -> Result<ChunkRead, Failure> {
        let (folder, digest) = (set.id.to_string(), set.digests[index]);
        for key in at_least(set.check).map(|check| chunk_key(&folder, index, check)) {
            let raw = match self.store.get(&key).await {
                Err(Error::Damaged(_)) => return Ok(ChunkRead::Damaged),
                read => read.map_err(failure)?,
            };
            if let Some(raw) = raw {
                let compare = move || match Digest::of(&raw) == digest {
                    true => ChunkRead::Sound(raw),
                    false => ChunkRead::Damaged,
                };
                return Ok(tokio::task::spawn_blocking(compare).await?);
            }
        }
        Ok(ChunkRead::Missing)
    }

    pub(crate) async fn put_chunk(
        &self,
        folder: &str,
        index: usize,
        check: Check,
        raw: Bytes,
    ) -> Result<(), Failure> {
        self.store.put(&chunk_key(folder, index, check), raw).await.map_err(failure)
    }

    /// The keys of the chunks in a folder. If `chunks` gives their number, Redis is asked for those
    /// keys directly, which saves a listing.
    pub(super) async fn chunk_keys(
        &self,
        folder: &str,
        chunks: Option<usize>,
    ) -> Result<Vec<String>, Failure> {
        let path = format!("chunks/{folder}");
        let Some(chunks) = chunks else {
            let listed = self.store.list(&path).await.map_err(failure)?;
            return Ok(listed.into_iter().map(|chunk| chunk.key).collect());
        };
        let copies =
            |index| at_least(Check::Curve).map(move |check| chunk_key(folder, index, check));
        self.store.existing(&path, (0..chunks).flat_map(copies).collect()).await.map_err(failure)
    }

    /// Deletes a chunk that was found damaged. It is read again under the lock first, because an
    /// upload may have repaired it meanwhile.
    async fn delete_if_damaged(&self, folder: &str, key: &str) -> Result<(), Failure> {
        let lock = self.locks.acquire(&[set_key(folder)]).await?;
        let delete = async {
            match self.store.get(key).await {
                Err(Error::Damaged(_)) => lock.write(self.store.delete(key)).await,
                read => read.map(drop).map_err(failure),
            }
        };
        lock.release_after(delete).await
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;

    #[tokio::test]
    async fn a_chunk_that_has_been_repaired_is_not_deleted() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        catalog.put_chunk("set", 0, Check::Curve, "sound".into()).await.unwrap();
        catalog.delete_if_damaged("set", &chunk_key("set", 0, Check::Curve)).await.unwrap();
        assert_eq!(catalog.chunk("set", 0, Check::Curve).await, Ok(Some("sound".into())));
    }
}
