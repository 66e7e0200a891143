//! The coordinate field `Fp[u] / (u^D - nonresidue)`, over any multiplier. D is 1, 2 or 3.

use num_bigint::BigUint;

use super::{
    Field,
    prime::{Fraction, Prime},
};
use crate::{build, enter, vector::Mask};

/// The field of degree D over a prime field.
pub struct Extension<F: Field, const D: usize> {
    /// The prime field.
    pub base: Prime<F>,
    nonresidue: i32,
}

/// Reduced coefficients, lowest first.
pub type Elem<F, const D: usize> = [<F as Field>::Elem; D];
/// Coefficients that are sums or differences.
pub type Lazy<F, const D: usize> = [<F as Field>::Lazy; D];
type Wide<F, const D: usize> = [<F as Field>::Wide; D];

impl<F: Field, const D: usize> Extension<F, D> {
    /// The field in which `u^D` is `nonresidue`, from -32 to 32, if the CPU can run the multiplier.
    pub fn new(modulus: &BigUint, nonresidue: i32) -> Option<Self> {
        // The heaviest sum of products (see [`Field`] for weights) is a signed difference times an
        // element, or a row of `matrix_product`.
        const { assert!(F::HEADROOM >= if D == 1 { 4 } else { 2 * (D - 1) + 3 }) };
        Some(Self { base: Prime::new(modulus, D)?, nonresidue })
    }

    /// As [`Field::sub`].
    #[inline(always)]
    pub fn sub(&self, a: &Elem<F, D>, b: &Elem<F, D>) -> Lazy<F, D> {
        build!(|k| self.base.sub(&a[k], &b[k]))
    }

    /// As [`Field::signed_sub`].
    #[inline(always)]
    pub fn signed_sub(&self, a: &Elem<F, D>, negate: Mask, b: &Elem<F, D>) -> Lazy<F, D> {
        build!(|k| self.base.signed_sub(&a[k], negate, &b[k]))
    }

    /// As [`Field::zeros`].
    #[inline(always)]
    pub fn zeros(&self, a: &Lazy<F, D>) -> Mask {
        let mut mask = Mask::MAX;
        for coefficient in a {
            mask &= self.base.zeros(coefficient);
        }
        mask
    }

    /// As [`Field::select`].
    #[inline(always)]
    pub fn select(&self, mask: Mask, a: &Lazy<F, D>, b: &Lazy<F, D>) -> Lazy<F, D> {
        build!(|k| self.base.select(mask, &a[k], &b[k]))
    }

    /// `a * b - minus`.
    #[inline(always)]
    pub fn mul_into(
        &self,
        a: &Lazy<F, D>,
        b: &Elem<F, D>,
        minus: &Elem<F, D>,
        out: &mut Elem<F, D>,
    ) {
        if const { D == 1 } {
            self.base.mul_into(&a[0], &b[0], [&minus[0]], &mut out[0]);
        } else {
            self.reduce_into(&self.matrix_product(&self.tighten(a), b), [minus], out);
        }
    }

    /// `a^2`, minus up to two elements.
    #[inline(always)]
    pub fn square_into<const K: usize>(
        &self,
        a: &Elem<F, D>,
        minus: [&Elem<F, D>; K],
        out: &mut Elem<F, D>,
    ) {
        let (f, a0, a1) = (&self.base, &a[0], &a[D - 1]);
        if const { D == 1 } {
            f.square_into(a0, minus.map(|term| &term[0]), &mut out[0]);
        } else if const { D == 2 } {
            let mut wide = f.square(a0);
            f.accumulate(&mut wide, &f.product(a1, &self.times(self.nonresidue, a1)));
            f.reduce_into(&wide, minus.map(|term| &term[0]), &mut out[0]);
            f.mul_into(&f.add(a0, a0), a1, minus.map(|term| &term[D - 1]), &mut out[D - 1]);
        } else {
            self.reduce_into(&self.matrix_product(a, a), minus, out);
        }
    }

    #[inline(always)]
    fn reduce_into<const K: usize>(
        &self,
        wide: &Wide<F, D>,
        minus: [&Elem<F, D>; K],
        out: &mut Elem<F, D>,
    ) {
        for k in 0..D {
            self.base.reduce_into(&wide[k], minus.map(|term| &term[k]), &mut out[k]);
        }
    }

    /// Takes a fraction's numerators as one element over `denominator`, and multiplies both with
    /// the adjugate. That leaves a denominator in Fp, where batched inversion costs a third or a
    /// sixth as much.
    #[inline(always)]
    pub fn rationalise(&self, fraction: &mut Fraction<F, D>, denominator: &Lazy<F, D>) {
        if const { D == 1 } {
            fraction.denominator = denominator[0];
        } else {
            let (adjugate, norm) = self.adjugate_and_norm(&self.tighten(denominator));
            let wide = self.matrix_product(&self.tighten(&fraction.numerators), &adjugate);
            #[expect(clippy::needless_range_loop, reason = "k is the power of the generator")]
            for k in 0..D {
                fraction.numerators[k] = *self.base.reduce(&wide[k]);
            }
            fraction.denominator = *norm;
        }
    }

    #[inline(always)]
    fn tighten(&self, a: &Lazy<F, D>) -> Elem<F, D> {
        build!(|k| self.base.scale(&a[k], 1))
    }

    #[inline(always)]
    fn times(&self, factor: i32, a: &F::Elem) -> F::Elem {
        let f = &self.base;
        enter!(
            f,
            match factor < 0 {
                true => f.scale(&f.sub(&f.zero, a), factor.unsigned_abs()),
                false => f.scale(a, factor.unsigned_abs()),
            }
        )
    }

    /// `D (D + 1) / 2` products, as in Karatsuba's method, but with no subtraction of products, so
    /// that each coefficient is reduced once.
    ///
    /// Coefficient `D - 1 - i` is `sum_j m(i + j) a_j`, where `m(k)` is `b_(D-1-k)`, times the
    /// nonresidue if that index wraps. The matrix is symmetric, so rows i and j can share
    /// `m(i + j) (a_i + a_j)`; each row then corrects its own diagonal term. A row weighs
    /// `2 (D - 1) + 3`.
    #[inline(always)]
    fn matrix_product(&self, a: &Elem<F, D>, b: &Elem<F, D>) -> Wide<F, D> {
        let f = &self.base;
        enter!(f, {
            let mut wrapped = *b;
            for k in 1..D {
                wrapped[k] = self.times(self.nonresidue, &b[k]);
            }
            let m = |k: usize| if k < D { &b[D - 1 - k] } else { &wrapped[2 * D - 1 - k] };
            let mut wide: Wide<F, D> = build!(|k| {
                let i = D - 1 - k;
                let mut diagonal = f.sub(m(2 * i), m(i + (i + 1) % D));
                for j in 2..D {
                    diagonal = f.sub(&f.scale(&diagonal, 1), m(i + (i + j) % D));
                }
                f.product(&diagonal, &a[i])
            });
            for i in 0..D {
                for j in 0..i {
                    let shared = f.product(&f.add(&a[i], &a[j]), m(i + j));
                    f.accumulate(&mut wide[D - 1 - i], &shared);
                    f.accumulate(&mut wide[D - 1 - j], &shared);
                }
            }
            wide
        })
    }

    /// The product of the other conjugates of `a`, and of all of them.
    #[inline(always)]
    fn adjugate_and_norm(&self, a: &Elem<F, D>) -> (Elem<F, D>, F::Elem) {
        let (f, beta) = (&self.base, self.nonresidue);
        enter!(f, {
            let (a0, a1, a2) = (&a[0], &a[1 % D], &a[D - 1]);
            let mut adjugate = *a;
            if const { D == 2 } {
                adjugate[D - 1] = self.times(-1, a1);
                return (adjugate, self.dot(f.square(a0), &[(a1, &self.times(-beta, a1))]));
            }
            let (minus_a0, beta_a1, beta_a2) =
                (self.times(-1, a0), self.times(beta, a1), self.times(beta, a2));
            adjugate[0] = self.dot(f.square(a0), &[(a1, &self.times(-beta, a2))]);
            adjugate[1 % D] = self.dot(f.product(a2, &beta_a2), &[(a1, &minus_a0)]);
            adjugate[D - 1] = self.dot(f.square(a1), &[(a2, &minus_a0)]);
            let rest = [(&beta_a2, &adjugate[1 % D]), (&beta_a1, &adjugate[D - 1])];
            (adjugate, self.dot(f.product(a0, &adjugate[0]), &rest))
        })
    }

    /// `first` plus more products, reduced.
    #[inline(always)]
    fn dot(&self, mut first: F::Wide, rest: &[(&F::Elem, &F::Elem)]) -> F::Elem {
        for (a, b) in rest {
            self.base.accumulate(&mut first, &self.base.product(a, b));
        }
        self.base.reduce(&first)
    }
}
