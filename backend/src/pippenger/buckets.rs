//! Buckets that turn any stream of points into batches of independent additions.
//!
//! A bucket holds at most one point, by reference. When a second arrives, the two leave as one
//! addition, and their sum arrives again once its batch has run. So nothing ever waits for a busy
//! bucket and nothing is sorted: a hot bucket just becomes a tree of additions, and n points in m
//! buckets cost exactly `n - m` of them whatever their distribution.

use std::hint::{black_box, select_unpredictable};

use crate::{
    Cancel, Error,
    kernel::{Adder, Addition, Kernel, Operand, PointRows},
};

/// What an empty bucket holds.
const EMPTY: Operand = Operand(u32::MAX);

/// The slots of this many buckets take half of a typical L2 cache.
const CACHED_SLOTS: usize = 1 << 16;

/// A point on its way to a bucket.
pub(super) type BucketEntry = (u32, Operand);

pub(super) struct Buckets<'a> {
    slots: Vec<Operand>,
    points: PointRows<'a>,
    words: usize,
    /// How many rows of the pool have been used so far, and which of them are free again.
    rows: u32,
    free: Vec<u32>,
    /// The first `waiting` additions of `queue` are the next batch, which may run before it is
    /// full.
    queue: Vec<Addition>,
    waiting: usize,
    /// The queue that last ran, and the rows of its sums.
    batch: Vec<Addition>,
    sums: Vec<u32>,
    vanished: Vec<usize>,
    adder: Box<dyn Adder + 'a>,
    cancel: &'a Cancel,
    /// The additions that have run.
    pub(super) additions: u64,
}

impl<'a> Buckets<'a> {
    pub(super) fn new(
        kernel: &'a dyn Kernel,
        sources: &'a [&'a [u64]],
        batch_size: usize,
        cancel: &'a Cancel,
    ) -> Self {
        let adder = kernel.adder();
        let size = batch_size.next_multiple_of(adder.lanes());
        let blank = Addition { left: EMPTY, right: EMPTY, bucket: 0 };
        Self {
            slots: Vec::new(),
            points: PointRows::new(sources, Vec::new()),
            words: kernel.point_words(),
            rows: 0,
            free: Vec::new(),
            queue: vec![blank; size],
            batch: vec![blank; size],
            sums: Vec::new(),
            waiting: 0,
            vanished: Vec::new(),
            adder,
            cancel,
            additions: 0,
        }
    }

    /// Starts again with `count` empty buckets.
    pub(super) fn reset(&mut self, count: usize) {
        self.slots.clear();
        self.slots.resize(count, EMPTY);
        self.free.clear();
        self.rows = 0;
    }

    /// Adds a point to a bucket, now or in a later batch.
    #[inline(always)]
    pub(super) fn push(&mut self, bucket: usize, point: Operand) -> Result<(), Error> {
        self.waiting =
            place(&mut self.slots, &mut self.queue, self.waiting, (bucket as u32, point));
        while self.waiting == self.queue.len() {
            self.run_batch()?;
        }
        Ok(())
    }

    /// Pushes many points.
    pub(super) fn extend(&mut self, entries: &[BucketEntry]) -> Result<(), Error> {
        self.extend_ahead(entries, 0)
    }

    /// Pushes many bases that lie far apart in memory. Each batch prefetches the bases of the next.
    pub(super) fn extend_sparse(&mut self, entries: &[BucketEntry]) -> Result<(), Error> {
        self.extend_ahead(entries, self.queue.len())
    }

    /// Pushes entries, as many at a time as are sure to fit in the queue. While a batch runs, it
    /// prefetches the next `ahead` bases.
    fn extend_ahead(&mut self, mut entries: &[BucketEntry], ahead: usize) -> Result<(), Error> {
        while !entries.is_empty() {
            let now;
            (now, entries) = entries.split_at(entries.len().min(self.queue.len() - self.waiting));
            let (slots, queue) = (&mut self.slots[..], &mut self.queue[..]);
            if slots.len() > CACHED_SLOTS {
                // Touch the slots first. These loads are independent, so their cache misses
                // overlap, unlike those in `place`.
                black_box(now.iter().fold(0, |all, &(bucket, _)| all ^ slots[bucket as usize].0));
            }
            self.waiting = now
                .iter()
                .fold(self.waiting, |waiting, &entry| place(slots, queue, waiting, entry));
            while self.waiting >= self.queue.len() - self.queue.len() / 16 {
                self.points.upcoming.extend(entries.iter().take(ahead).map(|&(_, base)| base));
                self.run_batch()?;
                self.points.upcoming.clear();
            }
        }
        Ok(())
    }

    /// Runs batches until every bucket holds the sum of what was pushed to it.
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        while self.waiting > 0 {
            self.run_batch()?;
        }
        Ok(())
    }

    /// For a caller that has other work between batches.
    pub(super) fn check_cancel(&self) -> Result<(), Error> {
        self.cancel.check()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self, bucket: usize) -> bool {
        self.slots[bucket] == EMPTY
    }

    /// Empties a bucket.
    #[inline(always)]
    pub(super) fn take(&mut self, bucket: usize) -> Option<Operand> {
        Some(std::mem::replace(&mut self.slots[bucket], EMPTY)).filter(|&point| point != EMPTY)
    }

    /// Adds bucket `from` to bucket `to`, and leaves `from` as it is. Nothing may be pushed to
    /// `from`, and it may not be taken, before the next [`Self::settle`].
    #[inline(always)]
    pub(super) fn copy(&mut self, from: usize, to: usize) -> Result<(), Error> {
        if self.is_empty(from) {
            return Ok(());
        }
        let shared = Operand(self.slots[from].0 & !Operand::OWNED);
        if self.is_empty(to) {
            // The second reference may outlive this round, so the row can never be reused.
            self.slots[from] = shared;
        }
        self.push(to, shared)
    }

    /// The row of a point that was taken.
    pub(super) fn row(&self, point: Operand) -> &[u64] {
        self.points.row(point, self.words)
    }

    /// Runs the additions that are waiting. Their sums may meet other points and wait again.
    #[inline(never)]
    pub(super) fn run_batch(&mut self) -> Result<(), Error> {
        self.cancel.check()?;
        let count = self.waiting;
        if count == 0 {
            return Ok(());
        }
        std::mem::swap(&mut self.queue, &mut self.batch);
        self.assign_rows(count);

        // Spare lanes repeat the last addition.
        let whole = count.next_multiple_of(self.adder.lanes());
        let last = self.batch[count - 1];
        self.batch[count..whole].fill(last);
        self.sums.resize(whole, self.sums[count - 1]);
        self.adder.add(&self.batch[..whole], &self.sums, &mut self.points, &mut self.vanished);
        self.sums.truncate(count);
        self.additions += count as u64;

        for position in self.vanished.drain(..).rev().filter(|&position| position < count) {
            self.free.push(self.sums.swap_remove(position));
            self.batch[position] = self.batch[self.sums.len()];
        }
        let (slots, queue) = (&mut self.slots[..], &mut self.queue[..]);
        self.waiting = self.batch.iter().zip(&self.sums).fold(0, |waiting, (addition, sum)| {
            let flags = Operand::POOLED | Operand::OWNED | addition.left.0 & Operand::NEGATED;
            place(slots, queue, waiting, (addition.bucket, Operand(sum | flags)))
        });
        Ok(())
    }

    /// Frees the rows that only the batch refers to, and takes one for each of its sums. Those are
    /// mostly the rows just freed, so they are in the cache when they are written.
    fn assign_rows(&mut self, count: usize) {
        let mut top = self.free.len();
        self.free.resize(top + 2 * count, 0);
        let free = &mut self.free[..];
        for &Addition { left, right, .. } in &self.batch[..count] {
            for operand in [left, right] {
                free[top] = operand.index();
                top += usize::from(operand.is(Operand::OWNED));
            }
        }
        self.free.truncate(top);

        let fresh = count.saturating_sub(top) as u32;
        self.free.extend(self.rows..self.rows + fresh);
        self.rows += fresh;
        let needed = self.rows as usize * self.words;
        self.points.pool.resize(needed.max(self.points.pool.len()), 0);
        self.sums.clear();
        self.sums.extend(self.free.drain(self.free.len() - count..));
    }
}

/// Leaves a point in its bucket, or pairs it with the one there, and returns how many additions
/// then wait. Which of the two happens is a coin toss while buckets fill, so this does not branch.
#[inline(always)]
fn place(
    slots: &mut [Operand],
    queue: &mut [Addition],
    waiting: usize,
    entry: BucketEntry,
) -> usize {
    let (bucket, right) = entry;
    let left = slots[bucket as usize];
    slots[bucket as usize] = select_unpredictable(left == EMPTY, right, EMPTY);
    queue[waiting] = Addition { left, right, bucket };
    waiting + usize::from(left != EMPTY)
}
