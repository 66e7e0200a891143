//! One task: its scalars on their way out, and the checks on what comes back.

use std::{ops::Range, sync::Arc};

use bucketworks_curves::{Check, Group, Partial, PointCodec};
use bucketworks_packing::{Order, Piece};
use bucketworks_proto::{
    Failure,
    v1::Priority,
    worker::v1::{TaskHeader, run_task_request::Part},
};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::task::spawn_blocking;

use crate::{
    State,
    budget::Reservation,
    exchange::{ChunkSource, bad_reply},
    fleet::FleetCall,
    member::{Call, Member, load_clock},
    schedule::{Cost, Party, TaskSize},
};

/// In a task for a range of bits, this many spans are cut at once. They are outside the budget.
const SPANS_CUT_AT_ONCE: usize = 2;

/// Canonical scalars, with their memory in the budget.
pub(crate) struct HeldPiece {
    pub(crate) scalars: Piece,
    pub(crate) _reservation: Reservation,
}

/// Some points of an MSM, with whole scalars.
#[derive(Default)]
pub(crate) struct Terms {
    pub(crate) spans: Vec<Range<u64>>,
    /// For each span, a piece and the span's range of it.
    pub(crate) scalars: Vec<(Arc<HeldPiece>, Range<usize>)>,
}

/// All that it takes to send a task to a worker, and to send it again.
pub(crate) struct OutgoingTask {
    pub(crate) job: Arc<str>,
    pub(crate) party: Party,
    pub(crate) source: ChunkSource,
    pub(crate) terms: Terms,
    pub(crate) bits: Range<u32>,
}

pub(crate) struct FinishedTask {
    pub(crate) member: Arc<Member>,
    pub(crate) points: u64,
    pub(crate) partial: Partial,
    /// In the worker's backend.
    pub(crate) seconds: f64,
}

/// Two answers agree if their points do.
#[derive(Clone)]
struct Answer {
    point: Vec<u8>,
    seconds: f64,
}

impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        self.point == other.point
    }
}

impl OutgoingTask {
    /// Counts the task in a member's load at once, so that the next MSM is placed with it in view.
    pub(crate) fn start(
        self,
        state: Arc<State>,
        member: &Arc<Member>,
    ) -> impl Future<Output = Result<FinishedTask, Failure>> + use<> {
        let group = self.source.manifest.group;
        let points: u64 = self.terms.spans.iter().map(|span| span.end - span.start).sum();
        let work = Cost(group).task(points as f64, self.bits.len() as f64);
        let audit = rand::random_bool(state.audit_rate);
        let (party, preferred) = (self.party, Some(member.call(self.party, work)));
        let fleet_call = FleetCall { group, party, work, preferred, audit };
        async move {
            let attempt = |call, tables| self.attempt(&state, call, tables).boxed();
            let (member, Answer { point, seconds }) =
                state.fleet.attempt(fleet_call, attempt).await?;
            Ok(FinishedTask {
                member,
                points,
                partial: Partial { shift: self.bits.start, point },
                seconds,
            })
        }
    }

    async fn attempt(&self, state: &State, call: Call, tables: bool) -> Result<Answer, Failure> {
        let manifest = &self.source.manifest;
        call.member.wait_for_kernels(manifest.group, manifest.check).await?;
        let _permit = call.permit(&state.metrics).await;
        let (group, scalars) = (self.source.manifest.group, self.messages());
        let (spans, task) = (&self.terms.spans, rand::random());
        let header = TaskHeader {
            job: self.job.to_string(),
            task,
            small: call.size() == TaskSize::Small,
            priority: Priority::from(self.party.class).into(),
            tables,
            ..self.source.header(spans, self.bits.clone())
        };
        let (member, party) = (&call.member, self.party);
        let sum = self.source.exchange(state, party, member, spans, header, scalars).await?;
        if sum.task != task || sum.point.len() != group.point_bytes() {
            return Err(bad_reply("is not for this task"));
        }
        let point = PointCodec::raw(group).decode(&sum.point, 0, Check::Curve);
        let point = point.map_err(|_| bad_reply("is not on the curve"))?;
        let work = sum.additions as f64 * Cost(group).addition();
        member.load().observe(load_clock(), work, sum.seconds);
        state.metrics.computed(party, sum.seconds);
        Ok(Answer { point, seconds: sum.seconds })
    }

    /// A message for each span. Each is made as it leaves, so that a job's windows never all sit in
    /// memory. The stream may outlive the task, so it must not hold the task's reservations.
    fn messages(&self) -> BoxStream<'static, Part> {
        let (group, bits) = (self.source.manifest.group, self.bits.clone());
        let spans =
            self.terms.scalars.iter().map(|(held, range)| (Arc::downgrade(held), range.clone()));
        let spans = spans.collect::<Vec<_>>().into_iter();
        let spans = spans.map_while(|(held, range)| Some(held.upgrade()?.scalars.slice(range)));
        let message = move |span: Piece| {
            let bits = bits.clone();
            async move {
                match (bits == (0..group.scalar_bits()), span.is_packed()) {
                    (true, false) => Some(Part::Scalars(span.full().clone())),
                    (true, true) => Some(Part::Piece(span.into())),
                    (false, _) => spawn_blocking(move || windows(&span, group, &bits)).await.ok(),
                }
            }
        };
        // If a thread fails, the worker finds that it has too few scalars.
        let messages = stream::iter(spans).map(message).buffered(SPANS_CUT_AT_ONCE);
        messages.filter_map(std::future::ready).boxed()
    }
}

/// These bits of a span's scalars, not packed.
fn windows(span: &Piece, group: Group, bits: &Range<u32>) -> Part {
    let mut scalars = Vec::new();
    span.unpack(Order::new(&group.parameters().order_words), &mut scalars);
    Part::Scalars(cut_bits(&scalars, group.scalar_bytes(), bits).into())
}

/// Bits `bits` of each `size`-byte scalar, moved down and in whole words.
fn cut_bits(scalars: &[u8], size: usize, bits: &Range<u32>) -> Vec<u8> {
    let words = bits.len().div_ceil(64);
    let mut cut = Vec::with_capacity(scalars.len() / size * words * 8);
    for scalar in scalars.chunks_exact(size) {
        let word = |index: u32| {
            scalar.as_chunks().0.get(index as usize).map_or(0, |&word| u64::from_le_bytes(word))
        };
        for low in bits.clone().step_by(64) {
            let both = u128::from(word(low / 64)) | u128::from(word(low / 64 + 1)) << 64;
            let mask = u64::MAX >> (64 - (bits.end - low).min(64));
            cut.extend(((both >> (low % 64)) as u64 & mask).to_le_bytes());
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_cut_across_words() {
        let scalar = 0xfedc_ba98_7654_3210_0123_4567_89ab_cdef_u128;
        for bits in [0..1, 0..64, 60..68, 3..128, 64..128, 127..128] {
            let expected = scalar << (128 - bits.end) >> (128 - bits.end + bits.start);
            let expected = &expected.to_le_bytes()[..8 * bits.len().div_ceil(64)];
            assert_eq!(cut_bits(&scalar.to_le_bytes().repeat(2), 16, &bits), expected.repeat(2));
        }
    }
}
