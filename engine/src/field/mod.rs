//! Prime-field arithmetic on several independent elements at once, one per lane.
//!
//! The modulus is data, so one compiled multiplier serves every field of its size. Elements are in
//! Montgomery form, with `R = 2^(limbs * limb bits)`.

use std::ops::Deref;

use num_bigint::BigUint;

use crate::vector::{MAX_LANES, Mask};

pub(crate) mod cios;
mod columns;
pub(crate) mod extension;
mod inverse;
pub(crate) mod limbs;
pub(crate) mod prime;
mod radix;
#[cfg(test)]
mod tests;

pub(crate) use radix::Radix;

/// One stored pair of elements per lane. Entries beyond the field's lanes are ignored.
pub(crate) type Rows<'a> = [&'a [u64]; MAX_LANES];

/// A multiplier.
///
/// Values have a *weight*, which bounds their limbs: an [`Elem`](Self::Elem) weighs 1, and each
/// method that returns a [`Lazy`](Self::Lazy) states its weight. A product weighs the product of
/// its factors' weights, and a sum of products may weigh [`HEADROOM`](Self::HEADROOM).
pub(crate) trait Field: Send + Sync + Sized + 'static {
    const LANES: usize;
    const RADIX: Radix;
    const HEADROOM: usize;

    /// A reduced element: one that can be stored, added and subtracted.
    type Elem: Copy + Send + Sync + Deref<Target = Self::Lazy>;
    /// A sum or difference, which can only be multiplied, scaled or tested for zero.
    type Lazy: Copy + Send + Sync;
    /// A sum of products that still needs its Montgomery reduction.
    type Wide: Copy;

    /// The field of this modulus, to be extended to `degree`, if the CPU can run the multiplier.
    fn new(modulus: &BigUint, degree: usize) -> Option<Self>;

    /// Runs `body` compiled for the multiplier's instruction set. Mark it `#[inline(always)]`.
    fn enter<R>(&self, body: impl FnOnce() -> R) -> R;

    /// `a + b`, of weight 2.
    fn add(&self, a: &Self::Elem, b: &Self::Elem) -> Self::Lazy;
    /// `a - b`, of weight 3.
    fn sub(&self, a: &Self::Elem, b: &Self::Elem) -> Self::Lazy;
    /// `-a - b` in the lanes of `negate` and `a - b` in the others, of weight 4.
    fn signed_sub(&self, a: &Self::Elem, negate: Mask, b: &Self::Elem) -> Self::Lazy;
    /// `factor * a`, for a factor of at most 32.
    fn scale(&self, a: &Self::Lazy, factor: u32) -> Self::Elem;

    fn product(&self, a: &Self::Lazy, b: &Self::Lazy) -> Self::Wide;
    fn square(&self, a: &Self::Elem) -> Self::Wide;
    fn accumulate(&self, sum: &mut Self::Wide, term: &Self::Wide);
    fn reduce(&self, wide: &Self::Wide) -> Self::Elem;
    /// The reduction of `wide`, minus one or two elements.
    fn reduce_sub<const K: usize>(&self, wide: &Self::Wide, terms: [&Self::Elem; K]) -> Self::Elem;

    #[inline(always)]
    fn mul(&self, a: &Self::Lazy, b: &Self::Lazy) -> Self::Elem {
        self.reduce(&self.product(a, b))
    }

    /// The lanes that are zero modulo p.
    fn zeros(&self, a: &Self::Lazy) -> Mask;
    /// `a` in the lanes of `mask` and `b` in the others.
    fn select(&self, mask: Mask, a: &Self::Lazy, b: &Self::Lazy) -> Self::Lazy;

    /// Loads the pair that starts `at` words into each row.
    fn gather(&self, rows: &Rows<'_>, at: usize) -> [Self::Elem; 2];
    /// Stores each lane's pair at its offset.
    fn scatter(&self, pair: [&Self::Elem; 2], words: &mut [u64], offsets: &[usize; MAX_LANES]);
    /// Starts to bring a row into the cache.
    fn prefetch(&self, row: &[u64]);
}

/// `std::array::from_fn`, but certain to be inlined into [`Field::enter`].
#[inline(always)]
pub(crate) fn build<T: Copy, const N: usize>(mut item: impl FnMut(usize) -> T) -> [T; N] {
    let mut items = [item(0); N];
    for (index, slot) in items.iter_mut().enumerate().skip(1) {
        *slot = item(index);
    }
    items
}
