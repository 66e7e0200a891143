//! Taking a base set in.
//!
//! With declared digests the id is known from the start: each chunk is checked against its digest
//! and stored in the set's own folder, where an upload that was cut off finds it again. Without
//! them, chunks wait in a folder of the upload's own and move once the id is known.

use std::{pin::pin, sync::Arc};

use bucketworks_curves::{CHUNK_POINTS, Digest, chunk_count};
use bucketworks_proto::{
    Failure, Reader, Reason,
    v1::{BaseSet, Points, UploadBasesRequest, UploadHeader},
};
use tokio::sync::oneshot;

use crate::{
    State,
    admission::Place,
    at_most,
    catalog::{Draft, Name, check_name, timed_read},
    integrity::unsound_chunks,
    manifest::Manifest,
    schedule::Party,
    validate::{Chunk, Chunks, PointSource},
};

/// A header that is within the limits and does not contradict itself or the store.
pub(crate) struct IncomingUpload<'a> {
    state: &'a Arc<State>,
    header: UploadHeader,
    points: Points,
    /// The set's manifest, if the header declares its chunk digests.
    declared: Option<Manifest>,
}

/// What ends an upload while its points are still due.
pub(crate) struct Interruptions<'a> {
    /// The upload's place, from which another job or upload may displace it.
    pub(crate) place: &'a Place,
    /// Resolves once the client has gone.
    pub(crate) gone: oneshot::Receiver<()>,
}

/// Where an upload's chunks go as they arrive.
enum Destination<'a, 'catalog> {
    Declared(&'a mut Draft<'catalog>),
    /// A folder of the upload's own.
    Staging(&'a str),
}

impl<'a> IncomingUpload<'a> {
    pub(crate) async fn new(
        state: &'a Arc<State>,
        mut header: UploadHeader,
    ) -> Result<Self, Failure> {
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

    /// With `verify`, damaged chunks count as missing too.
    pub(crate) async fn missing(&self, party: Party, verify: bool) -> Result<Vec<u32>, Failure> {
        match &self.declared {
            Some(manifest) if verify => unsound_chunks((self.state, party), manifest).await,
            Some(manifest) => self.state.catalog.missing(manifest).await,
            None => Ok((0..).take(chunk_count(self.points.count)).collect()),
        }
    }

    /// Must run to its end even if the client has gone, so that it can clear up.
    pub(crate) async fn run(
        &self,
        party: Party,
        reader: Reader<UploadBasesRequest>,
        stop: Interruptions<'_>,
    ) -> Result<BaseSet, Failure> {
        let catalog = &self.state.catalog;
        let manifest = match &self.declared {
            Some(manifest) => {
                let mut draft = catalog.draft(manifest.clone()).await?;
                let destination = Destination::Declared(&mut draft);
                let received = self.receive(party, reader, stop, destination).await.map(drop);
                draft.finish(received, self.name(), self.header.replace).await?
            }
            None => {
                let staging = format!("{:032x}", rand::random::<u128>());
                let received = self.receive(party, reader, stop, Destination::Staging(&staging));
                let stored =
                    async { self.move_staged(party, &staging, received.await?).await }.await;
                catalog.clear_up(&staging, chunk_count(self.points.count)).await;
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
            self.state.catalog.check_unclaimed(&Name::of_set(name, manifest.id)).await?;
        }
        self.state.catalog.with_known_check(manifest).await
    }

    /// Stores the chunks that the client sends, once they are validated, and returns their digests.
    async fn receive(
        &self,
        party: Party,
        reader: Reader<UploadBasesRequest>,
        Interruptions { place, mut gone }: Interruptions<'_>,
        mut destination: Destination<'_, '_>,
    ) -> Result<Vec<Digest>, Failure> {
        let sent = (0..chunk_count(self.points.count))
            .filter(|&index| self.header.skipped_chunks.binary_search(&(index as u32)).is_err());
        let source = PointSource { reader, one_shot: None };
        let mut chunks = Chunks::start(self.state, party, source, &self.points, sent.collect())?;
        let (mut displaced, mut digests) = (pin!(place.displaced()), Vec::new());
        // Interruptions are looked for only between writes. A write that was dropped halfway could
        // land after the upload's unused chunks have been deleted.
        while let Some(Chunk { index, raw, digest, transit: _transit }) = tokio::select! {
            // With a slow store a chunk is always ready, so displacement comes first. A client that has
            // gone comes last, so that the chunks which are ready are stored for its next try.
            biased;
            failure = &mut displaced => return Err(failure),
            chunk = chunks.next() => chunk?,
            _ = &mut gone => return Err(Failure::new(Reason::Cancelled, "the client has gone")),
        } {
            match &mut destination {
                Destination::Declared(draft) if draft.manifest().digests[index] != digest => {
                    let message = format!("chunk {index} does not match its declared digest");
                    return Err(Failure::invalid(message));
                }
                Destination::Declared(draft) => draft.put_chunk(index, raw).await?,
                Destination::Staging(folder) => {
                    self.state.catalog.put_chunk(folder, index, self.points.check()?, raw).await?;
                }
            }
            digests.push(digest);
        }
        chunks.finish().await?.reader.finish().await?;
        Ok(digests)
    }

    /// Copies the chunks in the folder `staging` to their set's, and commits it.
    async fn move_staged(
        &self,
        party: Party,
        staging: &str,
        digests: Vec<Digest>,
    ) -> Result<Manifest, Failure> {
        let (catalog, check) = (&self.state.catalog, self.points.check()?);
        let manifest =
            Manifest::new(self.points.codec()?.group(), self.points.count, check, digests);
        let mut draft = catalog.draft(self.admit(manifest).await?).await?;
        let copy = async {
            for index in catalog.missing(draft.manifest()).await? {
                // It is read into two buffers, and written from two more.
                let bytes = 4 * CHUNK_POINTS * draft.manifest().group.point_bytes();
                let _transit = self.state.chunk_memory.reserve(party, bytes as u64).await?;
                if let Some(raw) = timed_read(catalog.chunk(staging, index as usize, check)).await?
                {
                    draft.put_chunk(index as usize, raw).await?;
                }
            }
            Ok(())
        };
        let copied = copy.await;
        draft.finish(copied, self.name(), self.header.replace).await
    }
}
