//! Leases in the store: counting a set against the limit, noting its use, and collecting it.
//!
//! A *leased* set has no name, and is *collected* (removed) once no job has used it for a while.
//! Any other set is stored *for good*: it stays until someone removes it.
//!
//! A lease is the empty object `leases/<id>.<bytes>`, and the time of its writing is the set's last
//! use. So one listing tells both what the leases add up to and which have expired.
//!
//! After every call to the store, **a leased manifest has its lease, the leases add up to at most
//! the limit, and a set that was stored for good has not been collected**. Three rules give that:
//!
//! 1. A lease is made only under its set's lock and [`LIMIT_LOCK`], after a listing under both has
//!    shown room for it. That is done before an upload stores any chunk, and again before it writes a
//!    leased manifest. Renewing needs only the set's lock, since it rewrites a lease that is there.
//! 2. A manifest says that it is leased only if a read under its set's lock has shown that the set
//!    is not kept for good, or in place of its removal. Any other write of a manifest stores it for
//!    good, or keeps what a read under the lock has found.
//! 3. Collection deletes a manifest only under its set's lock, after reads under that lock have shown
//!    that the set is not kept for good and that its lease has expired. The lease goes last.
//!
//! Take a collection and an add of the same points. If the add has the lock first, the collection
//! finds the set kept for good. If the collection has it first, it is a removal like any other.

use std::time::{SystemTime, UNIX_EPOCH};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Listed;
use bytes::Bytes;

use super::{
    Catalog, failure,
    lock::Lock,
    notes::{Notes, StoredSet},
    set_key, skip_damaged,
};
use crate::manifest::Manifest;

pub(super) const FOLDER: &str = "leases";
/// The key to lock before adding a lease, so that the total of all leases stays within the limit.
pub(super) const LIMIT_LOCK: &str = FOLDER;
/// A smaller set counts as this much, so that the limit also bounds the number of leases.
const LEAST_BYTES: u64 = 1 << 20;

/// A lease that a listing found.
pub(crate) struct StoredLease {
    key: String,
    pub(super) id: BasesId,
    /// What it counts against the limit.
    pub(crate) bytes: u64,
    pub(super) used: SystemTime,
}

impl StoredLease {
    fn parse(Listed { key, written }: Listed) -> Option<Self> {
        let (id, bytes) = key.rsplit_once('/')?.1.split_once('.')?;
        Some(Self { id: id.parse().ok()?, bytes: bytes.parse().ok()?, used: written, key })
    }
}

fn leased_bytes(set: &Manifest) -> u64 {
    set.count.saturating_mul(set.group.point_bytes() as u64).max(LEAST_BYTES)
}

fn lease_key(set: &Manifest) -> String {
    format!("{FOLDER}/{}.{}", set.id, leased_bytes(set))
}

impl Catalog {
    /// The same catalog, refusing a lease that would take all of them beyond this many bytes.
    pub(crate) fn with_lease_limit(self, lease_limit: u64) -> Self {
        Self { lease_limit, ..self }
    }

    pub(crate) async fn leases(&self) -> Result<Vec<StoredLease>, Failure> {
        let listed = self.store.list(FOLDER).await.map_err(failure)?;
        Ok(listed.into_iter().filter_map(StoredLease::parse).collect())
    }

    async fn lease_of(&self, id: BasesId) -> Result<Option<StoredLease>, Failure> {
        Ok(self.leases().await?.into_iter().find(|lease| lease.id == id))
    }

    /// Whether a set must never be collected. That includes one whose manifest is too damaged to
    /// tell, and one that has a name though the store has lost its manifest.
    async fn is_kept_for_good(&self, id: BasesId) -> Result<bool, Failure> {
        match self.manifest(id).await {
            Ok(Some(Manifest { leased: false, .. }))
            | Err(Failure { reason: Reason::Internal, .. }) => Ok(true),
            Ok(_) => Ok(!self.names_by_set().await?.of(id).is_empty()),
            Err(failure) => Err(failure),
        }
    }

    /// Makes or renews the lease that an upload asks for, unless the set is kept for good, and
    /// returns whether it did. `lock` covers the set and [`LIMIT_LOCK`].
    pub(super) async fn grant_lease(
        &self,
        lock: &Lock<'_>,
        set: &Manifest,
    ) -> Result<bool, Failure> {
        if self.is_kept_for_good(set.id).await? {
            return Ok(false);
        }
        self.write_lease(lock, set).await.map(|()| true)
    }

    /// Turns a set that is about to be removed into a leased set, if an upload has ever asked to
    /// lease it and there is room. Returns whether it did. `lock` covers the set and
    /// [`LIMIT_LOCK`].
    pub(super) async fn lease_if_wanted(
        &self,
        lock: &Lock<'_>,
        id: BasesId,
    ) -> Result<bool, Failure> {
        let stored = skip_damaged(self.stored(id).await)?;
        let Some(StoredSet { manifest, notes: Some(notes @ Notes { lease_wanted: true, .. }) }) =
            stored
        else {
            return Ok(false);
        };
        let lease = async {
            self.write_lease(lock, &manifest).await?;
            let notes = Notes { names: Vec::new(), ..notes };
            self.write_manifest(lock, &Manifest { leased: true, ..manifest }, notes).await
        };
        match lease.await {
            Err(Failure { reason: Reason::LimitExceeded | Reason::StoreFull, .. }) => Ok(false),
            leased => leased.map(|()| true).inspect(|_| tracing::info!(%id, "left bases leased")),
        }
    }

    async fn write_lease(&self, lock: &Lock<'_>, set: &Manifest) -> Result<(), Failure> {
        let (leases, bytes, limit) = (self.leases().await?, leased_bytes(set), self.lease_limit);
        let taken = leases.iter().map(|lease| lease.bytes).fold(0, u64::saturating_add);
        if leases.iter().all(|lease| lease.id != set.id) && bytes > limit.saturating_sub(taken) {
            let message = format!(
                "cannot lease {bytes} bytes of bases: leased sets take {taken} of the limit of {limit}"
            );
            return Err(Failure::new(Reason::LimitExceeded, message));
        }
        lock.write(self.store.put(&lease_key(set), Bytes::new())).await
    }

    /// Notes that a leased set is in use, unless it has gone or been stored for good meanwhile.
    pub(crate) async fn renew_lease(&self, set: &Manifest) -> Result<(), Failure> {
        let (lock, key) = (self.locks.acquire(&[set_key(set.id)]).await?, lease_key(set));
        let renew = async {
            match self.has(&key).await? {
                true => lock.write(self.store.put(&key, Bytes::new())).await,
                false => Ok(()),
            }
        };
        lock.release_after(renew).await
    }

    /// Frees the lease of a set that has gone, or has been stored for good. If that fails, the
    /// lease counts against the limit until it expires. Passing the set's manifest saves listing
    /// the leases.
    pub(super) async fn drop_idle_lease(&self, id: BasesId, set: Option<&Manifest>) {
        let dropped = async {
            let has_lease = match set {
                Some(set) => self.has(&lease_key(set)).await?,
                None => self.lease_of(id).await?.is_some(),
            };
            Ok::<_, Failure>(has_lease && self.end_lease(id, UNIX_EPOCH).await?)
        };
        if let Err(error) = dropped.await {
            tracing::warn!(%error, "cannot remove a lease; it will expire");
        }
    }

    /// Ends the leases that have not been used since `cutoff`, and returns the sets that went.
    pub(crate) async fn collect(&self, cutoff: SystemTime) -> Result<Vec<BasesId>, Failure> {
        let mut collected = Vec::new();
        for StoredLease { id, used, .. } in self.leases().await? {
            if used <= cutoff {
                let ended = async {
                    let went = self.end_lease(id, cutoff).await?;
                    self.delete_unused_chunks(&id.to_string(), None).await?;
                    Ok(went.then_some(id))
                };
                collected.extend(skip_damaged(ended.await)?);
            }
        }
        Ok(collected)
    }

    /// Deletes a lease that is no longer needed, because its set has gone or is stored for good.
    /// Also deletes one that has not been used since `cutoff`, and then its set's manifest too. A
    /// running upload counts as use. Returns whether a manifest was deleted.
    async fn end_lease(&self, id: BasesId, cutoff: SystemTime) -> Result<bool, Failure> {
        let (key, folder) = (set_key(id), id.to_string());
        let lock = self.locks.acquire(std::slice::from_ref(&key)).await?;
        let end = async {
            let Some(lease) = self.lease_of(id).await? else { return Ok(false) };
            let mut visible = false;
            if !self.is_kept_for_good(id).await? {
                if self.is_pinned(&folder).await? {
                    return Ok(false);
                }
                visible = self.has(&key).await?;
                if lease.used > cutoff
                    && (visible || !self.chunk_keys(&folder, None).await?.is_empty())
                {
                    return Ok(false);
                }
            }
            if visible {
                self.delete_manifest(&lock, id).await?;
            }
            lock.write(self.store.delete(&lease.key)).await?;
            Ok(visible)
        };
        lock.release_after(end).await
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::interleavings::{add, lease, set, tomorrow};

    #[tokio::test]
    async fn a_lease_repairs_a_damaged_or_lost_manifest_without_taking_the_set_over() {
        for damaged in [true, false] {
            let catalog = Catalog::new(Store::open("memory:").unwrap());
            let key = set_key(add(&catalog, set(0), "key", false).await.unwrap().id);
            match damaged {
                true => catalog.store.put(&key, vec![0xff].into()).await.unwrap(),
                false => catalog.store.delete(&key).await.unwrap(),
            }
            assert!(!lease(&catalog, set(0), Ok(())).await.unwrap().leased);
            assert_eq!(catalog.collect(tomorrow()).await, Ok(vec![]));
            assert_eq!(catalog.resolve("key").await, Ok(set(0)));
        }
    }

    #[tokio::test]
    async fn an_unfinished_lease_counts_until_it_expires() {
        let catalog = Catalog::new(Store::open("memory:").unwrap()).with_lease_limit(3 << 19);
        let stalled = Err(Failure::new(Reason::Stalled, "the client has gone"));
        lease(&catalog, set(0), stalled).await.unwrap_err();
        let refusal = lease(&catalog, set(1), Ok(())).await.unwrap_err();
        assert_eq!(refusal.reason, Reason::LimitExceeded);
        assert_eq!(catalog.missing(&set(1)).await, Ok(vec![0, 1]));

        catalog.collect(tomorrow()).await.unwrap();
        assert_eq!(catalog.missing(&set(0)).await, Ok(vec![0, 1]));
        assert!(lease(&catalog, set(1), Ok(())).await.unwrap().leased);
    }
}
