//! The arithmetic on vectors: L limbs of W bits, with Shoup's product by a fixed factor.
//!
//! For a factor w, the quotient `w' = floor(w R / p)` is known ahead. Then `q = floor(x w' / R)` is
//! nearly `x w / p`, and `x w - q p` is small, so its low half is all of it. That is three half
//! products: 84 multiplications on IFMA, where Montgomery's product takes about 100.
//!
//! # Bounds
//!
//! A value is the sum of its limbs, each at its place, modulo `R = 2^(L W)`. So the top limb may
//! wrap. The other limbs are never negative, and carries wait until a value is multiplied or stored.
//!
//! | Value | It is below | Each lower limb is below |
//! |---|---|---|
//! | Short | 2p | `PRODUCT_WEIGHT 2^W` |
//! | After s stages | `(2 + 2s) p` | `(s + 1) (PRODUCT_WEIGHT + 1) 2^W` |
//!
//! With 52-bit limbs R is 35 p on BLS12-381, which allows 16 stages, and limbs stay below `2^61`.

use std::ops::Range;

use bucketworks_lanes::{
    build,
    field::{limbs::Limbs, prime::Prime},
    inlined, unroll,
    vector::Vector,
};
use num_bigint::BigUint;

use super::{Arithmetic, from_words, word};
use crate::Element;

/// The multiple of p in a value is estimated from this many of the top bits below R, its *head*.
const HEAD_BITS: u32 = 20;

pub(crate) struct Shoup<V: Vector, const L: usize, const W: u32> {
    field: Prime<Limbs<V, L, W>>,
    prime: BigUint,
    modulus: [V; L],
    /// `R - p`: adding it subtracts p.
    complement: [V; L],
    /// 2p, in limbs that have borrowed enough from their neighbours to cover any short value's.
    cover: [V; L],
    /// `2^W - 1`.
    mask: V,
    /// `2^32 / (head(p) + 1)`.
    reciprocal: V,
}

/// The limbs of w and of w'.
pub(crate) struct Twiddle<const L: usize> {
    factor: [u64; L],
    quotient: [u64; L],
}

impl<V: Vector, const L: usize, const W: u32> Shoup<V, L, W> {
    /// A split multiplier leaves fewer than 4L halves of products in a limb. The other kind leaves
    /// no room for sums, so its products are carried at once.
    const PRODUCT_WEIGHT: u64 = if V::SPLIT { 4 * L as u64 } else { 1 };

    /// The lowest column of `x w'` that is computed. Those below would add under `2^-25` to q.
    const GUARD: usize = if V::SPLIT { L - 1 } else { L - 2 };

    fn limbs(integer: &BigUint) -> [u64; L] {
        let mut digits = integer.iter_u64_digits();
        let words: [u64; 6] = std::array::from_fn(|_| digits.next().unwrap_or(0));
        build!(|j| {
            let (at, shift) = Self::place(j);
            let both = u128::from(words[at]) | u128::from(words[at + 1]) << 64;
            (both >> shift) as u64 & ((1 << W) - 1)
        })
    }

    /// The 64-bit word in which limb j starts, and at which bit.
    #[inline(always)]
    const fn place(j: usize) -> (usize, u32) {
        (j * W as usize / 64, j as u32 * W % 64)
    }

    #[inline(always)]
    fn splat(&self, value: u64) -> V {
        self.mask.splat(value)
    }

    /// Adds each limb's excess to the next, and leaves it in place as well.
    #[inline(always)]
    fn ripple(limbs: &mut [V]) {
        for j in 1..limbs.len() {
            limbs[j] = limbs[j] + (limbs[j - 1] >> W);
        }
    }

    /// The same value in limbs below `2^W`.
    #[inline(always)]
    fn carry(&self, mut limbs: [V; L]) -> [V; L] {
        Self::ripple(&mut limbs);
        build!(|j| limbs[j] & self.mask)
    }

    /// The same value as a factor. A split multiplier ignores the excess of a limb by itself.
    #[inline(always)]
    fn factor(&self, mut limbs: [V; L]) -> [V; L] {
        if V::SPLIT {
            Self::ripple(&mut limbs);
            limbs
        } else {
            self.carry(limbs)
        }
    }

    /// Adds `factor * limbs` to the columns from `row` on, but only to those that are `wanted`.
    #[inline(always)]
    fn add_row(columns: &mut [V], wanted: Range<usize>, row: usize, factor: V, limbs: &[V; L]) {
        unroll!(j < L, {
            let (low, high) = (row + j, row + j + 1);
            if wanted.start <= low && low < wanted.end {
                columns[low] = columns[low].add_low(factor, limbs[j].fetch());
            }
            if V::SPLIT && wanted.start <= high && high < wanted.end {
                columns[high] = columns[high].add_high(factor, limbs[j].fetch());
            }
        });
    }

    /// The value below p. The head of p has at least nine bits, so the estimate of a multiple
    /// below 35 is never too large, and short by less than 1/8 before it is rounded down. Taking
    /// one p more than that leaves a value between -p and p, whose sign is its top bit.
    #[inline(always)]
    fn reduce(&self, value: &[V; L]) -> [V; L] {
        let (mut limbs, zero) = (self.carry(*value), self.splat(0));
        let estimate = zero.add_low(limbs[L - 1] >> (W - HEAD_BITS), self.reciprocal) >> 32;
        Self::add_row(&mut limbs, 0..L, 0, estimate + self.splat(1), &self.complement);
        let limbs = self.carry(limbs);
        let negative = zero - (limbs[L - 1] >> (W - 1));
        self.carry(build!(|j| limbs[j] + (self.modulus[j] & negative)))
    }
}

impl<V: Vector, const L: usize, const W: u32> Arithmetic for Shoup<V, L, W> {
    type Field = Limbs<V, L, W>;
    type Twiddle = Twiddle<L>;

    fn new(p: &BigUint, stages: u32) -> Option<Self> {
        let (zero, radix) = (V::detect()?, BigUint::from(1u8) << Self::RADIX_BITS);
        // One p to spare keeps `x / R` far enough below one for the bound in `scale`.
        if p * (3 + 2 * stages) > radix {
            return None;
        }
        let splat = |limbs: [u64; L]| limbs.map(|limb| zero.splat(limb));
        let (twice, loan) = (Self::limbs(&(p * 2u8)), Self::PRODUCT_WEIGHT);
        let head = u64::try_from(p >> (Self::RADIX_BITS - HEAD_BITS as usize)).ok()?;
        Some(Self {
            field: Prime::new(p, 1)?,
            prime: p.clone(),
            modulus: splat(Self::limbs(p)),
            complement: splat(Self::limbs(&(radix - p))),
            cover: splat(build!(|j| twice[j] + (loan << W) - if j > 0 { loan } else { 0 })),
            mask: zero.splat((1 << W) - 1),
            reciprocal: zero.splat((1 << 32) / (head + 1)),
        })
    }

    #[inline(always)]
    fn field(&self) -> &Prime<Self::Field> {
        &self.field
    }

    fn twiddle(&self, factor: &BigUint) -> Twiddle<L> {
        let quotient = (factor << Self::RADIX_BITS) / &self.prime;
        Twiddle { factor: Self::limbs(factor), quotient: Self::limbs(&quotient) }
    }

    #[inline(always)]
    fn load<'a>(&self, element: impl Fn(usize) -> &'a Element) -> [V; L] {
        let halves: [[V; 2]; 2] = build!(|half| self.mask.join(inlined!(|lane| {
            let element = element(lane);
            [word(element, 2 * half), word(element, 2 * half + 1)]
        })));
        let (words, mut limbs) = (halves.as_flattened(), self.modulus);
        unroll!(j < L, {
            let (at, shift) = Self::place(j);
            limbs[j] = words[at] >> shift;
            if shift + W > 64 && at < 3 {
                limbs[j] = limbs[j] ^ (words[at + 1] << (64 - shift));
            }
            limbs[j] = limbs[j] & self.mask;
        });
        limbs
    }

    #[inline(always)]
    fn store(&self, value: &[V; L], mut put: impl FnMut(usize, Element)) {
        let (limbs, mut words) = (self.reduce(value), [self.splat(0); 4]);
        unroll!(j < L, {
            let (at, shift) = Self::place(j);
            words[at] = words[at] ^ (limbs[j] << shift);
            if shift + W > 64 && at < 3 {
                words[at + 1] = limbs[j] >> (64 - shift);
            }
        });
        let (low, high) = (V::split([words[0], words[1]]), V::split([words[2], words[3]]));
        for lane in 0..V::LANES {
            put(lane, from_words([low[lane][0], low[lane][1], high[lane][0], high[lane][1]]));
        }
    }

    /// Rounding w' down makes q short by under `x / R`, the columns that are left out by under
    /// `2^-25`, and rounding q down by under one. So the result is below 2p.
    #[inline(always)]
    fn scale(&self, value: &[V; L], twiddle: &Twiddle<L>) -> [V; L] {
        let (x, zero) = (self.factor(*value), self.splat(0));
        let (mut halves, mut product) = ([[zero; L]; 2], [zero; L]);
        let columns = halves.as_flattened_mut();
        unroll!(i < L, {
            Self::add_row(columns, Self::GUARD..2 * L, i, self.splat(twiddle.quotient[i]), &x);
        });
        Self::ripple(&mut columns[Self::GUARD..L + 1]);
        let q = self.factor(halves[1]);
        unroll!(i < L, {
            Self::add_row(&mut product, 0..L, i, self.splat(twiddle.factor[i]), &x);
        });
        unroll!(i < L, {
            Self::add_row(&mut product, 0..L, i, q[i], &self.complement);
        });
        if V::SPLIT { product } else { self.carry(product) }
    }

    #[inline(always)]
    fn sum_and_difference(&self, a: &[V; L], short: &[V; L]) -> [[V; L]; 2] {
        [build!(|j| a[j] + short[j]), build!(|j| a[j] + self.cover[j] - short[j])]
    }
}
