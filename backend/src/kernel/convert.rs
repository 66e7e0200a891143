//! Checks points and converts them to rows in one pass on the lanes, for bases that serve one MSM.
//!
//! Over Fp a point costs five multiplications: two for the lanes' Montgomery form and three for
//! the curve's equation. The MSM then spends about a hundred on it.

use bucketworks_curves::{Group, PointEncoding};
use bucketworks_lanes::{
    build, enter,
    field::{
        Field,
        extension::{Elem, Extension},
        prime::{Prime, offsets},
    },
    unroll,
    vector::MAX_LANES,
};
use num_bigint::BigUint;

/// Points as a kernel computes on them.
pub(crate) struct ConvertedRows {
    pub(crate) words: Vec<u64>,
    /// Which points are infinity. Their rows must never be used.
    pub(crate) infinite: Vec<bool>,
}

/// The constants that converting one group's points takes.
pub(super) struct Converter<F: Field, const D: usize> {
    /// p in 64-bit words, lowest first.
    modulus: Vec<u64>,
    /// The curve is `y^2 = x^3 + ax + b`.
    a: Elem<F, D>,
    b: Elem<F, D>,
    /// What takes a coefficient of each encoding to the lanes' Montgomery form.
    raw_factor: F::Elem,
    montgomery_factor: F::Elem,
}

impl<F: Field, const D: usize> Converter<F, D> {
    const PAIR: usize = Prime::<F>::PAIR_WORDS;

    pub(super) fn new(group: Group, field: &Extension<F, D>, a: Elem<F, D>) -> Self {
        let (curve, base) = (group.parameters(), &field.base);
        let radix = BigUint::from(1u8) << (F::RADIX.limbs * F::RADIX.bits as usize);
        let half = (&curve.modulus + 1u8) >> 1u8;
        let undo = half.modpow(&(64 * curve.field_words).into(), &curve.modulus);
        let mut converter = Self {
            modulus: curve.modulus.to_u64_digits(),
            a,
            b: [base.zero; D],
            raw_factor: base.constant(&radix),
            montgomery_factor: base.constant(&(radix * undo)),
        };
        // While b is zero, the residue of a point on the curve is the true b.
        let generator = base.import(&group.generator(), D);
        let pairs: [_; D] = build!(|k| base.load(&generator, &[k * Self::PAIR; MAX_LANES]));
        converter.b = converter.residue(field, &pairs.map(|[x, _]| x), &pairs.map(|[_, y]| y));
        converter
    }

    /// The rows of `raw` or `montgomery` points, if each is canonical and on the curve.
    pub(super) fn convert(
        &self,
        field: &Extension<F, D>,
        encoding: PointEncoding,
        points: &[u8],
    ) -> Option<ConvertedRows> {
        let factor = match encoding {
            PointEncoding::Raw => &self.raw_factor,
            PointEncoding::Montgomery => &self.montgomery_factor,
            _ => return None,
        };
        let ConvertedRows { mut words, infinite } = self.cut_into_limbs(points)?;
        let (base, count) = (&field.base, infinite.len());
        let (mut x, mut y) = ([base.zero; D], [base.zero; D]);
        for (index, infinite) in infinite.chunks(F::LANES).enumerate() {
            let offsets = offsets::<F>(index, count, D * Self::PAIR);
            for k in 0..D {
                let words = &mut words[k * Self::PAIR..];
                let pair = base.load(words, &offsets);
                base.mul_into(&pair[0], factor, [], &mut x[k]);
                base.mul_into(&pair[1], factor, [], &mut y[k]);
                base.store([&x[k], &y[k]], words, &offsets);
            }
            let residue = self.residue(field, &x, &y);
            let on_curve = enter!(base, field.zeros(&build!(|k| *residue[k])));
            if infinite.iter().enumerate().any(|(lane, &skip)| !skip && on_curve >> lane & 1 == 0) {
                return None;
            }
        }
        Some(ConvertedRows { words, infinite })
    }

    /// `y^2 - x^3 - ax - b`.
    #[inline(never)]
    fn residue(&self, field: &Extension<F, D>, x: &Elem<F, D>, y: &Elem<F, D>) -> Elem<F, D> {
        let base = &field.base;
        enter!(base, {
            let zero = [base.zero; D];
            let (mut square, mut cubic, mut residue) = (zero, zero, zero);
            field.square_into(x, [], &mut square);
            field.mul_into(&build!(|k| base.add(&square[k], &self.a[k])), x, &zero, &mut cubic);
            field.square_into(y, [&cubic, &self.b], &mut residue);
            residue
        })
    }

    /// Rows of the coefficients as they are given, if each is below the modulus.
    fn cut_into_limbs(&self, points: &[u8]) -> Option<ConvertedRows> {
        let size = self.modulus.len();
        let points = points.as_chunks::<8>().0.chunks_exact(2 * D * size);
        let mut words = vec![0; points.len() * D * Self::PAIR];
        let mut infinite = Vec::with_capacity(points.len());
        for (point, row) in points.zip(words.chunks_exact_mut(D * Self::PAIR)) {
            infinite.push(point.iter().all(|&word| word == [0; 8]));
            for (k, pair) in row.chunks_exact_mut(Self::PAIR).enumerate() {
                let (x, y) = (&point[k * size..][..size], &point[(D + k) * size..][..size]);
                if !self.is_canonical(x) || !self.is_canonical(y) {
                    return None;
                }
                Self::pack(x, y, pair);
            }
        }
        Some(ConvertedRows { words, infinite })
    }

    #[inline(always)]
    fn is_canonical(&self, coefficient: &[[u8; 8]]) -> bool {
        let words = coefficient.iter().map(|&word| u64::from_le_bytes(word));
        words.rev().lt(self.modulus.iter().copied().rev())
    }

    /// Lays a pair out as [`Radix`](bucketworks_lanes::field::Radix) describes.
    #[inline(always)]
    fn pack(x: &[[u8; 8]], y: &[[u8; 8]], pair: &mut [u64]) {
        unroll!(j < F::RADIX.limbs, {
            let (x, y) = (Self::limb(x, j), Self::limb(y, j));
            if Self::PAIR == F::RADIX.limbs {
                pair[j] = x | y << 32;
            } else {
                (pair[2 * j], pair[2 * j + 1]) = (x, y);
            }
        });
    }

    #[inline(always)]
    fn limb(coefficient: &[[u8; 8]], index: usize) -> u64 {
        let from = index * F::RADIX.bits as usize;
        let word = |at: usize| coefficient.get(at).map_or(0, |&word| u64::from_le_bytes(word));
        let both = u128::from(word(from / 64)) | u128::from(word(from / 64 + 1)) << 64;
        (both >> (from % 64)) as u64 & u64::MAX >> (64 - F::RADIX.bits)
    }
}
