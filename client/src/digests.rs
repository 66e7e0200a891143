//! The digests of a set's chunks, from which its id is made.

use std::ops::Range;

use bucketworks_curves::{CHUNK_POINTS, Digest, chunk_count};
use bucketworks_decoder::Decoder;
use bucketworks_proto::v1;
use rayon::prelude::*;

use crate::{Check, Client, Error, Points, Progress, threads};

const LOOKING: &str = "looking for the points";

/// Hashes a chunk of these points in the `raw` encoding, given it and the index of its first point.
fn raw_digest(points: &Points) -> impl Fn(&[u8], u64) -> Result<Digest, Error> + use<> {
    let codec = points.codec;
    move |encoded, first| {
        Ok(Digest::of(&Decoder::fastest(codec.group()).decode(&codec, encoded, first)?))
    }
}

impl Client {
    /// The digest of each chunk in the `raw` encoding. Decompressing is slow, so for compressed
    /// points this decodes only the first chunk, and asks whether the cluster has the set and knows
    /// the digests.
    pub(crate) async fn digests(&self, points: &Points) -> Result<Vec<Digest>, Error> {
        if points.codec.is_compressed() && points.count() > CHUNK_POINTS as u64 {
            let first = points.slice(0..CHUNK_POINTS as u64);
            let first = self.hash_chunks(&first, LOOKING, raw_digest(points)).await?[0];
            if let Some(digests) = self.recognise(points, first).await? {
                return Ok(digests);
            }
        }
        self.own_digests(points).await
    }

    /// Like [`Self::digests`], but computes them all here, without asking the cluster.
    pub(crate) async fn own_digests(&self, points: &Points) -> Result<Vec<Digest>, Error> {
        self.hash_chunks(points, "hashing points", raw_digest(points)).await
    }

    async fn recognise(
        &self,
        points: &Points,
        first: Digest,
    ) -> Result<Option<Vec<Digest>>, Error> {
        let as_they_are = |encoded: &[u8], _| Ok(Digest::of(encoded));
        let encoded = self.hash_chunks(points, LOOKING, as_they_are).await?;
        let request = &v1::RecogniseBasesRequest {
            points: Some(points.announce(Check::Subgroup)),
            encoded_digests: encoded.into_iter().flat_map(|digest| digest.0).collect(),
            first_chunk_digest: first.0.to_vec().into(),
        };
        // Asking only saves time, so any failure counts as "not found", and is not tried again. The
        // coordinator may be of a release without this call, or be short of the memory that only
        // this call needs.
        let ask = |mut bases: crate::bases::Service| async move {
            let not_found = |_| tonic::Response::new(v1::RecogniseBasesResponse::default());
            Ok(bases.recognise_bases(request.clone()).await.unwrap_or_else(not_found))
        };
        let found = self.unary(ask).await.unwrap_or_default().chunk_digests;
        let digests: Vec<_> = found.as_chunks().0.iter().copied().map(Digest).collect();
        Ok((digests.len() == chunk_count(points.count())).then_some(digests))
    }

    /// Calls `digest` with each chunk and the index of its first point, on all the SDK's threads.
    /// The error is that of the earliest chunk.
    async fn hash_chunks(
        &self,
        points: &Points,
        step: &'static str,
        digest: impl Fn(&[u8], u64) -> Result<Digest, Error> + Send + Sync + 'static,
    ) -> Result<Vec<Digest>, Error> {
        let (points, progress) = (points.clone(), self.progress.clone());
        let hash_all = move || {
            let (chunks, mut digests) = (points.chunks().collect::<Vec<_>>(), Vec::new());
            let hash = |chunk: &Range<u64>| digest(&points.read(chunk.clone())?, chunk.start);
            for batch in chunks.chunks(threads::install(rayon::current_num_threads)) {
                for hashed in threads::install(|| batch.par_iter().map(hash).collect::<Vec<_>>()) {
                    digests.push(hashed?);
                }
                let done = batch.last().map_or(0, |chunk| chunk.end);
                progress(Progress { step, done, total: points.count() });
            }
            Ok(digests)
        };
        tokio::task::spawn_blocking(hash_all).await.map_err(Error::from_join)?
    }
}
