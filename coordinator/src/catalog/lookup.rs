//! Finding a set by name or id. Recent manifests are remembered, so that a job which gives its set
//! by id can run while the store is down.

use std::{
    num::NonZeroUsize,
    sync::{Arc, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason, v1::BaseSet};
use lru::LruCache;
use tokio::time::timeout;

use super::{
    Catalog,
    describe::outline,
    names::{Name, Target},
    unknown,
};
use crate::manifest::Manifest;

/// How many manifests are remembered.
pub(super) const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// How long a job waits for the store before it uses a remembered manifest instead.
const STORE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a job with no remembered manifest waits for the store. After one such timeout, lookups
/// get only the shorter time until the store answers again. A client's retries then fail nearly as
/// fast on a frozen store as on a dead one.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const STALLED_LOOKUP_TIMEOUT: Duration = Duration::from_millis(200);
/// The fewest hex digits that are read as the start of an id. Fewer could too easily be a name that
/// has been removed, such as `2024`.
const LEAST_PREFIX: usize = 6;

impl Catalog {
    /// Like [`Self::resolve`], but a job by id goes on without the store if it has run before.
    pub(crate) async fn resolve_for_job(&self, bases: &str) -> Result<Arc<Manifest>, Failure> {
        let stored = async {
            let manifest = Arc::new(self.resolve_promptly(bases).await?);
            self.remembered().put(manifest.id.to_string(), manifest.clone());
            self.note_use(manifest.id);
            Ok(manifest)
        };
        self.or_remembered(bases, stored, |known| known).await
    }

    /// Describes a set. Clients ask this before a job, so it too answers from a remembered manifest
    /// while the store is down, though then without the set's names.
    pub(crate) async fn get(&self, bases: &str) -> Result<BaseSet, Failure> {
        let stored = async { self.describe(&self.resolve_promptly(bases).await?).await };
        self.or_remembered(bases, stored, |known| outline(&known)).await
    }

    /// [`Self::resolve`] with a timeout. The lookup runs on after the timeout, because only a
    /// lookup that ends can replace a dead connection, or show that the store has recovered.
    async fn resolve_promptly(&self, bases: &str) -> Result<Manifest, Failure> {
        let limit =
            if self.stalled.load(Relaxed) { STALLED_LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT };
        let (catalog, bases) = (self.clone(), bases.to_owned());
        let lookup = tokio::spawn(async move {
            let found = catalog.resolve(&bases).await;
            if !matches!(found, Err(Failure { reason: Reason::StoreUnavailable, .. })) {
                catalog.stalled.store(false, Relaxed);
            }
            found
        });
        timeout(limit, lookup).await.map_err(|_| {
            self.stalled.fetch_or(limit == LOOKUP_TIMEOUT, Relaxed);
            Failure::new(Reason::StoreUnavailable, "the store does not answer")
        })??
    }

    async fn or_remembered<T>(
        &self,
        bases: &str,
        stored: impl Future<Output = Result<T, Failure>>,
        instead: impl FnOnce(Arc<Manifest>) -> T,
    ) -> Result<T, Failure> {
        let Some(known) = self.remembered().get(bases).cloned() else { return stored.await };
        match timeout(STORE_TIMEOUT, stored).await {
            Ok(Err(Failure { reason: Reason::StoreUnavailable, .. })) | Err(_) => {
                Ok(instead(known))
            }
            Ok(answer) => answer.inspect_err(|_| drop(self.remembered().pop(bases))),
        }
    }

    pub(super) fn remembered(&self) -> MutexGuard<'_, LruCache<String, Arc<Manifest>>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The one set that `bases` stands for.
    pub(crate) async fn resolve(&self, bases: &str) -> Result<Manifest, Failure> {
        let name = self.find(bases).await?;
        let Target::Set(id) = name.target else {
            let sections: Vec<_> = name.sets().into_iter().map(|(section, _)| section).collect();
            let message = format!("{bases:?} is a key; its sets are {}", sections.join(", "));
            return Err(Failure::invalid(message));
        };
        self.manifest(id).await?.ok_or_else(|| unknown(bases))
    }

    /// Resolves a name, a section of a proving key as in `v7/a`, an id, or the start of an id. For
    /// the last two, the text of the result is the whole id.
    pub(super) async fn find(&self, bases: &str) -> Result<Name, Failure> {
        let by_id = |id: BasesId| Name::of_set(&id.to_string(), id);
        let found = if let Ok(id) = bases.parse() {
            Some(by_id(id))
        } else if let Some((key, _)) = bases.split_once('/') {
            let mut sections = self.named(key).await?.into_iter().flat_map(|key| key.sets());
            sections.find(|(section, _)| section == bases).map(|(_, id)| Name::of_set(bases, id))
        } else if let Some(name) = self.named(bases).await? {
            Some(name)
        } else {
            self.only_id_starting(bases).await?.map(by_id)
        };
        found.ok_or_else(|| unknown(bases))
    }

    /// The set whose id starts with `prefix`; several are an error. This lists the sets, but reads
    /// none.
    async fn only_id_starting(&self, prefix: &str) -> Result<Option<BasesId>, Failure> {
        if prefix.len() < LEAST_PREFIX || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let (mut sets, digits) = (self.set_ids().await?, prefix.to_ascii_lowercase());
        sets.retain(|(id, _)| id.to_string().starts_with(&digits));
        match sets[..] {
            [] => Ok(None),
            [(id, _)] => Ok(Some(id)),
            _ => Err(Failure::invalid(format!(
                "the ids of {} sets start with {prefix}; give more digits",
                sets.len()
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::{
        interleavings::{add, set},
        set_key,
    };

    #[tokio::test]
    async fn the_start_of_an_id_must_be_long_enough_unambiguous_and_no_name() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = add(&catalog, set(0), "name", false).await.unwrap().id.to_string();
        let found = async |digits| catalog.resolve(&id[..digits]).await.map_err(|e| e.reason);
        assert_eq!([found(5).await, found(6).await], [Err(Reason::UnknownBases), Ok(set(0))]);
        assert_eq!(catalog.resolve(&id[..63].to_uppercase()).await, Ok(set(0)));

        let twin = format!("{}{}", &id[..7], "0".repeat(57));
        catalog.store.put(&set_key(twin), "a manifest".into()).await.unwrap();
        assert_eq!([found(7).await, found(20).await], [Err(Reason::InvalidRequest), Ok(set(0))]);
        add(&catalog, set(1), &id[..20], false).await.unwrap();
        assert_eq!(found(20).await, Ok(set(1)));
    }
}
