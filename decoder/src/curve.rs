//! The curve's equation on the lanes: checking it, and solving it for y.
//!
//! Over Fp a check costs five multiplications: two for the lanes' Montgomery form and three for
//! the equation. An MSM spends about a hundred on each point, and a square root several hundred.

use std::sync::OnceLock;

use bucketworks_curves::{Group, PointEncoding};
use bucketworks_lanes::{
    build, enter,
    field::{
        Field,
        extension::{Elem, Extension},
        prime::{Prime, offsets},
    },
    vector::{MAX_LANES, Mask},
};
use num_bigint::BigUint;

use crate::root::SquareRoots;

/// Points in the form that the SIMD code computes on: one row of words each, laid out as by
/// `Prime::import`.
pub struct Rows {
    /// One row for each point.
    pub words: Vec<u64>,
    /// Which points are infinity. Their rows are zeros, and must never be added.
    pub infinite: Vec<bool>,
}

/// A [`Curve`] of any size and multiplier.
pub(crate) trait LaneCurve: Send + Sync {
    /// The rows of `raw` or `montgomery` points, if each is canonical and on the curve.
    fn rows(&self, encoding: PointEncoding, points: &[u8]) -> Option<Rows>;
    /// Takes `raw` points whose y is still zero, and returns their rows with one of the two
    /// possible y. Returns `None` unless every x is canonical and belongs to a point, or is marked
    /// `infinite`.
    fn solve_for_y(&self, points: &[u8], infinite: &[bool]) -> Option<Vec<u64>>;
    /// Converts rows to `raw` points.
    fn export(&self, rows: Vec<u64>) -> Vec<u8>;
}

/// How many vectors have their square roots taken together. Each squaring waits for the one before,
/// so the other vectors fill its latency. This many still fit the first-level cache.
const BLOCK_VECTORS: usize = 4;

/// `y^2 = x^3 + ax + b`, over the field of degree D.
pub(crate) struct Curve<F: Field, const D: usize> {
    group: Group,
    field: Extension<F, D>,
    /// p in 64-bit words, lowest first.
    modulus: Vec<u64>,
    a: Elem<F, D>,
    minus_b: Elem<F, D>,
    /// The factors that take a coefficient from the `raw` and from the `montgomery` encoding to the
    /// lanes' Montgomery form.
    raw_factor: F::Elem,
    montgomery_factor: F::Elem,
    /// Built at first use: its tables take milliseconds, and only compressed points need them.
    roots: OnceLock<SquareRoots<F>>,
}

impl<F: Field, const D: usize> Curve<F, D> {
    const PAIR: usize = Prime::<F>::PAIR_WORDS;

    pub(crate) fn boxed(group: Group) -> Option<Box<dyn LaneCurve>> {
        let curve = group.parameters();
        let field = Extension::<F, D>::new(&curve.modulus, curve.nonresidue)?;
        let radix = BigUint::from(1u8) << (F::RADIX.limbs * F::RADIX.bits as usize);
        let half = (&curve.modulus + 1u8) >> 1u8;
        let undo = half.modpow(&(64 * curve.field_words).into(), &curve.modulus);
        Some(Box::new(Self {
            group,
            modulus: curve.modulus.to_u64_digits(),
            a: build!(|k| field.base.constant(&curve.a[k])),
            minus_b: build!(|k| field.base.constant(&(&curve.modulus - &curve.b[k]))),
            raw_factor: field.base.constant(&radix),
            montgomery_factor: field.base.constant(&(radix * undo)),
            roots: OnceLock::new(),
            field,
        }))
    }

    /// Rows of the coefficients as they are given, if each is below the modulus.
    fn cut_into_limbs(&self, points: &[u8]) -> Option<Vec<u64>> {
        let is_canonical = |coefficient: &[[u8; 8]]| {
            let words = coefficient.iter().map(|&word| u64::from_le_bytes(word));
            words.rev().lt(self.modulus.iter().copied().rev())
        };
        let canonical = points.as_chunks().0.chunks_exact(self.modulus.len()).all(is_canonical);
        canonical.then(|| self.field.base.cut_into_limbs(points, D))
    }

    /// The x and the y of a vector of such rows, times `factor`.
    fn load(
        &self,
        words: &[u64],
        offsets: &[usize; MAX_LANES],
        factor: &F::Elem,
    ) -> [Elem<F, D>; 2] {
        let base = &self.field.base;
        let (mut x, mut y) = ([base.zero; D], [base.zero; D]);
        for k in 0..D {
            let pair = base.load(&words[k * Self::PAIR..], offsets);
            base.mul_into(&pair[0], factor, [], &mut x[k]);
            base.mul_into(&pair[1], factor, [], &mut y[k]);
        }
        [x, y]
    }

    fn store(&self, [x, y]: [&Elem<F, D>; 2], words: &mut [u64], offsets: &[usize; MAX_LANES]) {
        for k in 0..D {
            self.field.base.store([&x[k], &y[k]], &mut words[k * Self::PAIR..], offsets);
        }
    }

    /// `x^3 + ax + b`.
    fn cubic(&self, x: &Elem<F, D>) -> Elem<F, D> {
        let (field, base) = (&self.field, &self.field.base);
        enter!(base, {
            let (mut square, mut cubic) = (*x, *x);
            field.square_into(x, [], &mut square);
            let factor = build!(|k| base.add(&square[k], &self.a[k]));
            field.mul_into(&factor, x, &self.minus_b, &mut cubic);
            cubic
        })
    }

    /// Whether `y^2` is `cubic` in every lane that is not marked `infinite`. Lanes past the end of
    /// the marks repeat the last point.
    fn is_root(&self, y: &Elem<F, D>, cubic: &Elem<F, D>, infinite: &[bool]) -> bool {
        let field = &self.field;
        let equal: Mask = enter!(field.base, {
            let mut square = *y;
            field.square_into(y, [], &mut square);
            field.zeros(&field.sub(&square, cubic))
        });
        infinite.iter().enumerate().all(|(lane, &infinite)| infinite || equal >> lane & 1 == 1)
    }
}

impl<F: Field, const D: usize> LaneCurve for Curve<F, D> {
    fn rows(&self, encoding: PointEncoding, points: &[u8]) -> Option<Rows> {
        let factor = match encoding {
            PointEncoding::Raw => &self.raw_factor,
            PointEncoding::Montgomery => &self.montgomery_factor,
            _ => return None,
        };
        let mut words = self.cut_into_limbs(points)?;
        let rows = words.chunks_exact(D * Self::PAIR);
        let infinite: Vec<bool> = rows.map(|row| row.iter().all(|&word| word == 0)).collect();
        for (index, marks) in infinite.chunks(F::LANES).enumerate() {
            let offsets = offsets::<F>(index, infinite.len(), D * Self::PAIR);
            let [x, y] = self.load(&words, &offsets, factor);
            if !self.is_root(&y, &self.cubic(&x), marks) {
                return None;
            }
            self.store([&x, &y], &mut words, &offsets);
        }
        Some(Rows { words, infinite })
    }

    fn solve_for_y(&self, points: &[u8], infinite: &[bool]) -> Option<Vec<u64>> {
        let roots = self.roots.get_or_init(|| SquareRoots::new(self.group, &self.field.base));
        let mut words = self.cut_into_limbs(points)?;
        for (block, marks) in infinite.chunks(BLOCK_VECTORS * F::LANES).enumerate() {
            let vectors = (block * BLOCK_VECTORS..).take(marks.len().div_ceil(F::LANES));
            let places: Vec<_> =
                vectors.map(|index| offsets::<F>(index, infinite.len(), D * Self::PAIR)).collect();
            let xs: Vec<_> =
                places.iter().map(|place| self.load(&words, place, &self.raw_factor)[0]).collect();
            let cubics: Vec<_> = xs.iter().map(|x| self.cubic(x)).collect();
            let ys = roots.of(&self.field, &cubics);
            for (index, marks) in marks.chunks(F::LANES).enumerate() {
                if !self.is_root(&ys[index], &cubics[index], marks) {
                    return None;
                }
                self.store([&xs[index], &ys[index]], &mut words, &places[index]);
            }
        }
        Some(words)
    }

    fn export(&self, rows: Vec<u64>) -> Vec<u8> {
        self.field.base.export(rows, D)
    }
}
