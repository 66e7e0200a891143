//! Additions in extended twisted Edwards coordinates with `a = -1`, after Botrel and El Housni.
//!
//! A row is the pairs (X, Y) and (T, Z), with `XY = TZ`. Adding a base, whose Z is one, takes
//! seven multiplications and no inversion; adding a sum takes eight. The formulas are those of
//! Hisil, Wong, Carter and Dawson. They hold for points of odd order only, so this kernel never
//! sees bases whose subgroup check was skipped.

use bucketworks_curves::Group;

use super::{Adder, Addition, Kernel, Lanes, Operand, Points, prefetch};
use crate::field::{
    Field,
    prime::{Fraction, Prime, offsets},
};

pub(super) struct Edwards<F: Field> {
    field: Prime<F>,
    /// The constants of [`bucketworks_curves::Edwards`].
    s: F::Elem,
    t: F::Elem,
    two_d: F::Elem,
}

impl<F: Field> Edwards<F> {
    const PAIR: usize = Prime::<F>::PAIR_WORDS;
    const WORDS: usize = 2 * Self::PAIR;

    pub(super) fn boxed(
        group: Group,
        form: &bucketworks_curves::Edwards,
    ) -> Option<Box<dyn Kernel>> {
        // The formulas multiply differences by differences.
        const { assert!(F::HEADROOM >= 16) };
        let field = Prime::<F>::new(&group.parameters().modulus, 1)?;
        let [s, t, two_d] = [&form.s, &form.t, &(&form.d * 2u8)].map(|value| field.constant(value));
        Some(Box::new(Self { field, s, t, two_d }))
    }

    /// Divides two numerators by a denominator for each vector of `count` rows. A zero denominator
    /// marks infinity, and gives zeros.
    fn divide(
        &self,
        count: usize,
        fraction: impl Fn(usize) -> [F::Elem; 3],
    ) -> Vec<Fraction<F, 2>> {
        let f = &self.field;
        let mut fractions = vec![f.fraction(); count.div_ceil(F::LANES)];
        f.enter(
            #[inline(always)]
            || {
                for (index, out) in fractions.iter_mut().enumerate() {
                    let [x, y, denominator] = fraction(index);
                    let infinite = f.zeros(&denominator);
                    out.numerators =
                        [f.select(infinite, &f.zero, &x), f.select(infinite, &f.zero, &y)];
                    out.denominator = f.select(infinite, &f.one, &denominator);
                }
            },
        );
        f.divide(&mut fractions);
        fractions
    }
}

impl<F: Field> Kernel for Edwards<F> {
    fn point_words(&self) -> usize {
        Self::WORDS
    }

    fn import(&self, raw: &[u8]) -> Vec<u64> {
        let (f, affine) = (&self.field, self.field.import(raw, 1));
        let count = affine.len() / Self::PAIR;
        let fractions = self.divide(
            count,
            #[inline(always)]
            |index| {
                let [x, y] = f.load(&affine, &offsets::<F>(index, count, Self::PAIR));
                let shifted = f.add(&x, &f.one);
                let u = f.mul(&shifted, &self.s);
                let (above, below) = (f.add(&u, &f.one), f.sub(&u, &f.one));
                [f.mul(&above, &f.mul(&shifted, &self.t)), f.mul(&below, &y), f.mul(&above, &y)]
            },
        );
        let mut rows = vec![0; count * Self::WORDS];
        for (index, Fraction { quotients: [x, y], .. }) in fractions.iter().enumerate() {
            let offsets = offsets::<F>(index, count, Self::WORDS);
            f.store([x, y], &mut rows, &offsets);
            f.store([&f.mul(x, y), &f.one], &mut rows[Self::PAIR..], &offsets);
        }
        rows
    }

    /// With `u = (Z + Y) / (Z - Y)`, x is `u / s - 1` and y is `t u Z / (s X)`.
    fn export(&self, rows: Vec<u64>) -> Vec<u8> {
        let (f, count) = (&self.field, rows.len() / Self::WORDS);
        let fractions = self.divide(
            count,
            #[inline(always)]
            |index| {
                let offsets = offsets::<F>(index, count, Self::WORDS);
                let ([x, y], [_, z]) =
                    (f.load(&rows, &offsets), f.load(&rows[Self::PAIR..], &offsets));
                let (above, denominator) =
                    (f.add(&z, &y), f.mul(&f.sub(&z, &y), &f.mul(&x, &self.s)));
                let numerator = f.reduce_sub(&f.product(&above, &x), [&denominator]);
                [numerator, f.mul(&above, &f.mul(&z, &self.t)), denominator]
            },
        );
        let mut affine = vec![0; count * Self::PAIR];
        for (index, Fraction { quotients: [x, y], .. }) in fractions.iter().enumerate() {
            f.store([x, y], &mut affine, &offsets::<F>(index, count, Self::PAIR));
        }
        f.export(affine, 1)
    }

    fn adder(&self) -> Box<dyn Adder + '_> {
        Box::new(self)
    }

    fn multiplication_nanos(&self) -> f64 {
        self.field.multiplication_nanos()
    }
}

impl<F: Field> Adder for &Edwards<F> {
    /// Infinity is the ordinary point (0, 1) here, so no sum vanishes.
    fn add(&mut self, batch: &[Addition], points: &mut Points<'_>, _: &mut Vec<usize>) {
        let field = &self.field;
        field.enter(
            #[inline(always)]
            || {
                let (pair, words) = (Edwards::<F>::PAIR, Edwards::<F>::WORDS);
                for (index, additions) in batch.chunks(F::LANES).enumerate() {
                    prefetch(&**field, batch, index, points, words);
                    let lanes = Lanes(additions);
                    let left = lanes.rows::<F>(points, words, |addition| addition.left);
                    let right = lanes.rows::<F>(points, words, |addition| addition.right);
                    let ([x1, y1], [t1, z1]) = (field.gather(&left, 0), field.gather(&left, pair));
                    let ([x2, y2], [t2, z2]) =
                        (field.gather(&right, 0), field.gather(&right, pair));

                    // The negative of a point is (-X, Y, -T, Z).
                    let negate = lanes.subtractions::<F>();
                    let (sum1, difference1) = (field.add(&y1, &x1), field.sub(&y1, &x1));
                    let (sum2, difference2) = (field.add(&y2, &x2), field.sub(&y2, &x2));
                    let (sum2, difference2) = (
                        field.select(negate, &difference2, &sum2),
                        field.select(negate, &sum2, &difference2),
                    );
                    let t2 = field.signed_sub(&t2, negate, &field.zero);

                    let (a, b) = (field.mul(&difference1, &sum2), field.mul(&sum1, &difference2));
                    let c = field.mul(&t2, &field.add(&z1, &z1));
                    let d =
                        match additions.iter().any(|addition| addition.right.is(Operand::POOLED)) {
                            true => field.mul(&field.add(&t1, &t1), &z2),
                            false => field.scale(&t1, 2),
                        };
                    let [mut e, mut f, mut g, mut h] = [
                        field.add(&d, &c),
                        field.sub(&b, &a),
                        field.add(&b, &a),
                        field.sub(&d, &c),
                    ];

                    // That formula fails for equal points. Only then does the unified one run.
                    if field.zeros(&f) != 0 {
                        let (a, b) =
                            (field.mul(&difference1, &difference2), field.mul(&sum1, &sum2));
                        let c = field.mul(&field.mul(&t2, &t1), &self.two_d);
                        let d = field.scale(&field.mul(&z1, &z2), 2);
                        [e, f, g, h] = [
                            field.sub(&b, &a),
                            field.sub(&d, &c),
                            field.add(&d, &c),
                            field.add(&b, &a),
                        ];
                    }
                    let offsets = lanes.offsets(words, 0);
                    field.scatter(
                        [&field.mul(&e, &f), &field.mul(&g, &h)],
                        &mut points.pool,
                        &offsets,
                    );
                    field.scatter(
                        [&field.mul(&e, &h), &field.mul(&f, &g)],
                        &mut points.pool[pair..],
                        &offsets,
                    );
                }
            },
        );
    }
}
