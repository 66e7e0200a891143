//! Gathering a job's scalars as they arrive, and sending them to workers as tasks.
//!
//! When an MSM's first scalar arrives, the whole MSM is cut into *shares*, one for each worker. So
//! which worker gets which bases does not depend on how the scalars arrive, and workers keep
//! getting the bases that they already hold. The memory of scalars is freed when the last task that
//! needs them ends.

use std::{collections::BTreeMap, ops::Range, pin::pin, sync::Arc, time::Duration};

use bucketworks_curves::Partial;
use bucketworks_proto::{Failure, Reason, v1};
use tokio::{
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tracing::Instrument;

use crate::{
    State,
    exchange::ChunkSource,
    fleet::MemberEstimate,
    job::AdmittedJob,
    member::Member,
    pieces::PieceSlot,
    record::effort,
    schedule::{self, BaseRange, Feed, Placements, Pressure},
    task::{FinishedTask, HeldPiece, OutgoingTask, Terms},
};

/// A share, and the scalars that it has gathered for its next task.
struct OpenShare {
    msm: usize,
    member: Arc<Member>,
    pending: Terms,
    feed: Feed,
}

/// What is known of one MSM's result.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) partials: Vec<Partial>,
    /// How many points each worker summed, by low bit, high bit and worker's name.
    shares: BTreeMap<(u32, u32, String), u64>,
}

impl Tally {
    pub(crate) fn shares(&self) -> Vec<v1::Share> {
        let share = |(&(low_bit, high_bit, ref worker), &points): (&(u32, u32, String), _)| {
            v1::Share { worker: worker.clone(), points, low_bit, high_bit }
        };
        self.shares.iter().map(share).collect()
    }
}

/// The shares and tasks of one job. Dropping it cancels the tasks, on the workers too.
pub(crate) struct Dispatch<'a> {
    state: &'a Arc<State>,
    job: &'a AdmittedJob,
    sources: Vec<ChunkSource>,
    shares: Vec<OpenShare>,
    /// The shares of each MSM whose scalars are arriving.
    open: BTreeMap<usize, Range<usize>>,
    tasks: JoinSet<Result<(usize, FinishedTask), Failure>>,
    done: Vec<(usize, FinishedTask)>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(
        state: &'a Arc<State>,
        job: &'a AdmittedJob,
        sources: Vec<ChunkSource>,
    ) -> Self {
        let (shares, open, tasks, done) = Default::default();
        Self { state, job, sources, shares, open, tasks, done }
    }

    /// Hands a piece to the shares that need it. Each scalar has taken `pace` seconds to arrive.
    pub(crate) async fn arrived(
        &mut self,
        slot: &PieceSlot,
        piece: HeldPiece,
        pace: f64,
    ) -> Result<(), Failure> {
        let piece = Arc::new(piece);
        for (index, msm) in
            self.job.msms.iter().enumerate().filter(|(_, msm)| msm.vector == slot.vector)
        {
            let end = msm.scalars.end.min(slot.range.end);
            if msm.scalars.start.max(slot.range.start) >= end {
                continue;
            }
            if msm.scalars.start >= slot.range.start {
                self.place(index).await?;
            }
            let offset = |base: u64| {
                (base - msm.base_offset + msm.scalars.start - slot.range.start) as usize
            };
            let known = msm.base_offset + (end - msm.scalars.start);
            for position in self.open[&index].clone() {
                let OpenShare { pending, feed, .. } = &mut self.shares[position];
                while let Some(span) = feed.next_arrived(known) {
                    pending.scalars.push((piece.clone(), offset(span.start)..offset(span.end)));
                    pending.spans.push(span);
                }
                self.offer(position, Pressure::Arriving(pace * (msm.scalars.end - end) as f64));
            }
            if end == msm.scalars.end {
                self.open.remove(&index);
            }
        }
        Ok(())
    }

    /// Waits for `step`, and meanwhile collects finished tasks. If `step` takes longer than
    /// `timeout`, each share with no task running sends the scalars that it has. So no job waits
    /// while it holds memory that is not being worked on.
    pub(crate) async fn during<T>(
        &mut self,
        step: impl Future<Output = T>,
        timeout: Duration,
    ) -> Result<T, Failure> {
        let (mut step, mut timer, mut stopped) = (pin!(step), pin!(sleep(timeout)), false);
        loop {
            tokio::select! {
                biased;
                Some(done) = self.tasks.join_next() => {
                    let (position, done) = done??;
                    self.shares[position].feed.finished();
                    self.done.push((position, done));
                    if stopped {
                        self.offer(position, Pressure::Stopped);
                    }
                }
                value = &mut step => return Ok(value),
                () = &mut timer, if !stopped => {
                    stopped = true;
                    let open: Vec<_> = self.open.values().cloned().flatten().collect();
                    open.into_iter().for_each(|position| self.offer(position, Pressure::Stopped));
                }
            }
        }
    }

    pub(crate) fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Waits for every task, and returns each MSM's tally and the seconds that workers computed.
    pub(crate) async fn finish(mut self) -> Result<(Vec<Tally>, f64), Failure> {
        while let Some(done) = self.tasks.join_next().await {
            self.done.push(done??);
        }
        let mut tallies: Vec<_> = self.job.msms.iter().map(|_| Tally::default()).collect();
        let mut seconds = 0.0;
        for (position, done) in self.done {
            let (OpenShare { msm, feed: Feed { bits, .. }, .. }, worker) =
                (&self.shares[position], done.member.name.clone());
            if done.member.is_ejected() {
                let message =
                    format!("worker {worker} did part of this job and has since failed an audit");
                return Err(Failure::new(Reason::Unavailable, message));
            }
            *tallies[*msm].shares.entry((bits.start, bits.end, worker)).or_default() += done.points;
            tallies[*msm].partials.push(done.partial);
            seconds += done.seconds;
        }
        Ok((tallies, seconds))
    }

    async fn place(&mut self, index: usize) -> Result<(), Failure> {
        let (msm, manifest) = (&self.job.msms[index], self.sources[index].manifest.clone());
        let (group, length) = (manifest.group, msm.scalars.end - msm.scalars.start);
        let usable = self.state.fleet.ready(group, self.job.party.class).await?;
        let (state, split) = (self.state.clone(), self.job.split);
        let range = msm.base_offset..msm.base_offset + length;
        let quick = Placements::is_quick(&range, usable.len());
        let shares = move || {
            let bases = BaseRange { group, chunks: &manifest.digests, range };
            let workers: Vec<_> = usable.iter().map(MemberEstimate::worker).collect();
            let budget = state.limits.scalar_memory / group.scalar_bytes() as u64;
            let feeds = schedule::feeds(&bases, split, &workers, budget, &state.placements);
            let shares = feeds.into_iter().map(|feed| {
                let member = usable[feed.worker].member.clone();
                OpenShare { msm: index, member, pending: Terms::default(), feed }
            });
            shares.collect::<Vec<_>>()
        };
        let first = self.shares.len();
        self.shares.extend(if quick { shares() } else { spawn_blocking(shares).await? });
        self.open.insert(index, first..self.shares.len());
        Ok(())
    }

    fn offer(&mut self, position: usize, pressure: Pressure) {
        let OpenShare { msm, member, pending, feed } = &mut self.shares[position];
        if feed.take(pressure).is_some() {
            let task = OutgoingTask {
                job: self.job.id.clone(),
                party: self.job.party,
                source: self.sources[*msm].clone(),
                terms: std::mem::take(pending),
                bits: feed.bits.clone(),
            };
            let done = task.start(self.state.clone(), member);
            let task = async move { Ok((position, done.await?)) };
            self.tasks.spawn(effort::of_current_job(task).in_current_span());
        }
    }
}
