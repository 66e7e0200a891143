//! One task: its scalars on their way out, and the checks on what comes back.

use std::{borrow::Cow, ops::Range, sync::Arc};

use bucketworks_curves::{Check, Group, Partial, PointCodec};
use bucketworks_packing::{Order, Piece};
use bucketworks_proto::{
    Failure,
    v1::Priority,
    worker::v1::{Sum, TaskHeader, run_task_request::Part},
};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::task::spawn_blocking;

use crate::{
    State,
    audit::Challenge,
    budget::Reservation,
    exchange::{ChunkSource, bad_reply},
    fleet::FleetCall,
    member::{Call, Member, load_clock},
    schedule::{AuditPlan, Cost, Party, TaskSize},
};

/// How many spans are rewritten at once, where a task needs only some bits of its scalars or is an
/// audit. The copies are outside the memory budget.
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

impl Terms {
    pub(crate) fn points(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }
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
    /// The time that it took in the worker's backend.
    pub(crate) seconds: f64,
}

/// What an attempt asks of its worker.
#[derive(Clone)]
pub(crate) enum Question {
    /// The task's sum. If `digit_bits` is set and the worker uses no table, it returns one sum for
    /// each digit of that width instead.
    Sums { digit_bits: Option<u32>, tables: bool },
    /// A short audit: the sum of the task's bases with the scalars that the challenge derives from
    /// the task's.
    Combination(Arc<Challenge>),
}

/// A worker's answer. Its points have been checked to be on the curve.
pub(crate) struct Answer {
    pub(crate) point: Vec<u8>,
    /// The digit sums from which `point` was formed, if the worker returned any.
    pub(crate) digit_sums: Vec<Vec<u8>>,
    seconds: f64,
}

impl Answer {
    /// Reads one point, or one for each digit of `digit_bits` in scalars of `bits`.
    pub(crate) fn read(
        group: Group,
        (bits, digit_bits): (u32, Option<u32>),
        sum: &Sum,
    ) -> Result<Self, Failure> {
        let (size, seconds) = (group.point_bytes(), sum.seconds);
        let width = match digit_bits {
            Some(width) if sum.point.len() == (bits / width + 1) as usize * size => Some(width),
            _ if sum.point.len() == size => None,
            _ => return Err(bad_reply("is not for this task")),
        };
        let points = PointCodec::raw(group).decode(&sum.point, 0, Check::Curve);
        let points = points.map_err(|_| bad_reply("is not on the curve"))?;
        let Some(width) = width else {
            return Ok(Self { point: points, digit_sums: Vec::new(), seconds });
        };
        let digit_sums: Vec<_> = points.chunks(size).map(<[u8]>::to_vec).collect();
        let partials = digit_sums
            .iter()
            .zip(0..)
            .map(|(point, place)| Partial { shift: place * width, point: point.clone() });
        Ok(Self { point: group.combine(partials.collect()), digit_sums, seconds })
    }
}

impl OutgoingTask {
    /// Returns the future that runs the task, preferably on `member`. The task counts in that
    /// member's load at once, so that the next MSM is placed with it in view.
    pub(crate) fn start(
        self,
        state: Arc<State>,
        member: &Arc<Member>,
    ) -> impl Future<Output = Result<FinishedTask, Failure>> + use<> {
        let mut fleet_call = self.fleet_call();
        fleet_call.preferred = Some(member.call(self.party, fleet_call.work));
        async move {
            let AuditPlan { digit_bits, tables } = self.audit_plan(state.audit_rate).await?;
            let attempt = |call, preferred: bool| {
                let question = Question::Sums { digit_bits, tables: tables && preferred };
                self.attempt(&state, call, question).boxed()
            };
            let mut answered = state.fleet.attempt(fleet_call, attempt).await?;
            if rand::random_bool(state.audit_rate) {
                answered = self.audit(&state, digit_bits, answered).await?;
            }
            let (member, Answer { point, seconds, .. }) = answered;
            let partial = Partial { shift: self.bits.start, point };
            Ok(FinishedTask { member, points: self.terms.points(), partial, seconds })
        }
    }

    /// The whole task, for any worker.
    pub(crate) fn fleet_call(&self) -> FleetCall {
        let group = self.source.manifest.group;
        let work = Cost(group).task(self.terms.points() as f64, self.bits.len() as f64);
        FleetCall { group, party: self.party, work, preferred: None, involved: Vec::new() }
    }

    pub(crate) async fn attempt(
        &self,
        state: &State,
        call: Call,
        question: Question,
    ) -> Result<Answer, Failure> {
        let (manifest, group) = (&self.source.manifest, self.source.manifest.group);
        call.member.wait_for_kernels(group, manifest.check).await?;
        let permit = call.permit(&state.metrics).await;
        let (bits, digit_bits, tables, challenge) = match question {
            Question::Sums { digit_bits, tables } => (self.bits.clone(), digit_bits, tables, None),
            // A challenge gives some negative scalars, which have all the bits of the order.
            Question::Combination(challenge) => {
                (0..group.scalar_bits(), None, false, Some(challenge))
            }
        };
        let (spans, task, scalars) = (&self.terms.spans, rand::random(), self.messages(challenge));
        let header = TaskHeader {
            job: self.job.to_string(),
            task,
            small: call.size() == TaskSize::Small,
            priority: Priority::from(self.party.class).into(),
            tables,
            digit_bits: digit_bits.unwrap_or(0),
            ..self.source.header(spans, bits.clone())
        };
        let (member, party) = (&call.member, self.party);
        let sum = self.source.exchange(state, party, member, spans, header, scalars).await?;
        drop(permit);
        if sum.task != task {
            return Err(bad_reply("is not for this task"));
        }
        let work = sum.additions as f64 * Cost(group).addition();
        let read = move || Answer::read(group, (bits.len() as u32, digit_bits), &sum);
        // One point takes less time than moving to another thread.
        let answer = if digit_bits.is_none() { read() } else { spawn_blocking(read).await? }?;
        member.load().observe(load_clock(), work, answer.seconds);
        state.metrics.computed(party, answer.seconds);
        Ok(answer)
    }

    /// A message for each span. Each is made as it leaves, so that a job's rewritten scalars never all
    /// sit in memory. The stream may outlive the task, so it must not hold the task's reservations.
    fn messages(&self, challenge: Option<Arc<Challenge>>) -> BoxStream<'static, Part> {
        let (group, bits) = (self.source.manifest.group, self.bits.clone());
        let unchanged = bits == (0..group.scalar_bits()) && challenge.is_none();
        let spans =
            self.terms.scalars.iter().map(|(held, range)| (Arc::downgrade(held), range.clone()));
        let spans = spans.collect::<Vec<_>>().into_iter();
        let spans = spans.map_while(|(held, range)| Some(held.upgrade()?.scalars.slice(range)));
        let message = move |span: Piece| {
            let (bits, challenge) = (bits.clone(), challenge.clone());
            async move {
                match (unchanged, span.is_packed()) {
                    (true, false) => Some(Part::Scalars(span.full().clone())),
                    (true, true) => Some(Part::Piece(span.into())),
                    (false, _) => {
                        let rewrite = move || rewritten(&span, group, &bits, challenge.as_deref());
                        spawn_blocking(rewrite).await.ok()
                    }
                }
            }
        };
        // If a thread fails, the worker finds that it has too few scalars.
        let messages = stream::iter(spans).map(message).buffered(SPANS_CUT_AT_ONCE);
        messages.filter_map(std::future::ready).boxed()
    }
}

/// The message for one span: bits `bits` of its scalars, unpacked, or the scalars that `challenge`
/// derives from those.
fn rewritten(span: &Piece, group: Group, bits: &Range<u32>, challenge: Option<&Challenge>) -> Part {
    let mut scalars = unpacked(span, group);
    if *bits != (0..group.scalar_bits()) {
        scalars = cut_bits(&scalars, group.scalar_bytes(), bits).into();
    }
    match challenge {
        Some(one) => Part::Piece(one.combine(&scalars, 8 * bits.len().div_ceil(64)).into()),
        None => Part::Scalars(scalars.into_owned().into()),
    }
}

/// Every scalar of a piece, at its full size.
pub(crate) fn unpacked(piece: &Piece, group: Group) -> Cow<'_, [u8]> {
    if !piece.is_packed() {
        return piece.full()[..].into();
    }
    let mut scalars = Vec::new();
    piece.unpack(Order::new(&group.parameters().order_words), &mut scalars);
    scalars.into()
}

/// Bits `bits` of each `size`-byte scalar, moved down and in whole words.
pub(crate) fn cut_bits(scalars: &[u8], size: usize, bits: &Range<u32>) -> Vec<u8> {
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
