//! A transform of n elements as two passes over a matrix of about `sqrt(n)` rows and columns.
//!
//! With r rows and c columns, the coefficient of degree `i + r j` is in row i and column j, and the
//! value at the point `g w^(c k + l)` is in row k and column l. That value is
//!
//! ```text
//! sum over i of  (w^c)^(i k) * (g w^l)^i * sum over j of  (w^r)^(j l) * (g^r)^j * coefficient(i, j)
//! ```
//!
//! So evaluating is a transform of each row, a geometric progression down each column, and a
//! transform of each column. Interpolating undoes those steps. Each reads and writes the memory twice.

use std::sync::OnceLock;

use bucketworks_lanes::{enter, field::Field, inlined};
use num_bigint::BigUint;
use rayon::prelude::*;

use crate::{
    Coset, Element,
    arithmetic::{Arithmetic, element},
    pass::{Factors, Lines, Pass, reverse_bits},
};

/// The elements that one thread multiplies at a time.
const PIECE_ELEMENTS: usize = 1 << 10;

/// [`Transforms`] on any arithmetic. Every slice has one element for each point.
pub(crate) trait Kernel: Send + Sync {
    fn evaluate(&self, elements: &mut [Element]);
    fn interpolate(&self, elements: &mut [Element]);
    /// Replaces each c with `(a b - c) factor`.
    fn subtract_from_products(&self, ab: [&[Element]; 2], c: &mut [Element], factor: &BigUint);
}

pub(crate) struct Transforms<A: Arithmetic> {
    arithmetic: A,
    coset: Coset,
    /// Building these must not wait on rayon: a thread that did could steal a job that waits here.
    evaluation: OnceLock<[Pass<A>; 2]>,
    interpolation: OnceLock<[Pass<A>; 2]>,
}

impl<A: Arithmetic> Transforms<A> {
    pub(crate) fn boxed(coset: &Coset) -> Option<Box<dyn Kernel>> {
        Some(Box::new(Self {
            arithmetic: A::new(&coset.modulus, coset.shape()[1].ilog2())?,
            coset: coset.clone(),
            evaluation: OnceLock::new(),
            interpolation: OnceLock::new(),
        }))
    }

    fn evaluation(&self) -> [Pass<A>; 2] {
        let (Coset { root, shift, .. }, [rows, columns]) = (&self.coset, self.coset.shape());
        let one = self.montgomery(&1u8.into());
        let ratios = self.progression(self.montgomery(shift), root, columns);
        let between = ratios.iter().map(|ratio| [element(&one), element(ratio)]).collect();
        let before = self.shifts(&self.power(shift, rows), |place| place);
        [
            Pass { before, ..self.pass(Lines::Rows, root) },
            Pass { before: Factors::Progressions(between), ..self.pass(Lines::Columns, root) },
        ]
    }

    fn interpolation(&self) -> [Pass<A>; 2] {
        let (Coset { modulus, root, shift, .. }, [rows, columns]) =
            (&self.coset, self.coset.shape());
        let [root, shift, scale] = [root, shift, &self.coset.size().into()]
            .map(|factor| factor.modinv(modulus).expect("none of these is zero in the field"));
        let firsts = self.progression(self.montgomery(&scale), &shift, rows);
        let ratios = self.progression(self.montgomery(&1u8.into()), &root, rows);
        let between = firsts.iter().zip(&ratios).map(|(first, ratio)| [first, ratio].map(element));
        let before = Factors::Progressions(between.collect());
        let after = self.shifts(&self.power(&shift, rows), |place| reverse_bits(place, columns));
        [self.pass(Lines::Columns, &root), Pass { before, after, ..self.pass(Lines::Rows, &root) }]
    }

    /// A pass with no factors, given the root of the whole transform.
    fn pass(&self, lines: Lines, root: &BigUint) -> Pass<A> {
        let shape @ [rows, columns] = self.coset.shape();
        let (root, half) = match lines {
            Lines::Rows => (self.power(root, rows), columns / 2),
            Lines::Columns => (self.power(root, columns), rows / 2),
        };
        let twiddles = self.twiddles(&root, half, |block| reverse_bits(block, half));
        Pass { lines, shape, before: Factors::One, twiddles, after: Factors::One }
    }

    /// The powers of `ratio` along a row, for a tile that has this column at each place.
    fn shifts(&self, ratio: &BigUint, column: impl Fn(usize) -> usize) -> Factors<A> {
        match *ratio == 1u8.into() {
            true => Factors::One,
            false => Factors::Shared(self.twiddles(ratio, self.coset.shape()[1], column)),
        }
    }

    /// The first `count` powers of `base`, in the order that `exponent` gives.
    fn twiddles(
        &self,
        base: &BigUint,
        count: usize,
        exponent: impl Fn(usize) -> usize,
    ) -> Vec<A::Twiddle> {
        let powers = self.progression(1u8.into(), base, count);
        (0..count).map(|index| self.arithmetic.twiddle(&powers[exponent(index)])).collect()
    }

    fn progression(&self, first: BigUint, ratio: &BigUint, count: usize) -> Vec<BigUint> {
        let next = |term: &BigUint| Some(term * ratio % &self.coset.modulus);
        std::iter::successors(Some(first), next).take(count).collect()
    }

    fn power(&self, base: &BigUint, exponent: usize) -> BigUint {
        base.modpow(&exponent.into(), &self.coset.modulus)
    }

    /// `factor R`.
    fn montgomery(&self, factor: &BigUint) -> BigUint {
        (factor << A::RADIX_BITS) % &self.coset.modulus
    }
}

impl<A: Arithmetic> Kernel for Transforms<A> {
    fn evaluate(&self, elements: &mut [Element]) {
        for pass in self.evaluation.get_or_init(|| self.evaluation()) {
            pass.run(&self.arithmetic, elements);
        }
    }

    fn interpolate(&self, elements: &mut [Element]) {
        for pass in self.interpolation.get_or_init(|| self.interpolation()) {
            pass.run(&self.arithmetic, elements);
        }
    }

    fn subtract_from_products(&self, [a, b]: [&[Element]; 2], c: &mut [Element], factor: &BigUint) {
        let arithmetic = &self.arithmetic;
        // Montgomery's product divides by R, so its factor makes up for that.
        let [for_product, for_c] =
            [&self.montgomery(factor), factor].map(|factor| arithmetic.twiddle(factor));
        let pieces = (a.par_chunks(PIECE_ELEMENTS), b.par_chunks(PIECE_ELEMENTS));
        (pieces, c.par_chunks_mut(PIECE_ELEMENTS)).into_par_iter().for_each(|((a, b), c)| {
            enter!(arithmetic.field(), {
                let factors = a.chunks_exact(A::LANES).zip(b.chunks_exact(A::LANES));
                for ((a, b), c) in factors.zip(c.chunks_exact_mut(A::LANES)) {
                    let product = arithmetic.multiply(
                        &arithmetic.load(inlined!(|lane| &a[lane])),
                        &arithmetic.load(inlined!(|lane| &b[lane])),
                    );
                    let [_, difference] = arithmetic.sum_and_difference(
                        &arithmetic.scale(&product, &for_product),
                        &arithmetic.scale(&arithmetic.load(inlined!(|lane| &c[lane])), &for_c),
                    );
                    arithmetic.store(&difference, inlined!(|lane, new| c[lane] = new));
                }
            });
        });
    }
}
