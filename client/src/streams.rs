//! Sending one job's pieces over several connections to its coordinator.
//!
//! A connection is served by one thread at a time on each end, which is too slow for a fast link. So
//! further streams join a large job, and each takes the next piece whenever it has room. The first
//! stream waits for none of them, and does the whole job if they are refused, as they are when a load
//! balancer leads them to another coordinator.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::Instant,
};

use bucketworks_proto::{
    SendDirectly,
    v1::{
        self, MAX_STREAMS, compute_in_pieces_request::Part, msm_service_client::MsmServiceClient,
        send_pieces_request::Part as FurtherPart,
    },
};
use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, future::join_all, stream};
use prost::Message;
use tokio::sync::{Mutex, oneshot, watch};
use tokio_stream::wrappers::ReceiverStream;

use crate::{Client, Error, Job, connection::Link, threads};

/// A job has a stream for each this many bytes of scalars, which one stream sends in about 20 ms.
const BYTES_PER_STREAM: usize = 32 << 20;
/// Even a machine with fewer cores gains from this many streams on a link with high latency, since
/// each has its own flow-control window.
const STREAMS_ON_FEW_CORES: usize = 4;
/// No stream joins before this many bytes have left. That is more than one stream can have in
/// flight, so the coordinator has read the header and knows the job's join key.
const FIRST_BYTES: u64 = 8 << 20;
/// No stream joins unless all would then have this many bytes a second. On a slower link, more streams
/// would gain nothing, and each might fall below the coordinator's `--min-rate`.
const LEAST_RATE: f64 = 2e6;

/// The messages of one call, which all its streams take from.
struct Supply {
    parts: Mutex<ReceiverStream<Part>>,
    /// The bytes of the pieces that they have taken.
    taken: watch::Sender<u64>,
}

impl Supply {
    async fn next(&self) -> Option<Part> {
        let part = self.parts.lock().await.next().await?;
        if let Part::Piece(piece) = &part {
            self.taken.send_modify(|bytes| *bytes += piece.encoded_len() as u64);
        }
        Some(part)
    }
}

/// The messages for a stream that has joined the job. By then only pieces are left. They end when
/// the first stream does, since it owns the supply.
fn further_pieces(supply: Weak<Supply>) -> impl Stream<Item = FurtherPart> {
    stream::unfold(supply, |supply| async move {
        match supply.upgrade()?.next().await? {
            Part::Piece(piece) => Some((FurtherPart::Piece(piece), supply)),
            _ => unreachable!("pieces come last"),
        }
    })
}

impl Job {
    /// The most streams that it should have.
    pub(crate) fn streams(&self) -> usize {
        let bytes: usize = self.vectors.iter().map(|vector| vector.bytes.len()).sum();
        let most = threads::count().clamp(STREAMS_ON_FEW_CORES, MAX_STREAMS);
        (bytes / BYTES_PER_STREAM).clamp(1, most)
    }
}

impl Client {
    /// Calls `ComputeInPieces` over `link`, which is that of `turn`, with up to this many streams.
    pub(crate) async fn call_in_pieces(
        &self,
        (turn, link): (usize, Link),
        (streams, join_key): (usize, Bytes),
        parts: ReceiverStream<Part>,
    ) -> Result<tonic::Response<v1::ComputeInPiecesResponse>, tonic::Status> {
        let (start, (taken, progress)) = (Instant::now(), watch::channel(0));
        let supply = Arc::new(Supply { parts: parts.into(), taken });
        let (shared, coordinators) = (Arc::downgrade(&supply), self.connection.coordinators());
        let further = (1..streams).map(|index| {
            let (mut progress, shared, join_key) = (progress.clone(), &shared, &join_key);
            async move {
                let rate = (index + 1) as f64 * LEAST_RATE;
                let fast = |&bytes: &u64| {
                    bytes as f64 > FIRST_BYTES as f64 + rate * start.elapsed().as_secs_f64()
                };
                if progress.wait_for(fast).await.is_ok() {
                    let join =
                        |link| join(link, join_key.clone(), shared.clone()).map(Ok::<_, Error>);
                    self.connection.call_at(turn + index * coordinators, join).await.ok();
                }
            }
        });
        let further =
            join_all(further.collect::<Vec<_>>()).then(|_| std::future::pending::<Infallible>());

        let first =
            stream::unfold(supply, |supply| async move { Some((supply.next().await?, supply)) });
        let first = first.map(v1::ComputeInPiecesRequest::from).boxed();
        let mut service = MsmServiceClient::new(SendDirectly::new(link, first));
        tokio::select! {
            response = service.compute_in_pieces(stream::empty()).boxed() => response,
            never = further => match never {},
        }
    }
}

/// Runs one further stream. Its failure needs no handling: if it has lost a piece, the coordinator
/// fails the job.
async fn join(link: Link, join_key: Bytes, supply: Weak<Supply>) {
    let (accept, accepted) = oneshot::channel();
    let header = stream::iter([FurtherPart::Header(v1::SendPiecesHeader { join_key })]);
    let pieces = accepted.map(Result::unwrap_or_default).map(further_pieces).flatten_stream();
    let messages = header.chain(pieces).map(v1::SendPiecesRequest::from).boxed();
    let mut service = MsmServiceClient::new(SendDirectly::new(link, messages));
    let Ok(mut replies) = service.send_pieces(stream::empty()).boxed().await else { return };
    if let Ok(Some(v1::SendPiecesResponse {})) = replies.get_mut().message().await {
        accept.send(supply).ok();
        // The responses end when the coordinator has read the stream.
        replies.get_mut().message().await.ok();
    }
}
