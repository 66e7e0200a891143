//! A job's scalars on their way in, from one stream or several, and put in order.
//!
//! Each stream has a task that reads and checks its pieces, so the bytes of a job pass as many
//! cores as it has streams. The job's own task only takes the pieces in the order of their numbers.
//!
//! A stream reads at most three pieces ahead, which are outside the budgets. That cannot deadlock: the
//! numbers ascend on every stream, so the piece that the job needs next is the first of its stream.

use std::{collections::BTreeMap, future::pending, sync::Arc};

use bucketworks_curves::ScalarCodec;
use bucketworks_packing::Piece;
use bucketworks_proto::{Failure, Item, Reader, Request, cut_off, surplus, v1::ScalarPiece};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, RemoteHandle},
    stream::FuturesUnordered,
};
use tokio::sync::mpsc;

use crate::{
    joining::{Invitation, JoinedStream, StreamPermit},
    pieces::{PendingPiece, PieceLayout, PieceSlot},
    spawn_owned,
};

/// The pieces that a stream may have queued. With the one that waits for its turn in the job, three
/// can be in conversion from Montgomery form at once, which is more than one connection can feed.
const QUEUED_PIECES: usize = 2;

/// How the scalars of a stream are sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    /// As bytes that are cut anywhere.
    Bytes,
    /// As numbered pieces.
    Pieces,
}

/// A piece and its number.
type Arrival = Result<(u64, PendingPiece), Failure>;

/// One stream of a job. Dropping it stops the reading.
struct Source {
    queue: mpsc::Receiver<Arrival>,
    _reading: RemoteHandle<()>,
    /// Only streams that joined the job have a permit; its first stream has none.
    permit: Option<StreamPermit>,
}

impl Source {
    fn start<M: Request + 'static>(
        (reader, delivery): (Reader<M>, Delivery),
        layout: Arc<PieceLayout>,
        permit: Option<StreamPermit>,
    ) -> Self {
        let (arrivals, queue) = mpsc::channel(QUEUED_PIECES);
        let _reading = spawn_owned(async move {
            if let Err(failure) = read(reader, delivery, &layout, &arrivals).await {
                arrivals.send(Err(failure)).await.ok();
            }
        });
        Self { queue, _reading, permit }
    }

    fn next(mut self) -> BoxFuture<'static, (Option<Arrival>, Self)> {
        async { (self.queue.recv().await, self) }.boxed()
    }
}

/// Reads a piece only once the queue has room for it.
async fn read<M: Request>(
    mut reader: Reader<M>,
    delivery: Delivery,
    layout: &PieceLayout,
    arrivals: &mpsc::Sender<Arrival>,
) -> Result<(), Failure> {
    for turn in 0.. {
        let Ok(room) = arrivals.reserve().await else { break };
        let message = match (delivery, layout.slot(turn)) {
            (Delivery::Bytes, Some(slot)) => {
                let size = slot.codec.group.scalar_bytes();
                let scalars = reader.take(Item::Scalar, size, slot.range.start, slot.count()).await;
                let scalars = scalars.map_err(|failure| slot.blame(failure))?;
                ScalarPiece { number: turn, scalars, ..ScalarPiece::default() }
            }
            (Delivery::Bytes, None) => return reader.finish().await,
            (Delivery::Pieces, _) => match reader.next_piece().await? {
                Some(message) => message,
                None => break,
            },
        };
        let slot = layout.slot(message.number).ok_or_else(|| surplus(Item::Scalar))?;
        room.send(Ok((message.number, slot.fill(message, reader.buffers()))));
    }
    Ok(())
}

/// All the streams of one job.
pub(crate) struct Intake {
    layout: Arc<PieceLayout>,
    invitation: Option<Invitation>,
    /// The streams whose next piece has not come yet.
    awaited: FuturesUnordered<BoxFuture<'static, (Option<Arrival>, Source)>>,
    /// The streams whose next piece has come, by the number of that piece.
    ahead: BTreeMap<u64, (PendingPiece, Source)>,
    /// The number of the piece that the job needs next.
    next: u64,
    first_has_ended: bool,
    streams: usize,
}

impl Intake {
    /// For vectors of these codecs and counts, whose scalars are all that is left of the first stream.
    pub(crate) fn new<M: Request + 'static>(
        vectors: &[(ScalarCodec, u64)],
        first: (Reader<M>, Delivery),
        invitation: Option<Invitation>,
    ) -> Self {
        let layout = Arc::new(PieceLayout::new(vectors));
        let awaited = [Source::start(first, layout.clone(), None).next()].into_iter().collect();
        let ahead = BTreeMap::new();
        Self { layout, invitation, awaited, ahead, next: 0, first_has_ended: false, streams: 1 }
    }

    /// The number of streams that the job has had.
    pub(crate) fn streams(&self) -> usize {
        self.streams
    }

    /// The next piece, or none once all have come and the first stream has ended.
    pub(crate) async fn next(&mut self) -> Result<Option<(PieceSlot, Piece)>, Failure> {
        let Some(slot) = self.layout.slot(self.next) else {
            while !self.first_has_ended && self.advance().await? {}
            return Ok(None);
        };
        loop {
            if let Some((piece, source)) = self.ahead.remove(&self.next) {
                self.awaited.push(source.next());
                self.next += 1;
                return Ok(Some((slot, piece.await?)));
            }
            if !self.advance().await? {
                return Err(slot.blame(cut_off(Item::Scalar, slot.range.start)));
            }
        }
    }

    /// Waits for a stream to join, to bring a piece or to end. Returns false if no stream can.
    async fn advance(&mut self) -> Result<bool, Failure> {
        let joining = async {
            match &mut self.invitation {
                Some(invitation) => invitation.arrivals.recv().await,
                None => pending().await,
            }
        };
        // Streams that have joined must be seen before any other event, since they may already have
        // pieces. Without `unconstrained`, tokio's cooperative scheduling could hide them.
        let joining = tokio::task::unconstrained(joining);
        tokio::select! {
            biased;
            Some(JoinedStream { reader, permit }) = joining => {
                let stream = (reader, Delivery::Pieces);
                self.awaited.push(Source::start(stream, self.layout.clone(), Some(permit)).next());
                self.streams += 1;
            }
            event = self.awaited.next() => match event {
                Some((Some(arrival), source)) => {
                    let (number, piece) = arrival?;
                    if number < self.next || self.ahead.insert(number, (piece, source)).is_some() {
                        return Err(Failure::invalid(format!("piece {number} has come twice")));
                    }
                }
                Some((None, source)) => self.first_has_ended |= source.permit.is_none(),
                None => return Ok(false),
            },
        }
        Ok(true)
    }
}
