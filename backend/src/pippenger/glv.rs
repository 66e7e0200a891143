//! The split of a scalar into two of half the length, after Gallant, Lambert and Vanstone.
//!
//! `(s, 0)` minus a lattice point near it is a short `(k1, k2)` with `k1 + k2 lambda = s (mod r)`.
//! Any lattice point gives a right answer, so the rounding here affects only the length.

use bucketworks_curves::Endomorphism;
use num_bigint::{BigInt, BigUint, Sign};

/// No scalar has more words.
const WORDS: usize = 12;

pub(crate) struct Glv {
    /// For each basis vector, `2^(64 N)` times the size of its coefficient in `(1, 0)`.
    weights: [[u64; WORDS]; 2],
    /// The basis vectors, each times minus the sign of that coefficient, in two's complement.
    steps: [[[u64; WORDS]; 2]; 2],
}

fn words(value: &BigInt) -> [u64; WORDS] {
    let modulus = BigInt::from(1) << (64 * WORDS);
    let digits = ((value + &modulus) % &modulus).to_u64_digits().1;
    std::array::from_fn(|index| digits.get(index).copied().unwrap_or(0))
}

impl Glv {
    pub(crate) fn new(map: &Endomorphism, order: &BigUint) -> Self {
        let [first, second] = &map.basis;
        let vectors = [(first, second[1].clone()), (second, -&first[1])];
        let shift = 64 * order.bits().div_ceil(64);
        Self {
            weights: vectors.each_ref().map(|(_, coefficient)| {
                words(&((coefficient.magnitude() << shift) / order).into())
            }),
            steps: vectors.map(|(vector, coefficient)| {
                vector.each_ref().map(|entry| {
                    words(&(entry * if coefficient.sign() == Sign::Minus { 1 } else { -1 }))
                })
            }),
        }
    }

    /// The two halves, each as whether it is negative and its magnitude.
    #[inline(always)]
    pub(super) fn split<const N: usize>(&self, scalar: &[u64; N]) -> [(bool, [u64; N]); 2] {
        // The halves and the coefficients fit in N / 2 + 1 words, so the rest is never computed.
        let short = N / 2 + 1;
        let mut halves = [*scalar, [0; N]];
        for (weight, step) in self.weights.iter().zip(&self.steps) {
            // The top half of `scalar * weight`, rounded to the nearest.
            let mut product = [[0; N]; 2];
            product[0][N - 1] = 1 << 63;
            for (i, &word) in weight[..short].iter().enumerate() {
                let row = &mut product.as_flattened_mut()[i..];
                row[N] = add_multiple(&mut row[..N], word, scalar);
            }
            for (half, entry) in halves.iter_mut().zip(step) {
                for (i, &word) in product[1][..short].iter().enumerate() {
                    add_multiple(&mut half[i..short], word, entry);
                }
            }
        }
        halves.map(|half| {
            let negative = half[short - 1] >> 63 == 1;
            let (mut magnitude, mut carry) = ([0; N], negative);
            for j in 0..short {
                (magnitude[j], carry) =
                    (half[j] ^ u64::from(negative).wrapping_neg()).carrying_add(0, carry);
            }
            (negative, magnitude)
        })
    }
}

/// Adds `factor * words` to `sum`, and returns what does not fit.
#[inline(always)]
fn add_multiple(sum: &mut [u64], factor: u64, words: &[u64]) -> u64 {
    let mut carry = 0;
    for (sum, &word) in sum.iter_mut().zip(words) {
        (*sum, carry) = factor.carrying_mul_add(word, *sum, carry);
    }
    carry
}
