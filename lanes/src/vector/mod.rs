//! The few register operations that the limb multiplier needs, once per instruction set.
//!
//! A vector can only come from [`Vector::detect`] or from another vector, so holding one proves
//! that the CPU has its instructions. That is why these operations are safe to call.

use std::ops::{Add, BitAnd, BitXor, Shl, Shr, Sub};

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod ifma;
#[cfg(any(test, feature = "stand-in"))]
pub mod plain;

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 8;

/// One bit per lane, lane 0 lowest.
pub type Mask = u8;

/// How near a prefetch brings its line.
#[derive(Clone, Copy)]
pub enum Cache {
    /// For a line that is about to be read.
    L1,
    /// For one that is read later. Three times as many of these can be in flight on Zen 4.
    L2,
}

/// Unsigned 64-bit lanes. Addition and subtraction wrap.
pub trait Vector:
    Copy
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The number of lanes.
    const LANES: usize;
    /// Whether the multiplier takes 52-bit factors and returns the product in two 52-bit halves.
    /// If not, it takes 32-bit factors and the whole product is its low half.
    const SPLIT: bool;

    /// A vector of zeros, if this CPU has the instructions.
    fn detect() -> Option<Self>;

    /// Runs `body` in a function of its own that is compiled for this instruction set. Vector
    /// operations are only fast when they are inlined into such a function.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// Another vector, with `value` in every lane.
    fn splat(self, value: u64) -> Self;

    /// Another vector, with all ones in the lanes of `mask`.
    fn expand(self, mask: Mask) -> Self;

    /// The lanes that are below `other`'s. Both are below `2^63`.
    fn below(self, other: Self) -> Mask;

    /// `self` plus the low half of `a * b`. Bits beyond the multiplier's width are ignored.
    fn add_low(self, a: Self, b: Self) -> Self;

    /// `self` plus the high half of `a * b`.
    fn add_high(self, a: Self, b: Self) -> Self;

    /// Reads the vector from memory here and now. Without this the compiler reads all the limbs
    /// of an operand ahead of their use, and then spills them.
    fn fetch(&self) -> Self;

    /// Transposes two words per lane into two vectors.
    fn join(self, words: impl Fn(usize) -> [u64; 2]) -> [Self; 2];

    /// The inverse of [`Self::join`].
    fn split(vectors: [Self; 2]) -> [[u64; 2]; MAX_LANES];

    /// Starts to bring the cache line of `word` in.
    fn prefetch(self, word: &u64, cache: Cache);
}

/// Implements an operator with one intrinsic.
#[cfg(target_arch = "x86_64")]
macro_rules! operator {
    ($vector:ident, $name:ident<$other:ty>::$method:ident, |$a:ident, $b:ident| $body:expr) => {
        impl std::ops::$name<$other> for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $other) -> Self {
                let $a = self;
                // SAFETY: `self` proves that the CPU has the instruction.
                Self(unsafe { $body })
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
use operator;
