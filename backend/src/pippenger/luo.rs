//! Luo's digits, which need fewer buckets when small multiples of the bases are at hand.
//!
//! With `q = 2^bits`, a digit t from 0 to q is written as `m b`, or as `q - m b` with a carry,
//! where m is one of the table's multipliers. The *weight* b names the bucket, and each of Luo's
//! constructions allows only a subset of weights, its *bucket set*. Unlike with Booth's digits, the
//! carries depend on each other, so a block is recoded for all its places at once.

use std::sync::OnceLock;

use super::windows::MAX_WINDOW_BITS;
use crate::{Multipliers, kernel::Operand};

/// A weight b, the position of m among the multipliers, and whether the digit is `q - m b`.
#[derive(Clone, Copy, Default)]
pub(super) struct Digit(u32);

impl Digit {
    fn new(weight: u32, multiplier: usize, carry: bool) -> Self {
        Self(weight | (multiplier as u32) << 24 | (u32::from(carry) * Operand::NEGATED))
    }

    #[inline(always)]
    pub(super) fn weight(self) -> u32 {
        self.0 & 0xff_ffff
    }

    #[inline(always)]
    pub(super) fn multiplier(self) -> u32 {
        self.0 >> 24 & 3
    }

    /// [`Operand::NEGATED`] if it carries, and else zero.
    #[inline(always)]
    pub(super) fn sign(self) -> u32 {
        self.0 & Operand::NEGATED
    }

    /// `t = m b`, for the top digit, which cannot carry. The weights that this adds to the bucket
    /// set thus follow from the scalars' real bound, be it the order or a range of bits.
    pub(super) fn without_carry(multipliers: Multipliers, t: u32) -> Self {
        let primes = &multipliers.values()[1..];
        match primes
            .iter()
            .position(|&prime| t.is_multiple_of(prime))
            .filter(|_| !is_root(primes, t))
        {
            Some(position) => Self::new(t / primes[position], position + 1, false),
            None => Self::new(t, 0, false),
        }
    }
}

/// Whether t is a *root*: these primes divide it an even number of times in all. Every other number
/// is one of the primes times a root.
fn is_root(primes: &[u32], mut t: u32) -> bool {
    let mut even = true;
    for &prime in primes {
        while t != 0 && t.is_multiple_of(prime) {
            (t, even) = (t / prime, !even);
        }
    }
    even
}

/// Which weights from 0 to `q / 2` are in the bucket set.
fn bucket_set(multipliers: Multipliers, bits: u32) -> Vec<bool> {
    let (q, primes) = (1 << bits, &multipliers.values()[1..]);
    let mut set: Vec<bool> = (0..=q / 2).map(|b| is_root(primes, b as u32)).collect();
    match multipliers {
        // The refinements below are for wide windows. The roots alone cover every digit.
        _ if bits < 10 => {}
        Multipliers::One | Multipliers::OneTwo => {}
        // Construction I. Luo's thesis tests whether b was in the set at the start, and so can
        // remove a weight that an earlier removal relied on. This tests the current set.
        Multipliers::OneTwoThree => {
            for (m, weights) in [(2, q / 4..q / 2), (3, q / 6..q / 4)] {
                for b in weights.filter(|b| q - m * b <= q / 2) {
                    set[q - m * b] &= !set[b];
                }
            }
        }
        // Construction III.
        Multipliers::OneThree => {
            for (b, member) in set.iter_mut().enumerate().skip(q.div_ceil(12)) {
                *member = b <= q / 4 || (b + q).is_multiple_of(3);
            }
        }
    }
    set
}

/// The decomposition of every t from 0 to `2^bits`, without a carry where there is one. Each is
/// built at its first use, and takes `2^(bits + 2)` bytes.
pub(super) fn digits(multipliers: Multipliers, bits: u32) -> &'static [Digit] {
    type Widths = [OnceLock<Vec<Digit>>; MAX_WINDOW_BITS as usize + 1];
    static TABLES: [Widths; 4] = [const { [const { OnceLock::new() }; _] }; _];
    TABLES[multipliers as usize][bits as usize].get_or_init(|| {
        let (q, set) = (1 << bits, bucket_set(multipliers, bits));
        let mut digits = vec![Digit::default(); q + 1];
        for carry in [true, false] {
            for (position, &m) in multipliers.values().iter().enumerate().rev() {
                for b in (0..=(q / 2).min(q / m as usize)).filter(|&b| set[b]) {
                    let t = if carry { q - m as usize * b } else { m as usize * b };
                    digits[t] = Digit::new(b as u32, position, carry);
                }
            }
        }
        digits
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Group;

    const CONSTRUCTIONS: [Multipliers; 3] =
        [Multipliers::OneTwoThree, Multipliers::OneTwo, Multipliers::OneThree];

    fn product(multipliers: Multipliers, digit: Digit) -> u32 {
        multipliers.values()[digit.multiplier() as usize] * digit.weight()
    }

    /// The largest top digit of a scalar, with a carry into it.
    fn top(group: Group, bits: u32) -> u32 {
        let shift = (group.scalar_bits() - 1) / bits * bits;
        u32::try_from(&group.parameters().order >> shift).unwrap() + 1
    }

    #[test]
    fn bucket_sets_match_table_5_1_of_the_thesis() {
        let sizes = (10..=20).map(|bits| {
            let m = Multipliers::OneTwoThree;
            let tops = (0..=top(Group::Bls12_381G1, bits)).map(|t| Digit::without_carry(m, t));
            let all = digits(m, bits).iter().copied().chain(tops);
            all.map(Digit::weight).collect::<BTreeSet<_>>().len()
        });
        let thesis = [218, 427, 857, 1725, 3417, 17312, 18343, 69249, 54618, 109244, 220931];
        assert_eq!(sizes.collect::<Vec<_>>(), thesis);
    }

    #[test]
    fn every_digit_of_every_group_decomposes() {
        for m in CONSTRUCTIONS {
            for bits in 1..=MAX_WINDOW_BITS {
                for (t, &digit) in (0..).zip(digits(m, bits)) {
                    let value = if digit.sign() == 0 { t } else { (1 << bits) - t };
                    assert_eq!(product(m, digit), value, "{m}, {bits} bits, digit {t}");
                    assert!(digit.weight() <= 1 << (bits - 1));
                }
            }
            let tops = Group::ALL
                .iter()
                .flat_map(|&group| (1..=MAX_WINDOW_BITS).map(move |bits| top(group, bits)));
            for t in 0..=tops.max().unwrap() {
                let digit = Digit::without_carry(m, t);
                assert_eq!((product(m, digit), digit.sign()), (t, 0));
            }
        }
    }

    #[test]
    fn the_cost_model_knows_the_sizes_of_the_sets() {
        for m in CONSTRUCTIONS {
            let size = bucket_set(m, 16).into_iter().filter(|&member| member).count();
            assert!((size as f32 / 32768.0 - m.density()).abs() < 0.005, "{m}: {size}");
        }
    }
}
