//! Reading points from a client, chunk by chunk, and having the workers validate them.
//!
//! Reading and each chunk's validation are tasks of their own. So they go on while the caller is busy
//! with the store, and a wait for the store is never taken for a wait for the client.

use std::sync::Arc;

use bucketworks_curves::{Digest, PointCodec, PointEncoding, chunk_range};
use bucketworks_proto::{
    Failure, Item, Reader, Reason, Request, piece_items,
    v1::{Points, Priority},
    worker::v1::CheckPointsRequest,
};
use bytes::Bytes;
use futures::{FutureExt, future::RemoteHandle};
use tokio::sync::mpsc;

use crate::{
    State,
    budget::Reservation,
    fleet::FleetCall,
    member::Call,
    schedule::{Class, Cost, Party, TaskSize},
    spawn_owned,
};

/// One-shot bases of up to this size are not reserved, and neither is a job's first piece of scalars.
/// So a small job never waits for a large one's memory.
pub(crate) const UNRESERVED_ONE_SHOT_BYTES: u64 = 256 << 10;

/// Validated points.
pub(crate) struct Chunk {
    pub(crate) index: usize,
    pub(crate) raw: Bytes,
    pub(crate) digest: Digest,
    /// For its copies on the way to a worker and to the store.
    pub(crate) transit: Reservation,
}

/// A client's stream, and the memory of the one-shot bases that have come from it, if it is a job's.
pub(crate) struct PointSource<M> {
    pub(crate) reader: Reader<M>,
    pub(crate) one_shot: Option<Reservation>,
}

type PendingChunk = Result<RemoteHandle<Result<Chunk, Failure>>, Failure>;

/// Some chunks of one set, in order. Dropping it cancels their validation, on the workers too.
pub(crate) struct Chunks<M> {
    /// An error keeps its place in the queue, so that the earliest is the one reported.
    pending: mpsc::Receiver<PendingChunk>,
    reading: RemoteHandle<Option<PointSource<M>>>,
}

impl<M: Request + Send + 'static> Chunks<M> {
    /// Enough are in flight to keep every worker busy, as far as there is memory for them.
    pub(crate) fn start(
        state: &Arc<State>,
        party: Party,
        mut source: PointSource<M>,
        points: &Points,
        indices: Vec<usize>,
    ) -> Result<Self, Failure> {
        let (codec, points) = (points.codec()?, points.clone());
        let validator = Arc::new(Validator { state: state.clone(), party, points, codec });
        let (queue, pending) = mpsc::channel(2 * state.fleet.count().max(1));
        let reading = spawn_owned(async move {
            for index in indices {
                let slot = queue.reserve().await.ok()?;
                let (data, transit);
                (source, data, transit) = match validator.read(source, index).await {
                    Ok(read) => read,
                    Err(failure) => {
                        slot.send(Err(failure));
                        return None;
                    }
                };
                slot.send(Ok(spawn_owned(validator.clone().validate(index, data, transit))));
            }
            Some(source)
        });
        Ok(Self { pending, reading })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Chunk>, Failure> {
        let Some(pending) = self.pending.recv().await else { return Ok(None) };
        pending?.await.map(Some)
    }

    /// Gives the stream back, once [`Self::next`] has found no more.
    pub(crate) async fn finish(self) -> Result<PointSource<M>, Failure> {
        self.reading.await.ok_or_else(|| Failure::new(Reason::Internal, "not all points were read"))
    }
}

struct Validator {
    state: Arc<State>,
    party: Party,
    points: Points,
    codec: PointCodec,
}

impl Validator {
    /// Reads a chunk, and reserves each piece once it is in hand. One-shot bases are held in their own
    /// budget, so that a job which waits for that holds none of the memory for chunks.
    async fn read<M: Request>(
        &self,
        PointSource { mut reader, mut one_shot }: PointSource<M>,
        index: usize,
    ) -> Result<(PointSource<M>, Bytes, Reservation), Failure> {
        let (size, raw_size) = (self.codec.point_bytes(), self.codec.group().point_bytes());
        let range = chunk_range(index, self.points.count);
        let (count, step) = ((range.end - range.start) as usize, piece_items(size));
        // The data and the message to a worker, then the reply and two copies on the way into Redis.
        let most = (count * (2 * size + 3 * raw_size)) as u64;
        // A job validates one set at a time, so it has at most one such chunk outside the budget.
        let small = self.points.count * raw_size as u64 <= UNRESERVED_ONE_SHOT_BYTES;
        let declared = if small && one_shot.is_some() { 0 } else { most };
        let mut transit = self.state.chunk_memory.open(self.party, declared);
        let mut data = Vec::new();
        for first in range.clone().step_by(step) {
            let points = step.min((range.end - first) as usize);
            let piece = reader.take(Item::Point, size, first, points).await?;
            match one_shot.take() {
                Some(held) => one_shot = Some(held.grow((points * raw_size) as u64).await?),
                None => transit = transit.grow(piece.len() as u64).await?,
            }
            data.reserve_exact(piece.len());
            data.extend_from_slice(&piece);
        }
        Ok((PointSource { reader, one_shot }, data.into(), transit.grow(most).await?))
    }

    async fn validate(
        self: Arc<Self>,
        index: usize,
        data: Bytes,
        transit: Reservation,
    ) -> Result<Chunk, Failure> {
        let Self { state, party, points, codec } = &*self;
        let (size, raw_size) = (codec.point_bytes(), codec.group().point_bytes());
        let (count, unchanged) =
            (data.len() / size, points.encoding() == PointEncoding::Raw.into());
        let request = &CheckPointsRequest {
            points: Some(points.clone()),
            first: chunk_range(index, points.count).start,
            data: data.clone(),
            priority: Priority::from(party.class).into(),
            upload: party.class == Class::Upload,
            ..CheckPointsRequest::default()
        };
        let length = if unchanged { 0 } else { count * raw_size };
        let check = |call: Call, _| {
            let checked = async move {
                let _permit = call.permit(&state.metrics).await;
                let small = call.size() == TaskSize::Small;
                let request = CheckPointsRequest { small, ..request.clone() };
                let raw = call.member.client().check_points(request).await?.into_inner().raw;
                let wrong =
                    || Failure::new(Reason::Internal, "it returned the wrong number of points");
                (raw.len() == length).then_some(raw).ok_or_else(wrong)
            };
            checked.boxed()
        };
        let (group, party) = (codec.group(), *party);
        let work = Cost(group).validation(count as f64, size < raw_size, points.check()?);
        let fleet_call = FleetCall { group, party, work, preferred: None, audit: false };
        let (_, converted) = state.fleet.attempt(fleet_call, check).await?;
        let chunk = tokio::task::spawn_blocking(move || {
            let raw = if unchanged { data } else { converted };
            Chunk { index, digest: Digest::of(&raw), raw, transit }
        });
        Ok(chunk.await?)
    }
}
