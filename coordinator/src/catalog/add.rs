//! Adding a set: its chunks, then its manifest, then its name.

use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Error;
use bytes::Bytes;

use super::{
    Catalog, chunks_missing, failure,
    lease::LIMIT_LOCK,
    names::{Name, name_key},
    notes::Notes,
    pin::SetPin,
    set_key,
};
use crate::manifest::Manifest;

/// A set whose chunks are being stored. A pin keeps them from deletion until [`Self::finish`].
pub(crate) struct Draft<'a> {
    catalog: &'a Catalog,
    manifest: Manifest,
    pin: SetPin<'a>,
    /// If the set is being copied from another store, the notes that it has there.
    notes: Option<Notes>,
}

/// Whether an upload that ended like this is likely to be sent again as it was.
fn is_resumable(failure: &Failure) -> bool {
    let cut_off =
        matches!(failure.reason, Reason::WrongLength | Reason::Stalled | Reason::Cancelled);
    cut_off || !failure.reason.is_callers()
}

impl Catalog {
    /// Starts storing a set. One that is to be leased counts against the limit on leases from here
    /// on, before it has any chunk.
    pub(crate) async fn draft(&self, manifest: Manifest) -> Result<Draft<'_>, Failure> {
        let pin = self.pin(manifest.id).await?;
        if manifest.leased {
            let granted = async {
                let lock = self.locks.acquire(&[set_key(manifest.id), LIMIT_LOCK.into()]).await?;
                lock.release_after(self.grant_lease(&lock, &manifest)).await
            };
            if let Err(failure) = granted.await {
                pin.release().await;
                // A concurrent removal may have left the set's chunks in place because of our pin.
                if !is_resumable(&failure) {
                    self.clear_up(&manifest.id.to_string(), manifest.digests.len()).await;
                }
                return Err(failure);
            }
        }
        Ok(Draft { catalog: self, pin, manifest, notes: None })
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

    /// Makes a set visible and names it, if all its chunks are there and the name may be used.
    async fn commit(
        &self,
        (manifest, copied_notes): (Manifest, Option<Notes>),
        name: Option<&str>,
        replace: bool,
    ) -> Result<Manifest, Failure> {
        let mut keys = vec![set_key(manifest.id)];
        keys.extend(name.map(name_key));
        let name = name.map(|name| Name::of_set(name, manifest.id));
        keys.extend(manifest.leased.then(|| LIMIT_LOCK.to_owned()));
        let lock = self.locks.acquire(&keys).await?;
        let commit = async {
            if let Some(name) = name.as_ref().filter(|_| !replace) {
                self.check_unclaimed(name).await?;
            }
            // Another upload may have raised the check since this one began.
            let mut manifest = self.with_known_check(manifest).await?;
            let missing = self.missing(&manifest).await?;
            if !missing.is_empty() {
                return Err(chunks_missing(&manifest, &missing));
            }
            let mut notes = self.notes(manifest.id).await?;
            // Forget the names that the set has lost, so that storing it permanently ends its being
            // an orphan. An upload that only leases it does not.
            if !manifest.leased {
                self.confirm_names(manifest.id, &mut notes).await?;
            }
            copied_notes.iter().for_each(|copied| notes.merge(copied));
            name.iter().for_each(|name| notes.add_name(&name.text));
            notes.lease_wanted |= manifest.leased;
            manifest.leased = manifest.leased && self.grant_lease(&lock, &manifest).await?;
            self.write_manifest(&lock, &manifest, notes).await?;
            if let Some(name) = &name {
                self.bind(&lock, name).await?;
            }
            self.index_start(&manifest, true).await;
            Ok(manifest)
        };
        lock.release_after(commit).await
    }
}

impl Draft<'_> {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn with_notes(self, notes: Notes) -> Self {
        Self { notes: Some(notes), ..self }
    }

    pub(super) async fn renew_pin(&mut self) -> Result<(), Failure> {
        self.pin.renew().await
    }

    /// Stores a chunk that has its declared digest, and is known to pass the manifest's check.
    pub(crate) async fn put_chunk(&mut self, index: usize, raw: Bytes) -> Result<(), Failure> {
        self.renew_pin().await?;
        let Manifest { id, check, .. } = self.manifest;
        self.catalog.put_chunk(&id.to_string(), index, check, raw).await
    }

    /// Commits the set if its chunks were `received` without fault. After a failure the chunks stay
    /// only if the upload may resume, or if a visible set or another upload needs them.
    pub(crate) async fn finish(
        self,
        received: Result<(), Failure>,
        name: Option<&str>,
        replace: bool,
    ) -> Result<Manifest, Failure> {
        let Self { catalog, manifest, pin, notes } = self;
        let committed = async {
            received?;
            catalog.commit((manifest.clone(), notes), name, replace).await
        }
        .await;
        pin.release().await;
        if !committed.as_ref().is_err_and(is_resumable) {
            catalog.clear_up(&manifest.id.to_string(), manifest.digests.len()).await;
            if !committed.as_ref().is_ok_and(|set| set.leased) {
                catalog.drop_idle_lease(manifest.id, Some(&manifest)).await;
            }
        }
        committed
    }
}
