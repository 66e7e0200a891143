//! Taking a base set in.
//!
//! With declared digests the id is known from the start: each chunk is checked against its digest
//! and stored in the set's own folder, where an upload that was cut off finds it again. Without
//! them, chunks wait in a folder of the upload's own and move once the id is known.

use std::pin::pin;

use bucketworks_curves::{Digest, chunk_count};
use bucketworks_proto::{
    Failure, Reader, Reason,
    v1::{BaseSet, Points, UploadBasesRequest, UploadHeader},
};
use futures::TryStreamExt;

use crate::{State, at_most, catalog::check_name, manifest::Manifest, validate};

/// A header that is within the limits and does not contradict itself or the store.
pub(crate) struct Upload<'a> {
    state: &'a State,
    header: UploadHeader,
    points: Points,
    /// What the declared digests make of the set.
    declared: Option<Manifest>,
}

impl<'a> Upload<'a> {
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
        let mut upload = Self { state, header, points, declared: None };
        if !upload.header.chunk_digests.is_empty() {
            let Points { count, .. } = upload.points;
            let manifest = Manifest::from_digest_bytes(
                group,
                count,
                upload.points.check()?,
                &upload.header.chunk_digests,
            )?;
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

    /// Runs to its end even if the client has gone, so that it can clear up.
    pub(crate) async fn run(&self, reader: Reader<UploadBasesRequest>) -> Result<BaseSet, Failure> {
        let catalog = &self.state.catalog;
        let folder = self
            .declared
            .as_ref()
            .map_or_else(|| format!("{:032x}", rand::random::<u128>()), |set| set.id.to_string());
        let stored = self.store(reader, &folder).await;
        let resumable = |failure: &Failure| {
            !failure.reason.is_callers()
                || matches!(failure.reason, Reason::WrongLength | Reason::Stalled)
        };
        if (self.declared.is_none() || stored.as_ref().is_err_and(|failure| !resumable(failure)))
            && let Err(error) = catalog.abandon(&folder).await
        {
            tracing::warn!(%error, "cannot remove the chunks of an upload; the sweep will");
        }
        let manifest = stored?;
        if !self.header.name.is_empty() {
            catalog.bind(&self.header.name, manifest.id, self.header.replace).await?;
        }
        tracing::info!(id = %manifest.id, group = %manifest.group, count = manifest.count, "stored bases");
        catalog.describe(&manifest).await
    }

    /// Makes sure that the name is free for this set.
    async fn admit(&self, manifest: Manifest) -> Result<Manifest, Failure> {
        if !self.header.name.is_empty() && !self.header.replace {
            self.state.catalog.check_unclaimed(&self.header.name, manifest.id).await?;
        }
        self.state.catalog.with_known_check(manifest).await
    }

    async fn store(
        &self,
        mut reader: Reader<UploadBasesRequest>,
        folder: &str,
    ) -> Result<Manifest, Failure> {
        let (catalog, Points { count, .. }) = (&self.state.catalog, &self.points);
        let digests = self.receive(&mut reader, folder).await?;
        reader.finish().await?;
        let manifest = match &self.declared {
            Some(manifest) => manifest.clone(),
            None => {
                let check = self.points.check()?;
                let manifest = self
                    .admit(Manifest::new(self.points.codec()?.group(), *count, check, digests))
                    .await?;
                for index in
                    catalog.missing(&manifest).await?.into_iter().map(|index| index as usize)
                {
                    if let Some(raw) = catalog.chunk(folder, index, check).await? {
                        catalog
                            .put_chunk(&manifest.id.to_string(), index, manifest.check, raw)
                            .await?;
                    }
                }
                manifest
            }
        };
        catalog.commit(&manifest).await?;
        Ok(manifest)
    }

    /// Stores the chunks that the client sends, and returns their digests.
    async fn receive(
        &self,
        reader: &mut Reader<UploadBasesRequest>,
        folder: &str,
    ) -> Result<Vec<Digest>, Failure> {
        let check = self.declared.as_ref().map_or(self.points.check()?, |set| set.check);
        let sent = (0..chunk_count(self.points.count))
            .filter(|&index| self.header.skipped_chunks.binary_search(&(index as u32)).is_err());
        let mut chunks =
            pin!(validate::chunks(&self.state.fleet, reader, &self.points, sent.collect())?);
        let mut digests = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if self.declared.as_ref().is_some_and(|set| set.digests[chunk.index] != chunk.digest) {
                return Err(Failure::invalid(format!(
                    "chunk {} does not match its declared digest",
                    chunk.index
                )));
            }
            self.state.catalog.put_chunk(folder, chunk.index, check, chunk.raw).await?;
            digests.push(chunk.digest);
        }
        Ok(digests)
    }
}
