//! The portable multiplier: one lane of 64-bit words, always fully reduced.
//!
//! Multiplication is the no-carry CIOS of Botrel and El Housni. The modulus leaves the top bit of
//! its words free, so a running sum below 2p never needs a word of its own for the carry.

use std::ops::Deref;

use num_bigint::BigUint;

use super::{Field, Radix, inverse::negated_inverse, radix::integer};
use crate::{
    build, unroll,
    vector::{Cache, MAX_LANES, Mask},
};

/// The multiplier for a modulus of fewer than `64 N` bits.
pub struct Cios<const N: usize> {
    modulus: [u64; N],
    /// `-1 / p` modulo `2^64`.
    factor: u64,
}

/// A value below p.
#[derive(Clone, Copy)]
pub struct Elem<const N: usize>([u64; N]);

impl<const N: usize> Deref for Elem<N> {
    type Target = [u64; N];

    #[inline(always)]
    fn deref(&self) -> &[u64; N] {
        &self.0
    }
}

#[inline(always)]
fn add_words<const N: usize>(a: &[u64; N], b: &[u64; N]) -> [u64; N] {
    let (mut sum, mut carry) = ([0; N], false);
    for j in 0..N {
        (sum[j], carry) = a[j].carrying_add(b[j], carry);
    }
    sum
}

impl<const N: usize> Cios<N> {
    /// `a - b`, plus p if that is negative.
    #[inline(always)]
    fn difference(&self, a: &[u64; N], b: &[u64; N]) -> [u64; N] {
        let (mut difference, mut borrow) = ([0; N], false);
        for j in 0..N {
            (difference[j], borrow) = a[j].borrowing_sub(b[j], borrow);
        }
        // The sign is a coin toss. `black_box` keeps the mask from being turned into a branch.
        let mask = std::hint::black_box(u64::from(borrow).wrapping_neg());
        add_words(&difference, &build!(|j| self.modulus[j] & mask))
    }

    #[inline(always)]
    fn sum(&self, a: &[u64; N], b: &[u64; N]) -> [u64; N] {
        self.difference(&add_words(a, b), &self.modulus)
    }
}

impl<const N: usize> Field for Cios<N> {
    const LANES: usize = 1;
    const RADIX: Radix = Radix { limbs: N, bits: 64 };
    const HEADROOM: usize = usize::MAX;

    type Elem = Elem<N>;
    type Lazy = [u64; N];
    type Wide = [u64; N];

    fn new(modulus: &BigUint, _: usize) -> Option<Self> {
        assert!(modulus.bits() < 64 * N as u64, "the modulus must leave a bit free");
        let words = integer(modulus);
        Some(Self { modulus: build!(|j| words[j]), factor: negated_inverse(words[0]) })
    }

    #[inline(always)]
    fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn add(&self, a: &Elem<N>, b: &Elem<N>) -> [u64; N] {
        self.sum(a, b)
    }

    #[inline(always)]
    fn sub(&self, a: &Elem<N>, b: &Elem<N>) -> [u64; N] {
        self.difference(a, b)
    }

    #[inline(always)]
    fn signed_sub(&self, a: &Elem<N>, negate: Mask, b: &Elem<N>) -> [u64; N] {
        self.difference(&self.select(negate, &self.difference(&[0; N], a), a), b)
    }

    #[inline]
    fn scale(&self, a: &[u64; N], factor: u32) -> Elem<N> {
        Elem((0..factor.ilog2()).rev().fold(*a, |multiple, bit| {
            let double = self.sum(&multiple, &multiple);
            if factor >> bit & 1 == 1 { self.sum(&double, a) } else { double }
        }))
    }

    #[inline(never)]
    fn product(&self, a: &[u64; N], b: &[u64; N]) -> [u64; N] {
        let mut t = [0u64; N];
        for &a in a {
            let (low, mut product_carry) = a.carrying_mul(b[0], t[0]);
            let q = low.wrapping_mul(self.factor);
            let (_, mut reduction_carry) = q.carrying_mul(self.modulus[0], low);
            for j in 1..N {
                let word;
                (word, product_carry) = a.carrying_mul_add(b[j], t[j], product_carry);
                (t[j - 1], reduction_carry) =
                    q.carrying_mul_add(self.modulus[j], word, reduction_carry);
            }
            t[N - 1] = product_carry + reduction_carry;
        }
        self.difference(&t, &self.modulus)
    }

    /// Each cross product once, doubled by a shift; then the low half is reduced by itself.
    #[inline(never)]
    fn square(&self, a: &Elem<N>) -> [u64; N] {
        let mut halves = [[0u64; N]; 2];
        let t = halves.as_flattened_mut();
        unroll!(i < N, {
            let mut carry = 0;
            for j in i + 1..N {
                (t[i + j], carry) = a[i].carrying_mul_add(a[j], t[i + j], carry);
            }
            t[i + N] = carry;
        });
        let (mut shifted_out, mut carry) = (0, false);
        for i in 0..N {
            let (low, high) = a[i].carrying_mul(a[i], 0);
            for (word, diagonal) in t[2 * i..].iter_mut().zip([low, high]) {
                let doubled = *word << 1 | std::mem::replace(&mut shifted_out, *word >> 63);
                (*word, carry) = doubled.carrying_add(diagonal, carry);
            }
        }
        let [mut low, high] = halves;
        for _ in 0..N {
            let q = low[0].wrapping_mul(self.factor);
            let (_, mut carry) = q.carrying_mul(self.modulus[0], low[0]);
            for j in 1..N {
                (low[j - 1], carry) = q.carrying_mul_add(self.modulus[j], low[j], carry);
            }
            low[N - 1] = carry;
        }
        // low <= p and high < p / 2.
        self.sum(&low, &high)
    }

    #[inline(always)]
    fn accumulate(&self, sum: &mut [u64; N], term: &[u64; N]) {
        *sum = self.sum(sum, term);
    }

    #[inline(always)]
    fn reduce_into<const K: usize>(
        &self,
        wide: &[u64; N],
        minus: [&Elem<N>; K],
        out: &mut Elem<N>,
    ) {
        out.0 = minus.iter().fold(*wide, |rest, term| self.difference(&rest, term));
    }

    #[inline(always)]
    fn zeros(&self, a: &[u64; N]) -> Mask {
        Mask::from(a.iter().all(|&word| word == 0))
    }

    #[inline(always)]
    fn select(&self, mask: Mask, a: &[u64; N], b: &[u64; N]) -> [u64; N] {
        *std::hint::select_unpredictable(mask & 1 == 1, a, b)
    }

    #[inline(always)]
    fn gather(&self, rows: &[&[u64]], at: usize) -> [Elem<N>; 2] {
        let row = &rows[0][at..][..2 * N];
        [Elem(build!(|j| row[2 * j])), Elem(build!(|j| row[2 * j + 1]))]
    }

    #[inline(always)]
    fn scatter(&self, [x, y]: [&Elem<N>; 2], words: &mut [u64], offsets: &[usize; MAX_LANES]) {
        for (j, limbs) in words[offsets[0]..][..2 * N].as_chunks_mut().0.iter_mut().enumerate() {
            *limbs = [x[j], y[j]];
        }
    }

    /// Portable Rust has no prefetch instruction.
    #[inline(always)]
    fn prefetch(&self, _: &[u64], _: Cache) {}
}
