//! Square roots in the field of the coordinates, each reduced to inverse square roots in Fp.
//!
//! Below, the field is `Fp[u] / (u^D - beta)`, and g is the element of [`InverseRoots`]. What comes
//! back for a value that is no square means nothing, so the caller squares every result.

use bucketworks_curves::Group;
use bucketworks_lanes::{
    build, enter,
    field::{
        Field,
        extension::{Elem, Extension},
        prime::Prime,
    },
};
use num_bigint::BigUint;

use crate::{power::Exponent, prime_root::InverseRoots};

/// The constants of one field.
pub(crate) struct SquareRoots<F: Field> {
    prime: InverseRoots,
    beta: F::Elem,
    half: F::Elem,
    /// At degree 2, a square root of `1 / (g beta)`. Neither factor is a square, so it exists.
    twist: F::Elem,
    /// At degree 3, `u^(p - 1)` and its square, by which the Frobenius map multiplies coefficients.
    frobenius: [F::Elem; 2],
    /// `(p + 1) / 2`.
    half_exponent: Exponent,
}

impl<F: Field> SquareRoots<F> {
    pub(crate) fn new(group: Group, field: &Prime<F>) -> Self {
        let (p, nonresidue) = (&group.parameters().modulus, group.parameters().nonresidue);
        let magnitude = BigUint::from(nonresidue.unsigned_abs());
        let beta = if nonresidue < 0 { p - magnitude } else { magnitude };
        let (prime, half) = (InverseRoots::new(p, field), (p + 1u8) >> 1u8);
        let turn = beta.modpow(&(p / 3u8), p);
        Self {
            twist: prime.of(field, &[field.constant(&(&prime.generator * &beta))])[0],
            frobenius: [field.constant(&turn), field.constant(&turn.pow(2))],
            beta: field.constant(&beta),
            half: field.constant(&half),
            half_exponent: Exponent::new(&half),
            prime,
        }
    }

    /// A square root of each value that has one.
    pub(crate) fn of<const D: usize>(
        &self,
        field: &Extension<F, D>,
        values: &[Elem<F, D>],
    ) -> Vec<Elem<F, D>> {
        if const { D == 1 } {
            let values: Vec<_> = values.iter().map(|a| a[0]).collect();
            self.in_prime_field(&field.base, &values).into_iter().map(|root| [root; D]).collect()
        } else if const { D == 2 } {
            let values: Vec<_> = values.iter().map(|a| [a[0], a[D - 1]]).collect();
            let roots = self.in_quadratic_field(&field.base, &values);
            roots.into_iter().map(|root| build!(|k| root[k % 2])).collect()
        } else {
            self.in_cubic_field(field, values)
        }
    }

    fn in_prime_field(&self, f: &Prime<F>, values: &[F::Elem]) -> Vec<F::Elem> {
        values.iter().zip(self.prime.of(f, values)).map(|(a, w)| f.mul(a, &w)).collect()
    }

    /// Let n be a root of the norm `a0^2 - beta a1^2`, and `x = (a0 + n) / 2`. If x is a square
    /// `r^2`, the root is `r + a1 / (2r) u`. Otherwise `x = beta r^2`, and it is `a1 / (2r) + r u`.
    /// One inverse root of x gives both r and `1 / r`, so this takes two powers in all.
    fn in_quadratic_field(&self, f: &Prime<F>, values: &[[F::Elem; 2]]) -> Vec<[F::Elem; 2]> {
        let choose = |mask, a: &F::Elem, b: &F::Elem| enter!(f, f.scale(&f.select(mask, a, b), 1));
        let norm = |[a0, a1]: &[F::Elem; 2]| {
            let (first, second) = (f.mul(a0, a0), f.mul(&f.mul(a1, a1), &self.beta));
            enter!(f, f.scale(&f.sub(&first, &second), 1))
        };
        let norms: Vec<_> = values.iter().map(norm).collect();
        let xs = values.iter().zip(self.in_prime_field(f, &norms)).map(|([a0, _], n)| {
            let x = f.mul(&enter!(f, f.add(a0, &n)), &self.half);
            // x is zero only if n is -a0, and the other root of the norm then makes it a0.
            choose(enter!(f, f.zeros(&x)), a0, &x)
        });
        let xs: Vec<_> = xs.collect();
        let roots = values.iter().zip(&xs).zip(self.prime.of(f, &xs)).map(|(([_, a1], x), w)| {
            let (r, other) = (f.mul(x, &w), f.mul(&f.mul(a1, &w), &self.half));
            let unit = f.mul(&r, &w);
            let is_square = enter!(f, f.zeros(&f.sub(&unit, &f.one)));
            // Where x is no square, `x w^2 = g`: so `x w twist` is r, and `w twist beta` is `1 / r`.
            let twisted_other = f.mul(&f.mul(&other, &self.twist), &self.beta);
            [
                choose(is_square, &r, &twisted_other),
                choose(is_square, &other, &f.mul(&r, &self.twist)),
            ]
        });
        roots.collect()
    }

    /// With `v = a^(p (p + 1) / 2)`, the norm of a is `a v^2`. So `a v` over a root of the norm is
    /// a root of a. The factor p in that power is the Frobenius map, which costs two products.
    fn in_cubic_field<const D: usize>(
        &self,
        field: &Extension<F, D>,
        values: &[Elem<F, D>],
    ) -> Vec<Elem<F, D>> {
        let (f, zero) = (&field.base, [field.base.zero; D]);
        let square =
            |a: &Elem<F, D>, out: &mut Elem<F, D>| enter!(f, field.square_into(a, [], out));
        let multiply = |a: &Elem<F, D>, b: &Elem<F, D>, out: &mut Elem<F, D>| {
            enter!(f, field.mul_into(&build!(|k| *a[k]), b, &zero, out));
        };
        let (mut products, mut norms) = (Vec::new(), Vec::new());
        for (a, mut v) in values.iter().zip(self.half_exponent.raise(values, square, multiply)) {
            for (coefficient, factor) in v[1..].iter_mut().zip(&self.frobenius) {
                *coefficient = f.mul(coefficient, factor);
            }
            let (mut product, mut norm) = (zero, zero);
            multiply(a, &v, &mut product);
            multiply(&product, &v, &mut norm);
            products.push(product);
            norms.push(norm[0]);
        }
        let scaled = products.iter().zip(self.prime.of(f, &norms));
        scaled.map(|(product, w)| product.map(|coefficient| f.mul(&coefficient, &w))).collect()
    }
}
