//! Clearing up. Unused chunks are deleted after each upload or removal. An hourly *sweep* deletes
//! what crashes and abandoned uploads have left, and adds the notes and index entries that
//! coordinators of an earlier release do not write.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::{Duration, SystemTime},
};

use bucketworks_curves::{BasesId, Check};
use bucketworks_proto::Failure;
use bucketworks_store::Error;

use super::{
    Catalog, FOLDERS, failure,
    names::Name,
    notes::{Notes, StoredSet},
    set_key, skip_damaged,
    starts::{self, start_key},
    usage::{self, used_key},
};
use crate::manifest::Manifest;

/// How long the chunks of an unfinished upload wait for it to resume.
const RESUME_WITHIN: Duration = Duration::from_secs(24 * 3600);

impl Catalog {
    /// Deletes the chunks that an upload leaves unused in a folder of `chunks` chunks. A failure
    /// here is only logged, and does not fail the upload.
    pub(crate) async fn clear_up(&self, folder: &str, chunks: usize) {
        if let Err(error) = self.delete_unused_chunks(folder, Some(chunks)).await {
            tracing::warn!(%error, "cannot remove the unused chunks of an upload");
        }
    }

    /// Deletes a folder's unused chunks. For a large set the lock is taken several times, and what
    /// is unused is decided anew each time. `chunks` is as for [`Self::chunk_keys`].
    pub(super) async fn delete_unused_chunks(
        &self,
        folder: &str,
        chunks: Option<usize>,
    ) -> Result<(), Failure> {
        while !self.unused_chunks(folder, chunks).await?.is_empty() {
            let lock = self.locks.acquire(&[set_key(folder)]).await?;
            let turn = async {
                for key in self.unused_chunks(folder, chunks).await? {
                    lock.write(self.store.delete(&key)).await?;
                    if lock.is_half_spent() {
                        return Ok(false);
                    }
                }
                Ok::<_, Failure>(true)
            };
            let finished = lock.release_after(turn).await?;
            if finished {
                break;
            }
        }
        Ok(())
    }

    /// All of a folder's chunks, if it has neither a manifest nor a pin. If its set has passed the
    /// subgroup check, then the copies that had passed only the curve check.
    async fn unused_chunks(
        &self,
        folder: &str,
        chunks: Option<usize>,
    ) -> Result<Vec<String>, Failure> {
        let stored = match self.store.get(&set_key(folder)).await {
            Err(Error::Damaged(_)) => return Ok(Vec::new()),
            stored => stored.map_err(failure)?,
        };
        let suffix = match stored.map(|bytes| Manifest::decode(&bytes)) {
            None if !self.is_pinned(folder).await? => "",
            Some(Some(Manifest { check: Check::Subgroup, .. })) => ".curve",
            _ => return Ok(Vec::new()),
        };
        let mut keys = self.chunk_keys(folder, chunks).await?;
        keys.retain(|key| key.ends_with(suffix));
        Ok(keys)
    }

    pub(crate) async fn sweep_hourly(&self) -> Infallible {
        loop {
            if let Err(error) = self.sweep(SystemTime::now() - RESUME_WITHIN).await {
                tracing::warn!(%error, "cannot remove abandoned uploads");
            }
            if let Err(error) = self.reindex().await {
                tracing::warn!(%error, "cannot bring the index of sets up to date");
            }
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    }

    /// Deletes what dead coordinators and abandoned uploads have left, and not touched since `cutoff`.
    pub(super) async fn sweep(&self, cutoff: SystemTime) -> Result<(), Failure> {
        for mark in self.store.marks().await.map_err(failure)? {
            if mark.written <= cutoff {
                self.store.unmark(&mark.key).await.map_err(failure)?;
            }
        }
        self.sweep_chunks(cutoff).await?;
        for folder in FOLDERS {
            self.store.sweep_staged(folder, cutoff).await.map_err(failure)?;
        }
        Ok(())
    }

    pub(super) async fn sweep_chunks(&self, cutoff: SystemTime) -> Result<(), Failure> {
        let mut active = HashMap::<_, bool>::new();
        for chunk in self.store.list("chunks").await.map_err(failure)? {
            if let Some(folder) = chunk.key.split('/').nth(1).filter(|folder| !folder.is_empty()) {
                *active.entry(folder.to_owned()).or_default() |= chunk.written > cutoff;
            }
        }
        // A set that has a name but no manifest is damaged, and adding it again can use its chunks.
        let names = self.names_by_set().await?;
        for (folder, active) in active {
            let named = folder.parse().is_ok_and(|id| !names.of(id).is_empty());
            if !active && !named && !self.has(&set_key(&folder)).await? {
                self.delete_unused_chunks(&folder, None).await?;
            }
        }
        Ok(())
    }

    /// Completes the notes and the index of starts, and deletes the starts and the times of use that
    /// have outlived their sets. In a store that is in order, it only reads.
    pub(super) async fn reindex(&self) -> Result<(), Failure> {
        // Entries are written after their manifests. Listing them before the manifests therefore
        // cannot make an entry of a running upload look stray.
        let mut stray = HashSet::new();
        for folder in [starts::FOLDER, usage::FOLDER] {
            let entries = self.store.list(folder).await.map_err(failure)?;
            stray.extend(entries.into_iter().map(|entry| entry.key));
        }
        let names = self.names_by_set().await?;
        for (id, written) in self.set_ids().await? {
            stray.remove(&used_key(id));
            let Some(StoredSet { manifest, notes }) = skip_damaged(self.stored(id).await)? else {
                continue;
            };
            start_key(&manifest).map(|key| stray.remove(&key));
            let has_all = |notes: Notes| names.of(id).iter().all(|a| notes.names.contains(&a.text));
            if !notes.is_some_and(has_all) || self.lacks_start(&manifest).await? {
                self.reindex_set(id, written, names.of(id)).await?;
            }
        }
        for key in stray {
            self.store.delete(&key).await.map_err(failure)?;
        }
        Ok(())
    }

    /// Adds missing names to a set's notes, and the set to the index. `names` were listed before
    /// the lock was taken, since a listing for each set would take quadratic time. So a name that
    /// an earlier release has bound since then is noted only by the next sweep.
    async fn reindex_set(
        &self,
        id: BasesId,
        written: SystemTime,
        names: &[Name],
    ) -> Result<(), Failure> {
        let lock = self.locks.acquire(&[set_key(id)]).await?;
        let work = async {
            let Some(StoredSet { manifest, notes }) = skip_damaged(self.stored(id).await)? else {
                return Ok(());
            };
            let mut notes = notes.unwrap_or_else(|| Notes::new(written, manifest.leased));
            for Name { text, .. } in names {
                // The name may have been removed since the listing, and the set added anew without
                // one. Noting the name would then make the set look orphaned.
                let now = skip_damaged(self.named(text).await)?;
                if now.is_some_and(|name| name.ids().any(|other| other == id)) {
                    notes.add_name(text);
                }
            }
            self.write_manifest(&lock, &manifest, notes).await?;
            self.index_start(&manifest, true).await;
            Ok(())
        };
        lock.release_after(work).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::{
        interleavings::{add, key, set, unindex},
        names::name_key,
    };

    #[tokio::test]
    async fn the_sweep_takes_only_old_unfinished_uploads() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = add(&catalog, set(0), "key", false).await.unwrap().id;
        let folders = [id.to_string(), "unfinished".to_owned()];
        catalog.put_chunk(&folders[1], 0, Check::Subgroup, vec![0; 64].into()).await.unwrap();
        for (cutoff, expected) in [
            (SystemTime::now() - RESUME_WITHIN, [true, true]),
            (SystemTime::now() + RESUME_WITHIN, [true, false]),
        ] {
            catalog.sweep(cutoff).await.unwrap();
            for (folder, expected) in folders.iter().zip(expected) {
                assert_eq!(
                    catalog.chunk(folder, 0, Check::Curve).await.unwrap().is_some(),
                    expected
                );
            }
        }
    }

    #[tokio::test]
    async fn the_sweep_spares_named_chunks_beside_folder_objects_and_without_a_manifest() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = add(&catalog, set(0), "key", false).await.unwrap().id;
        for folder in ["chunks", "names", "sets"] {
            catalog.store.put(folder, Default::default()).await.unwrap();
        }
        for _ in 0..2 {
            catalog.sweep(SystemTime::now() + RESUME_WITHIN).await.unwrap();
            assert!(catalog.chunk(&id.to_string(), 0, Check::Curve).await.unwrap().is_some());
            catalog.store.delete(&set_key(id)).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_damaged_name_keeps_its_set_when_another_is_removed() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = add(&catalog, set(0), "old", false).await.unwrap().id;
        add(&catalog, set(0), "new", false).await.unwrap();
        catalog.store.put(&name_key("new"), "no name".into()).await.unwrap();
        assert_eq!(catalog.remove("old").await.unwrap().kept, [id]);
    }

    #[tokio::test]
    async fn no_name_is_overlooked_for_want_of_notes() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let names = async || catalog.get("old").await.unwrap().names;
        add(&catalog, set(0), "old", false).await.unwrap();
        unindex(&catalog, &set(0)).await;
        assert_eq!(names().await, ["old"]);
        add(&catalog, set(0), "new", false).await.unwrap();
        assert_eq!(names().await, ["new", "old"]);

        // Here the notes are wrong, with nothing to show it.
        catalog.store.delete(&set_key(set(0).id)).await.unwrap();
        add(&catalog, set(0), "new", false).await.unwrap();
        add(&catalog, set(1), "new", true).await.unwrap();
        assert_eq!(catalog.prune(true, false).await, Ok(Default::default()));
        catalog.reindex().await.unwrap();
        assert_eq!(names().await, ["old"]);
    }

    #[tokio::test]
    async fn the_calls_for_one_set_do_not_grow_with_the_others() {
        let calls_beside = async |others: u8| {
            let calls = Arc::new(AtomicUsize::new(0));
            let counter = calls.clone();
            let count = move |_, _| _ = counter.fetch_add(1, Relaxed);
            let catalog = Catalog::new(Store::open("memory:").unwrap().observed(count));
            for tag in 10..10 + others {
                add(&catalog, set(tag), &format!("other-{tag}"), false).await.unwrap();
                unindex(&catalog, &set(tag)).await;
            }
            catalog.reindex().await.unwrap();
            calls.store(0, Relaxed);

            catalog.describe(&add(&catalog, set(0), "name", false).await.unwrap()).await.unwrap();
            key(&catalog, "key", &[0, 1], false).await.unwrap();
            assert_eq!(catalog.get("name").await.unwrap().names, ["key/0", "name"]);
            assert_eq!(catalog.get("other-10").await.unwrap().names, ["other-10"]);
            for set @ Manifest { group, count, .. } in [set(0), set(10)] {
                assert_eq!(
                    catalog.sets_starting(group, count, set.digests[0]).await,
                    Ok(vec![set])
                );
            }
            calls.load(Relaxed)
        };
        assert_eq!(calls_beside(1).await, calls_beside(40).await);
    }
}
