//! How a pair of elements lies in memory. Only loading bases and reading results convert.

use num_bigint::BigUint;

use super::Field;
use crate::unroll;

/// A little-endian integer with room for a small multiple of the largest modulus.
pub(super) type Integer = [u64; 14];

pub(super) fn integer(value: &BigUint) -> Integer {
    let mut words = value.iter_u64_digits();
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

/// The `bits` bits of `words` that start at bit `from`.
#[inline]
pub(super) fn bits_at(words: &Integer, from: usize, bits: u32) -> u64 {
    bits_of([words[from / 64], words[from / 64 + 1]], from, bits)
}

/// The same, from the word that has bit `from` and the next.
#[inline(always)]
fn bits_of([low, high]: [u64; 2], from: usize, bits: u32) -> u64 {
    let both = u128::from(low) | u128::from(high) << 64;
    (both >> (from % 64)) as u64 & u64::MAX >> (64 - bits)
}

/// Sets the bits of `limb` in `words`, from bit `from` on.
#[inline]
pub(super) fn set_bits(words: &mut Integer, from: usize, limb: u64) {
    let both = u128::from(limb) << (from % 64);
    words[from / 64] |= both as u64;
    words[from / 64 + 1] |= (both >> 64) as u64;
}

/// How an element is cut into limbs, and how a pair of elements is stored.
///
/// Limbs of up to 32 bits share words: word j has limb j of the first element in its low half and
/// of the second in its high half. Wider limbs alternate between the two elements. Five 52-bit
/// limbs are first *packed* into four words, which alternate likewise.
#[derive(Clone, Copy)]
pub struct Radix {
    /// The limbs of one element.
    pub limbs: usize,
    /// The bits of one limb.
    pub bits: u32,
}

/// Lays a pair of integers out in the radix of F. `word(0, i)` is word i of the first, and
/// `word(1, i)` of the second. Unrolled, every shift is a constant.
#[inline(always)]
pub(super) fn pack<F: Field>(word: impl Fn(usize, usize) -> u64, row: &mut [u64]) {
    unroll!(j < F::RADIX.stored().limbs, {
        let (from, bits) = (j * F::RADIX.stored().bits as usize, F::RADIX.stored().bits);
        let x = bits_of([word(0, from / 64), word(0, from / 64 + 1)], from, bits);
        let y = bits_of([word(1, from / 64), word(1, from / 64 + 1)], from, bits);
        if F::RADIX.shares_words() {
            row[j] = x | y << 32;
        } else {
            (row[2 * j], row[2 * j + 1]) = (x, y);
        }
    });
}

impl Radix {
    #[inline(always)]
    pub(super) const fn shares_words(self) -> bool {
        self.bits <= 32
    }

    /// The 64-bit words that a stored pair takes.
    #[inline(always)]
    pub const fn pair_words(self) -> usize {
        if self.shares_words() { self.limbs } else { 2 * self.stored().limbs }
    }

    /// Whether five 52-bit limbs are stored as four words, so that a pair is one cache line.
    #[inline(always)]
    pub(super) const fn is_packed(self) -> bool {
        self.limbs == 5 && self.bits == 52
    }

    /// The radix in memory.
    #[inline(always)]
    const fn stored(self) -> Self {
        if self.is_packed() { Self { limbs: 4, bits: 64 } } else { self }
    }

    /// The Montgomery radix R.
    pub(super) fn power(self) -> BigUint {
        BigUint::from(1u8) << (self.limbs * self.bits as usize)
    }

    #[inline]
    pub(super) fn limb(self, value: &Integer, index: usize) -> u64 {
        bits_at(value, index * self.bits as usize, self.bits)
    }

    /// Reads a stored pair as two integers. Once inlined with a constant radix, every shift is a
    /// constant.
    #[inline(always)]
    pub(super) fn unpack(self, row: &[u64]) -> [Integer; 2] {
        let mut pair = [Integer::default(); 2];
        for j in 0..self.stored().limbs {
            let limbs = match self.shares_words() {
                true => [row[j] & u64::from(u32::MAX), row[j] >> 32],
                false => [row[2 * j], row[2 * j + 1]],
            };
            for (value, limb) in pair.iter_mut().zip(limbs) {
                set_bits(value, j * self.stored().bits as usize, limb);
            }
        }
        pair
    }
}
