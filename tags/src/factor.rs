//! The secret factor k, in a form that is cheap to multiply by.
//!
//! The factor need not be a small integer: any 2^64 values that differ modulo r will do. Its 64 bits
//! choose the signs in
//!
//! ```text
//! k = b^32 + sum of b^j (±1 ± u), for j from 0 to 31
//! ```
//!
//! | Curve | b | u | A multiplication takes |
//! |---|---|---|---|
//! | With an endomorphism | 2 | Its eigenvalue | 32 doublings and 34 additions |
//! | Without | 4 | 2 | 65 doublings and 34 additions |
//!
//! No digit is zero, so every factor takes the same steps, and their number gives nothing away.
//!
//! **The values differ modulo r.** Sums of distinct powers of two differ as integers if their signs
//! do. That settles the second row, whose values are below 2^65. In the first, two choices differ by
//! `c + d u`, where c and d are below 2^33 and not both zero. Since `u^2 + u + 1 = 0`, that is zero
//! only if r divides `c^2 - c d + d^2`, which is positive and below 2^68.

use std::sync::OnceLock;

use bucketworks_backend::{Lockstep, PointList};
use bucketworks_curves::{Endomorphism, Group, Partial, negate};
use num_bigint::{BigInt, BigUint};

const DIGITS: u32 = 32;

/// Bits `2 j` and `2 j + 1` are set if digit j has a minus before its 1 and before its u.
#[derive(Clone, Copy)]
pub(crate) struct Factor(pub(crate) u64);

/// The number by which the group's endomorphism multiplies, if it has one.
fn eigenvalue(group: Group) -> Option<&'static BigUint> {
    const GROUPS: usize = Group::ALL.len();
    static EIGENVALUES: [OnceLock<Option<BigUint>>; GROUPS] = [const { OnceLock::new() }; GROUPS];
    let derive = || {
        // A vector (c, d) of the basis has `c + d u = 0`.
        let [[c, d], _] = Endomorphism::of(group)?.basis;
        let order = BigInt::from(group.parameters().order.clone());
        let inverse = d.modinv(&order).expect("d is short and not zero");
        Some(((-c * inverse % &order + &order) % order).into_parts().1)
    };
    EIGENVALUES[group as usize].get_or_init(derive).as_ref()
}

/// `2^shift` times a `raw` point or its negative.
pub(crate) fn signed_term(group: Group, point: &[u8], shift: u32, negated: bool) -> Partial {
    let mut point = point.to_vec();
    if negated {
        negate(group, &mut point);
    }
    Partial { shift, point }
}

impl Factor {
    fn signs(self, digit: u32) -> [bool; 2] {
        [0, 1].map(|bit| self.0 >> (2 * digit + bit) & 1 == 1)
    }

    /// The bits of b.
    fn doublings(group: Group) -> u32 {
        if eigenvalue(group).is_some() { 1 } else { 2 }
    }

    /// Terms that add up to k times one `raw` point of the group.
    pub(crate) fn terms(self, group: Group, point: &[u8]) -> Vec<Partial> {
        let (two, doublings) = (BigUint::from(2u8), Self::doublings(group));
        let u = eigenvalue(group).unwrap_or(&two);
        let bits = (0..u.bits()).filter(|&bit| u.bit(bit));
        let image =
            group.combine(bits.map(|bit| signed_term(group, point, bit as u32, false)).collect());
        let mut terms = vec![signed_term(group, point, doublings * DIGITS, false)];
        for digit in 0..DIGITS {
            for (point, negated) in [point, &image].into_iter().zip(self.signs(digit)) {
                terms.push(signed_term(group, point, doublings * digit, negated));
            }
        }
        terms
    }

    /// k times each of many points of the group, by Horner's rule.
    pub(crate) fn multiply(
        self,
        group: Group,
        lockstep: &mut Lockstep<'_>,
        mut points: PointList,
    ) -> PointList {
        let images = lockstep.images(&points).unwrap_or_else(|| {
            let mut doubles = points.clone();
            lockstep.double(&mut doubles);
            doubles
        });
        // Every digit is `1 + u` or `1 - u`, or the negative of one of them.
        let multiples = [false, true].map(|negated| {
            let mut multiple = points.clone();
            lockstep.add(&mut multiple, &images, |index| (index, negated));
            multiple
        });
        for digit in (0..DIGITS).rev() {
            for _ in 0..Self::doublings(group) {
                lockstep.double(&mut points);
            }
            let [first, second] = self.signs(digit);
            let multiple = &multiples[usize::from(first != second)];
            lockstep.add(&mut points, multiple, |index| (index, first));
        }
        points
    }
}
