//! The arithmetic for any CPU: one lane of four 64-bit words, always fully reduced.

use bucketworks_lanes::{
    build,
    field::{Field, cios::Cios, prime::Prime},
};
use num_bigint::BigUint;

use super::{Arithmetic, element, from_words, word};
use crate::Element;

pub(crate) struct Words {
    field: Prime<Cios<4>>,
    modulus: BigUint,
}

impl Arithmetic for Words {
    type Field = Cios<4>;
    /// In Montgomery form.
    type Twiddle = [u64; 4];

    fn new(modulus: &BigUint, _: u32) -> Option<Self> {
        Some(Self { field: Prime::new(modulus, 1)?, modulus: modulus.clone() })
    }

    #[inline(always)]
    fn field(&self) -> &Prime<Cios<4>> {
        &self.field
    }

    fn twiddle(&self, factor: &BigUint) -> [u64; 4] {
        let montgomery = element(&((factor << Self::RADIX_BITS) % &self.modulus));
        self.load(|_| &montgomery)
    }

    #[inline(always)]
    fn load<'a>(&self, element: impl Fn(usize) -> &'a Element) -> [u64; 4] {
        let element = element(0);
        build!(|index| word(element, index))
    }

    #[inline(always)]
    fn store(&self, value: &[u64; 4], mut put: impl FnMut(usize, Element)) {
        put(0, from_words(*value));
    }

    #[inline(always)]
    fn scale(&self, value: &[u64; 4], twiddle: &[u64; 4]) -> [u64; 4] {
        self.multiply(value, twiddle)
    }

    #[inline(always)]
    fn sum_and_difference(&self, a: &[u64; 4], short: &[u64; 4]) -> [[u64; 4]; 2] {
        // Here a reduction only changes the type.
        let (a, short) = (self.field.reduce(a), self.field.reduce(short));
        [self.field.add(&a, &short), self.field.sub(&a, &short)]
    }
}
