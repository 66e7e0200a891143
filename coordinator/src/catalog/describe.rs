//! Describing one set, or all of them.

use bucketworks_curves::Check;
use bucketworks_proto::{Failure, v1::BaseSet};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Catalog, READS,
    names::Name,
    notes::{Notes, StoredSet},
    skip_damaged,
};
use crate::manifest::Manifest;

/// The part of a set's description that needs only its manifest.
pub(super) fn outline(set: &Manifest) -> BaseSet {
    BaseSet {
        id: set.id.to_string(),
        group: set.group.to_string(),
        count: set.count,
        subgroup_checked: set.check == Check::Subgroup,
        leased: set.leased,
        ..Default::default()
    }
}

impl Catalog {
    /// Describes one set. The calls to the store grow with the set's names, not with the store.
    pub(crate) async fn describe(&self, set: &Manifest) -> Result<BaseSet, Failure> {
        self.describe_with(set, self.notes(set.id).await?, &[]).await
    }

    pub(crate) async fn list(&self) -> Result<Vec<BaseSet>, Failure> {
        let names = &self.names_by_set().await?;
        let describe = |(set, notes): (Manifest, Notes)| async move {
            self.describe_with(&set, notes, names.of(set.id)).await
        };
        let sets = stream::iter(self.sets_with_notes().await?).map(describe);
        let mut sets: Vec<_> = sets.buffer_unordered(READS).try_collect().await?;
        sets.sort_by(|a, b| (&a.names, &a.id).cmp(&(&b.names, &b.id)));
        Ok(sets)
    }

    /// `listed` has the names that a listing found for the set. If it is empty, the names in the
    /// set's notes are looked up instead.
    pub(super) async fn describe_with(
        &self,
        set: &Manifest,
        mut notes: Notes,
        listed: &[Name],
    ) -> Result<BaseSet, Failure> {
        let had_names = !notes.names.is_empty();
        let names = match listed {
            [] => self.confirm_names(set.id, &mut notes).await?,
            _ => listed.to_vec(),
        };
        let own = names.iter().flat_map(Name::sets).filter(|&(_, id)| id == set.id);
        let mut names: Vec<_> = own.map(|(name, _)| name).collect();
        names.sort();
        Ok(BaseSet {
            names,
            added_at: notes.added_at,
            used_at: self.used_at(set.id).await?,
            orphaned: had_names && notes.names.is_empty() && !set.leased,
            ..outline(set)
        })
    }

    /// Every sound manifest.
    pub(crate) async fn manifests(&self) -> Result<Vec<Manifest>, Failure> {
        Ok(self.sets_with_notes().await?.into_iter().map(|(set, _)| set).collect())
    }

    /// Every undamaged manifest with its notes. A manifest without notes gets empty ones.
    pub(super) async fn sets_with_notes(&self) -> Result<Vec<(Manifest, Notes)>, Failure> {
        let reads = stream::iter(self.set_ids().await?).map(|(id, written)| async move {
            let with_notes = |StoredSet { manifest, notes }| {
                let notes = notes.unwrap_or_else(|| Notes::new(written, manifest.leased));
                (manifest, notes)
            };
            skip_damaged(self.stored(id).await).map(|stored| stored.map(with_notes))
        });
        let sets: Vec<_> = reads.buffer_unordered(READS).try_collect().await?;
        Ok(sets.into_iter().flatten().collect())
    }
}
