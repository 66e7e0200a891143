//! Affine additions on a short Weierstrass curve, with one inversion per batch.
//!
//! ```text
//! slope = (y2 - y1) / (x2 - x1)      x3 = slope^2 - x1 - x2      y3 = slope (x1 - x3) - y1
//! ```
//!
//! Over Fp that is five multiplications and a squaring, three of them for the shared inversion.
//! No operand is ever infinity. Lanes with `x1 = x2` get another slope before the division, so a
//! zero denominator never reaches it.

use bucketworks_curves::Group;

use super::{Adder, Addition, Endomorphism, Kernel, Lanes, Points, prefetch};
use crate::{
    field::{
        Field, Rows, build,
        extension::{Elem, Extension, Lazy},
        prime::{Fraction, Prime},
    },
    vector::Mask,
};

pub(super) struct Affine<F: Field, const D: usize> {
    field: Extension<F, D>,
    a: Elem<F, D>,
    beta: Option<F::Elem>,
}

/// What the second half of a vector's additions needs from the first.
struct Operands<F: Field, const D: usize> {
    x1: Elem<F, D>,
    y1: Elem<F, D>,
    x2: Elem<F, D>,
}

struct Scratch<'a, F: Field, const D: usize> {
    curve: &'a Affine<F, D>,
    operands: Vec<Operands<F, D>>,
    slopes: Vec<Fraction<F, D>>,
}

impl<F: Field, const D: usize> Affine<F, D> {
    const WORDS: usize = D * Prime::<F>::PAIR_WORDS;

    pub(super) fn boxed(group: Group) -> Option<Box<dyn Kernel>> {
        let field = Extension::<F, D>::new(group.parameters())?;
        let a = build(|k| field.base.constant(&group.parameters().a[k]));
        let beta = group.endomorphism().map(|map| field.base.constant(&map.beta));
        Some(Box::new(Self { field, a, beta }))
    }

    #[inline(always)]
    fn gather(&self, rows: &Rows<'_>, x: &mut Elem<F, D>, y: &mut Elem<F, D>) {
        for k in 0..D {
            [x[k], y[k]] = self.field.base.gather(rows, k * Prime::<F>::PAIR_WORDS);
        }
    }

    /// Gives the lanes of `same_x` the tangent's slope, `-(3 x^2 + a) / -(y1 + y2)`. Returns those
    /// of them where `y1 + y2` is zero, whose sum is infinity and whose denominator becomes one.
    #[inline(always)]
    fn tangents(
        &self,
        same_x: Mask,
        x: &Elem<F, D>,
        minus_two_y: &Lazy<F, D>,
        [rise, run]: [&mut Lazy<F, D>; 2],
    ) -> Mask {
        let (f, base) = (&self.field, &self.field.base);
        base.enter(
            #[inline(always)]
            || {
                let opposite = same_x & f.zeros(minus_two_y);
                if opposite != same_x {
                    let square = f.square(x);
                    let triple = build(
                        #[inline(always)]
                        |k| base.scale(&base.reduce(&square[k]), 3),
                    );
                    *rise = f.select(same_x, &f.signed_sub(&triple, Mask::MAX, &self.a), rise);
                    *run = f.select(same_x, minus_two_y, run);
                }
                run[0] = base.select(opposite, &base.one, &run[0]);
                opposite
            },
        )
    }
}

impl<F: Field, const D: usize> Kernel for Affine<F, D> {
    fn point_words(&self) -> usize {
        Self::WORDS
    }

    fn import(&self, raw: &[u8]) -> Vec<u64> {
        self.field.base.import(raw, D)
    }

    fn export(&self, rows: Vec<u64>) -> Vec<u8> {
        self.field.base.export(rows, D)
    }

    fn adder(&self) -> Box<dyn Adder + '_> {
        Box::new(Scratch { curve: self, operands: Vec::new(), slopes: Vec::new() })
    }

    fn multiplication_nanos(&self) -> f64 {
        self.field.base.multiplication_nanos()
    }

    fn endomorphism(&self) -> Option<&dyn Endomorphism> {
        self.beta.is_some().then_some(self)
    }
}

impl<F: Field, const D: usize> Endomorphism for Affine<F, D> {
    fn apply(&self, rows: &mut [u64]) {
        let beta = self.beta.as_ref().expect("only a curve with an endomorphism offers it");
        self.field.base.scale_pairs(rows, beta, None);
    }
}

impl<F: Field, const D: usize> Adder for Scratch<'_, F, D> {
    fn add(&mut self, batch: &[Addition], points: &mut Points<'_>, vanished: &mut Vec<usize>) {
        let (curve, words) = (self.curve, Affine::<F, D>::WORDS);
        let (f, base) = (&curve.field, &curve.field.base);
        let (vectors, zero) = (batch.len().div_ceil(F::LANES), [base.zero; D]);
        if self.slopes.len() < vectors {
            self.slopes.resize(vectors, base.fraction());
            self.operands.resize_with(vectors, || Operands { x1: zero, y1: zero, x2: zero });
        }
        let (operands, slopes) = (&mut self.operands[..vectors], &mut self.slopes[..vectors]);

        base.enter(
            #[inline(always)]
            || {
                let mut y2 = zero;
                for (index, additions) in batch.chunks(F::LANES).enumerate() {
                    prefetch(&**base, batch, index, points, Affine::<F, D>::WORDS);
                    let (lanes, Operands { x1, y1, x2 }) = (Lanes(additions), &mut operands[index]);
                    curve.gather(
                        &lanes.rows::<F>(points, Affine::<F, D>::WORDS, |addition| addition.left),
                        x1,
                        y1,
                    );
                    curve.gather(
                        &lanes.rows::<F>(points, Affine::<F, D>::WORDS, |addition| addition.right),
                        x2,
                        &mut y2,
                    );
                    let negate = lanes.subtractions::<F>();
                    let (mut rise, mut run) = (f.signed_sub(&y2, negate, y1), f.sub(x2, x1));
                    let same_x = f.zeros(&run);
                    if same_x != 0 {
                        let minus_two_y = f.signed_sub(&y2, !negate, y1);
                        let opposite =
                            curve.tangents(same_x, x1, &minus_two_y, [&mut rise, &mut run]);
                        let lanes = (0..additions.len()).filter(|lane| opposite >> lane & 1 == 1);
                        vanished.extend(lanes.map(|lane| index * F::LANES + lane));
                    }
                    f.rationalise(&rise, &run, &mut slopes[index]);
                }
            },
        );

        base.divide(slopes);

        base.enter(
            #[inline(always)]
            || {
                for (index, additions) in batch.chunks(F::LANES).enumerate() {
                    let (Operands { x1, y1, x2 }, slope) =
                        (&operands[index], &slopes[index].quotients);
                    let x3 = f.reduce_sub(&f.square(slope), [x1, x2]);
                    let y3 = f.reduce_sub(&f.product(&f.sub(x1, &x3), slope), [y1]);
                    for k in 0..D {
                        let offsets = Lanes(additions).offsets(words, k * Prime::<F>::PAIR_WORDS);
                        base.scatter([&x3[k], &y3[k]], &mut points.pool, &offsets);
                    }
                }
            },
        );
    }
}
