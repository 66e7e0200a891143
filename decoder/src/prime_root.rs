//! Inverse square roots in Fp, with the same steps in every lane.
//!
//! Write `p - 1 = 2^s t` with t odd, and let g have order `2^s`. Then `a^t = g^e` for some e, which
//! is even just if a is a square. So `w = a^((t - 1) / 2) g^-floor(e / 2)` makes `a w^2` equal to 1
//! if a is a square, and to g if it is not.
//!
//! Tonelli and Shanks find e bit by bit, in steps that depend on a. Here it is looked up a byte at
//! a time, from the lowest, as in Bernstein's "Faster square roots in annoying finite fields". With
//! `s = 46`, as on BLS12-377, that adds 40 squarings and 21 products to the 400 of the power.

use std::collections::HashMap;

use bucketworks_lanes::{
    field::{
        Field,
        prime::{Prime, offsets},
    },
    vector::MAX_LANES,
};
use num_bigint::BigUint;

use crate::power::Exponent;

/// The values of one digit of e, which is a byte.
const DIGITS: usize = 256;

/// The constants and tables of one field.
///
/// e is shifted up by `padding` bits so that it fills whole bytes, and "digit" means a byte of that.
pub(crate) struct InverseRoots {
    /// `(t - 1) / 2`.
    exponent: Exponent,
    /// Table j is for digit j of e. If that digit is d, let x be what it adds to e: row d then has
    /// the pair `g^-x` and `g^-floor(x / 2)`. There are no tables if s is 1, where `floor(e / 2)`
    /// is 0.
    tables: Vec<Vec<u64>>,
    /// Discrete logarithms: for each e whose only nonzero digit is the top one, this maps the
    /// [`key`] of `g^e` to that digit. An element may be almost 3p, so each is here in three forms.
    top_digits: HashMap<[u64; 2], usize>,
    /// The element g.
    pub(crate) generator: BigUint,
}

/// The first two stored words of an element that is stored twice as a pair. They tell the 768 forms
/// in `top_digits` apart, and reading them needs no conversion.
fn key(pair: &[u64]) -> [u64; 2] {
    [pair[0], pair[2]]
}

impl InverseRoots {
    pub(crate) fn new<F: Field>(p: &BigUint, field: &Prime<F>) -> Self {
        let (one, minus_one) = (BigUint::from(1u8), p - 1u8);
        let s = minus_one.trailing_zeros().expect("p is not 1");
        let t = &minus_one >> s;
        let is_nonresidue = |value: &BigUint| value.modpow(&(p >> 1u8), p) == minus_one;
        let nonresidue = (2u32..).map(BigUint::from).find(is_nonresidue).expect("half of all are");
        let generator = nonresidue.modpow(&t, p);
        let inverse = generator.modinv(p).expect("p is prime");
        // Each exponent below has at most 8 bits set, so these make a power cheap.
        let squares = std::iter::successors(Some(inverse), |last| Some(last * last % p));
        let squares: Vec<_> = squares.take(s as usize).collect();
        let inverse_power = |exponent: &BigUint| {
            let factors = (0..).zip(&squares).filter(|&(bit, _)| exponent.bit(bit));
            factors.fold(one.clone(), |product, (_, factor)| product * factor % p)
        };

        let places = if s == 1 { 0 } else { s.div_ceil(8) };
        let padding = s.next_multiple_of(8) - s;
        let part = |place: u64, digit: usize| BigUint::from(digit) << (8 * place) >> padding;
        let bytes = |value: &BigUint| {
            let mut bytes = value.to_bytes_le();
            bytes.resize(8 * p.bits().div_ceil(64) as usize, 0);
            bytes
        };
        let table = |place| {
            let powers =
                (0..DIGITS).flat_map(|digit| [part(place, digit), part(place, digit) >> 1]);
            let powers = powers.flat_map(|power| bytes(&inverse_power(&power)));
            field.import(&powers.collect::<Vec<_>>(), 1)
        };
        let top = |digit| inverse_power(&((&one << s) - part(places.max(1) - 1, digit)));
        let forms = |digit| {
            let least = (top(digit) << (F::RADIX.limbs * F::RADIX.bits as usize)) % p;
            let pairs = [0u8, 1, 2].map(|k| bytes(&(&least + p * k)).repeat(2));
            pairs.map(|pair| (key(&field.cut_into_limbs(&pair, 1)), digit))
        };
        Self {
            exponent: Exponent::new(&((t - 1u8) >> 1u8)),
            tables: (0..places).map(table).collect(),
            top_digits: (0..DIGITS).rev().flat_map(forms).collect(),
            generator,
        }
    }

    /// The inverse root w of each value, as the module defines it. That of zero is zero.
    pub(crate) fn of<F: Field>(&self, field: &Prime<F>, values: &[F::Elem]) -> Vec<F::Elem> {
        let square = |value: &F::Elem, out: &mut F::Elem| field.square_into(value, [], out);
        let multiply = |a: &F::Elem, b: &F::Elem, out: &mut F::Elem| field.mul_into(a, b, [], out);
        let mut roots = self.exponent.raise(values, square, multiply);
        let Some(last) = self.tables.len().checked_sub(1) else { return roots };

        // Entry i has each `g^e` to the power `256^i`. That drops the top i digits of e, and moves
        // the others up.
        let first = values.iter().zip(&roots).map(|(a, w)| field.mul(&field.mul(a, w), w));
        let mut shifted = vec![first.collect::<Vec<_>>()];
        let by_a_byte = Exponent::power_of_two(8);
        for place in 0..last {
            shifted.push(by_a_byte.raise(&shifted[place], square, multiply));
        }

        let offsets = offsets::<F>(0, F::LANES, Prime::<F>::PAIR_WORDS);
        let mut words = vec![0; F::LANES * Prime::<F>::PAIR_WORDS];
        for place in 0..=last {
            // The digits below this one have been divided out, so it alone is left, at the top.
            for (vector, top) in shifted.pop().expect("one for each place").iter().enumerate() {
                field.store([top, top], &mut words, &offsets);
                // Only zero has no logarithm, and its w is zero whatever it is multiplied by.
                let digit = |at| self.top_digits.get(&key(&words[at..])).copied().unwrap_or(0);
                let mut rows = [0; MAX_LANES];
                for (row, &at) in rows.iter_mut().zip(&offsets[..F::LANES]) {
                    *row = digit(at) * Prime::<F>::PAIR_WORDS;
                }
                let [_, half] = field.load(&self.tables[place], &rows);
                roots[vector] = field.mul(&roots[vector], &half);
                for (table, powers) in self.tables[place..].iter().zip(&mut shifted) {
                    let [whole, _] = field.load(table, &rows);
                    powers[vector] = field.mul(&powers[vector], &whole);
                }
            }
        }
        roots
    }
}
