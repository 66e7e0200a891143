//! What a transform needs of a field, on several independent elements at once.
//!
//! A value is *short* if it is below 2p, as loaded elements and all products are. Sums are not
//! reduced: each stage of a transform adds a short value to, or takes one from, what is there.

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86-64 has vectors"))]
mod shoup;
mod words;

use bucketworks_lanes::field::{Field, prime::Prime};
use num_bigint::BigUint;
#[cfg_attr(
    not(target_arch = "x86_64"),
    allow(unused_imports, reason = "only x86-64 has vectors")
)]
pub(crate) use shoup::Shoup;
pub(crate) use words::Words;

use crate::Element;

/// One element in each lane.
pub(crate) type Value<A> = <<A as Arithmetic>::Field as Field>::Lazy;

pub(crate) trait Arithmetic: Send + Sync + Sized + 'static {
    /// The multiplier for factors that are not known ahead.
    type Field: Field;
    /// A factor that is known ahead, and is the same in every lane.
    type Twiddle: Send + Sync;

    const LANES: usize = Self::Field::LANES;
    /// The Montgomery radix R of the multiplier is two to this power.
    const RADIX_BITS: usize = Self::Field::RADIX.limbs * Self::Field::RADIX.bits as usize;

    /// It gives nothing if the CPU lacks the instructions, or if sums could overflow within this
    /// many stages.
    fn new(modulus: &BigUint, stages: u32) -> Option<Self>;

    fn field(&self) -> &Prime<Self::Field>;

    /// Prepares a factor that is below the modulus.
    fn twiddle(&self, factor: &BigUint) -> Self::Twiddle;

    /// Reads the element of each lane.
    fn load<'a>(&self, element: impl Fn(usize) -> &'a Element) -> Value<Self>;

    /// Reduces a value fully, and hands each lane's element to `put`.
    fn store(&self, value: &Value<Self>, put: impl FnMut(usize, Element));

    /// The product of any value and a twiddle.
    fn scale(&self, value: &Value<Self>, twiddle: &Self::Twiddle) -> Value<Self>;

    /// `a + short` and `a - short`, each less than 2p above `a`.
    fn sum_and_difference(&self, a: &Value<Self>, short: &Value<Self>) -> [Value<Self>; 2];

    /// `a b / R`, where each factor comes from [`Self::load`] or from this function.
    #[inline(always)]
    fn multiply(&self, a: &Value<Self>, b: &Value<Self>) -> Value<Self> {
        *self.field().mul(a, b)
    }
}

/// An integer below `2^256` as an element.
pub(crate) fn element(integer: &BigUint) -> Element {
    let mut digits = integer.iter_u64_digits();
    from_words(std::array::from_fn(|_| digits.next().unwrap_or(0)))
}

#[inline(always)]
fn from_words(words: [u64; 4]) -> Element {
    let mut element = [0; 32];
    for (bytes, word) in element.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    element
}

#[inline(always)]
fn word(element: &Element, index: usize) -> u64 {
    u64::from_le_bytes(element.as_chunks().0[index])
}
