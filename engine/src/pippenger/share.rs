//! Sharing sweeps among any number of threads, as they become free.
//!
//! A thread starts a sweep of its own while there is one. After that it joins the sweep with the
//! most work left, taking blocks from the same cursor into buckets of its own, as long as that
//! saves more than the extra reduction costs.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::windows::Sweep;

pub(super) struct Board<'a> {
    sweeps: &'a [Sweep],
    blocks: usize,
    /// The next block of each sweep.
    cursors: Vec<AtomicUsize>,
    /// The threads that have joined each sweep.
    members: Mutex<Vec<u64>>,
}

impl<'a> Board<'a> {
    pub(super) fn new(sweeps: &'a [Sweep], blocks: usize) -> Self {
        let cursors = sweeps.iter().map(|_| AtomicUsize::new(0)).collect();
        Self { sweeps, blocks, cursors, members: Mutex::new(vec![0; sweeps.len()]) }
    }

    /// A sweep for this thread to work on, and the blocks of it that fall to this thread.
    pub(super) fn join(&self) -> Option<(&'a Sweep, impl Iterator<Item = usize>)> {
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        let index = members.iter().position(|&count| count == 0).or_else(|| {
            let gains = self.sweeps.iter().enumerate().filter_map(|(index, sweep)| {
                let left = self.blocks.saturating_sub(self.cursors[index].load(Relaxed)) as u64;
                let share = sweep.additions * left / self.blocks as u64 / (members[index] + 1);
                (2 * share > sweep.buckets() as u64).then_some((share, index))
            });
            gains.max().map(|(_, index)| index)
        })?;
        members[index] += 1;
        let next = move || {
            Some(self.cursors[index].fetch_add(1, Relaxed)).filter(|&block| block < self.blocks)
        };
        Some((&self.sweeps[index], std::iter::from_fn(next)))
    }
}
