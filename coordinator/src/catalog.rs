//! Base sets and their names, in the store.
//!
//! | Key | Content |
//! |---|---|
//! | `chunks/<id>/<index>.<curve or subgroup>` | `raw` points that passed that check |
//! | `sets/<id>` | The manifest. It is written after the chunks and removed before them |
//! | `names/<hash of the name>` | A name and an id |
//!
//! Only a manifest makes a set visible. A folder of chunks without one is an unfinished upload.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use bucketworks_curves::{BasesId, Check};
use bucketworks_proto::{Failure, Reason, v1::BaseSet};
use bucketworks_store::{Error, Store};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use prost::Message;

use crate::manifest::{Manifest, StoredName};

const NAME_LIMIT: usize = 128;
/// The names that are read at once.
const READS: usize = 16;
/// How long the chunks of an unfinished upload wait for it to resume.
const RESUME_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// The sets whose manifests are remembered, and how long a job on one of them waits for the store.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Catalog {
    store: Store,
    remembered: Mutex<LruCache<String, Arc<Manifest>>>,
}

fn failure(error: Error) -> Failure {
    let reason = match error {
        Error::Full => Reason::StoreFull,
        Error::Objects(_) | Error::Redis(_) => Reason::StoreUnavailable,
        _ => Reason::Internal,
    };
    Failure::new(reason, error)
}

/// One unreadable object must not hide all the others from a listing.
fn skip_damaged<T>(read: Result<Option<T>, Failure>) -> Result<Option<T>, Failure> {
    match read {
        Err(failure) if failure.reason == Reason::Internal => {
            tracing::warn!(%failure, "leaving an object out of a listing");
            Ok(None)
        }
        read => read,
    }
}

fn unknown(bases: &str) -> Failure {
    Failure::new(
        Reason::UnknownBases,
        format!("unknown bases: no set has the name or id {bases:?}"),
    )
}

fn set_key(id: impl std::fmt::Display) -> String {
    format!("sets/{id}")
}

/// Hashed, so that a name such as `..` is no path, and names may differ in case on any file system.
fn name_key(name: &str) -> String {
    format!("names/{}", blake3::hash(name.as_bytes()))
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

pub(crate) fn check_name(name: &str) -> Result<(), Failure> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || name.len() > NAME_LIMIT || !name.bytes().all(allowed) {
        return Err(Failure::invalid(format!(
            "a name has 1 to {NAME_LIMIT} characters from A-Z, a-z, 0-9, '.', '_' and '-'"
        )));
    }
    if name.parse::<BasesId>().is_ok() {
        return Err(Failure::invalid("a name of 64 hex digits would be taken for an id"));
    }
    Ok(())
}

pub(crate) fn chunks_missing(manifest: &Manifest, missing: &[u32]) -> Failure {
    let (id, some) = (manifest.id, &missing[..missing.len().min(32)]);
    let message = format!(
        "the store lacks {} chunks of {id}, starting with {some:?}; add the bases again to send only those",
        missing.len()
    );
    Failure::new(Reason::ChunksMissing, message)
}

impl Catalog {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, remembered: Mutex::new(LruCache::new(REMEMBERED)) }
    }

    /// Like [`Self::resolve`], but a job by id goes on without the store if it has run before.
    pub(crate) async fn resolve_for_job(&self, bases: &str) -> Result<Arc<Manifest>, Failure> {
        let stored = async {
            let manifest = Arc::new(self.resolve(bases).await?);
            self.remembered().put(manifest.id.to_string(), manifest.clone());
            Ok(manifest)
        };
        self.or_remembered(bases, stored, |known| known).await
    }

    /// Clients ask this before a job, so it outlasts the store too, though then without names.
    pub(crate) async fn get(&self, bases: &str) -> Result<BaseSet, Failure> {
        let stored = async { self.describe(&self.resolve(bases).await?).await };
        self.or_remembered(bases, stored, |known| known.describe(&[])).await
    }

    async fn or_remembered<T>(
        &self,
        bases: &str,
        stored: impl Future<Output = Result<T, Failure>>,
        instead: impl FnOnce(Arc<Manifest>) -> T,
    ) -> Result<T, Failure> {
        let Some(known) = self.remembered().get(bases).cloned() else { return stored.await };
        match tokio::time::timeout(PATIENCE, stored).await {
            Ok(Err(Failure { reason: Reason::StoreUnavailable, .. })) | Err(_) => {
                Ok(instead(known))
            }
            Ok(answer) => answer.inspect_err(|_| drop(self.remembered().pop(bases))),
        }
    }

    fn remembered(&self) -> MutexGuard<'_, LruCache<String, Arc<Manifest>>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The set with this name or id.
    pub(crate) async fn resolve(&self, bases: &str) -> Result<Manifest, Failure> {
        let id = match bases.parse() {
            Ok(id) => Some(id),
            Err(_) => self.named(bases).await?,
        };
        let manifest = match id {
            Some(id) => self.manifest(id).await?,
            None => None,
        };
        manifest.ok_or_else(|| unknown(bases))
    }

    pub(crate) async fn describe(&self, manifest: &Manifest) -> Result<BaseSet, Failure> {
        Ok(manifest.describe(&self.names().await?))
    }

    pub(crate) async fn list(&self) -> Result<Vec<BaseSet>, Failure> {
        let (names, mut sets) = (self.names().await?, Vec::new());
        for entry in self.store.list("sets").await.map_err(failure)? {
            let manifest = skip_damaged(self.read(&entry.key, Manifest::decode).await)?;
            sets.extend(manifest.map(|manifest| manifest.describe(&names)));
        }
        sets.sort_by(|a, b| (&a.names, &a.id).cmp(&(&b.names, &b.id)));
        Ok(sets)
    }

    /// Removes a name, or every name of an id, and then the set if it has none left. Returns
    /// the set if it went. Damage is no obstacle.
    pub(crate) async fn remove(&self, bases: &str) -> Result<Option<BasesId>, Failure> {
        let by_id = bases.parse::<BasesId>().ok();
        let id = match by_id {
            Some(id) => self.has(&set_key(id)).await?.then_some(id),
            None => match self.named(bases).await {
                Err(Failure { reason: Reason::Internal, .. })
                    if self.has(&name_key(bases)).await? =>
                {
                    self.store.delete(&name_key(bases)).await.map_err(failure)?;
                    return Ok(None);
                }
                id => id?,
            },
        };
        let id = id.ok_or_else(|| unknown(bases))?;
        let (folder, mut kept) = (id.to_string(), false);
        for StoredName { name, .. } in self.names().await?.iter().filter(|name| name.id == folder) {
            match by_id.is_some() || name == bases {
                true => self.store.delete(&name_key(name)).await.map_err(failure)?,
                false => kept = true,
            }
        }
        if !kept {
            self.store.delete(&set_key(id)).await.map_err(failure)?;
            self.remembered().pop(&folder);
            self.discard(&folder, |_| true).await?;
        }
        Ok((!kept).then_some(id))
    }

    /// Refuses a name that stands for points other than `id`'s.
    pub(crate) async fn check_unclaimed(&self, name: &str, id: BasesId) -> Result<(), Failure> {
        match self.named(name).await? {
            Some(other) if other != id => {
                let message = format!(
                    "the name {name:?} stands for other points ({other}); `--replace` moves it"
                );
                Err(Failure::new(Reason::NameTaken, message))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn bind(&self, name: &str, id: BasesId, replace: bool) -> Result<(), Failure> {
        let stored =
            StoredName { name: name.to_owned(), id: id.to_string() }.encode_to_vec().into();
        if replace {
            self.store.put(&name_key(name), stored).await.map_err(failure)
        } else if self.store.create(&name_key(name), stored).await.map_err(failure)? {
            Ok(())
        } else {
            self.check_unclaimed(name, id).await
        }
    }

    /// Makes a set visible, if all its chunks are there.
    pub(crate) async fn commit(&self, manifest: &Manifest) -> Result<(), Failure> {
        let missing = self.missing(manifest).await?;
        if !missing.is_empty() {
            return Err(chunks_missing(manifest, &missing));
        }
        self.store.put(&set_key(manifest.id), manifest.encode()).await.map_err(failure)?;
        let superseded = |key: &str| manifest.check == Check::Subgroup && key.ends_with(".curve");
        self.discard(&manifest.id.to_string(), superseded).await
    }

    /// Raises the manifest's check to that of the stored set: the same points need not pass it
    /// twice. A stored manifest that is damaged counts as absent, so that an upload repairs it.
    pub(crate) async fn with_known_check(&self, manifest: Manifest) -> Result<Manifest, Failure> {
        let stored = match self.store.get(&set_key(manifest.id)).await {
            Err(Error::Damaged(_)) => None,
            found => found.map_err(failure)?.and_then(|bytes| Manifest::decode(&bytes)),
        };
        let check = stored.map_or(manifest.check, |stored| stored.check.max(manifest.check));
        Ok(Manifest { check, ..manifest })
    }

    /// The chunks that the store does not have with the manifest's check.
    pub(crate) async fn missing(&self, manifest: &Manifest) -> Result<Vec<u32>, Failure> {
        let folder = manifest.id.to_string();
        let entries = self.store.list(&format!("chunks/{folder}")).await.map_err(failure)?;
        let keys: HashSet<_> = entries.into_iter().map(|entry| entry.key).collect();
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
                    self.store.delete(&key).await.map_err(failure)?;
                }
                found => return found.map_err(failure),
            }
        }
        Ok(None)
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

    /// Removes a folder's chunks, unless they belong to a visible set.
    pub(crate) async fn abandon(&self, folder: &str) -> Result<(), Failure> {
        if !self.has(&set_key(folder)).await? {
            self.discard(folder, |_| true).await?;
        }
        Ok(())
    }

    pub(crate) async fn sweep_hourly(&self) -> Infallible {
        loop {
            if let Err(error) = self.sweep(SystemTime::now() - RESUME_WITHIN).await {
                tracing::warn!(%error, "cannot remove abandoned uploads");
            }
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    }

    /// Abandons the uploads that have stored nothing since `cutoff`.
    async fn sweep(&self, cutoff: SystemTime) -> Result<(), Failure> {
        let mut active = HashMap::new();
        for entry in self.store.list("chunks").await.map_err(failure)? {
            let folder = entry.key.split('/').nth(1).unwrap_or_default();
            *active.entry(folder.to_owned()).or_default() |= entry.written > cutoff;
        }
        for (folder, _) in active.iter().filter(|(_, active): &(_, &bool)| !**active) {
            self.abandon(folder).await?;
        }
        Ok(())
    }

    async fn discard(&self, folder: &str, which: impl Fn(&str) -> bool) -> Result<(), Failure> {
        for entry in self.store.list(&format!("chunks/{folder}")).await.map_err(failure)? {
            if which(&entry.key) {
                self.store.delete(&entry.key).await.map_err(failure)?;
            }
        }
        Ok(())
    }

    /// Whether an object is there, sound or damaged.
    async fn has(&self, key: &str) -> Result<bool, Failure> {
        match self.store.get(key).await {
            Err(Error::Damaged(_)) => Ok(true),
            found => Ok(found.map_err(failure)?.is_some()),
        }
    }

    async fn manifest(&self, id: BasesId) -> Result<Option<Manifest>, Failure> {
        self.read(&set_key(id), |bytes| {
            Manifest::decode(bytes).filter(|manifest| manifest.id == id)
        })
        .await
    }

    async fn named(&self, name: &str) -> Result<Option<BasesId>, Failure> {
        check_name(name)?;
        self.read(&name_key(name), |bytes| StoredName::decode(bytes).ok()?.id.parse().ok()).await
    }

    async fn names(&self) -> Result<Vec<StoredName>, Failure> {
        let entries = self.store.list("names").await.map_err(failure)?;
        let reads = entries.into_iter().map(|entry| async move {
            skip_damaged(self.read(&entry.key, |bytes| StoredName::decode(bytes).ok()).await)
        });
        let names: Vec<_> = stream::iter(reads).buffer_unordered(READS).try_collect().await?;
        let mut names: Vec<_> = names.into_iter().flatten().collect();
        names.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(names)
    }

    async fn read<T>(
        &self,
        key: &str,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Some(bytes) = self.store.get(key).await.map_err(failure)? else { return Ok(None) };
        decode(&bytes).map(Some).ok_or_else(|| failure(Error::Damaged(key.to_owned())))
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_curves::{Digest, Group};

    use super::*;

    #[tokio::test]
    async fn a_damaged_name_hides_only_itself() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = Manifest::new(Group::Pallas, 1, Check::Subgroup, vec![Digest([0; 32])]).id;
        catalog.bind("sound", id, false).await.unwrap();
        catalog.store.put(&name_key("damaged"), vec![0xff].into()).await.unwrap();
        assert_eq!(catalog.names().await.unwrap().len(), 1);
        assert_eq!(catalog.named("damaged").await.unwrap_err().reason, Reason::Internal);
    }

    #[tokio::test]
    async fn damaged_names_and_manifests_can_be_removed() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = Manifest::new(Group::Pallas, 1, Check::Subgroup, vec![Digest([0; 32])]).id;
        catalog.bind("sound", id, false).await.unwrap();
        for key in [name_key("damaged"), set_key(id)] {
            catalog.store.put(&key, vec![0xff].into()).await.unwrap();
        }
        assert_eq!(catalog.remove("damaged").await, Ok(None));
        assert_eq!(catalog.remove("sound").await, Ok(Some(id)));
        for gone in ["damaged", "sound", &id.to_string()] {
            assert_eq!(catalog.remove(gone).await.unwrap_err().reason, Reason::UnknownBases);
        }
    }

    #[tokio::test]
    async fn the_sweep_takes_only_old_unfinished_uploads() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let manifest = Manifest::new(Group::Pallas, 1, Check::Subgroup, vec![Digest::of(&[0; 64])]);
        let folders = [manifest.id.to_string(), "unfinished".to_owned()];
        for folder in &folders {
            catalog.put_chunk(folder, 0, Check::Subgroup, vec![0; 64].into()).await.unwrap();
        }
        catalog.commit(&manifest).await.unwrap();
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
}
