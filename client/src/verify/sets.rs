//! Storing, finding and removing a set together with its tags.
//!
//! To the cluster the tags are an ordinary set with no name, which is leased if its bases are.

use std::sync::Arc;

use bucketworks_proto::v1::{FindMissingChunksRequest, UploadHeader};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};

use super::{TaggedSet, Tags, Verifier, in_background, tagging::HashedPoints, unverified};
use crate::{
    BaseSet, Bases, Check, Error, Failure, Key, Points, Reason, Removal, Upload, Warmth,
    keys::{in_section, section_header},
    upload::Registered,
};

/// The cluster's description of a set, if it is that of the right one.
fn confirm(described: BaseSet, set: &TaggedSet, asked: &str) -> Result<BaseSet, Error> {
    let BaseSet { id, group, count, .. } = &described;
    if *id != set.id.to_string() || (*group, *count) != (set.group, set.count) {
        return Err(unverified(format!(
            "the cluster has other points for {asked:?} than those that were added with the key"
        )));
    }
    Ok(described)
}

fn is_unknown<T>(result: &Result<T, Error>) -> bool {
    matches!(result, Err(Error::Failed(Failure { reason: Reason::UnknownBases, .. })))
}

impl HashedPoints {
    fn registered(&self, header: UploadHeader) -> Registered {
        Registered::new(self.points.clone(), header, &self.digests)
    }

    /// The set of tags for these points. It gets the same check as they do, and is leased if they
    /// are.
    fn registered_tags(
        &self,
        (header, check): (&UploadHeader, Check),
        set: &Arc<TaggedSet>,
        kept: Vec<Bytes>,
    ) -> Registered {
        let tags = self.tags(set, kept);
        let (points, lease) = (Some(tags.announce(check)), header.lease);
        Registered::new(
            tags,
            UploadHeader { points, lease, ..Default::default() },
            &set.tag_digests,
        )
    }
}

impl Verifier {
    /// Stores points and their tags. The name is recorded last, so the key never has one whose
    /// points or tags were not stored.
    pub(crate) async fn add_bases(
        self,
        points: &Points,
        header: UploadHeader,
        check: Check,
    ) -> Result<BaseSet, Error> {
        let (plain, name) = (&self.plain, header.name.clone());
        let hashed = self.hash(points).await?;
        let bases = hashed.registered(header);
        // With the digests the cluster can tell that the name is taken, before any tag is stored.
        let request =
            &FindMissingChunksRequest { header: Some(bases.header.clone()), verify: false };
        plain
            .unary(|mut bases| async move { bases.find_missing_chunks(request.clone()).await })
            .await?;

        let set = self.store_tags(&hashed, &bases, check).await?;
        let stored = plain.connection.call(|link| plain.upload(link, &bases)).await?;
        let stored = confirm(stored, &set, &bases.id)?;
        if !name.is_empty() {
            self.with_key(move |key| key.name(&name, Some(set.id))).await?;
        }
        Ok(stored)
    }

    /// Stores the tags of each section before the proving key, so its name never moves to untagged sets.
    pub(crate) fn add_key<'a>(
        self,
        sections: &'a [(&str, Points)],
        upload: &'a Upload,
    ) -> BoxFuture<'a, Result<Key, Error>> {
        async move {
            let request = self.plain.offer_key(sections, upload).await?;
            let (name, mut ids, mut sets) = (request.name.clone(), Vec::new(), Vec::new());
            for (section, points) in sections.iter().filter(|(_, points)| points.count() > 0) {
                let located = |error| in_section(error, section);
                let hashed = self.hash(points).await.map_err(located)?;
                let bases = hashed.registered(section_header(points, upload));
                let set = self.store_tags(&hashed, &bases, upload.check).await.map_err(located)?;
                ids.push(((*section).to_owned(), set.id));
                sets.push((*section, bases));
            }
            let stored = self.plain.store_key(request, &sets, upload).await?;
            // The reply is confirmed under the name that was asked for, whatever name it gives.
            let stored = Key { name: name.clone(), ..stored };
            self.with_key(move |key| key.name_sections(&name, &ids)).await?;
            self.confirm_key(stored).await
        }
        .boxed()
    }

    /// The cluster's description of a proving key, if each section is the set that was tagged.
    pub(crate) async fn confirm_key(&self, described: Key) -> Result<Key, Error> {
        for (section, set) in &described.sections {
            let name = format!("{}/{section}", described.name);
            confirm(set.clone(), &self.get(&name).await?, &name)?;
        }
        Ok(described)
    }

    pub(crate) async fn keep_points(
        self,
        points: &Points,
        header: UploadHeader,
        check: Check,
    ) -> Result<Bases, Error> {
        let hashed = self.hash(points).await?;
        let (set, kept) = self.tag(&hashed).await?;
        let tags = |kept| hashed.registered_tags((&header, check), &set, kept);
        self.plain.keep(tags(kept), check).await?;
        let tags = Tags { registered: tags(Vec::new()).into(), set: set.clone() };
        let bases = Registered { tags: Some(tags.into()), ..hashed.registered(header) };
        self.plain.keep(bases, check).await
    }

    // The futures of the next three calls are boxed, since each calls the client's method of the
    // same name, which makes its type recursive.

    pub(crate) fn get_bases(self, bases: &str) -> BoxFuture<'_, Result<BaseSet, Error>> {
        async move {
            let set = self.get(bases).await?;
            confirm(self.plain.get_bases(bases).await?, &set, bases)
        }
        .boxed()
    }

    pub(crate) fn prepare_bases(self, bases: &str) -> BoxFuture<'_, Result<Vec<Warmth>, Error>> {
        async move {
            let set = self.get(bases).await?;
            self.plain.prepare_bases(&set.tags_id().to_string()).await?;
            self.plain.prepare_bases(&set.id.to_string()).await
        }
        .boxed()
    }

    /// Removes a set and its tags. The tags and the key's record go even if the cluster no longer
    /// has the set, as when a client without the key has removed it.
    pub(crate) fn remove_bases(self, bases: &str) -> BoxFuture<'_, Result<Removal, Error>> {
        async move {
            let (set, removal) = (self.find(bases).await?, self.plain.remove_bases(bases).await);
            if removal.is_err() && !is_unknown(&removal) {
                return removal;
            }
            let name = bases.to_owned();
            let Some(set) = set else {
                // It may be a proving key, which stands for several sets.
                let whole = name.clone();
                self.remove_tags_of(self.with_key(move |key| key.sections(&whole)).await?).await?;
                self.with_key(move |key| key.name_sections(&name, &[])).await?;
                return removal;
            };
            let points_removed = self.remove_orphaned_tags(set).await?;
            self.with_key(move |key| key.name(&name, None)).await?;
            Ok(removal.unwrap_or(Removal { points_removed, removed: Vec::new(), kept: Vec::new() }))
        }
        .boxed()
    }

    /// Removes the tags of those of these ids that the key has and the cluster no longer does.
    pub(crate) async fn remove_tags_of(&self, ids: Vec<String>) -> Result<(), Error> {
        for id in ids {
            if let Some(set) = self.find(&id).await? {
                self.remove_orphaned_tags(set).await?;
            }
        }
        Ok(())
    }

    async fn find(&self, name_or_id: &str) -> Result<Option<TaggedSet>, Error> {
        let name_or_id = name_or_id.to_owned();
        self.with_key(move |key| key.find(&name_or_id)).await
    }

    pub(super) async fn get(&self, name_or_id: &str) -> Result<TaggedSet, Error> {
        let name_or_id = name_or_id.to_owned();
        self.with_key(move |key| key.get(&name_or_id)).await
    }

    /// Hashes points here. The cluster is not asked to recognise them, since it could answer with
    /// the digests of other points.
    async fn hash(&self, points: &Points) -> Result<HashedPoints, Error> {
        let digests = self.plain.own_digests(points).await?.into();
        Ok(HashedPoints { points: points.clone(), digests })
    }

    /// Tags the points of `bases`, and stores the tags.
    async fn store_tags(
        &self,
        hashed: &HashedPoints,
        bases: &Registered,
        check: Check,
    ) -> Result<Arc<TaggedSet>, Error> {
        let (set, kept) = self.tag(hashed).await?;
        let tags = hashed.registered_tags((&bases.header, check), &set, kept);
        self.plain.connection.call(|link| self.plain.upload(link, &tags)).await?;
        Ok(set)
    }

    /// Tags points unless the key has them, and returns any chunks of tags that it has in memory.
    async fn tag(&self, hashed: &HashedPoints) -> Result<(Arc<TaggedSet>, Vec<Bytes>), Error> {
        if let Some(set) = self.find(&hashed.id().to_string()).await? {
            return Ok((set.into(), Vec::new()));
        }
        let secret = self.with_key(|key| key.secret()).await?;
        let (hashed, progress) = (hashed.clone(), self.plain.progress.clone());
        let (set, kept) =
            in_background(move |cancel| hashed.tag(&secret, &*progress, cancel)).await?;
        self.with_key(move |key| key.record(secret, &set).map(|()| (set.into(), kept))).await
    }

    /// If the cluster no longer has a set, this removes its tags, forgets it, and returns true.
    async fn remove_orphaned_tags(&self, set: TaggedSet) -> Result<bool, Error> {
        let found = self.plain.get_bases(&set.id.to_string()).await;
        if !is_unknown(&found) {
            return found.map(|_| false);
        }
        let removal = self.plain.remove_bases(&set.tags_id().to_string()).await;
        if !is_unknown(&removal) {
            removal?;
        }
        self.with_key(move |key| key.forget(set.id)).await.map(|()| true)
    }
}
