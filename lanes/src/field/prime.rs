//! What every multiplier shares: constants, conversion to and from bytes, and batched division.

use std::ops::Deref;

use num_bigint::BigUint;

use super::{
    Field,
    inverse::Inverter,
    radix::{Integer, integer, pack},
};
use crate::{build, enter, inlined, vector::MAX_LANES};

/// Room for one stored pair of the widest field, in every lane.
type PairBuffer = [u64; 30 * MAX_LANES];

/// The field of one modulus, on the multiplier F, whose methods it has too.
///
/// In memory, elements are kept in pairs of [`Self::PAIR_WORDS`] words, such as the x and y of a point.
pub struct Prime<F: Field> {
    field: F,
    modulus: BigUint,
    inverter: Inverter,
    /// Zero in every lane.
    pub zero: F::Elem,
    /// One in every lane.
    pub one: F::Elem,
    /// The plain integers 1, `R^2` and `R^3`: factors that take away one R, or add one or two.
    from_montgomery: F::Elem,
    to_montgomery: F::Elem,
    after_inversion: F::Elem,
}

impl<F: Field> Deref for Prime<F> {
    type Target = F;

    #[inline(always)]
    fn deref(&self) -> &F {
        &self.field
    }
}

/// N numerators over one denominator, in each lane.
pub struct Fraction<F: Field, const N: usize> {
    /// What is divided.
    pub numerators: [F::Lazy; N],
    /// What they are divided by.
    pub denominator: F::Lazy,
    /// The results of [`Prime::divide`]. Until then the first holds the running product.
    pub quotients: [F::Elem; N],
}

impl<F: Field, const N: usize> Clone for Fraction<F, N> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

fn broadcast<F: Field>(field: &F, value: &Integer) -> F::Elem {
    let row = &mut [0; 30];
    pack::<F>(|_, at| value[at], row);
    gather(field, &[&row[..]; MAX_LANES])[0]
}

/// The one copy of [`Field::gather`] that everything outside the kernels' loops shares.
fn gather<F: Field>(field: &F, rows: &[&[u64]]) -> [F::Elem; 2] {
    enter!(field, field.gather(rows, 0))
}

/// The offsets of the rows of vector `index`, out of `count` rows of `stride` words. Spare lanes
/// repeat the last row, so they compute and store the same thing as its lane.
pub fn offsets<F: Field>(index: usize, count: usize, stride: usize) -> [usize; MAX_LANES] {
    build!(|lane| (index * F::LANES + lane).min(count - 1) * stride)
}

impl<F: Field> Prime<F> {
    /// The 64-bit words that a stored pair takes.
    pub const PAIR_WORDS: usize = F::RADIX.pair_words();

    /// As [`Field::new`]. A field that is not to be extended has degree one.
    pub fn new(modulus: &BigUint, degree: usize) -> Option<Self> {
        let field = F::new(modulus, degree)?;
        let power =
            |exponent| broadcast(&field, &integer(&(F::RADIX.power().pow(exponent) % modulus)));
        Some(Self {
            inverter: Inverter::new(&integer(modulus), modulus.bits() as usize),
            zero: broadcast(&field, &Integer::default()),
            one: power(1),
            from_montgomery: power(0),
            to_montgomery: power(2),
            after_inversion: power(3),
            modulus: modulus.clone(),
            field,
        })
    }

    /// Whether a stored pair has room for every element, which may be almost 3p. That is false only
    /// where limbs are packed into four words and the modulus is above a third of `2^256`.
    pub fn stores_any_element(&self) -> bool {
        !F::RADIX.is_packed() || (&self.modulus * 3u8).bits() <= 256
    }

    /// `value` in every lane.
    pub fn constant(&self, value: &BigUint) -> F::Elem {
        broadcast(&self.field, &integer(&(value * F::RADIX.power() % &self.modulus)))
    }

    /// A fraction whose numerators are zero and whose denominator is one.
    pub fn fraction<const N: usize>(&self) -> Fraction<F, N> {
        Fraction { numerators: [*self.zero; N], denominator: *self.one, quotients: [self.zero; N] }
    }

    /// Reduces a sum of products.
    #[inline(always)]
    pub fn reduce(&self, wide: &F::Wide) -> F::Elem {
        let mut out = self.zero;
        self.reduce_into(wide, [], &mut out);
        out
    }

    /// `a * b`.
    #[inline(always)]
    pub fn mul(&self, a: &F::Lazy, b: &F::Lazy) -> F::Elem {
        let mut out = self.zero;
        self.mul_into(a, b, [], &mut out);
        out
    }

    /// Loads the pairs at these offsets.
    pub fn load(&self, words: &[u64], offsets: &[usize; MAX_LANES]) -> [F::Elem; 2] {
        gather(&self.field, &offsets.map(|offset| &words[offset..]))
    }

    /// Stores a pair at these offsets.
    pub fn store(&self, pair: [&F::Elem; 2], words: &mut [u64], offsets: &[usize; MAX_LANES]) {
        enter!(self, self.scatter(pair, words, offsets));
    }

    /// Multiplies the first elements of stored pairs by `first`, and the second by `second`.
    pub fn scale_pairs(&self, words: &mut [u64], first: &F::Elem, second: Option<&F::Elem>) {
        let count = words.len() / Self::PAIR_WORDS;
        for index in 0..count.div_ceil(F::LANES) {
            let offsets = offsets::<F>(index, count, Self::PAIR_WORDS);
            let [x, y] = self.load(words, &offsets);
            let y = second.map_or(y, |factor| self.mul(&y, factor));
            self.store([&self.mul(&x, first), &y], words, &offsets);
        }
    }

    /// Converts `raw` points over a field of this degree. Each becomes `degree` pairs, the k-th
    /// of which holds coefficient k of x and of y. At degree one this converts any even number of
    /// elements, such as scalars in the `le` encoding, to pairs of neighbours.
    pub fn import(&self, raw: &[u8], degree: usize) -> Vec<u64> {
        let mut words = self.cut_into_limbs(raw, degree);
        self.scale_pairs(&mut words, &self.to_montgomery, Some(&self.to_montgomery));
        words
    }

    /// The first half of [`Self::import`]: the same pairs, not yet in Montgomery form.
    pub fn cut_into_limbs(&self, raw: &[u8], degree: usize) -> Vec<u64> {
        let size = self.coefficient_bytes() / 8;
        let points = raw.as_chunks::<8>().0.chunks_exact(2 * degree * size);
        let mut words = vec![0; points.len() * degree * Self::PAIR_WORDS];
        for (point, row) in points.zip(words.chunks_exact_mut(degree * Self::PAIR_WORDS)) {
            for (k, pair) in row.chunks_exact_mut(Self::PAIR_WORDS).enumerate() {
                let both = [k, degree + k].map(|coefficient| &point[coefficient * size..][..size]);
                let read = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
                pack::<F>(
                    inlined!(|which: usize, at: usize| both[which].get(at).map_or(0, read)),
                    pair,
                );
            }
        }
        words
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, mut words: Vec<u64>, degree: usize) -> Vec<u8> {
        self.scale_pairs(&mut words, &self.from_montgomery, Some(&self.from_montgomery));
        let (size, modulus) = (self.coefficient_bytes(), integer(&self.modulus));
        let mut raw = vec![0; words.len() / Self::PAIR_WORDS * 2 * size];
        for (index, row) in words.chunks_exact(Self::PAIR_WORDS).enumerate() {
            let starts = coefficient_offsets(index, degree, size);
            for (mut value, start) in F::RADIX.unpack(row).into_iter().zip(starts) {
                if value.iter().rev().ge(modulus.iter().rev()) {
                    let mut borrow = false;
                    for (word, &modulus) in value.iter_mut().zip(&modulus) {
                        (*word, borrow) = word.borrowing_sub(modulus, borrow);
                    }
                }
                for (bytes, word) in raw[start..][..size].as_chunks_mut().0.iter_mut().zip(value) {
                    *bytes = word.to_le_bytes();
                }
            }
        }
        raw
    }

    fn coefficient_bytes(&self) -> usize {
        8 * self.modulus.bits().div_ceil(64) as usize
    }

    /// The forward step of [`Self::divide`]: multiplies the last fraction's denominator into the
    /// running product of those before it. Each call waits on the one before, so callers do other
    /// work in between.
    #[inline(always)]
    pub fn link<const N: usize>(&self, fractions: &mut [Fraction<F, N>]) {
        if let [earlier @ .., last] = fractions {
            self.mul_into(
                &last.denominator,
                self.running_product(earlier),
                [],
                &mut last.quotients[0],
            );
        }
    }

    /// Divides fractions that have each been through [`Self::link`] in turn, by Montgomery's trick:
    /// one inversion in all, and `3 + N` multiplications for each. No denominator may be zero in
    /// any lane.
    pub fn divide<const N: usize>(&self, fractions: &mut [Fraction<F, N>]) {
        let (mut first, mut second) = (self.invert(self.running_product(fractions)), self.one);
        enter!(self, {
            let (mut inverse, mut next, mut reciprocal) = (&mut first, &mut second, self.one);
            let mut rest = &mut *fractions;
            while let [earlier @ .., last] = rest {
                self.mul_into(self.running_product(earlier), inverse, [], &mut reciprocal);
                self.mul_into(&last.denominator, inverse, [], next);
                for k in 0..N {
                    self.mul_into(&last.numerators[k], &reciprocal, [], &mut last.quotients[k]);
                }
                (inverse, next, rest) = (next, inverse, earlier);
            }
        });
    }

    #[inline(always)]
    fn running_product<'a, const N: usize>(
        &'a self,
        fractions: &'a [Fraction<F, N>],
    ) -> &'a F::Elem {
        fractions.last().map_or(&self.one, |last| &last.quotients[0])
    }

    /// Measures the nanoseconds per multiplication and lane, at their best.
    pub fn multiplication_nanos(&self) -> f64 {
        const ROUNDS: usize = 400;
        let mut out = self.zero;
        let runs = (0..100).map(|_| {
            let start = std::time::Instant::now();
            for _ in 0..ROUNDS {
                let (a, b) = std::hint::black_box((&self.to_montgomery, &self.after_inversion));
                self.mul_into(a, b, [], &mut out);
                std::hint::black_box(&out);
            }
            start.elapsed()
        });
        runs.min().unwrap_or_default().as_nanos() as f64 / (ROUNDS * F::LANES) as f64
    }

    /// Inverts every lane with one inversion. A butterfly leaves the product of all lanes in each,
    /// and the product of the others beside it. No lane may be zero.
    pub fn invert(&self, value: &F::Elem) -> F::Elem {
        let buffer: &mut PairBuffer = &mut [0; _];
        let lanes = |flip: usize| build!(|lane| (lane ^ flip) * Self::PAIR_WORDS);
        let (mut all, mut others) = (*value, self.after_inversion);
        for level in 0..F::LANES.ilog2() {
            self.store([&all, &all], buffer, &lanes(0));
            let [partner, _] = self.load(buffer, &lanes(1 << level));
            (all, others) = (self.mul(&all, &partner), self.mul(&others, &partner));
        }
        self.store([&all, &all], buffer, &lanes(0));
        let [product, _] = F::RADIX.unpack(buffer);
        self.mul(&broadcast(&self.field, &self.inverter.invert(&product)), &others)
    }
}

/// Where the two coefficients of pair `index` start among `raw` points.
fn coefficient_offsets(index: usize, degree: usize, size: usize) -> [usize; 2] {
    let x = 2 * (index - index % degree) + index % degree;
    [x * size, (x + degree) * size]
}
