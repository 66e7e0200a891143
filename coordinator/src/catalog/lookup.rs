//! Finding and describing sets. A job by id goes on from memory while the store is down.

use std::{
    num::NonZeroUsize,
    sync::{Arc, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use bucketworks_proto::{Failure, Reason, v1::BaseSet};
use lru::LruCache;
use tokio::time::timeout;

use super::{Catalog, failure, skip_damaged, unknown};
use crate::manifest::Manifest;

/// How many manifests are remembered.
pub(super) const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// How long a job waits for the store before it uses a remembered manifest instead.
const STORE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long one that has no remembered manifest waits, and how long once the store has let that pass.
/// A frozen store then fails each of a client's retries nearly as fast as a dead one.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const STALLED_LOOKUP_TIMEOUT: Duration = Duration::from_millis(200);

impl Catalog {
    /// Like [`Self::resolve`], but a job by id goes on without the store if it has run before.
    pub(crate) async fn resolve_for_job(&self, bases: &str) -> Result<Arc<Manifest>, Failure> {
        let stored = async {
            let manifest = Arc::new(self.resolve_promptly(bases).await?);
            self.remembered().put(manifest.id.to_string(), manifest.clone());
            Ok(manifest)
        };
        self.or_remembered(bases, stored, |known| known).await
    }

    /// Clients ask this before a job, so it outlasts the store too, though then without names.
    pub(crate) async fn get(&self, bases: &str) -> Result<BaseSet, Failure> {
        let stored = async { self.describe(&self.resolve_promptly(bases).await?).await };
        self.or_remembered(bases, stored, |known| known.describe(&[])).await
    }

    /// The lookup itself always runs to its end. Only so does a dead connection get replaced, and a
    /// store that has recovered get its full time again.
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
        let names = self.names().await?;
        let mut sets = self.select(|manifest| Some(manifest.describe(&names))).await?;
        sets.sort_by(|a, b| (&a.names, &a.id).cmp(&(&b.names, &b.id)));
        Ok(sets)
    }

    /// What `choose` makes of each stored set.
    pub(crate) async fn select<T>(
        &self,
        choose: impl Fn(Manifest) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let mut chosen = Vec::new();
        for entry in self.store.list("sets").await.map_err(failure)? {
            let manifest = skip_damaged(self.read(&entry.key, Manifest::decode).await)?;
            chosen.extend(manifest.and_then(&choose));
        }
        Ok(chosen)
    }
}
