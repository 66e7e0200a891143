//! How the bucket method refers to points, and how a kernel finds them.
//!
//! A point is a *row* of words. Bases are read from *sources*, which are slices of up to
//! [`SOURCE_POINTS`] rows. Sums are written to one thread's *pool* of rows. An [`Operand`] is the
//! index of a row in either, with a sign.

use bucketworks_lanes::{
    build,
    field::Field,
    vector::{Cache, MAX_LANES, Mask},
};

/// Points per source; see [`PointRows`].
pub(crate) const SOURCE_POINTS: usize = 1 << 12;

/// A reference to a point, with a sign.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Operand(pub(crate) u32);

impl Operand {
    pub(crate) const NEGATED: u32 = 1 << 31;
    /// The index counts rows of the pool, not of the sources.
    pub(crate) const POOLED: u32 = 1 << 30;
    /// Nothing else refers to this row of the pool, so it may be overwritten.
    pub(crate) const OWNED: u32 = 1 << 29;
    pub(crate) const INDEX: u32 = Self::OWNED - 1;

    /// A row of the sources, or its negative.
    #[inline(always)]
    pub(crate) fn signed(index: u32, negated: bool) -> Self {
        Self(if negated { index | Self::NEGATED } else { index })
    }

    #[inline(always)]
    pub(crate) fn is(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        self.0 & Self::INDEX
    }
}

/// One addition of a batch. The kernel stores `left + right`, or its negative if `left` is negated,
/// and the caller gives the sum `left`'s sign. So the left row is always used as it is, and only
/// the right one ever needs a negation.
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub(crate) left: Operand,
    pub(crate) right: Operand,
    /// Where the caller will put the sum. Kernels ignore it.
    pub(crate) bucket: u32,
}

/// Every point that an addition can name.
pub(crate) struct PointRows<'a> {
    /// The bases, and sums from other buckets, which are only read. Row i of source s has
    /// index `s * SOURCE_POINTS + i`.
    pub(crate) sources: &'a [&'a [u64]],
    /// The sums.
    pub(crate) pool: Vec<u64>,
    /// Bases that the next batch will read. A kernel may fetch them while it computes this one.
    pub(crate) upcoming: Vec<Operand>,
}

impl<'a> PointRows<'a> {
    pub(crate) fn new(sources: &'a [&'a [u64]], pool: Vec<u64>) -> Self {
        Self { sources, pool, upcoming: Vec::new() }
    }

    /// Starts to bring a vector's worth of the upcoming bases into the cache. A kernel calls this
    /// between multiplications, since a core can have only so many misses in flight.
    #[inline(always)]
    pub(super) fn fetch_upcoming<F: Field>(&mut self, field: &F, words: usize) {
        for _ in 0..F::LANES {
            let Some(base) = self.upcoming.pop() else { return };
            field.prefetch(self.row(base, words), Cache::L2);
        }
    }

    /// A point's row.
    #[inline(always)]
    pub(crate) fn row(&self, operand: Operand, words: usize) -> &[u64] {
        let index = operand.index() as usize;
        match operand.is(Operand::POOLED) {
            true => &self.pool[index * words..(index + 1) * words],
            false => {
                let (source, row) = (index / SOURCE_POINTS, index % SOURCE_POINTS);
                &self.sources[source][row * words..(row + 1) * words]
            }
        }
    }
}

/// How many additions ahead operands are prefetched. That is enough to hide a miss to the L3 cache,
/// or to bases that are read in order.
const AHEAD: usize = 16;
const RING: usize = 2 * AHEAD;

/// The rows of a batch's operands, which are found and fetched [`AHEAD`] of their use.
pub(super) struct Operands<'a, F> {
    field: &'a F,
    batch: &'a [Addition],
    points: &'a PointRows<'a>,
    left: [&'a [u64]; RING],
    right: [&'a [u64]; RING],
}

impl<'a, F: Field> Operands<'a, F> {
    #[inline(always)]
    pub(super) fn new(
        field: &'a F,
        batch: &'a [Addition],
        points: &'a PointRows<'a>,
        words: usize,
    ) -> Self {
        let mut operands = Self { field, batch, points, left: [&[]; RING], right: [&[]; RING] };
        for index in 0..AHEAD / F::LANES {
            operands.find(index, words);
        }
        operands
    }

    /// The left and the right rows of a vector. Vectors must be taken in order.
    #[inline(always)]
    pub(super) fn vector(&mut self, index: usize, words: usize) -> [&[&'a [u64]]; 2] {
        self.find(index + AHEAD / F::LANES, words);
        let first = index * F::LANES % RING;
        [&self.left[first..][..F::LANES], &self.right[first..][..F::LANES]]
    }

    #[inline(always)]
    fn find(&mut self, index: usize, words: usize) {
        let first = index * F::LANES;
        let Some(vector) = self.batch.get(first..first + F::LANES) else { return };
        for (lane, addition) in vector.iter().enumerate() {
            let left = self.points.row(addition.left, words);
            let right = self.points.row(addition.right, words);
            self.field.prefetch(left, Cache::L1);
            self.field.prefetch(right, Cache::L1);
            (self.left[first % RING + lane], self.right[first % RING + lane]) = (left, right);
        }
    }
}

/// The lanes of a vector whose operands differ in sign.
#[inline(always)]
pub(super) fn subtractions(vector: &[Addition]) -> Mask {
    let differ =
        |addition: &Addition| Operand(addition.left.0 ^ addition.right.0).is(Operand::NEGATED);
    vector.iter().rev().fold(0, |mask, addition| mask << 1 | Mask::from(differ(addition)))
}

/// Where the rows of a vector's sums start in the pool.
#[inline(always)]
pub(super) fn sum_offsets(sums: &[u32], words: usize) -> [usize; MAX_LANES] {
    build!(|lane| sums.get(lane).map_or(0, |&row| row as usize * words))
}
