//! What a job costs the cluster beside arithmetic: its attempts, the bases that it needs, its waits.
//!
//! These arise deep in code that uploads use as well. So the counts are kept in a task-local that
//! follows the job's async tasks, as its tracing span does, and work that is part of no job is not
//! counted.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::task::futures::TaskLocalFuture;

tokio::task_local! {
    static CURRENT: Option<Arc<Effort>>;
}

/// Work whose effort is counted for a job.
pub(crate) type Counted<F> = TaskLocalFuture<Option<Arc<Effort>>, F>;

/// A job's effort so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    /// Calls to workers, including hedges and retries.
    pub(crate) attempts: u64,
    /// Attempts that started beside a late one.
    pub(crate) hedges: u64,
    /// Attempts that followed one which had failed, or had found its worker full.
    pub(crate) retries: u64,
    /// Chunks that a worker lacked, and that were read from the store.
    pub(crate) chunks_fetched: u64,
    /// For how long any part of the job waited for memory, and for a turn at a worker. Waits that
    /// overlap count once.
    pub(crate) memory_wait: Duration,
    pub(crate) worker_wait: Duration,
}

/// What a job can wait for on a coordinator.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Memory,
    Worker,
}

/// Shared by all the tasks of one job.
#[derive(Default)]
pub(crate) struct Effort(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    totals: Totals,
    /// The waits in progress of each kind, and the time up to which they are in the totals.
    waiting: [u32; 2],
    counted_until: Option<Instant>,
}

impl Tally {
    fn advance(&mut self, now: Instant) {
        let elapsed = now - self.counted_until.replace(now).unwrap_or(now);
        let Totals { memory_wait, worker_wait, .. } = &mut self.totals;
        for (total, waiting) in [memory_wait, worker_wait].into_iter().zip(self.waiting) {
            *total += elapsed * waiting.min(1);
        }
    }
}

impl Effort {
    /// Counts what `work` does.
    pub(crate) fn count<F: Future>(self: Arc<Self>, work: F) -> Counted<F> {
        CURRENT.scope(Some(self), work)
    }

    /// The totals so far. They include waits that are still going on, since those may be why a job
    /// has timed out.
    pub(super) fn totals(&self) -> Totals {
        self.tally().totals
    }

    /// Locks the tally, and brings its waiting times up to the present.
    fn tally(&self) -> MutexGuard<'_, Tally> {
        let mut tally = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tally.advance(Instant::now());
        tally
    }
}

fn current() -> Option<Arc<Effort>> {
    CURRENT.try_with(Option::clone).ok().flatten()
}

/// Makes work that is about to be spawned count for the current job.
pub(crate) fn of_current_job<F: Future>(work: F) -> Counted<F> {
    CURRENT.scope(current(), work)
}

/// The current job starts a call to a worker.
pub(crate) fn attempt(hedge: bool, after_failure: bool) {
    let Some(effort) = current() else { return };
    let Totals { attempts, hedges, retries, .. } = &mut effort.tally().totals;
    *attempts += 1;
    *hedges += u64::from(hedge);
    *retries += u64::from(after_failure && !hedge);
}

/// The current job reads a chunk from the store.
pub(crate) fn chunk_fetched() {
    if let Some(effort) = current() {
        effort.tally().totals.chunks_fetched += 1;
    }
}

/// The current job waits, until the result is dropped.
pub(crate) fn waiting(wait: Wait) -> Option<Waiting> {
    let effort = current()?;
    effort.tally().waiting[wait as usize] += 1;
    Some(Waiting(effort, wait))
}

pub(crate) struct Waiting(Arc<Effort>, Wait);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.tally().waiting[self.1 as usize] -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_that_overlap_count_once() {
        let (mut tally, start) = (Tally::default(), Instant::now());
        for (second, waiting) in [(0, [1, 0]), (1, [2, 1]), (3, [0, 1]), (7, [0, 0]), (15, [0, 0])]
        {
            tally.advance(start + Duration::from_secs(second));
            tally.waiting = waiting;
        }
        let Totals { memory_wait, worker_wait, .. } = tally.totals;
        assert_eq!([memory_wait, worker_wait], [3, 6].map(Duration::from_secs));
    }
}
