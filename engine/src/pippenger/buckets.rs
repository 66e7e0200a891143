//! Buckets that turn any stream of points into batches of independent additions.
//!
//! A bucket holds at most one point, by reference. When a second arrives, the two leave as one
//! addition, and their sum arrives again once its batch has run. So nothing ever waits for a busy
//! bucket and nothing is sorted: a hot bucket just becomes a tree of additions, and n points in m
//! buckets cost exactly `n - m` of them whatever their distribution.

use crate::{
    Cancel, Error,
    kernel::{Adder, Addition, Kernel, Operand, Points},
};

/// What an empty bucket holds.
const EMPTY: Operand = Operand(u32::MAX);

pub(super) struct Buckets<'a> {
    slots: Vec<Operand>,
    points: Points<'a>,
    words: usize,
    /// Rows of the pool that have ever been used, and those of them that are free again.
    rows: u32,
    free: Vec<u32>,
    /// The next batch, and the bucket that each of its sums returns to.
    batch: Vec<Addition>,
    homes: Vec<u32>,
    batch_size: usize,
    /// The previous batch's vectors, kept for their memory.
    spare: (Vec<Addition>, Vec<u32>),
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
        Self {
            slots: Vec::new(),
            points: Points { sources, pool: Vec::new() },
            words: kernel.point_words(),
            rows: 0,
            free: Vec::new(),
            batch: Vec::new(),
            homes: Vec::new(),
            batch_size,
            spare: Default::default(),
            vanished: Vec::new(),
            adder: kernel.adder(),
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
        self.place(bucket, point);
        while self.batch.len() >= self.batch_size {
            self.run_batch()?;
        }
        Ok(())
    }

    /// Runs batches until every bucket holds the sum of what was pushed to it.
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        while !self.batch.is_empty() {
            self.run_batch()?;
        }
        Ok(())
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

    /// Adds bucket `from` to bucket `to` and keeps it. Nothing may be pushed to `from`, and it may
    /// not be taken, before the next [`Self::settle`].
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

    #[inline(always)]
    fn place(&mut self, bucket: usize, right: Operand) {
        let slot = &mut self.slots[bucket];
        let left = *slot;
        if left == EMPTY {
            *slot = right;
            return;
        }
        *slot = EMPTY;
        let sum = match (left.is(Operand::OWNED), right.is(Operand::OWNED)) {
            (true, false) => left.index(),
            (false, true) => right.index(),
            (true, true) => {
                self.free.push(right.index());
                left.index()
            }
            (false, false) => self.free.pop().unwrap_or_else(|| {
                self.rows += 1;
                self.rows - 1
            }),
        };
        self.batch.push(Addition { left, right, sum });
        self.homes.push(bucket as u32);
    }

    /// Runs the additions that are waiting. Their sums may meet other points and wait again.
    #[inline(never)]
    pub(super) fn run_batch(&mut self) -> Result<(), Error> {
        self.cancel.check()?;
        if self.batch.is_empty() {
            return Ok(());
        }
        let (mut batch, mut homes) = std::mem::take(&mut self.spare);
        std::mem::swap(&mut batch, &mut self.batch);
        std::mem::swap(&mut homes, &mut self.homes);
        let needed = self.rows as usize * self.words;
        if self.points.pool.len() < needed {
            self.points.pool.resize(needed, 0);
        }
        self.adder.add(&batch, &mut self.points, &mut self.vanished);
        self.additions += batch.len() as u64;
        for position in self.vanished.drain(..).rev() {
            self.free.push(batch.swap_remove(position).sum);
            homes.swap_remove(position);
        }
        for (addition, home) in batch.drain(..).zip(homes.drain(..)) {
            let sign = addition.left.0 & Operand::NEGATED;
            self.place(
                home as usize,
                Operand(addition.sum | Operand::POOLED | Operand::OWNED | sign),
            );
        }
        self.spare = (batch, homes);
        Ok(())
    }
}
