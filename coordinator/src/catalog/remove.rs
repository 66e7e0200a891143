//! Removing sets: their names, then their manifests, then the chunks that nothing needs any more.
//!
//! All of this takes locks, so it must not be cancelled.

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason, v1::BaseSet};

use super::{
    Catalog,
    lease::LIMIT_LOCK,
    lock::Lock,
    names::{Target, name_key},
    notes::{Notes, StoredSet},
    set_key, skip_damaged, unknown,
    usage::used_key,
};
use crate::manifest::Manifest;

/// How many sets a pruning locks at once.
const PRUNED_AT_ONCE: usize = 16;

/// What a removal has done to the sets that it was about.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Removal {
    /// The sets that were removed, each with its manifest unless that was damaged.
    pub(crate) removed: Vec<(BasesId, Option<Manifest>)>,
    /// The sets that stay, because they have another name or have become leased sets.
    pub(crate) kept: Vec<BasesId>,
}

/// What a removal has found to delete.
#[derive(Default)]
struct RemovalPlan {
    names: Vec<String>,
    /// The sets that those names stand for, each with whether it has any other name.
    sets: Vec<(BasesId, bool)>,
    /// Whether a set that someone has asked to lease becomes a leased set instead of going.
    spares_leases: bool,
}

impl RemovalPlan {
    fn keys_to_lock(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| name_key(name));
        let limit = self.spares_leases.then(|| LIMIT_LOCK.to_owned());
        names.chain(self.sets.iter().map(|&(id, _)| set_key(id))).chain(limit).collect()
    }
}

fn part_of_key(section: &str, key: &str) -> Failure {
    Failure::invalid(format!("{section} is part of the key {key:?}, which goes only as a whole"))
}

impl Catalog {
    /// Removes a name, or every name of an id, and then each of its sets that has none left. Damage is
    /// no obstacle.
    pub(crate) async fn remove(&self, bases: &str) -> Result<Removal, Failure> {
        // It takes a plan to know what to lock, but only a plan made under those locks is safe to
        // carry out. So plan twice, and start again if another call changed a name in between.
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
            if let Some(removal) = lock.release_after(attempt).await? {
                return self.free_room(&removal).await.map(|()| removal);
            }
        }
    }

    async fn plan_removal(&self, bases: &str) -> Result<RemovalPlan, Failure> {
        let name = match self.find(bases).await {
            Err(Failure { reason: Reason::Internal, .. }) if self.has(&name_key(bases)).await? => {
                return Ok(RemovalPlan { names: vec![bases.into()], ..Default::default() });
            }
            name => name?,
        };
        if let Some((key, _)) = bases.split_once('/') {
            return Err(part_of_key(bases, key));
        }
        let all = self.names_by_set().await?;
        if let Target::Set(id) = name.target
            && name.text == id.to_string()
        {
            let names = all.of(id);
            if let Some(key) = names.iter().find(|name| matches!(name.target, Target::Key(_))) {
                return Err(part_of_key(&format!("the set {id}"), &key.text));
            }
            if !self.has(&set_key(id)).await? {
                return Err(unknown(bases));
            }
            let names = names.iter().map(|name| name.text.clone()).collect();
            return Ok(RemovalPlan { names, sets: vec![(id, false)], spares_leases: false });
        }
        let mut sets = Vec::new();
        for id in name.ids() {
            // A name that is too damaged to read is known only from the notes.
            let stored = skip_damaged(self.stored(id).await)?;
            let mut notes = stored.and_then(|set| set.notes).unwrap_or_default();
            self.confirm_names(id, &mut notes).await?;
            let mut names = all.of(id).iter().map(|other| &other.text).chain(&notes.names);
            sets.push((id, names.any(|other| *other != name.text)));
        }
        Ok(RemovalPlan {
            names: vec![name.text.clone()],
            sets,
            spares_leases: matches!(name.target, Target::Key(_)),
        })
    }

    /// Removes the orphaned sets, and with `unnamed` all others that are stored for good without a
    /// name. Returns their descriptions, in which `leased` marks a set that became leased instead
    /// of being removed.
    pub(crate) async fn prune(
        &self,
        unnamed: bool,
        dry_run: bool,
    ) -> Result<(Vec<BaseSet>, Removal), Failure> {
        let (names, mut unused) = (self.names_by_set().await?, self.sets_with_notes().await?);
        unused.retain(|(set, notes)| {
            !set.leased && names.of(set.id).is_empty() && (unnamed || !notes.names.is_empty())
        });
        let mut unused: Vec<_> = unused.into_iter().map(|(set, notes)| (set.id, notes)).collect();
        unused.sort_by_cached_key(|(id, _)| id.to_string());
        if dry_run {
            return Ok((self.plan_pruning(&unused, unnamed).await?.0, Removal::default()));
        }
        let (mut pruned, mut whole) = (Vec::new(), Removal::default());
        for batch in unused.chunks(PRUNED_AT_ONCE) {
            let keys: Vec<_> =
                batch.iter().map(|&(id, _)| set_key(id)).chain([LIMIT_LOCK.into()]).collect();
            let lock = self.locks.acquire(&keys).await?;
            let turn = async {
                let (sets, plan) = self.plan_pruning(batch, unnamed).await?;
                self.carry_out(&lock, plan).await.map(|removal| (sets, removal))
            };
            let (sets, removal) = lock.release_after(turn).await?;
            self.free_room(&removal).await?;
            let is_kept = |set: &BaseSet| removal.kept.iter().any(|id| id.to_string() == set.id);
            pruned.extend(sets.into_iter().map(|set| BaseSet { leased: is_kept(&set), ..set }));
            whole.removed.extend(removal.removed);
            whole.kept.extend(removal.kept);
        }
        Ok((pruned, whole))
    }

    /// Those of these sets that a pruning takes, as the store is now. Each comes with the notes that
    /// it had just after a reading of all the names had found none for it.
    ///
    /// A name that was bound since then is either in those notes, which are checked here, or has
    /// changed them. So an orphan with the same notes needs no second reading of all the names. Any
    /// other set does, since a sweep may have given it empty notes after an older release named it.
    async fn plan_pruning(
        &self,
        unused: &[(BasesId, Notes)],
        unnamed: bool,
    ) -> Result<(Vec<BaseSet>, RemovalPlan), Failure> {
        let (mut names, mut sets) = (None, Vec::new());
        let mut plan = RemovalPlan { spares_leases: true, ..Default::default() };
        for &(id, ref earlier) in unused {
            let stored = skip_damaged(self.stored(id).await)?.filter(|set| !set.manifest.leased);
            let Some(StoredSet { manifest, notes }) = stored else { continue };
            if names.is_none() && (earlier.names.is_empty() || notes.as_ref() != Some(earlier)) {
                names = Some(self.names_by_set().await?);
            }
            if names.as_ref().is_some_and(|names| !names.of(id).is_empty()) {
                continue;
            }
            let notes = notes.unwrap_or_default();
            let (never_named, leased) = (notes.names.is_empty(), notes.lease_wanted);
            let set = self.describe_with(&manifest, notes, &[]).await?;
            if set.orphaned || (unnamed && never_named) {
                sets.push(BaseSet { leased, ..set });
                plan.sets.push((id, false));
            }
        }
        Ok((sets, plan))
    }

    async fn carry_out(&self, lock: &Lock<'_>, plan: RemovalPlan) -> Result<Removal, Failure> {
        for name in &plan.names {
            lock.write(self.store.delete(&name_key(name))).await?;
            tracing::info!(name, "removed a name");
        }
        let mut removal = Removal::default();
        for (id, has_another_name) in plan.sets {
            if has_another_name || (plan.spares_leases && self.lease_if_wanted(lock, id).await?) {
                removal.kept.push(id);
            } else {
                removal.removed.push((id, self.delete_manifest(lock, id).await?));
                tracing::info!(%id, "removed bases");
            }
        }
        Ok(removal)
    }

    /// Makes a set invisible, and returns the manifest if that was sound. `lock` covers the set.
    pub(super) async fn delete_manifest(
        &self,
        lock: &Lock<'_>,
        id: BasesId,
    ) -> Result<Option<Manifest>, Failure> {
        let manifest = skip_damaged(self.manifest(id).await)?;
        if let Some(manifest) = &manifest {
            self.index_start(manifest, false).await;
        }
        for key in [used_key(id), set_key(id)] {
            lock.write(self.store.delete(&key)).await?;
        }
        self.remembered().pop(&id.to_string());
        self.recent_uses().pop(&id);
        Ok(manifest)
    }

    async fn free_room(&self, removal: &Removal) -> Result<(), Failure> {
        for (id, manifest) in &removal.removed {
            let chunks = manifest.as_ref().map(|set| set.digests.len());
            self.delete_unused_chunks(&id.to_string(), chunks).await?;
            self.drop_idle_lease(*id, manifest.as_ref()).await;
        }
        Ok(())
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
    use crate::catalog::interleavings::{add, key, lease, set, tomorrow, unindex};

    fn catalog() -> Catalog {
        Catalog::new(Store::open("memory:").unwrap())
    }

    #[tokio::test]
    async fn damaged_names_and_manifests_can_be_removed() {
        let catalog = catalog();
        let id = add(&catalog, set(0), "sound", false).await.unwrap().id;
        for key in [name_key("damaged"), set_key(id)] {
            catalog.store.put(&key, vec![0xff].into()).await.unwrap();
        }
        assert_eq!(catalog.remove("damaged").await, Ok(Removal::default()));
        assert_eq!(catalog.remove("sound").await.unwrap().removed, [(id, None)]);
        for gone in ["damaged", "sound", &id.to_string()] {
            assert_eq!(catalog.remove(gone).await.unwrap_err().reason, Reason::UnknownBases);
        }
    }

    #[tokio::test]
    async fn a_set_whose_name_is_damaged_is_not_pruned() {
        let catalog = catalog();
        add(&catalog, set(0), "damaged", false).await.unwrap();
        catalog.store.put(&name_key("damaged"), vec![0xff].into()).await.unwrap();
        assert_eq!(catalog.prune(true, false).await, Ok(Default::default()));
        catalog.remove("damaged").await.unwrap();
        assert_eq!(catalog.prune(false, false).await.unwrap().1.removed.len(), 1);
    }

    #[tokio::test]
    async fn the_names_of_other_sets_cost_a_pruning_the_same_however_many_sets_go() {
        let calls_to_prune = async |orphans: u8, names: u8| {
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = calls.clone();
            let count = move |_, _| _ = counted.fetch_add(1, Relaxed);
            let catalog = Catalog::new(Store::open("memory:").unwrap().observed(count));
            for tag in 0..=orphans {
                add(&catalog, set(tag), "moving", true).await.unwrap();
            }
            for name in 0..names {
                add(&catalog, set(orphans), &name.to_string(), false).await.unwrap();
            }
            calls.store(0, Relaxed);
            assert_eq!(catalog.prune(false, false).await.unwrap().0.len(), usize::from(orphans));
            calls.load(Relaxed)
        };
        for orphans in [1, 3 * PRUNED_AT_ONCE as u8] {
            let added = calls_to_prune(orphans, 20).await - calls_to_prune(orphans, 0).await;
            assert_eq!(added, 20, "{orphans} orphans");
        }
    }

    #[tokio::test]
    async fn a_pruning_spares_a_set_that_an_older_coordinator_has_named_meanwhile() {
        let catalog = catalog();
        add(&catalog, set(0), "moving", false).await.unwrap();
        let surveyed = [(set(0).id, catalog.notes(set(0).id).await.unwrap())];
        add(&catalog, set(1), "moving", true).await.unwrap();
        assert_eq!(catalog.plan_pruning(&surveyed, true).await.unwrap().0.len(), 1);
        add(&catalog, set(0), "late", false).await.unwrap();
        unindex(&catalog, &set(0)).await;
        assert_eq!(catalog.plan_pruning(&surveyed, true).await.unwrap().0, []);
    }

    #[tokio::test]
    async fn the_sets_of_a_key_go_back_to_their_leases_as_far_as_the_limit_allows() {
        let catalog = catalog().with_lease_limit(3 << 19);
        // One is leased before the key is stored, and the other after.
        lease(&catalog, set(0), Ok(())).await.unwrap();
        key(&catalog, "key", &[0, 1], false).await.unwrap();
        assert!(!lease(&catalog, set(1), Ok(())).await.unwrap().leased);
        assert_eq!(catalog.collect(tomorrow()).await, Ok(vec![]));

        let Removal { removed, kept } = catalog.remove("key").await.unwrap();
        assert_eq!((removed.len(), kept.len()), (1, 1));
        assert!(catalog.list().await.unwrap().iter().all(|set| set.leased && !set.orphaned));
        assert_eq!(catalog.collect(tomorrow()).await, Ok(kept));
    }
}
