//! Checking a task's sum with a short MSM, and why that is sound.
//!
//! A task is `R = sum_i x_i P_i`, on bases of prime order r. Write each scalar in signed digits of W
//! bits, `x_i = sum_w 2^(W w) d_iw (mod r)`, as `bucketworks_backend::Digits` defines them.
//!
//! 1. The first worker returns the *digit sums* `A_w = sum_i d_iw P_i`, and the coordinator forms
//!    `R = sum_w 2^(W w) A_w` from them itself.
//! 2. Only then does the coordinator draw a *challenge*: `c_0 = 1`, and each other `c_w` uniformly from
//!    the 2^40 integers around zero.
//! 3. A second worker computes `B = sum_i y_i P_i` for `y_i = sum_w c_w d_iw`. These have about W + 40
//!    bits, so on a 254-bit order B costs under a quarter of R.
//! 4. The answer passes if `B = sum_w c_w A_w`, and R is in the subgroup.
//!
//! **A right answer passes**, since both sides of the equation are `sum_iw c_w d_iw P_i`.
//!
//! **A wrong R passes with probability at most 2^-40, if B is right.** Each `A_w` is on the curve, and
//! r does not divide the cofactor. So its error is `E_w + T_w` in exactly one way, with `E_w` in the
//! subgroup and `T_w` of an order that divides the cofactor. The equation then needs
//! `sum_w c_w E_w = 0`, whatever the `T_w` are.
//!
//! - If some `E_w` with w > 0 is not zero, fix the other coefficients. `E_w` has order r, which is above
//!   2^40, so at most one value of `c_w` satisfies the equation. The errors were fixed without knowing
//!   it. This covers errors that cancel in R.
//! - If `E_0` alone is not zero, the equation fails, because `c_0` is one.
//! - If all are zero, the error of R is `sum_w 2^(W w) T_w`. R is in the subgroup only if that is zero,
//!   and R is then right. The equation alone would miss a `T_w` of order 2 half the time.
//!
//! **What this assumes.** A second worker that lies by itself cannot hit `sum_w c_w A_w` for wrong
//! `A_w` that it has not seen, and only causes a dispute. Two that collude can pass anything. Whoever has
//! both x and y can solve for the challenge, so each one goes to one worker and is never used again.
//! Nor is one shared between tasks, so errors cannot cancel across the tasks or the MSMs of a job.
//!
//! `c_0 = 1` keeps scalars of one digit as they are, and witnesses are full of those. The argument has
//! had no review outside this project.

use bucketworks_curves::{Check, Group, Partial, PointCodec, negate};
use bucketworks_packing::Piece;
use rand::{CryptoRng, RngExt};

use super::Magnitudes;
use crate::{
    schedule::{COEFFICIENT_BITS, combination_fits},
    task::Answer,
};

/// The coefficients of one audit. They are secret, so this type cannot be printed.
pub(crate) struct Challenge {
    group: Group,
    digit_bits: u32,
    /// One for each digit sum.
    coefficients: Vec<i64>,
}

impl Challenge {
    /// Draws the coefficients for `count` digit sums. There must be at least one, and so few that
    /// each y fits an `i64`; see [`combination_fits`].
    pub(super) fn draw(
        group: Group,
        digit_bits: u32,
        count: usize,
        random: &mut impl CryptoRng,
    ) -> Self {
        assert!(combination_fits(digit_bits, count as u32), "the plan has chosen the width");
        let others = (1..count).map(|_| random.random::<i64>() >> (64 - COEFFICIENT_BITS));
        Self { group, digit_bits, coefficients: [1].into_iter().chain(others).collect() }
    }

    /// The second worker's scalars y, from those of the first worker, which have `size` bytes each.
    /// All are sent at one length, so the traffic tells nothing of them.
    pub(crate) fn combine(&self, scalars: &[u8], size: usize) -> Piece {
        let (mut magnitudes, tables) = (Magnitudes::new(self.group), self.byte_tables());
        let combined = scalars.chunks_exact(size).map(|scalar| {
            let (negative, magnitude) = magnitudes.of(scalar);
            // The total fits an `i64`, but a partial sum may not, so the additions wrap.
            let mut sum = 0i64;
            for (word, tables) in magnitude.iter().zip(tables.as_chunks::<8>().0) {
                for (byte, table) in word.to_le_bytes().into_iter().zip(tables) {
                    sum = sum.wrapping_add(table[usize::from(byte)]);
                }
            }
            if negative { -sum } else { sum }
        });
        Piece::of_short(self.group.scalar_bytes(), combined)
    }

    /// What each value of each byte of a magnitude adds to y. Booth's digits are linear in the bits, so
    /// y is too, and looking bytes up takes half as long as cutting digits out.
    fn byte_tables(&self) -> Vec<[i64; 256]> {
        let width = self.digit_bits as usize;
        let coefficient = |place: usize| self.coefficients.get(place).copied().unwrap_or(0);
        let weight = |bit: usize| match (bit / width, bit % width) {
            // A digit's top bit has a negative weight in that digit, and carries one into the next.
            (place, top) if top == width - 1 => {
                coefficient(place + 1) - (coefficient(place) << top)
            }
            (place, rank) => coefficient(place) << rank,
        };
        let table = |byte: usize| {
            let mut table = [0; 256];
            for rank in 0..8 {
                let weight = weight(8 * byte + rank);
                (0..1 << rank).for_each(|lower| table[1 << rank | lower] = table[lower] + weight);
            }
            table
        };
        (0..self.group.scalar_bytes()).map(table).collect()
    }

    /// What the second worker must return if this answer is right. An answer that lacks the digit
    /// sums, or whose point is outside the subgroup, cannot pass.
    pub(super) fn predict(&self, answer: &Answer) -> Option<Vec<u8>> {
        let Self { group, coefficients, .. } = self;
        PointCodec::raw(*group).decode(&answer.point, 0, Check::Subgroup).ok()?;
        if answer.digit_sums.len() != coefficients.len() {
            return None;
        }
        let mut terms = Vec::new();
        for (sum, coefficient) in answer.digit_sums.iter().zip(coefficients) {
            let mut point = sum.clone();
            if *coefficient < 0 {
                negate(*group, &mut point);
            }
            let ones = (0..COEFFICIENT_BITS).filter(|bit| coefficient.abs() >> bit & 1 == 1);
            terms.extend(ones.map(|shift| Partial { shift, point: point.clone() }));
        }
        Some(group.combine(terms))
    }
}
