//! One exchange with a worker: scalars out, any bases that it lacks, a partial sum back.

use std::{ops::Range, sync::Arc, time::Duration};

use bucketworks_curves::{CHUNK_POINTS, Check, chunk_range};
use bucketworks_proto::{
    Failure, Reason, SendDirectly, pieces,
    worker::v1::{
        RunTaskRequest, RunTaskResponse, Span, Sum, TaskHeader, run_task_request::Part,
        run_task_response::Part as Reply, worker_service_client::WorkerServiceClient,
    },
};
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use crate::{
    State,
    budget::Reservation,
    catalog::{chunks_missing, timed_read},
    connections::is_bulky,
    manifest::Manifest,
    member::Member,
    record::effort,
    schedule::Party,
};

/// How long a chunk may wait for memory. Together with the timeout on reading it, this stays under
/// the 30 s after which the worker gives up, with an error that would not name the cause.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(15);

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

/// A chunk whose memory is reserved until the last piece of it has been sent.
struct ReservedChunk {
    raw: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for ReservedChunk {
    fn as_ref(&self) -> &[u8] {
        &self.raw
    }
}

/// The next part of a worker's reply. If the worker says that its data stalled, the failure becomes
/// `Unavailable`: the job's client has sent all that the task needs, and is not at fault.
async fn next_reply(replies: &mut Streaming<RunTaskResponse>) -> Result<Option<Reply>, Failure> {
    match replies.message().await.map_err(Failure::from) {
        Err(Failure { reason: Reason::Stalled, message, .. }) => {
            Err(Failure::new(Reason::Unavailable, format!("{message} from the coordinator")))
        }
        reply => Ok(reply?.and_then(|reply| reply.part)),
    }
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
        party: Party,
        member: &Member,
        spans: &[Range<u64>],
    ) -> Result<(), Failure> {
        let header = TaskHeader { prepare: true, ..self.header(spans, 0..1) };
        self.exchange(state, party, member, spans, header, stream::empty().boxed()).await.map(drop)
    }

    pub(crate) async fn exchange(
        &self,
        state: &State,
        party: Party,
        member: &Member,
        spans: &[Range<u64>],
        header: TaskHeader,
        scalars: BoxStream<'static, Part>,
    ) -> Result<Sum, Failure> {
        let (points, queued) = mpsc::channel(2);
        let connection = member.task_connection(is_bulky(&header));
        let parts =
            stream::iter([Part::Header(header)]).chain(scalars).chain(ReceiverStream::new(queued));
        let request = parts.map(RunTaskRequest::from).boxed();
        let mut client =
            WorkerServiceClient::new(SendDirectly::new((*connection).clone(), request));
        let mut replies = client.run_task(stream::empty()).boxed().await?.into_inner();

        let Some(Reply::Missing(missing)) = next_reply(&mut replies).await? else {
            return Err(bad_reply("does not start with the missing chunks"));
        };
        'spans: for span in missing.spans {
            let span =
                spans.get(span as usize).ok_or_else(|| bad_reply("names an unknown span"))?;
            let chunk =
                self.chunk(state, party, member, span.start as usize / CHUNK_POINTS).await?;
            for piece in pieces(chunk, self.manifest.group.point_bytes()) {
                if points.send(Part::Points(piece)).await.is_err() {
                    // The worker has given up, and its reply says why.
                    break 'spans;
                }
            }
        }
        drop(points);

        match next_reply(&mut replies).await? {
            Some(Reply::Sum(sum)) => Ok(sum),
            _ => Err(bad_reply("has no partial sum")),
        }
    }

    async fn chunk(
        &self,
        state: &State,
        party: Party,
        member: &Member,
        index: usize,
    ) -> Result<Bytes, Failure> {
        let Self { manifest, one_shot } = self;
        if let Some(chunks) = one_shot {
            return Ok(chunks[index].clone());
        }
        let _read = member.store_read();
        effort::chunk_fetched();
        // Redis's reply is buffered once, and then copied.
        let range = chunk_range(index, manifest.count);
        let bytes = 2 * (range.end - range.start) * manifest.group.point_bytes() as u64;
        let full = |_| Failure::overloaded("there is no memory for a chunk", Duration::ZERO);
        let reservation = state.fetch_memory.reserve(party, bytes);
        let _reservation = timeout(MEMORY_TIMEOUT, reservation).await.map_err(full)??;

        let read = async {
            match state.catalog.chunk(&manifest.id.to_string(), index, manifest.check).await? {
                Some(raw) => Ok(Bytes::from_owner(ReservedChunk { raw, _reservation })),
                None => Err(chunks_missing(manifest, &state.catalog.missing(manifest).await?)),
            }
        };
        timed_read(read).await
    }
}
