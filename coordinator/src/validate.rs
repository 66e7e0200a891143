//! Reading points from a client, chunk by chunk, and having the workers validate them.
//!
//! Reading and each chunk's validation are tasks of their own. So they go on while the caller is busy
//! with the store, and a wait for the store is never taken for a wait for the client.
//!
//! A worker's conversion of the points and its verdict on them are audited by repeating the call on
//! another worker. One-shot bases are audited at the audit rate. What an upload stores serves every
//! later job, and no audit of a task could find it wrong, so each of its chunks is audited at any
//! rate above zero.

use std::sync::Arc;

use bucketworks_curves::{Digest, PointCodec, PointEncoding, chunk_range};
use bucketworks_proto::{
    Failure, Item, Reader, Reason, Request, piece_items,
    v1::{Points, Priority},
    worker::v1::CheckPointsRequest,
};
use bytes::Bytes;
use futures::{FutureExt, future::RemoteHandle};
use tokio::{sync::mpsc, task::spawn_blocking};

use crate::{
    State,
    budget::Reservation,
    fleet::{FleetCall, Vote},
    member::{Call, Member},
    schedule::{Class, Cost, Party, TaskSize},
    spawn_owned,
};

/// One-shot bases of up to this size are not reserved, and neither is a job's first piece of scalars.
/// So a small job never waits for a large one's memory.
pub(crate) const UNRESERVED_ONE_SHOT_BYTES: u64 = 256 << 10;

/// The reasons for which a worker may refuse a point.
const BAD_POINT: [Reason; 3] =
    [Reason::MalformedPoint, Reason::PointOffCurve, Reason::PointOffSubgroup];

/// Validated points.
pub(crate) struct Chunk {
    pub(crate) index: usize,
    pub(crate) raw: Bytes,
    pub(crate) digest: Digest,
    /// The memory for the chunk's copies on their way to a worker and to the store.
    pub(crate) transit: Reservation,
}

/// A client's stream of points. For a job, `one_shot` holds the memory of the bases read so far.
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
    /// Starts reading and validating the chunks at `indices`. Enough are in flight to keep every
    /// worker busy, as far as there is memory for them.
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

/// What a worker makes of a chunk: its `raw` points with their digest, or why one of them is bad.
type Verdict = Result<(Bytes, Digest), Failure>;

/// The part of a verdict that an audit compares: the digest, or the fault and its position.
type Claim = Result<Digest, (Reason, Option<u64>)>;

fn claim(verdict: &Verdict) -> Claim {
    verdict.as_ref().map(|(_, digest)| *digest).map_err(|failure| (failure.reason, failure.index))
}

fn vote((member, answer): (Arc<Member>, Verdict)) -> Vote<Verdict, Claim> {
    Vote { member, claim: Some(claim(&answer)), answer }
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
        // At most: the data, the message to a worker, its reply, and two copies on the way into
        // Redis.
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
        let (group, party, upload) = (codec.group(), *party, party.class == Class::Upload);
        let (count, compressed) =
            (data.len() / codec.point_bytes(), codec.point_bytes() < group.point_bytes());
        let work = Cost(group).validation(count as f64, compressed, points.check()?);
        let request = CheckPointsRequest {
            points: Some(points.clone()),
            first: chunk_range(index, points.count).start,
            data,
            priority: Priority::from(party.class).into(),
            upload,
            ..CheckPointsRequest::default()
        };
        let ask = |involved| {
            let fleet_call = FleetCall { group, party, work, preferred: None, involved };
            state.fleet.attempt(fleet_call, |call, _| self.attempt(call, request.clone()).boxed())
        };
        let mut answered = ask(Vec::new()).await?;
        if (upload && state.audit_rate > 0.0) || rand::random_bool(state.audit_rate) {
            // Only the claim is kept, so there are never more than two workers' points in memory.
            let second = ask(vec![answered.0.clone()]).await;
            let second = second.map(|(member, verdict)| (member, claim(&verdict)))?;
            let involved = vec![answered.0.clone(), second.0.clone()];
            let third = async { ask(involved).await.map(vote) };
            answered = state.fleet.settle(vote(answered), second, third).await?;
        }
        let (raw, digest) = answered.1?;
        Ok(Chunk { index, raw, digest, transit })
    }

    /// Has one worker validate a chunk. A bad point is an answer and not a failed attempt, so that
    /// it is audited too: a worker could lie about it.
    async fn attempt(&self, call: Call, request: CheckPointsRequest) -> Result<Verdict, Failure> {
        let permit = call.permit(&self.state.metrics).await;
        let (data, small) = (request.data.clone(), call.size() == TaskSize::Small);
        let reply =
            call.member.client().check_points(CheckPointsRequest { small, ..request }).await;
        drop((permit, call));
        let converted = match reply.map_err(Failure::from) {
            Ok(reply) => reply.into_inner().raw,
            Err(failure) if BAD_POINT.contains(&failure.reason) => return Ok(Err(failure)),
            Err(failure) => return Err(failure),
        };
        let length = data.len() / self.codec.point_bytes() * self.codec.group().point_bytes();
        let raw = match self.points.encoding() == PointEncoding::Raw.into() {
            true if converted.is_empty() => data,
            false if converted.len() == length => converted,
            _ => {
                return Err(Failure::new(
                    Reason::Internal,
                    "it returned the wrong number of points",
                ));
            }
        };
        let hashed = spawn_blocking(move || {
            let digest = Digest::of(&raw);
            (raw, digest)
        });
        Ok(Ok(hashed.await?))
    }
}
