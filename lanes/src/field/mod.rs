//! The multipliers, and the prime and extension fields over them.
//!
//! The modulus is data, so one compiled multiplier serves every field of its size. Elements are in
//! Montgomery form, with `R = 2^(limbs * limb bits)`.

use std::ops::Deref;

use num_bigint::BigUint;

use crate::vector::{Cache, MAX_LANES, Mask};

pub mod cios;
mod columns;
pub mod extension;
mod inverse;
pub mod limbs;
pub mod prime;
mod radix;
#[cfg(test)]
mod tests;

pub use radix::Radix;

/// A *multiplier*: the arithmetic of a prime field, for one instruction set and size of modulus.
///
/// Values have a *weight*, which bounds their limbs: an [`Elem`](Self::Elem) weighs 1, and each
/// method that returns a [`Lazy`](Self::Lazy) states its weight. A product weighs the product of
/// its factors' weights, and a sum of products may weigh [`HEADROOM`](Self::HEADROOM).
pub trait Field: Send + Sync + Sized + 'static {
    /// The number of elements that are computed on at once.
    const LANES: usize;
    /// How an element is cut into limbs.
    const RADIX: Radix;
    /// The most that a sum of products may weigh.
    const HEADROOM: usize;

    /// A reduced element: one that can be stored, added and subtracted.
    type Elem: Copy + Send + Sync + Deref<Target = Self::Lazy>;
    /// A sum or difference, which can only be multiplied, scaled or tested for zero.
    type Lazy: Copy + Send + Sync;
    /// A sum of products that still needs its Montgomery reduction.
    type Wide: Copy;

    /// The field of this modulus, to be extended to `degree`, if the CPU can run the multiplier.
    ///
    /// # Panics
    ///
    /// If the modulus, which must be an odd prime, is too large for the multiplier.
    fn new(modulus: &BigUint, degree: usize) -> Option<Self>;

    /// Runs `body` compiled for the multiplier's instruction set. Call it through
    /// [`enter!`](crate::enter).
    fn enter<R>(&self, body: impl FnOnce() -> R) -> R;

    /// `a + b`, of weight 2.
    fn add(&self, a: &Self::Elem, b: &Self::Elem) -> Self::Lazy;
    /// `a - b`, of weight 3.
    fn sub(&self, a: &Self::Elem, b: &Self::Elem) -> Self::Lazy;
    /// `-a - b` in the lanes of `negate` and `a - b` in the others, of weight 4.
    fn signed_sub(&self, a: &Self::Elem, negate: Mask, b: &Self::Elem) -> Self::Lazy;
    /// `factor * a`, for a factor of at most 32.
    fn scale(&self, a: &Self::Lazy, factor: u32) -> Self::Elem;

    /// `a * b`, minus up to two elements. Results go to `out`, since a returned value would be
    /// copied once more, which costs several percent.
    #[inline(always)]
    fn mul_into<const K: usize>(
        &self,
        a: &Self::Lazy,
        b: &Self::Lazy,
        minus: [&Self::Elem; K],
        out: &mut Self::Elem,
    ) {
        self.reduce_into(&self.product(a, b), minus, out);
    }

    /// `a^2`, minus up to two elements.
    #[inline(always)]
    fn square_into<const K: usize>(
        &self,
        a: &Self::Elem,
        minus: [&Self::Elem; K],
        out: &mut Self::Elem,
    ) {
        self.reduce_into(&self.square(a), minus, out);
    }

    /// `a * b` before its reduction, so that several products can share one.
    fn product(&self, a: &Self::Lazy, b: &Self::Lazy) -> Self::Wide;
    /// `a^2` before its reduction.
    fn square(&self, a: &Self::Elem) -> Self::Wide;
    /// Adds a product to a sum of products.
    fn accumulate(&self, sum: &mut Self::Wide, term: &Self::Wide);
    /// Reduces a sum of products, and subtracts up to two elements.
    fn reduce_into<const K: usize>(
        &self,
        wide: &Self::Wide,
        minus: [&Self::Elem; K],
        out: &mut Self::Elem,
    );

    /// The lanes that are zero modulo p.
    fn zeros(&self, a: &Self::Lazy) -> Mask;
    /// `a` in the lanes of `mask` and `b` in the others.
    fn select(&self, mask: Mask, a: &Self::Lazy, b: &Self::Lazy) -> Self::Lazy;

    /// Loads the pair that starts `at` words into each lane's row.
    fn gather(&self, rows: &[&[u64]], at: usize) -> [Self::Elem; 2];
    /// Stores each lane's pair at its offset. A plain product always fits there. Other elements do
    /// if [`Prime::stores_any_element`](prime::Prime::stores_any_element) says so.
    fn scatter(&self, pair: [&Self::Elem; 2], words: &mut [u64], offsets: &[usize; MAX_LANES]);
    /// Starts to bring a row into the cache.
    fn prefetch(&self, row: &[u64], cache: Cache);
}
