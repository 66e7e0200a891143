//! Removing a set: its names, then its manifest, then the chunks that nothing needs any more.

use std::{
    collections::HashMap,
    convert::Infallible,
    time::{Duration, SystemTime},
};

use bucketworks_curves::{BasesId, Check};
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Error;

use super::{Catalog, failure, lock::Lock, names::name_key, set_key, unknown};
use crate::manifest::Manifest;

/// How long the chunks of an unfinished upload wait for it to resume.
const RESUME_WITHIN: Duration = Duration::from_secs(24 * 3600);

/// What a removal has found to delete.
struct RemovalPlan {
    /// The set, unless the name is too damaged to tell.
    id: Option<BasesId>,
    names: Vec<String>,
    /// Whether the set has a name beside those.
    keeps_set: bool,
}

impl RemovalPlan {
    fn keys_to_lock(&self) -> Vec<String> {
        self.names.iter().map(|name| name_key(name)).chain(self.id.map(set_key)).collect()
    }
}

impl Catalog {
    /// Removes a name, or every name of an id, and then the set if it has none left. Returns
    /// the set if it went. Damage is no obstacle. It runs to its end even if the caller leaves.
    pub(crate) async fn remove(&self, bases: &str) -> Result<Option<BasesId>, Failure> {
        let (catalog, bases) = (self.clone(), bases.to_owned());
        tokio::spawn(async move { catalog.remove_in_this_task(&bases).await }).await?
    }

    pub(super) async fn remove_in_this_task(
        &self,
        bases: &str,
    ) -> Result<Option<BasesId>, Failure> {
        // Only a plan tells what to lock, and only one that is made under those locks may be carried
        // out. The two differ if another call has changed a name in between.
        loop {
            let keys = self.plan_removal(bases).await?.keys_to_lock();
            let lock = self.locks.acquire(&keys).await?;
            let attempt = async {
                let plan = self.plan_removal(bases).await?;
                match plan.keys_to_lock() == keys {
                    true => self.carry_out(&lock, plan).await.map(Some),
                    false => Ok(None),
                }
            };
            let Some(removed) = lock.release_after(attempt).await? else { continue };
            if let Some(id) = removed {
                self.delete_unused_chunks(&id.to_string()).await?;
                self.drop_idle_lease(id).await;
            }
            return Ok(removed);
        }
    }

    async fn plan_removal(&self, bases: &str) -> Result<RemovalPlan, Failure> {
        let by_id = bases.parse::<BasesId>().ok();
        let id = match by_id {
            Some(id) => self.has(&set_key(id)).await?.then_some(id),
            None => match self.named(bases).await {
                Err(Failure { reason: Reason::Internal, .. })
                    if self.has(&name_key(bases)).await? =>
                {
                    return Ok(RemovalPlan {
                        id: None,
                        names: vec![bases.into()],
                        keeps_set: true,
                    });
                }
                id => id?,
            },
        };
        let id = id.ok_or_else(|| unknown(bases))?;
        let (all, text) = (self.names().await?.into_iter(), id.to_string());
        let own = all.filter(|stored| stored.id == text).map(|stored| stored.name);
        let (names, kept): (_, Vec<_>) = own.partition(|name| by_id.is_some() || name == bases);
        Ok(RemovalPlan { id: Some(id), names, keeps_set: !kept.is_empty() })
    }

    async fn carry_out(
        &self,
        lock: &Lock<'_>,
        plan: RemovalPlan,
    ) -> Result<Option<BasesId>, Failure> {
        for name in &plan.names {
            lock.write(self.store.delete(&name_key(name))).await?;
        }
        let removed = plan.id.filter(|_| !plan.keeps_set);
        if let Some(id) = removed {
            lock.write(self.store.delete(&set_key(id))).await?;
            self.remembered().pop(&id.to_string());
        }
        Ok(removed)
    }

    /// Deletes the chunks that an upload leaves unused. A failure here does not fail the upload.
    pub(crate) async fn clear_up(&self, folder: &str) {
        if let Err(error) = self.delete_unused_chunks(folder).await {
            tracing::warn!(%error, "cannot remove the unused chunks of an upload");
        }
    }

    /// A large set takes several turns with the lock, and each decides afresh what is unused.
    pub(super) async fn delete_unused_chunks(&self, folder: &str) -> Result<(), Failure> {
        while !self.unused_chunks(folder).await?.is_empty() {
            let lock = self.locks.acquire(&[set_key(folder)]).await?;
            let turn = async {
                for key in self.unused_chunks(folder).await? {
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
    async fn unused_chunks(&self, folder: &str) -> Result<Vec<String>, Failure> {
        let stored = match self.store.get(&set_key(folder)).await {
            Err(Error::Damaged(_)) => return Ok(Vec::new()),
            stored => stored.map_err(failure)?,
        };
        let suffix = match stored.map(|bytes| Manifest::decode(&bytes)) {
            None if !self.is_pinned(folder).await? => "",
            Some(Some(Manifest { check: Check::Subgroup, .. })) => ".curve",
            _ => return Ok(Vec::new()),
        };
        let mut keys = self.chunk_keys(folder).await?;
        keys.retain(|key| key.ends_with(suffix));
        Ok(keys)
    }

    pub(crate) async fn sweep_hourly(&self) -> Infallible {
        loop {
            if let Err(error) = self.sweep(SystemTime::now() - RESUME_WITHIN).await {
                tracing::warn!(%error, "cannot remove abandoned uploads");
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
        self.sweep_chunks(cutoff).await
    }

    pub(super) async fn sweep_chunks(&self, cutoff: SystemTime) -> Result<(), Failure> {
        let mut active = HashMap::<_, bool>::new();
        for chunk in self.store.list("chunks").await.map_err(failure)? {
            let folder = chunk.key.split('/').nth(1).unwrap_or_default();
            *active.entry(folder.to_owned()).or_default() |= chunk.written > cutoff;
        }
        for (folder, active) in active {
            if !active && !self.has(&set_key(&folder)).await? {
                self.delete_unused_chunks(&folder).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::interleavings::{add, set};

    #[tokio::test]
    async fn damaged_names_and_manifests_can_be_removed() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        let id = add(&catalog, set(0), "sound", false).await.unwrap().id;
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
}
