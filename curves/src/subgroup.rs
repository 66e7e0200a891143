//! Membership of the prime-order subgroup, for a curve with `a = 0`, at half the usual cost.
//!
//! The map `phi(x, y) = (beta x, y)` satisfies `phi^2 + phi + 1 = 0`, so the endomorphism
//! `a + b phi` has degree `a^2 - ab + b^2`. Take a lattice vector `(a, b)` for which that is r. The
//! kernel then has r points and contains the group, so it is the group.

use ark_ec::{
    AdditiveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{Field, PrimeField, Zero};
use num_bigint::{BigInt, BigUint, Sign};

use crate::{
    Endomorphism,
    arithmetic::{ArkCurve, BasePrime},
};

/// An endomorphism whose kernel is the group.
pub(crate) struct Annihilator {
    beta: BigUint,
    /// a and b, each as whether it is negative and its magnitude.
    factors: [(bool, BigUint); 2],
}

impl Annihilator {
    pub(crate) fn new(map: Endomorphism, order: &BigUint) -> Option<Self> {
        let [[a, b], [c, d]] = map.basis;
        let candidates = [[&a + &c, &b + &d], [&a - &c, &b - &d], [a, b], [c, d]];
        let exact = |[a, b]: &[BigInt; 2]| (a * a - a * b + b * b).magnitude() == order;
        let additions =
            |[a, b]: &[BigInt; 2]| a.magnitude().count_ones() + b.magnitude().count_ones();
        let factors = candidates.into_iter().filter(exact).min_by_key(additions)?;
        let factors = factors.map(|factor| (factor.sign() == Sign::Minus, factor.into_parts().1));
        Some(Self { beta: map.beta, factors })
    }

    /// Whether a finite point of the curve is in the group.
    pub(crate) fn kills<C: ArkCurve>(&self, point: Affine<C>) -> bool {
        let beta = BasePrime::<C>::from_le_bytes_mod_order(&self.beta.to_bytes_le());
        let image = Affine::new_unchecked(point.x.mul_by_base_prime_field(&beta), point.y);
        let mut sum = Projective::<C>::ZERO;
        for bit in (0..self.factors[0].1.bits().max(self.factors[1].1.bits())).rev() {
            sum.double_in_place();
            for (term, (negative, magnitude)) in [point, image].into_iter().zip(&self.factors) {
                if magnitude.bit(bit) {
                    sum += if *negative { -term } else { term };
                }
            }
        }
        sum.is_zero()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Group, points::Dialect};

    #[test]
    fn every_curve_without_a_fast_check_in_arkworks_has_one_here() {
        let zexe = Group::ALL.iter().filter(|group| group.dialect() == Dialect::Zexe);
        assert_eq!(zexe.filter(|group| group.annihilator().is_some()).count(), 4);
    }
}
