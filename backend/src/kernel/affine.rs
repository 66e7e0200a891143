//! Affine additions on a short Weierstrass curve, with one inversion per batch.
//!
//! ```text
//! slope = (y2 - y1) / (x2 - x1)      x3 = slope^2 - x1 - x2      y3 = slope (x1 - x3) - y1
//! ```
//!
//! Over Fp that is five multiplications and a squaring, three of them for the shared inversion.
//! No operand is ever infinity. Lanes with `x1 = x2` get another slope before the division, so a
//! zero denominator never reaches it.

use bucketworks_curves::{Endomorphism, Group};
use bucketworks_lanes::{
    build, enter,
    field::{
        Field,
        extension::{Elem, Extension},
        prime::{Fraction, Prime},
    },
    vector::Mask,
};

use super::{
    Adder, Addition, Kernel, PointRows, RowEndomorphism,
    batch::{Operands, subtractions, sum_offsets},
};

pub(super) struct AffineKernel<F: Field, const D: usize> {
    field: Extension<F, D>,
    a: Elem<F, D>,
    beta: Option<F::Elem>,
}

/// The coordinates that `write` needs of a vector's additions, as `read` has loaded them.
struct Coordinates<F: Field, const D: usize> {
    x1: Elem<F, D>,
    y1: Elem<F, D>,
    x2: Elem<F, D>,
}

struct AffineAdder<'a, F: Field, const D: usize> {
    curve: &'a AffineKernel<F, D>,
    coordinates: Vec<Coordinates<F, D>>,
    slopes: Vec<Fraction<F, D>>,
}

impl<F: Field, const D: usize> AffineKernel<F, D> {
    const WORDS: usize = D * Prime::<F>::PAIR_WORDS;

    pub(super) fn boxed(group: Group) -> Option<Box<dyn Kernel>> {
        let curve = group.parameters();
        let field = Extension::<F, D>::new(&curve.modulus, curve.nonresidue)?;
        assert!(field.base.stores_any_element(), "sums would not fit their rows");
        let a = build!(|k| field.base.constant(&curve.a[k]));
        let beta = Endomorphism::of(group).map(|map| field.base.constant(&map.beta));
        Some(Box::new(Self { field, a, beta }))
    }

    #[inline(always)]
    fn gather(&self, rows: &[&[u64]], x: &mut Elem<F, D>, y: &mut Elem<F, D>) {
        for k in 0..D {
            [x[k], y[k]] = self.field.base.gather(rows, k * Prime::<F>::PAIR_WORDS);
        }
    }

    /// Recomputes a vector's slopes so that the lanes of `same_x` get the tangent's,
    /// `-(3 x^2 + a) / -(y1 + y2)`. Returns those lanes where `y1 + y2` is zero: their sum is
    /// infinity, and their denominator is set to one.
    #[inline(always)]
    fn tangents(
        &self,
        same_x: Mask,
        negate: Mask,
        [x1, y1, x2, y2]: [&Elem<F, D>; 4],
        slope: &mut Fraction<F, D>,
    ) -> Mask {
        let (f, base) = (&self.field, &self.field.base);
        enter!(base, {
            let minus_two_y = f.signed_sub(y2, !negate, y1);
            let opposite = same_x & f.zeros(&minus_two_y);
            if opposite != same_x {
                let mut square = *x1;
                f.square_into(x1, [], &mut square);
                let rise = f.signed_sub(&build!(|k| base.scale(&square[k], 3)), Mask::MAX, &self.a);
                slope.numerators = f.select(same_x, &rise, &f.signed_sub(y2, negate, y1));
                f.rationalise(slope, &f.select(same_x, &minus_two_y, &f.sub(x2, x1)));
            }
            slope.denominator = base.select(opposite, &base.one, &slope.denominator);
            opposite
        })
    }
}

impl<F: Field, const D: usize> Kernel for AffineKernel<F, D> {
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
        Box::new(AffineAdder { curve: self, coordinates: Vec::new(), slopes: Vec::new() })
    }

    fn multiplication_nanos(&self) -> f64 {
        self.field.base.multiplication_nanos()
    }

    fn endomorphism(&self) -> Option<&dyn RowEndomorphism> {
        self.beta.is_some().then_some(self)
    }
}

impl<F: Field, const D: usize> RowEndomorphism for AffineKernel<F, D> {
    fn apply(&self, rows: &mut [u64]) {
        let beta = self.beta.as_ref().expect("only a curve with an endomorphism offers it");
        self.field.base.scale_pairs(rows, beta, None);
    }
}

impl<F: Field, const D: usize> Adder for AffineAdder<'_, F, D> {
    fn lanes(&self) -> usize {
        F::LANES
    }

    fn add(
        &mut self,
        batch: &[Addition],
        sums: &[u32],
        points: &mut PointRows<'_>,
        vanished: &mut Vec<usize>,
    ) {
        let base = &self.curve.field.base;
        let (vectors, zero) = (batch.len() / F::LANES, [base.zero; D]);
        if self.slopes.len() < vectors {
            self.slopes.resize(vectors, base.fraction());
            self.coordinates.resize_with(vectors, || Coordinates { x1: zero, y1: zero, x2: zero });
        }
        enter!(base, self.read(batch, points, vanished));
        base.divide(&mut self.slopes[..vectors]);
        enter!(base, self.write(sums, points));
    }
}

impl<F: Field, const D: usize> AffineAdder<'_, F, D> {
    /// Loads the operands, and sets up each slope as a fraction.
    #[inline(always)]
    fn read(&mut self, batch: &[Addition], points: &PointRows<'_>, vanished: &mut Vec<usize>) {
        let (curve, words) = (self.curve, AffineKernel::<F, D>::WORDS);
        let (f, base) = (&curve.field, &curve.field.base);
        let mut operands = Operands::new(&**base, batch, points, words);
        let mut y2 = [base.zero; D];
        for (index, additions) in batch.chunks_exact(F::LANES).enumerate() {
            let (Coordinates { x1, y1, x2 }, slope) =
                (&mut self.coordinates[index], &mut self.slopes[index]);
            let [left, right] = operands.vector(index, words);
            curve.gather(left, x1, y1);
            curve.gather(right, x2, &mut y2);
            let negate = subtractions(additions);
            slope.numerators = f.signed_sub(&y2, negate, y1);
            f.rationalise(slope, &f.sub(x2, x1));
            // A norm is zero only if its element is.
            let same_x = base.zeros(&slope.denominator);
            if same_x != 0 {
                let opposite = curve.tangents(same_x, negate, [x1, y1, x2, &y2], slope);
                let lanes = (0..F::LANES).filter(|lane| opposite >> lane & 1 == 1);
                vanished.extend(lanes.map(|lane| index * F::LANES + lane));
            }
            base.link(&mut self.slopes[..=index]);
        }
    }

    /// Computes and stores the sums. y3 needs x3, so x3 runs one vector ahead: no multiplication
    /// then waits on the one before it.
    #[inline(always)]
    fn write(&mut self, sums: &[u32], points: &mut PointRows<'_>) {
        let (f, base) = (&self.curve.field, &self.curve.field.base);
        let (vectors, words) = (sums.len() / F::LANES, AffineKernel::<F, D>::WORDS);
        let (mut x3, mut y3) = ([[base.zero; D]; 2], [base.zero; D]);
        for ahead in 0..=vectors {
            points.fetch_upcoming(&**base, words);
            if ahead < vectors {
                let Coordinates { x1, x2, .. } = &self.coordinates[ahead];
                f.square_into(&self.slopes[ahead].quotients, [x1, x2], &mut x3[ahead % 2]);
            }
            let Some(index) = ahead.checked_sub(1) else { continue };
            let (Coordinates { x1, y1, .. }, x3) = (&self.coordinates[index], &x3[index % 2]);
            f.mul_into(&f.sub(x1, x3), &self.slopes[index].quotients, y1, &mut y3);
            let offsets = sum_offsets(&sums[index * F::LANES..][..F::LANES], words);
            for k in 0..D {
                let pool = &mut points.pool[k * Prime::<F>::PAIR_WORDS..];
                base.scatter([&x3[k], &y3[k]], pool, &offsets);
            }
        }
    }
}
