//! The scalars of the last MSM of a Groth16 proof.
//!
//! The polynomials a, b and c are given by their values on the domain, where `a b = c` if the
//! witness is right. So `a b - c` is a multiple of `x^n - 1`, and is found from its values on another
//! coset. Elements are plain integers here, since products would change a Montgomery form.

use num_bigint::BigUint;
use rayon::prelude::*;

use crate::{Coset, Element, Multiplier, Ntt};

/// The tables for the quotients of one domain. Polynomials are their elements laid end to end, and
/// every method panics unless each has one element for each point.
pub struct Quotient {
    domain: Ntt,
    coset: Ntt,
    /// `1 / (x^n - 1)`, which is the same at every point of the coset.
    reciprocal: BigUint,
}

fn elements(bytes: &mut [u8]) -> &mut [Element] {
    bytes.as_chunks_mut().0
}

impl Quotient {
    /// As [`Ntt::new`], for a coset that is not the domain itself.
    pub fn new(coset: &Coset, multiplier: Multiplier) -> Option<Self> {
        let domain = Ntt::new(&Coset { shift: 1u8.into(), ..coset.clone() }, multiplier)?;
        let Coset { modulus, shift, .. } = coset;
        let vanishing = shift.modpow(&coset.size().into(), modulus) + modulus - 1u8;
        let reciprocal = vanishing.modinv(modulus)?;
        Some(Self { domain, coset: Ntt::new(coset, multiplier)?, reciprocal })
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.domain.coset.size()
    }

    /// What snarkjs takes: the values of `a b - c` on the coset, where c is `a b` on the domain.
    /// That is six transforms.
    pub fn numerator(&self, [a, b]: [Vec<u8>; 2]) -> Vec<u8> {
        let (one, mut c) = (1u8.into(), vec![0; a.len()]);
        let factors = [a.as_chunks().0, b.as_chunks().0];
        self.domain.kernel.subtract_from_products(factors, elements(&mut c), &one);
        self.on_coset([a, b, c], &one)
    }

    /// What ark-groth16 takes: the coefficients of `(a b - c) / (x^n - 1)`, lowest first. That is
    /// seven transforms.
    pub fn coefficients(&self, polynomials: [Vec<u8>; 3]) -> Vec<u8> {
        let mut quotient = self.on_coset(polynomials, &self.reciprocal);
        let (mut ordered, quotient) = (vec![0; quotient.len()], elements(&mut quotient));
        self.coset.interpolate(quotient);
        let degrees = elements(&mut ordered).par_iter_mut().enumerate();
        degrees.for_each(|(degree, element)| *element = quotient[self.coset.position(degree)]);
        ordered
    }

    /// The values of `(a b - c) factor` on the coset.
    fn on_coset(&self, mut polynomials: [Vec<u8>; 3], factor: &BigUint) -> Vec<u8> {
        // Taking them at once leaves threads something to do at the end of each pass.
        polynomials.par_iter_mut().for_each(|polynomial| {
            self.domain.interpolate(elements(polynomial));
            self.coset.evaluate(elements(polynomial));
        });
        let [a, b, mut c] = polynomials;
        let factors = [a.as_chunks().0, b.as_chunks().0];
        self.coset.kernel.subtract_from_products(factors, elements(&mut c), factor);
        c
    }
}
