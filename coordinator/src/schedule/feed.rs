//! Deciding when the scalars that have arrived for a *share*, one worker's part of an MSM, are sent
//! as a task.
//!
//! One task for the whole share is the least work, since its windows are widest, but the worker is
//! idle until the last scalar is in. So an *early* task is sent only if that wait would matter, and
//! only while no other task of the share is running. Over a slow link one other may be running, so
//! that the scalars of the second travel while the first computes, and over a very slow link any
//! number. Shares do not wait for each other.

use std::{
    collections::VecDeque,
    ops::{Range, RangeInclusive},
    time::Duration,
};

use bucketworks_proto::v1::Split;

use super::{
    BaseRange, Cost, Placements, WorkerEstimate,
    split::{PlannedShare, shares},
};

/// A client that sends nothing for this long counts as [`Pressure::Stopped`].
pub(crate) const CLIENT_IDLE_TIMEOUT: Duration = Duration::from_millis(500);
/// A task has at most the points that its worker sums in `TASK_SECONDS`, clamped to `TASK_POINTS`.
/// Longer tasks have wider windows, and so fewer additions a point, but they take longer to repeat.
const TASK_SECONDS: f64 = 0.5;
const TASK_POINTS: RangeInclusive<u64> = 1 << 22..=1 << 24;
/// An early task has at least one part in this many of its share. That bounds both the wait for the
/// first task and, where the network is the limit, the work left when the last scalar is in.
const EARLY_PARTS: u64 = 16;
/// If the remaining scalars should arrive within this fraction of the share's computing time,
/// waiting for them costs less than an early task does.
const TOLERATED_WAIT: f64 = 0.06;
/// A link is slow if the wait for the scalars exceeds this fraction of the share's computing time.
const SLOW_LINK: f64 = 0.25;
/// A link is very slow if the wait exceeds this multiple of the computing time. The link is then
/// the limit and must never be idle, while the worker has time to spare. So short tasks are sent as
/// soon as they fill.
const VERY_SLOW_LINK: f64 = 1.5;

/// What is known about the scalars that are still to come.
#[derive(Clone, Copy)]
pub enum Pressure {
    /// They should all be in after this many seconds.
    Arriving(f64),
    /// None can come until memory is freed, or the client has gone quiet.
    Stopped,
}

/// One share of an MSM, and how far its scalars have come.
pub struct Feed {
    /// Whose share it is, as a position in the list of workers.
    pub worker: usize,
    /// Which bits of the scalars it covers.
    pub bits: Range<u32>,
    /// The spans of bases whose scalars have not arrived.
    expected: VecDeque<Range<u64>>,
    /// The points whose scalars have arrived, and are in no task yet.
    pending: u64,
    /// The fewest points that make an early task, and the number at which a task starts in any case.
    least: u64,
    most: u64,
    /// The time that its worker needs for the whole share.
    seconds: f64,
    /// The longest wait for the scalars that has been forecast so far, divided by `seconds`.
    slowness: f64,
    running: usize,
}

/// Cuts an MSM into shares, for a coordinator whose memory holds `budget` scalars. There is at least
/// one worker.
pub fn feeds(
    bases: &BaseRange<'_>,
    split: Split,
    workers: &[WorkerEstimate<'_>],
    budget: u64,
    placements: &Placements,
) -> Vec<Feed> {
    // The part of the MSM that may be in memory at once. Half of the budget is left for other jobs.
    let fits = (budget / 2) as f64 / (bases.range.end - bases.range.start) as f64;
    let feeds = shares(bases, split, workers, placements).into_iter().map(|share| {
        let points = share.points() as f64;
        let work = Cost(bases.group).task(points, share.bits.len() as f64);
        let seconds = work / workers[share.worker].speed;
        Feed::new(share, (fits * points) as u64, seconds)
    });
    feeds.collect()
}

/// The most points in a task of a worker that needs this many seconds for this many points.
pub(super) fn task_limit(points: u64, seconds: f64) -> u64 {
    let limit = (TASK_SECONDS / seconds * points as f64) as u64;
    limit.clamp(*TASK_POINTS.start(), *TASK_POINTS.end())
}

impl Feed {
    /// `room` is how many of the share's scalars fit its part of the coordinator's memory.
    fn new(share: PlannedShare, room: u64, seconds: f64) -> Self {
        let (points, PlannedShare { worker, spans, bits }) = (share.points(), share);
        let limit = task_limit(points, seconds);
        // Half of the room leaves the other half to fill while a task runs.
        let most = points.div_ceil(points.div_ceil(limit.min(room / 2).max(1)).max(1));
        let least = most.min(points.div_ceil(EARLY_PARTS));
        let (pending, slowness, running) = Default::default();
        Self {
            worker,
            bits,
            expected: spans.into(),
            pending,
            least,
            most,
            seconds,
            slowness,
            running,
        }
    }

    /// Notes that the scalars of all bases before `end` have arrived. Returns the next span of the
    /// share that is thereby ready for a task. Call it until it returns `None`.
    pub fn next_arrived(&mut self, end: u64) -> Option<Range<u64>> {
        let next = self.expected.front_mut().filter(|span| span.start < end)?;
        let span = next.start..next.end.min(end);
        next.start = span.end;
        self.expected.pop_front_if(|rest| rest.is_empty());
        self.pending += span.end - span.start;
        Some(span)
    }

    /// Whether every point of the share has been in a task, and those have all ended.
    pub fn is_done(&self) -> bool {
        self.expected.is_empty() && self.pending == 0 && self.running == 0
    }

    /// One of its tasks has ended.
    pub fn finished(&mut self) {
        self.running -= 1;
    }

    /// Decides whether a task should start now. If so, the task takes all the points whose scalars
    /// have arrived and are in no task yet, and their number is returned.
    pub fn take(&mut self, pressure: Pressure) -> Option<u64> {
        let early = match pressure {
            Pressure::Arriving(wait) => {
                // A forecast from the first few scalars may be far out.
                if self.pending >= self.least {
                    self.slowness = self.slowness.max(wait / self.seconds);
                }
                let (least, beside) = match self.slowness {
                    ..=SLOW_LINK => (self.least, 0),
                    ..=VERY_SLOW_LINK => (self.least, 1),
                    _ => (self.least / 2, usize::MAX),
                };
                self.pending >= least
                    && wait > TOLERATED_WAIT * self.seconds
                    && self.running <= beside
            }
            Pressure::Stopped => self.running == 0,
        };
        let due = self.expected.is_empty() || self.pending >= self.most || early;
        (due && self.pending > 0).then(|| {
            self.running += 1;
            std::mem::take(&mut self.pending)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::placement::spans;

    fn feed(points: u64, room: u64) -> Feed {
        Feed::new(
            PlannedShare { worker: 0, spans: spans(0..points).collect(), bits: 0..1 },
            room,
            1.0,
        )
    }

    /// The tasks of a share of 6400 points that arrives in 64 pieces, if none of them ends meanwhile.
    fn tasks(mut feed: Feed, pressure: Pressure) -> Vec<u64> {
        let tasks = (1..=64).filter_map(|pieces| {
            feed.next_arrived(100 * pieces);
            feed.take(pressure)
        });
        tasks.collect()
    }

    #[test]
    fn a_share_is_cut_only_for_a_reason() {
        let feed = |room| feed(6400, room);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(0.01)), [6400]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(0.1)), [400, 6000]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(0.5)), [400, 400, 5600]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(3.0))[1..], [200; 30]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Stopped), [100, 6300]);
        assert_eq!(tasks(feed(3200), Pressure::Arriving(0.01)), [1600; 4]);
    }

    #[test]
    fn a_faster_worker_gets_longer_tasks() {
        let share = || PlannedShare { worker: 0, spans: spans(0..1 << 26).collect(), bits: 0..1 };
        let most = [30.0, 4.0, 0.1].map(|seconds| Feed::new(share(), u64::MAX, seconds).most);
        assert_eq!(most, [1 << 22, 1 << 23, 1 << 24]);
    }

    #[test]
    fn an_idle_worker_gets_what_has_gathered() {
        let (mut feed, slow) = (feed(1600, u64::MAX), Pressure::Arriving(0.1));
        assert_eq!([(); 2].map(|()| feed.next_arrived(100)), [Some(0..100), None]);
        assert_eq!(feed.take(slow), Some(100));
        assert_eq!(feed.next_arrived(400), Some(100..400));
        assert_eq!(feed.take(slow), None);
        feed.finished();
        assert_eq!(feed.take(slow), Some(300));
    }
}
