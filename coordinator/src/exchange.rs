//! One exchange with a worker: scalars out, any bases that it lacks, a partial sum back.

use std::{ops::Range, sync::Arc};

use bucketworks_curves::{CHUNK_POINTS, Check, chunk_range};
use bucketworks_proto::{
    Failure, Reason, pieces,
    worker::v1::{
        RunTaskRequest, Span, Sum, TaskHeader, run_task_request::Part,
        run_task_response::Part as Reply,
    },
};
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{State, catalog::chunks_missing, manifest::Manifest, member::Member};

/// Where a task's bases come from.
#[derive(Clone)]
pub(crate) struct ChunkSource {
    pub(crate) manifest: Arc<Manifest>,
    /// The chunks, if they are not in the store.
    pub(crate) one_shot: Option<Arc<[Bytes]>>,
}

pub(crate) fn bad_reply(what: &str) -> Failure {
    Failure::new(Reason::Internal, format!("the reply {what}"))
}

impl ChunkSource {
    pub(crate) fn header(&self, spans: &[Range<u64>], bits: Range<u32>) -> TaskHeader {
        let manifest = &self.manifest;
        let spans = spans.iter().map(|span| {
            let index = span.start as usize / CHUNK_POINTS;
            let chunk = chunk_range(index, manifest.count);
            Span {
                chunk_digest: Bytes::copy_from_slice(&manifest.digests[index].0),
                chunk_points: (chunk.end - chunk.start) as u32,
                offset: (span.start - chunk.start) as u32,
                length: (span.end - span.start) as u32,
            }
        });
        TaskHeader {
            group: manifest.group.to_string(),
            subgroup_checked: manifest.check == Check::Subgroup,
            set: if self.one_shot.is_some() {
                Bytes::new()
            } else {
                manifest.id.to_string().into()
            },
            low_bit: bits.start,
            high_bit: bits.end,
            spans: spans.collect(),
            ..TaskHeader::default()
        }
    }

    /// Has a worker take the chunks of these spans, and start on their tables.
    pub(crate) async fn prepare(
        &self,
        state: &State,
        member: &Member,
        spans: &[Range<u64>],
    ) -> Result<(), Failure> {
        let header = TaskHeader { prepare: true, ..self.header(spans, 0..1) };
        self.exchange(state, member, spans, header, stream::empty().boxed()).await.map(drop)
    }

    pub(crate) async fn exchange(
        &self,
        state: &State,
        member: &Member,
        spans: &[Range<u64>],
        header: TaskHeader,
        scalars: BoxStream<'static, Bytes>,
    ) -> Result<Sum, Failure> {
        let (points, queued) = mpsc::channel(2);
        let parts = stream::iter([Part::Header(header)])
            .chain(scalars.map(Part::Scalars))
            .chain(ReceiverStream::new(queued));
        let (mut client, request) = (member.client(), parts.map(RunTaskRequest::from).boxed());
        let mut replies = client.run_task(request).boxed().await?.into_inner();

        let Some(Reply::Missing(missing)) = replies.message().await?.and_then(|reply| reply.part)
        else {
            return Err(bad_reply("does not start with the missing chunks"));
        };
        'spans: for span in missing.spans {
            let span =
                spans.get(span as usize).ok_or_else(|| bad_reply("names an unknown span"))?;
            let chunk = self.chunk(state, span.start as usize / CHUNK_POINTS).await?;
            for piece in pieces(chunk, self.manifest.group.point_bytes()) {
                if points.send(Part::Points(piece)).await.is_err() {
                    // The worker has given up, and its reply says why.
                    break 'spans;
                }
            }
        }
        drop(points);

        match replies.message().await?.and_then(|reply| reply.part) {
            Some(Reply::Sum(sum)) => Ok(sum),
            _ => Err(bad_reply("has no partial sum")),
        }
    }

    async fn chunk(&self, state: &State, index: usize) -> Result<Bytes, Failure> {
        let Self { manifest, one_shot } = self;
        if let Some(chunks) = one_shot {
            return Ok(chunks[index].clone());
        }
        match state.catalog.chunk(&manifest.id.to_string(), index, manifest.check).await? {
            Some(chunk) => Ok(chunk),
            None => Err(chunks_missing(manifest, &state.catalog.missing(manifest).await?)),
        }
    }
}
