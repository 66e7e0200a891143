//! Additions in extended twisted Edwards coordinates with `a = -1`, after Botrel and El Housni.
//!
//! A row is the pairs (X, Y) and (T, Z), with `XY = TZ`. Adding a base, whose Z is one, takes
//! seven multiplications and no inversion; adding a sum takes eight. The formulas are those of
//! Hisil, Wong, Carter and Dawson. They hold for points of odd order only, so this kernel never
//! sees bases whose subgroup check was skipped.

use bucketworks_curves::Group;
use bucketworks_lanes::{
    enter,
    field::{
        Field,
        prime::{Fraction, Prime, offsets},
    },
};

use super::{
    Adder, Addition, Kernel, Operand, PointRows,
    batch::{Operands, subtractions, sum_offsets},
};

pub(super) struct EdwardsKernel<F: Field> {
    field: Prime<F>,
    /// The constants of [`bucketworks_curves::Edwards`].
    s: F::Elem,
    t: F::Elem,
    two_d: F::Elem,
}

struct EdwardsAdder<'a, F: Field> {
    curve: &'a EdwardsKernel<F>,
    /// X, Y, T and Z of each vector.
    sums: Vec<[F::Elem; 4]>,
}

impl<F: Field> EdwardsKernel<F> {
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

    /// The factors E, F, G and H of a vector's sums, which are `(EF : GH : EH : FG)`.
    #[inline(always)]
    fn factors(&self, [left, right]: [&[&[u64]]; 2], additions: &[Addition]) -> [F::Lazy; 4] {
        let f = &self.field;
        let ([x1, y1], [t1, z1]) = (f.gather(left, 0), f.gather(left, Self::PAIR));
        let ([x2, y2], [t2, z2]) = (f.gather(right, 0), f.gather(right, Self::PAIR));

        // The negative of a point is (-X, Y, -T, Z).
        let negate = subtractions(additions);
        let (plus1, minus1) = (f.add(&y1, &x1), f.sub(&y1, &x1));
        let (plus, minus) = (f.add(&y2, &x2), f.sub(&y2, &x2));
        let (plus2, minus2) = (f.select(negate, &minus, &plus), f.select(negate, &plus, &minus));
        let t2 = f.signed_sub(&t2, negate, &f.zero);

        let (a, b, c) =
            (f.mul(&minus1, &plus2), f.mul(&plus1, &minus2), f.mul(&t2, &f.add(&z1, &z1)));
        if f.zeros(&f.sub(&b, &a)) == 0 {
            // Save a multiplication if every right operand has Z = 1. Sums in the pool do not,
            // which is quick to test, but a source may also hold sums, so Z itself must be tested
            // too.
            let affine = !additions.iter().any(|addition| addition.right.is(Operand::POOLED))
                && f.zeros(&f.sub(&z2, &f.one)).count_ones() as usize == F::LANES;
            let d = if affine { f.scale(&t1, 2) } else { f.mul(&f.add(&t1, &t1), &z2) };
            return [f.add(&d, &c), f.sub(&b, &a), f.add(&b, &a), f.sub(&d, &c)];
        }
        // That formula fails for equal points. The unified one costs two multiplications more.
        let (a, b) = (f.mul(&minus1, &minus2), f.mul(&plus1, &plus2));
        let (c, d) = (f.mul(&f.mul(&t2, &t1), &self.two_d), f.mul(&f.add(&z1, &z1), &z2));
        [f.sub(&b, &a), f.sub(&d, &c), f.add(&d, &c), f.add(&b, &a)]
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
        enter!(f, {
            for index in 0..fractions.len() {
                let out = &mut fractions[index];
                let [x, y, denominator] = fraction(index);
                let infinite = f.zeros(&denominator);
                out.numerators = [f.select(infinite, &f.zero, &x), f.select(infinite, &f.zero, &y)];
                out.denominator = f.select(infinite, &f.one, &denominator);
                f.link(&mut fractions[..=index]);
            }
        });
        f.divide(&mut fractions);
        fractions
    }
}

impl<F: Field> Kernel for EdwardsKernel<F> {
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
                let mut numerator = f.zero;
                f.mul_into(&above, &x, [&denominator], &mut numerator);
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
        Box::new(EdwardsAdder { curve: self, sums: Vec::new() })
    }

    fn multiplication_nanos(&self) -> f64 {
        self.field.multiplication_nanos()
    }
}

impl<F: Field> Adder for EdwardsAdder<'_, F> {
    fn lanes(&self) -> usize {
        F::LANES
    }

    /// Infinity is the ordinary point (0, 1) here, so no sum vanishes.
    fn add(
        &mut self,
        batch: &[Addition],
        sums: &[u32],
        points: &mut PointRows<'_>,
        _: &mut Vec<usize>,
    ) {
        let (field, words) = (&self.curve.field, EdwardsKernel::<F>::WORDS);
        self.sums.resize(self.sums.len().max(batch.len() / F::LANES), [field.zero; 4]);
        enter!(field, {
            let mut operands = Operands::new(&**field, batch, points, words);
            for (index, (additions, sum)) in
                batch.chunks_exact(F::LANES).zip(&mut self.sums).enumerate()
            {
                let [e, f, g, h] = &self.curve.factors(operands.vector(index, words), additions);
                for (out, (a, b)) in sum.iter_mut().zip([(e, f), (g, h), (e, h), (f, g)]) {
                    field.mul_into(a, b, [], out);
                }
            }
            for (rows, [x, y, t, z]) in sums.chunks_exact(F::LANES).zip(&self.sums) {
                let offsets = sum_offsets(rows, words);
                field.scatter([x, y], &mut points.pool, &offsets);
                field.scatter([t, z], &mut points.pool[EdwardsKernel::<F>::PAIR..], &offsets);
            }
        });
    }
}
