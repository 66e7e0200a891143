//! How the bucket method names points, and how a kernel finds them.

use std::hint::select_unpredictable;

use crate::{
    field::{Field, inline::build},
    vector::{MAX_LANES, Mask},
};

/// Points per source; see [`Points`].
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

    #[inline(always)]
    pub(crate) fn is(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        self.0 & Self::INDEX
    }
}

/// Row `sum` of the pool becomes `left + right`, negated if `left` is. The left row is thus always
/// taken as it is, and only the right one ever needs a negation.
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub(crate) left: Operand,
    pub(crate) right: Operand,
    pub(crate) sum: u32,
    /// Where the caller will put the sum. Kernels ignore it.
    pub(crate) bucket: u32,
}

/// Every point that an addition can name.
pub(crate) struct Points<'a> {
    /// The bases, which are only read. Row i of source s has index `s * SOURCE_POINTS + i`.
    pub(crate) sources: &'a [&'a [u64]],
    /// The sums.
    pub(crate) pool: Vec<u64>,
}

impl Points<'_> {
    /// The memory from a point's row on. Which kind of operand comes next is often a coin toss, so
    /// this does not branch on it.
    #[inline(always)]
    pub(crate) fn row(&self, operand: Operand, words: usize) -> &[u64] {
        let (pooled, index) = (operand.is(Operand::POOLED), operand.index() as usize);
        let source = &self.sources[select_unpredictable(pooled, 0, index / SOURCE_POINTS)];
        let memory = *select_unpredictable(pooled, &self.pool.as_slice(), source);
        &memory[select_unpredictable(pooled, index, index % SOURCE_POINTS) * words..]
    }
}

/// The rows of a batch's operands.
pub(super) struct Operands<'a> {
    left: Vec<&'a [u64]>,
    right: Vec<&'a [u64]>,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub(super) fn new(batch: &[Addition], points: &'a Points<'_>, words: usize) -> Self {
        let (mut left, mut right) = (vec![&[][..]; batch.len()], vec![&[][..]; batch.len()]);
        for ((addition, left), right) in batch.iter().zip(&mut left).zip(&mut right) {
            (*left, *right) = (points.row(addition.left, words), points.row(addition.right, words));
        }
        Self { left, right }
    }

    /// The left and the right rows of one vector. It also starts to fetch those of a later one.
    #[inline(always)]
    pub(super) fn vector<F: Field>(
        &self,
        field: &F,
        index: usize,
        words: usize,
    ) -> [&[&'a [u64]]; 2] {
        /// Additions enough to cover a miss to DRAM. A whole batch ahead measures no faster.
        const AHEAD: usize = 16;
        let first = index * F::LANES;
        if first + AHEAD + F::LANES <= self.left.len() {
            for lane in 0..F::LANES {
                field.prefetch(&self.left[first + AHEAD + lane][..words]);
                field.prefetch(&self.right[first + AHEAD + lane][..words]);
            }
        }
        [&self.left[first..][..F::LANES], &self.right[first..][..F::LANES]]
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
pub(super) fn sums(vector: &[Addition], words: usize) -> [usize; MAX_LANES] {
    build!(|lane| vector.get(lane).map_or(0, |addition| addition.sum as usize * words))
}
