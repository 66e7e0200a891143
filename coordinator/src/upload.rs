//! Taking a base set in.
//!
//! With declared digests the id is known from the start: each chunk is checked against its digest
//! and stored in the set's own folder, where an upload that was cut off finds it again. Without
//! them, chunks wait in a folder of the upload's own and move once the id is known.

use bucketworks_curves::chunk_count;
use bucketworks_proto::{
    Failure, Reader,
    v1::{BaseSet, Points, UploadBasesRequest, UploadHeader},
};
use futures::{Stream, TryStreamExt};

use crate::{
    State, at_most,
    catalog::{Draft, check_name},
    manifest::Manifest,
    validate::{self, Chunk},
};

/// A header that is within the limits and does not contradict itself or the store.
pub(crate) struct IncomingUpload<'a> {
    state: &'a State,
    header: UploadHeader,
    points: Points,
    /// What the declared digests make of the set.
    declared: Option<Manifest>,
}

impl<'a> IncomingUpload<'a> {
    pub(crate) async fn new(state: &'a State, mut header: UploadHeader) -> Result<Self, Failure> {
        let points = header.points.take().unwrap_or_default();
        let group = points.codec()?.group();
        at_most("points", points.count, state.limits.points)?;
        if points.count == 0 {
            return Err(Failure::invalid("a base set needs at least one point"));
        }
        if !header.name.is_empty() {
            check_name(&header.name)?;
        }
        if header.lease && (!header.name.is_empty() || header.replace) {
            return Err(Failure::invalid("a leased set cannot have a name"));
        }
        // Its chunks count against the limit on leases under its id, so that must be known first.
        if header.lease && header.chunk_digests.is_empty() {
            return Err(Failure::invalid("a leased set needs its chunk digests"));
        }
        let mut upload = Self { state, header, points, declared: None };
        if !upload.header.chunk_digests.is_empty() {
            let Points { count, .. } = upload.points;
            let manifest = Manifest::from_digest_bytes(
                group,
                count,
                upload.points.check()?,
                &upload.header.chunk_digests,
            )?;
            let manifest = Manifest { leased: upload.header.lease, ..manifest };
            upload.declared = Some(upload.admit(manifest).await?);
        }
        let (skipped, chunks) = (
            &upload.header.skipped_chunks,
            upload.declared.as_ref().map_or(0, |set| set.digests.len()),
        );
        if !skipped.is_sorted_by(|a, b| a < b)
            || skipped.last().is_some_and(|&last| last as usize >= chunks)
        {
            return Err(Failure::invalid("skipped chunks must rise, and each must have a digest"));
        }
        Ok(upload)
    }

    pub(crate) async fn missing(&self) -> Result<Vec<u32>, Failure> {
        match &self.declared {
            Some(manifest) => self.state.catalog.missing(manifest).await,
            None => Ok((0..).take(chunk_count(self.points.count)).collect()),
        }
    }

    /// Must run to its end even if the client has gone, so that it can clear up.
    pub(crate) async fn run(&self, reader: Reader<UploadBasesRequest>) -> Result<BaseSet, Failure> {
        let catalog = &self.state.catalog;
        let manifest = match &self.declared {
            Some(manifest) => {
                let mut draft = catalog.draft(manifest.clone()).await?;
                let received = self.receive_declared(reader, &mut draft).await;
                draft.finish(received, self.name(), self.header.replace).await?
            }
            None => {
                let staging = format!("{:032x}", rand::random::<u128>());
                let stored = self.store_undeclared(reader, &staging).await;
                catalog.clear_up(&staging).await;
                stored?
            }
        };
        tracing::info!(id = %manifest.id, group = %manifest.group, count = manifest.count, leased = manifest.leased, "stored bases");
        catalog.describe(&manifest).await
    }

    fn name(&self) -> Option<&str> {
        Some(&*self.header.name).filter(|name| !name.is_empty())
    }

    /// Makes sure that the name is free for this set.
    async fn admit(&self, manifest: Manifest) -> Result<Manifest, Failure> {
        if let Some(name) = self.name().filter(|_| !self.header.replace) {
            self.state.catalog.check_unclaimed(name, manifest.id).await?;
        }
        self.state.catalog.with_known_check(manifest).await
    }

    /// The chunks that the client sends, validated.
    fn chunks<'r>(
        &'r self,
        reader: &'r mut Reader<UploadBasesRequest>,
    ) -> Result<impl Stream<Item = Result<Chunk, Failure>> + 'r, Failure> {
        let sent = (0..chunk_count(self.points.count))
            .filter(|&index| self.header.skipped_chunks.binary_search(&(index as u32)).is_err());
        validate::chunks(&self.state.fleet, reader, &self.points, true, sent.collect())
    }

    async fn receive_declared(
        &self,
        mut reader: Reader<UploadBasesRequest>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let mut chunks = Box::pin(self.chunks(&mut reader)?);
        while let Some(Chunk { index, raw, digest }) = chunks.try_next().await? {
            if draft.manifest().digests[index] != digest {
                return Err(Failure::invalid(format!(
                    "chunk {index} does not match its declared digest"
                )));
            }
            draft.put_chunk(index, raw).await?;
        }
        drop(chunks);
        reader.finish().await
    }

    /// Receives the chunks into the folder `staging`, and then copies them to their set's.
    async fn store_undeclared(
        &self,
        mut reader: Reader<UploadBasesRequest>,
        staging: &str,
    ) -> Result<Manifest, Failure> {
        let (catalog, check) = (&self.state.catalog, self.points.check()?);
        let (mut chunks, mut digests) = (Box::pin(self.chunks(&mut reader)?), Vec::new());
        while let Some(Chunk { index, raw, digest }) = chunks.try_next().await? {
            catalog.put_chunk(staging, index, check, raw).await?;
            digests.push(digest);
        }
        drop(chunks);
        reader.finish().await?;

        let manifest =
            Manifest::new(self.points.codec()?.group(), self.points.count, check, digests);
        let mut draft = catalog.draft(self.admit(manifest).await?).await?;
        let copy = async {
            for index in catalog.missing(draft.manifest()).await? {
                if let Some(raw) = catalog.chunk(staging, index as usize, check).await? {
                    draft.put_chunk(index as usize, raw).await?;
                }
            }
            Ok(())
        };
        let copied = copy.await;
        draft.finish(copied, self.name(), self.header.replace).await
    }
}
