//! Batches of independent point additions: the one place where the engine meets the field.
//!
//! Everything above sees points as rows of words and kernels as trait objects, so it is compiled
//! once. A kernel is compiled once per multiplier, size and extension degree.

use std::hint::select_unpredictable;

use bucketworks_curves::Group;

use crate::{
    field::{Field, Rows, build, cios::Cios, limbs::Limbs},
    vector::{MAX_LANES, Mask, Vector},
};

mod affine;
mod edwards;

use affine::Affine;
use edwards::Edwards;

/// One group's points on one multiplier.
pub(crate) trait Kernel: Send + Sync {
    /// The length of a point's row.
    fn point_words(&self) -> usize;
    /// Converts `raw` points to rows. Infinity becomes a row that must never be used.
    fn import(&self, raw: &[u8]) -> Vec<u64>;
    /// Converts rows to `raw` points.
    fn export(&self, rows: Vec<u64>) -> Vec<u8>;
    /// One thread's scratch memory.
    fn adder(&self) -> Box<dyn Adder + '_>;
    /// Measures one multiplication in Fp.
    fn multiplication_nanos(&self) -> f64;
    /// The GLV endomorphism, if the curve has one and it is cheap in this form.
    fn endomorphism(&self) -> Option<&dyn Endomorphism> {
        None
    }
}

pub(crate) trait Endomorphism: Sync {
    /// Replaces each row by its image.
    fn apply(&self, rows: &mut [u64]);
}

pub(crate) trait Adder {
    /// Runs a batch, and appends the positions of the sums that are infinity and so have no row.
    ///
    /// An addition may overwrite a row that it or an earlier one reads, but none that a later one
    /// reads.
    fn add(&mut self, batch: &[Addition], points: &mut Points<'_>, vanished: &mut Vec<usize>);
}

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
}

/// Every point that an addition can name.
pub(crate) struct Points<'a> {
    /// The bases, which are only read. Row i of source s has index `s * SOURCE_POINTS + i`.
    pub(crate) sources: &'a [&'a [u64]],
    /// The sums.
    pub(crate) pool: Vec<u64>,
}

impl Points<'_> {
    /// Which kind of operand comes next is often a coin toss, so this does not branch on it.
    #[inline(always)]
    pub(crate) fn row(&self, operand: Operand, words: usize) -> &[u64] {
        let (pooled, index) = (operand.is(Operand::POOLED), operand.index() as usize);
        let source = self.sources[select_unpredictable(pooled, 0, index / SOURCE_POINTS)];
        let memory = select_unpredictable(pooled, &self.pool[..], source);
        &memory[select_unpredictable(pooled, index, index % SOURCE_POINTS) * words..][..words]
    }
}

/// The additions of one vector. Spare lanes repeat the last, so they store what its lane stores.
#[derive(Clone, Copy)]
struct Lanes<'a>(&'a [Addition]);

impl Lanes<'_> {
    #[inline(always)]
    fn get(self, lane: usize) -> Addition {
        self.0[lane.min(self.0.len() - 1)]
    }

    #[inline(always)]
    fn rows<'a, F: Field>(
        self,
        points: &'a Points<'_>,
        words: usize,
        side: fn(Addition) -> Operand,
    ) -> Rows<'a> {
        let mut rows: Rows<'a> = [&[]; MAX_LANES];
        for (lane, row) in rows.iter_mut().enumerate().take(F::LANES) {
            *row = points.row(side(self.get(lane)), words);
        }
        rows
    }

    /// The lanes whose operands differ in sign.
    #[inline(always)]
    fn subtractions<F: Field>(self) -> Mask {
        let mut mask = 0;
        for lane in 0..F::LANES {
            let Addition { left, right, .. } = self.get(lane);
            mask |= Mask::from(Operand(left.0 ^ right.0).is(Operand::NEGATED)) << lane;
        }
        mask
    }

    /// Where the pair that starts `at` words into each sum goes.
    #[inline(always)]
    fn offsets(self, words: usize, at: usize) -> [usize; MAX_LANES] {
        build(
            #[inline(always)]
            |lane| self.get(lane).sum as usize * words + at,
        )
    }
}

/// Starts to fetch the operands of the vector that comes some way after vector `index`.
#[inline(always)]
fn prefetch<F: Field>(
    field: &F,
    batch: &[Addition],
    index: usize,
    points: &Points<'_>,
    words: usize,
) {
    /// Far enough ahead to cover a miss to DRAM.
    const AHEAD: usize = 16;
    if let Some(additions) = batch.get(index * F::LANES + AHEAD..(index + 1) * F::LANES + AHEAD) {
        for addition in additions {
            field.prefetch(points.row(addition.left, words));
            field.prefetch(points.row(addition.right, words));
        }
    }
}

/// A multiplier in each of the four sizes that the groups need.
pub(crate) trait Sizes {
    type Bits255: Field;
    type Bits298: Field;
    type Bits381: Field;
    type Bits761: Field;
}

pub(crate) struct Portable;

impl Sizes for Portable {
    type Bits255 = Cios<4>;
    type Bits298 = Cios<5>;
    type Bits381 = Cios<6>;
    type Bits761 = Cios<12>;
}

/// The sizes of a vector whose multiplier is not split.
pub(crate) struct Narrow<V>(V);

impl<V: Vector> Sizes for Narrow<V> {
    type Bits255 = Limbs<V, 9, 29>;
    type Bits298 = Limbs<V, 11, 28>;
    type Bits381 = Limbs<V, 14, 28>;
    type Bits761 = Limbs<V, 28, 28>;
}

/// The sizes of a vector whose multiplier is split.
pub(crate) struct Broad<V>(V);

impl<V: Vector> Sizes for Broad<V> {
    type Bits255 = Limbs<V, 5, 52>;
    type Bits298 = Limbs<V, 6, 52>;
    type Bits381 = Limbs<V, 8, 52>;
    type Bits761 = Limbs<V, 15, 52>;
}

/// The group's kernel, if the CPU can run the multiplier. It is in twisted Edwards form if that is
/// asked for and the curve has one.
pub(crate) fn kernel<S: Sizes>(group: Group, edwards: bool) -> Option<Box<dyn Kernel>> {
    if let Some(form) = edwards.then(|| group.edwards()).flatten() {
        return Edwards::<S::Bits381>::boxed(group, &form);
    }
    match (group.parameters().field_words, group.parameters().degree) {
        (4, 1) => Affine::<S::Bits255, 1>::boxed(group),
        (4, 2) => Affine::<S::Bits255, 2>::boxed(group),
        (5, 1) => Affine::<S::Bits298, 1>::boxed(group),
        (5, 2) => Affine::<S::Bits298, 2>::boxed(group),
        (5, 3) => Affine::<S::Bits298, 3>::boxed(group),
        (6, 1) => Affine::<S::Bits381, 1>::boxed(group),
        (6, 2) => Affine::<S::Bits381, 2>::boxed(group),
        (12, 1) => Affine::<S::Bits761, 1>::boxed(group),
        (12, 2) => Affine::<S::Bits761, 2>::boxed(group),
        (12, 3) => Affine::<S::Bits761, 3>::boxed(group),
        _ => None,
    }
}
