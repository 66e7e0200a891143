//! Sharing the windows that have no [parts](super::parts) among any number of threads.
//!
//! Windows are grouped into *sweeps*, each of which reads all the blocks once. A thread takes a
//! sweep that no other has started, while there is one. After that it joins the sweep with the most
//! work left, taking blocks from the same cursor into buckets of its own, as long as that saves
//! more than the extra reduction costs.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{claim, windows::Window};

/// The least additions that a sweep should have. It ends with some twenty batches that are far from
/// full, whose inversions cost about 2% of this.
const SWEEP_ADDITIONS: u64 = 1 << 15;
/// More buckets than this at once only crowd the cache.
const SWEEP_BUCKETS: usize = 1 << 15;

/// Windows that share one set of batches. Small ones need each other to fill a batch.
#[derive(Clone)]
pub(super) struct Sweep {
    pub(super) windows: Vec<Window>,
}

impl Sweep {
    /// The buckets of its windows.
    pub(super) fn buckets(&self) -> usize {
        self.windows.last().map_or(0, |last| last.buckets().end)
    }

    fn terms(&self) -> u64 {
        self.windows.iter().map(|window| window.terms).sum()
    }
}

pub(super) struct Board {
    sweeps: Vec<Sweep>,
    blocks: usize,
    /// The next block of each sweep.
    cursors: Vec<AtomicUsize>,
    /// The threads that have joined each sweep.
    members: Mutex<Vec<u64>>,
}

impl Board {
    pub(super) fn new(windows: &[Window], blocks: usize, threads: usize) -> Self {
        let sweeps = sweeps(windows, threads);
        let cursors = sweeps.iter().map(|_| AtomicUsize::new(0)).collect();
        Self { members: Mutex::new(vec![0; sweeps.len()]), sweeps, blocks, cursors }
    }

    /// A sweep for this thread to work on, and the blocks of it that fall to this thread.
    pub(super) fn join(&self) -> Option<(&Sweep, impl Iterator<Item = usize>)> {
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        let index = members.iter().position(|&count| count == 0).or_else(|| {
            let gains = self.sweeps.iter().enumerate().filter_map(|(index, sweep)| {
                let left = self.blocks.saturating_sub(self.cursors[index].load(Relaxed)) as u64;
                let share = sweep.terms() * left / self.blocks as u64 / (members[index] + 1);
                (2 * share > sweep.buckets() as u64).then_some((share, index))
            });
            gains.max().map(|(_, index)| index)
        })?;
        members[index] += 1;
        let next = move || claim(&self.cursors[index], self.blocks);
        Some((&self.sweeps[index], std::iter::from_fn(next)))
    }
}

/// Groups windows into sweeps of about equal work. Their number aims at a multiple of the threads,
/// so that all finish together.
fn sweeps(windows: &[Window], threads: usize) -> Vec<Sweep> {
    let total: u64 = windows.iter().map(|window| window.terms).sum();
    let count = (total / SWEEP_ADDITIONS).max(1).next_multiple_of(threads as u64);
    let (mut groups, mut done, mut current) = (Vec::<Vec<Window>>::new(), 0, None);
    for window in windows {
        let share = Some((done + window.terms / 2) * count / total);
        let mut first_bucket =
            groups.last().map_or(0, |group| group[group.len() - 1].buckets().end);
        if std::mem::replace(&mut current, share) != share || first_bucket >= SWEEP_BUCKETS {
            groups.push(Vec::new());
            first_bucket = 0;
        }
        let group = groups.last_mut().expect("the first window starts one");
        group.push(Window { first_bucket, ..window.clone() });
        done += window.terms;
    }
    groups.into_iter().map(|windows| Sweep { windows }).collect()
}
