//! The vector multiplier: L limbs of W bits, with limb j of every lane's element in register j.
//!
//! R is the Montgomery radix `2^(L W)`. The multiplier is *split* if it returns a product in two
//! halves, as AVX-512 IFMA does; see [`Vector::SPLIT`].
//!
//! # Bounds
//!
//! | Type | Each limb | Value |
//! |---|---|---|
//! | `Elem` | below `2^W` | below 3p |
//! | `Lazy` of weight w | below `w 2^W`; below `2^W` if the multiplier is split | below `lazy_bound` p |
//! | `Wide` | a column, see [`Limbs::HEADROOM`] | below `0.9 R p` |
//!
//! Every limb is non-negative. Subtraction adds a multiple of p whose limbs have borrowed enough
//! from their neighbours to cover any element's. Debug builds assert the first two rows on the
//! way into and out of each multiplication.

use std::ops::Deref;

use num_bigint::BigUint;

use super::{
    Field, Radix,
    columns::{self, Columns, add_row, add_square_row},
    inverse::negated_inverse,
    radix::integer,
};
use crate::{
    build, enter, inlined, unroll,
    vector::{Cache, MAX_LANES, Mask, Vector},
};

/// The multiplier on vectors V. [`sizes`](crate::sizes) has the values of L and W that are in use.
pub struct Limbs<V, const L: usize, const W: u32> {
    modulus: [V; L],
    /// `R - p`: adding it subtracts p, once the overflow is dropped.
    complement: [V; L],
    /// `2^-W` modulo p.
    fold: [V; L],
    /// Multiples of p from which one element, or two, can be subtracted with no limb going
    /// negative.
    covers: [[V; L]; 2],
    /// `2^W - 1`. As a constant it would take up a register.
    mask: V,
    /// `-1 / p` modulo `2^W`.
    factor: V,
    /// `2^32 / (head(p) + 1)`.
    reciprocal: u64,
    /// The shifts that take the top two limbs to a head.
    head_shifts: [u32; 2],
    lazy_bound: u64,
}

/// A value below 3p in each lane.
#[derive(Clone, Copy)]
pub struct Elem<V, const L: usize>([V; L]);

impl<V, const L: usize> Deref for Elem<V, L> {
    type Target = [V; L];

    #[inline(always)]
    fn deref(&self) -> &[V; L] {
        &self.0
    }
}

/// The *head* of a value is what is left of it after the shift that leaves this many bits of p.
const HEAD_BITS: u64 = 16;

/// The digits of this many rows fit the 16 registers of AVX2, beside a sum and a product.
const BLOCK_ROWS: usize = 13;

impl<V: Vector, const L: usize, const W: u32> Limbs<V, L, W> {
    const ALL: Mask = Mask::MAX >> (8 - V::LANES);
    /// Whether the columns of a product fit the registers while it is reduced.
    const INTERLEAVED: bool = V::SPLIT || L <= 14;

    #[inline(always)]
    fn splat(&self, value: u64) -> V {
        self.factor.splat(value)
    }

    #[inline(always)]
    fn low_bits(&self, limb: V) -> V {
        limb & self.mask.fetch()
    }

    /// What limb j gains, wrapping, when every limb borrows `count` from the next.
    const fn loan(count: u64, j: usize) -> u64 {
        (if j + 1 < L { count << W } else { 0 }).wrapping_sub(if j > 0 { count } else { 0 })
    }

    /// Moves each limb's excess into the next.
    #[inline(always)]
    fn carry(&self, mut limbs: [V; L]) -> [V; L] {
        for j in 1..L {
            limbs[j] = limbs[j] + (limbs[j - 1] >> W);
            limbs[j - 1] = self.low_bits(limbs[j - 1]);
        }
        limbs
    }

    /// Makes a sum or difference fit to multiply. A split multiplier would ignore the bits of a
    /// limb above W, so for it they are carried first.
    #[inline(always)]
    fn lazy(&self, limbs: [V; L]) -> [V; L] {
        if V::SPLIT { self.carry(limbs) } else { limbs }
    }

    /// `2^32 factor a / p`, from the top two limbs of a. The ignored limbs are worth under 5 of a head's
    /// units, and the head of p and the reciprocal each err by under `2^-15`. So the quotient is
    /// never too large, and is short by less than `(5 + 2 a / p) factor / 2^15`: at most 1/8.
    #[inline(always)]
    fn quotient(&self, [next, top]: [V; 2], factor: u32) -> V {
        let [up, down] = self.head_shifts;
        let head = ((top << up) + (next >> (W - up))) >> down;
        self.splat(0).add_low(head, self.splat(self.reciprocal * u64::from(factor)))
    }

    #[inline(always)]
    fn debug_assert_bounds(&self, a: &[V; L], weight: u64, multiple: u64) {
        if cfg!(debug_assertions) {
            enter!(self, {
                let limit = self.splat(if V::SPLIT { 1 } else { weight });
                for &limb in a {
                    assert_eq!((limb >> W).below(limit), Self::ALL, "a limb is too large");
                }
                let within =
                    (self.quotient([a[L - 2], a[L - 1]], 1) >> 32).below(self.splat(multiple));
                assert_eq!(within, Self::ALL, "a value is too large");
            });
        }
    }

    /// Montgomery's reduction of some columns, minus up to two elements. `supply(i, columns)` is
    /// called before row i, and must complete column i. So a product can be interleaved with its
    /// reduction, and never needs more than L + 1 registers.
    ///
    /// Each row clears one column. The last two are Montgomery's, and add less than p. The others
    /// use `2^-W mod p`, whose multiplier is the column itself: that saves a multiplication and
    /// halves the latency from row to row, and all that they add is below `2p / 2^W`.
    ///
    /// With s the sum to subtract, `k = floor(s / p + 17/16)` puts `kp - s` between 0 and
    /// `17p / 16`. So the result is below `0.9p + 1.01p + 1.07p`, and s below 6p makes k at most 7.
    #[inline(always)]
    fn reduce<const K: usize>(
        &self,
        columns: &mut Columns<V, L>,
        supply: impl Fn(usize, &mut [V]),
        minus: [&Elem<V, L>; K],
        out: &mut Elem<V, L>,
    ) {
        const { assert!(K <= 2) };
        let zero = self.splat(0);
        let t = columns.as_flattened_mut();
        unroll!(i < L, {
            supply(i, t);
            if const { !Self::INTERLEAVED } && i + 2 < L {
                const { assert!(Self::INTERLEAVED || L == 2 * BLOCK_ROWS + 2) };
                if i + 3 == L {
                    self.fold_block(t);
                    self.fold_block(&mut t[BLOCK_ROWS..]);
                }
            } else if i + 2 < L {
                let digit = self.low_bits(t[i]);
                t[i + 1] = t[i + 1] + (t[i] >> W);
                add_row(&mut t[i + 1..], digit, &self.fold);
            } else {
                let mut digit = self.low_bits(zero.add_low(t[i], self.factor));
                if K > 0 && i + 1 == L {
                    let top = [Self::sum(zero, minus, L - 2), Self::sum(zero, minus, L - 1)];
                    let k = (self.quotient(top, 1) + self.splat(17 << 28)) >> 32;
                    if V::SPLIT {
                        add_low_row(&mut t[L..], k, &self.modulus);
                    } else {
                        // W is at most 29, so the multiplier has room for k above the last digit.
                        digit = digit + (k << W);
                    }
                }
                add_row(&mut t[i..], digit, &self.modulus);
                t[i + 1] = t[i + 1] + (t[i] >> W);
            }
        });
        let mut carry = zero;
        for j in 0..L {
            // The top limb may wrap until the carry reaches it.
            let loan = if K > 0 { self.splat(Self::loan(2, j)) } else { zero };
            let limb = t[L + j] + (loan - Self::sum(zero, minus, j)) + carry;
            (out.0[j], carry) = (if j + 1 < L { self.low_bits(limb) } else { limb }, limb >> W);
        }
        self.debug_assert_bounds(out, 1, 3);
    }

    #[inline(always)]
    fn no_columns(&self) -> Columns<V, L> {
        [[self.splat(0); L]; 2]
    }

    /// Reduces columns in memory, for sizes whose columns do not fit the registers.
    #[inline(always)]
    fn reduce_in_place<const K: usize>(
        &self,
        columns: &mut Columns<V, L>,
        minus: [&Elem<V, L>; K],
        out: &mut Elem<V, L>,
    ) {
        enter!(self, self.reduce(columns, inlined!(|_, _| ()), minus, out));
    }

    /// [`BLOCK_ROWS`] rows of [`Self::reduce`], column by column. Where the columns do not fit the
    /// registers, that loads and stores each once for the block instead of once for every row.
    #[inline(always)]
    fn fold_block(&self, t: &mut [V]) {
        enter!(self, {
            let t = &mut t[..BLOCK_ROWS + L];
            let (mut digits, mut carry) = ([self.splat(0); BLOCK_ROWS], self.splat(0));
            unroll!(column < BLOCK_ROWS, {
                let sum = self.fold_column(t[column], &digits, column) + carry;
                (digits[column], carry) = (self.low_bits(sum), sum >> W);
            });
            t[BLOCK_ROWS] = t[BLOCK_ROWS] + carry;
            unroll!(j < L, {
                t[BLOCK_ROWS + j] = self.fold_column(t[BLOCK_ROWS + j], &digits, BLOCK_ROWS + j);
            });
        });
    }

    /// Adds what the rows before a column put in it.
    #[inline(always)]
    fn fold_column(&self, mut sum: V, digits: &[V; BLOCK_ROWS], column: usize) -> V {
        unroll!(row < BLOCK_ROWS, {
            if row < column && column - row <= L {
                sum = sum.add_low(digits[row], self.fold[column - row - 1].fetch());
            }
        });
        sum
    }

    /// Converts limbs to the words that are stored. A packed radix stores one word fewer than it
    /// has limbs, so the last result is then unused.
    #[inline(always)]
    fn packed(limbs: &[V; L]) -> [V; L] {
        if const { !Self::RADIX.is_packed() } {
            return *limbs;
        }
        let gap = 64 - W;
        build!(|j| match limbs.get(j + 1) {
            Some(&next) => (limbs[j] >> (gap * j as u32)) ^ (next << (W - gap * j as u32)),
            None => limbs[j],
        })
    }

    /// The inverse of [`Self::packed`].
    #[inline(always)]
    fn unpacked(&self, words: [V; L]) -> [V; L] {
        if const { !Self::RADIX.is_packed() } {
            return words;
        }
        let gap = 64 - W;
        build!(|j| match j as u32 {
            0 => self.low_bits(words[0]),
            at if j + 1 == L => words[j - 1] >> (64 - gap * at),
            at => self.low_bits((words[j - 1] >> (64 - gap * at)) ^ (words[j] << (gap * at))),
        })
    }

    /// Limb j of the sum of the terms.
    #[inline(always)]
    fn sum<const K: usize>(mut sum: V, terms: [&Elem<V, L>; K], j: usize) -> V {
        for term in terms {
            sum = sum + term[j].fetch();
        }
        sum
    }

    #[inline(always)]
    fn debug_assert_factors(&self, a: &[V; L], b: &[V; L]) {
        self.debug_assert_bounds(a, 4, self.lazy_bound);
        self.debug_assert_bounds(b, (Self::HEADROOM as u64 / 4).min(4), self.lazy_bound);
    }
}

/// Adds `factor * limbs` to as many columns, modulo R.
#[inline(always)]
fn add_low_row<V: Vector, const L: usize>(columns: &mut [V], factor: V, limbs: &[V; L]) {
    add_row(columns, factor, &limbs[..L - 1]);
    columns[L - 1] = columns[L - 1].add_low(factor, limbs[L - 1]);
}

impl<V: Vector, const L: usize, const W: u32> Field for Limbs<V, L, W> {
    const LANES: usize = V::LANES;
    const RADIX: Radix = Radix { limbs: L, bits: W };

    /// In units of `2^(2W)`, a column holds L products of this weight, L more from the reduction,
    /// 7 for the multiple of p in `reduce` and less than 1 of carries, all within 64 bits.
    /// The halves from a split multiplier have 12 bits to spare, far more than any formula uses.
    const HEADROOM: usize = if V::SPLIT { 64 } else { ((1 << (64 - 2 * W)) - 8) / L - 1 };

    type Elem = Elem<V, L>;
    type Lazy = [V; L];
    type Wide = Columns<V, L>;

    fn new(p: &BigUint, degree: usize) -> Option<Self> {
        const { assert!(if V::SPLIT { W == 52 } else { W <= 29 }) };
        let (zero, radix) = (V::detect()?, Self::RADIX.power());
        let limbs =
            |value: &BigUint| -> [u64; L] { build!(|j| Self::RADIX.limb(&integer(value), j)) };
        let splat = |limbs: [u64; L]| limbs.map(|limb| zero.splat(limb));

        // The least multiple of p whose top limb can lend `count` and still cover as many elements.
        let top = |multiple: u64| limbs(&(p * multiple))[L - 1];
        let multiple = |count: u64| (1..).find(|&multiple| top(multiple) >= count * (top(3) + 1));
        let cover = |count: u64| {
            let cover = limbs(&(p * multiple(count)?));
            Some(splat(build!(|j| cover[j].wrapping_add(Self::loan(count, j)))))
        };
        let lazy_bound = multiple(2)? + 3;
        // The largest `Wide` is an extension's: `degree - 1` sums and a difference, times elements.
        let widest = 3 * (6 * (degree as u64 - 1) + lazy_bound);
        assert!(p * widest * 10u8 < &radix * 9u8, "R is too close to p");

        let top_bits = p.bits() as i64 - (L as i64 - 1) * i64::from(W) - HEAD_BITS as i64;
        let head = u64::try_from(p >> (p.bits() - HEAD_BITS)).ok()?;
        Some(Self {
            modulus: splat(limbs(p)),
            complement: splat(limbs(&(radix - p))),
            fold: splat(limbs(&BigUint::from(1u64 << W).modinv(p)?)),
            covers: [cover(1)?, cover(2)?],
            factor: zero.splat(negated_inverse(limbs(p)[0]) & ((1 << W) - 1)),
            mask: zero.splat((1 << W) - 1),
            reciprocal: (1 << 32) / (head + 1),
            head_shifts: [-top_bits, top_bits].map(|shift| shift.max(0) as u32),
            lazy_bound,
        })
    }

    #[inline(always)]
    fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        self.factor.enter(body)
    }

    #[inline(always)]
    fn add(&self, a: &Elem<V, L>, b: &Elem<V, L>) -> [V; L] {
        self.lazy(build!(|j| a[j] + b[j]))
    }

    #[inline(always)]
    fn sub(&self, a: &Elem<V, L>, b: &Elem<V, L>) -> [V; L] {
        self.lazy(build!(|j| a[j] + self.covers[0][j] - b[j]))
    }

    #[inline(always)]
    fn signed_sub(&self, a: &Elem<V, L>, negate: Mask, b: &Elem<V, L>) -> [V; L] {
        let sign = self.factor.expand(negate);
        self.lazy(build!(|j| (a[j] ^ sign) - sign + self.covers[1][j] - b[j]))
    }

    /// Takes away the multiple of p that the head suggests, which leaves less than `9p / 8`.
    #[inline(always)]
    fn scale(&self, a: &[V; L], factor: u32) -> Elem<V, L> {
        enter!(self, {
            let mut limbs = [self.splat(0); L];
            add_low_row(&mut limbs, self.splat(factor.into()), a);
            add_low_row(
                &mut limbs,
                self.quotient([a[L - 2], a[L - 1]], factor) >> 32,
                &self.complement,
            );
            let mut limbs = self.carry(limbs);
            limbs[L - 1] = self.low_bits(limbs[L - 1]);
            self.debug_assert_bounds(&limbs, 1, 2);
            Elem(limbs)
        })
    }

    #[inline(always)]
    fn mul_into<const K: usize>(
        &self,
        a: &[V; L],
        b: &[V; L],
        minus: [&Elem<V, L>; K],
        out: &mut Elem<V, L>,
    ) {
        if const { Self::INTERLEAVED } {
            self.debug_assert_factors(a, b);
            enter!(
                self,
                self.reduce(
                    &mut self.no_columns(),
                    inlined!(|i, t| add_row(&mut t[i..], a[i].fetch(), b)),
                    minus,
                    out
                )
            );
        } else {
            self.reduce_in_place(&mut self.product(a, b), minus, out);
        }
    }

    #[inline(always)]
    fn square_into<const K: usize>(
        &self,
        a: &Elem<V, L>,
        minus: [&Elem<V, L>; K],
        out: &mut Elem<V, L>,
    ) {
        if const { Self::INTERLEAVED && !V::SPLIT } {
            enter!(
                self,
                self.reduce(
                    &mut self.no_columns(),
                    inlined!(|i, t| add_square_row(t, a, i)),
                    minus,
                    out
                )
            );
        } else if const { Self::INTERLEAVED } {
            self.reduce_into(&self.square(a), minus, out);
        } else {
            self.reduce_in_place(&mut self.square(a), minus, out);
        }
    }

    #[inline(always)]
    fn product(&self, a: &[V; L], b: &[V; L]) -> Columns<V, L> {
        self.debug_assert_factors(a, b);
        enter!(self, columns::product(a, b))
    }

    #[inline(always)]
    fn square(&self, a: &Elem<V, L>) -> Columns<V, L> {
        enter!(self, columns::square(a))
    }

    #[inline(always)]
    fn accumulate(&self, sum: &mut Columns<V, L>, term: &Columns<V, L>) {
        for (sum, &term) in sum.as_flattened_mut().iter_mut().zip(term.as_flattened()) {
            *sum = *sum + term;
        }
    }

    #[inline(always)]
    fn reduce_into<const K: usize>(
        &self,
        wide: &Columns<V, L>,
        minus: [&Elem<V, L>; K],
        out: &mut Elem<V, L>,
    ) {
        if const { !Self::INTERLEAVED } {
            return self.reduce_in_place(&mut { *wide }, minus, out);
        }
        enter!(
            self,
            self.reduce(
                &mut self.no_columns(),
                inlined!(|i, t| {
                    if i == 0 {
                        for j in 0..L {
                            t[j] = wide[0][j].fetch();
                        }
                    }
                    t[L + i] = t[L + i] + wide[1][i].fetch();
                }),
                minus,
                out
            )
        );
    }

    /// If `a = kp`, then k follows from the lowest limb alone, and is below `lazy_bound`. A lane
    /// that is not zero passes that test with probability `lazy_bound / 2^W`, so the exact test
    /// seldom runs.
    #[inline(always)]
    fn zeros(&self, a: &[V; L]) -> Mask {
        let zero = self.splat(0);
        let multiple = self.low_bits(zero - zero.add_low(a[0], self.factor));
        if multiple.below(self.splat(self.lazy_bound)) == 0 {
            return 0;
        }
        std::hint::cold_path();
        let a = self.scale(a, 1);
        let (mut from_zero, mut from_p) = (zero, zero);
        for j in 0..L {
            (from_zero, from_p) = (from_zero + a[j], from_p + (a[j] ^ self.modulus[j]));
        }
        from_zero.below(self.splat(1)) | from_p.below(self.splat(1))
    }

    #[inline(always)]
    fn select(&self, mask: Mask, a: &[V; L], b: &[V; L]) -> [V; L] {
        let mask = self.factor.expand(mask);
        build!(|j| b[j] ^ ((a[j] ^ b[j]) & mask))
    }

    #[inline(always)]
    fn gather(&self, rows: &[&[u64]], at: usize) -> [Elem<V, L>; 2] {
        let words = Self::RADIX.pair_words();
        let (mut x, mut y) = ([self.factor; L], [self.factor; L]);
        unroll!(step < Self::RADIX.pair_words().div_ceil(2), {
            let j = (2 * step).min(words - 2);
            let both = self.factor.join(
                #[inline(always)]
                |lane| {
                    let row = &rows[lane][at..][..words];
                    [row[j], row[j + 1]]
                },
            );
            if Self::RADIX.shares_words() {
                for k in 0..2 {
                    (x[j + k], y[j + k]) = (both[k] & self.splat(u32::MAX.into()), both[k] >> 32);
                }
            } else {
                [x[step], y[step]] = both;
            }
        });
        [Elem(self.unpacked(x)), Elem(self.unpacked(y))]
    }

    #[inline(always)]
    fn scatter(&self, [x, y]: [&Elem<V, L>; 2], memory: &mut [u64], offsets: &[usize; MAX_LANES]) {
        let (words, x, y) = (Self::RADIX.pair_words(), Self::packed(x), Self::packed(y));
        unroll!(step < Self::RADIX.pair_words().div_ceil(2), {
            let j = (2 * step).min(words - 2);
            let lanes = V::split(match Self::RADIX.shares_words() {
                true => [x[j] + (y[j] << 32), x[j + 1] + (y[j + 1] << 32)],
                false => [x[step], y[step]],
            });
            for lane in 0..V::LANES {
                memory[offsets[lane]..][..words][j..j + 2].copy_from_slice(&lanes[lane]);
            }
        });
    }

    /// A row whose length is a multiple of 16 bytes also starts at one, so a short row spans at
    /// most two cache lines.
    #[inline(always)]
    fn prefetch(&self, row: &[u64], cache: Cache) {
        for line in 0..(row.len() - 2).div_ceil(8) {
            self.factor.prefetch(&row[8 * line], cache);
        }
        self.factor.prefetch(&row[row.len() - 1], cache);
    }
}
