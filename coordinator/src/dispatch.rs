//! A job's shares, gathering their scalars as they arrive and sending them off as tasks.
//!
//! An MSM is placed whole when its first scalar is in, so the cuts between its tasks never move a
//! stripe. Scalars give their memory back when their last task ends.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use bucketworks_curves::Partial;
use bucketworks_proto::{Failure, Reason, v1};
use bytes::Bytes;
use tokio::{task::JoinSet, time::sleep};
use tracing::Instrument;

use crate::{
    State,
    budget::Reservation,
    exchange::Source,
    fleet::View,
    job::Job,
    member::Member,
    schedule::{self, Cost, Feed, Pressure, Target},
    task::{Done, Task, Terms},
};

/// Consecutive scalars of a vector, canonical and little-endian.
pub(crate) struct Piece {
    pub(crate) vector: usize,
    pub(crate) range: Range<u64>,
    pub(crate) scalars: Bytes,
    pub(crate) reservation: Arc<Reservation>,
}

struct Share {
    msm: usize,
    member: Arc<Member>,
    bits: Range<u32>,
    /// The bases whose scalars are still to come.
    expected: VecDeque<Range<u64>>,
    pending: Terms,
    feed: Feed,
}

/// What is known of one MSM's result.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) partials: Vec<Partial>,
    /// Points, by range of bits and worker.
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

/// Dropping it cancels its tasks, on the workers too.
pub(crate) struct Dispatch<'a> {
    state: &'a Arc<State>,
    job: &'a Job,
    sources: Vec<Source>,
    shares: Vec<Share>,
    /// The shares of each MSM whose scalars are arriving.
    open: BTreeMap<usize, Range<usize>>,
    tasks: JoinSet<Result<(usize, Done), Failure>>,
    done: Vec<(usize, Done)>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(state: &'a Arc<State>, job: &'a Job, sources: Vec<Source>) -> Self {
        let (shares, open, tasks, done) = Default::default();
        Self { state, job, sources, shares, open, tasks, done }
    }

    /// Hands a piece to the shares that need it. Each scalar has taken `pace` seconds to arrive.
    pub(crate) async fn arrived(&mut self, piece: Piece, pace: f64) -> Result<(), Failure> {
        let size = piece.scalars.len() / (piece.range.end - piece.range.start) as usize;
        for (index, msm) in
            self.job.msms.iter().enumerate().filter(|(_, msm)| msm.vector == piece.vector)
        {
            let end = msm.scalars.end.min(piece.range.end);
            if msm.scalars.start.max(piece.range.start) >= end {
                continue;
            }
            if msm.scalars.start >= piece.range.start {
                self.place(index, size).await?;
            }
            let offset = |base: u64| {
                (base - msm.base_offset + msm.scalars.start - piece.range.start) as usize * size
            };
            let known = msm.base_offset + (end - msm.scalars.start);
            for position in self.open[&index].clone() {
                let Share { expected, pending, feed, .. } = &mut self.shares[position];
                while let Some(next) = expected.front_mut().filter(|span| span.start < known) {
                    let span = next.start..next.end.min(known);
                    next.start = span.end;
                    expected.pop_front_if(|span| span.is_empty());
                    feed.arrived(span.end - span.start);
                    pending.scalars.push(piece.scalars.slice(offset(span.start)..offset(span.end)));
                    pending.reservations.push(piece.reservation.clone());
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

    /// Waits for `step`, and meanwhile for tasks. If it takes longer than `patience`, idle workers
    /// get whatever they can, so that no job waits while it holds memory that is not being worked on.
    pub(crate) async fn during<T>(
        &mut self,
        step: impl Future<Output = T>,
        patience: Duration,
    ) -> Result<T, Failure> {
        let (mut step, mut timer, mut stopped) = (pin!(step), pin!(sleep(patience)), false);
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

    /// Waits for every task, and returns each MSM's tally and the seconds that workers computed.
    pub(crate) async fn finish(mut self) -> Result<(Vec<Tally>, f64), Failure> {
        while let Some(done) = self.tasks.join_next().await {
            self.done.push(done??);
        }
        let mut tallies: Vec<_> = self.job.msms.iter().map(|_| Tally::default()).collect();
        let mut seconds = 0.0;
        for (position, done) in self.done {
            let (Share { msm, bits, .. }, worker) =
                (&self.shares[position], done.member.about.name.clone());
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

    async fn place(&mut self, index: usize, scalar_bytes: usize) -> Result<(), Failure> {
        let (msm, manifest) = (&self.job.msms[index], &self.sources[index].manifest);
        let (group, length) = (manifest.group, msm.scalars.end - msm.scalars.start);
        let views = self.state.fleet.ready(group).await?;
        let target = Target {
            group,
            chunks: &manifest.digests,
            range: msm.base_offset..msm.base_offset + length,
        };
        let workers: Vec<_> = views.iter().map(View::worker).collect();
        // Half of the budget is left for other jobs.
        let room =
            (self.state.limits.scalar_memory / 2 / scalar_bytes as u64) as f64 / length as f64;

        let first = self.shares.len();
        for schedule::Share { worker, spans, bits } in
            schedule::shares(&target, self.job.split, &workers)
        {
            let points: u64 = spans.iter().map(|span| span.end - span.start).sum();
            let seconds = Cost(group).task(points as f64, bits.len() as f64) / views[worker].speed;
            self.shares.push(Share {
                msm: index,
                member: views[worker].member.clone(),
                bits,
                expected: spans.into(),
                pending: Terms::default(),
                feed: Feed::new(points, (room * points as f64) as u64, seconds),
            });
        }
        self.open.insert(index, first..self.shares.len());
        Ok(())
    }

    fn offer(&mut self, position: usize, pressure: Pressure) {
        let Share { msm, member, bits, pending, feed, .. } = &mut self.shares[position];
        if feed.take(pressure).is_some() {
            let task = Task {
                job: self.job.id.clone(),
                source: self.sources[*msm].clone(),
                terms: std::mem::take(pending),
                bits: bits.clone(),
            };
            let done = task.start(self.state.clone(), member);
            self.tasks.spawn(async move { Ok((position, done.await?)) }.in_current_span());
        }
    }
}
