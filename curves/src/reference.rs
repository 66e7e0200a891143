//! Seeded inputs and the answers that arkworks gives for them. No engine code is involved.
//!
//! Points are `raw` and scalars are `le`, laid end to end.

use std::ops::Range;

use ark_ec::{
    AdditiveGroup, CurveGroup, VariableBaseMSM,
    scalar_mul::double_and_add_affine,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{Field, PrimeField, UniformRand, Zero};
use ark_std::rand::{SeedableRng, rngs::StdRng};
use num_bigint::BigUint;
use rayon::prelude::*;

use crate::{
    Group, Parameters,
    arithmetic::{ArkCurve, Arkworks, BasePrime, read_integer, write_integer},
};

/// An MSM whose inputs are already in arkworks' types, so that a call times the MSM alone.
pub type Prepared = Box<dyn Fn() -> Vec<u8> + Send + Sync>;

/// The endless sequence of bases `(a + i d) G` for seeded a and d. An MSM over them is one inner
/// product and one multiplication, so the answer is cheap at any size.
#[derive(Clone, Copy, Debug)]
pub struct KnownBases {
    /// Their group.
    pub group: Group,
    /// Chooses a and d.
    pub seed: u64,
}

impl KnownBases {
    /// The bases at these positions.
    pub fn points(&self, range: Range<usize>) -> Vec<u8> {
        const BLOCK: usize = 1 << 12;
        let size = self.group.point_bytes();
        let mut points = vec![0; range.len() * size];
        points.par_chunks_mut(BLOCK * size).enumerate().for_each(|(block, out)| {
            self.group.oracle().known_points(self.seed, range.start + block * BLOCK, out);
        });
        points
    }

    /// The MSM of `scalars` with the bases from position `offset` on.
    pub fn msm(&self, offset: usize, scalars: &[u8]) -> Vec<u8> {
        self.group.oracle().known_msm(self.seed, offset, scalars)
    }
}

/// Seeded scalars, uniform below the group order.
pub fn uniform_scalars(group: Group, seed: u64, count: usize) -> Vec<u8> {
    let mut scalars = vec![0; count * group.scalar_bytes()];
    group.oracle().uniform_scalars(seed, &mut scalars);
    scalars
}

/// arkworks' `msm_bigint` on these inputs. The points must be in the subgroup of the curve `C`.
pub fn prepare_msm_on<C: ArkCurve>(points: &[u8], scalars: &[u8]) -> Prepared {
    let points: Vec<_> = Arkworks::<C>::points(points).collect();
    let scalars: Vec<_> = Arkworks::<C>::scalars(scalars).collect();
    assert_eq!(points.len(), scalars.len());
    Box::new(move || Arkworks::raw(Projective::msm_bigint(&points, &scalars)))
}

/// [`prepare_msm_on`] for three groups. For all 19 it would take minutes to compile.
pub fn prepare_msm(group: Group, points: &[u8], scalars: &[u8]) -> Option<Prepared> {
    Some(match group {
        Group::Bn254G1 => prepare_msm_on::<ark_bn254::g1::Config>(points, scalars),
        Group::Bls12_381G1 => prepare_msm_on::<ark_bls12_381::g1::Config>(points, scalars),
        Group::Mnt4_298G1 => prepare_msm_on::<ark_mnt4_298::g1::Config>(points, scalars),
        _ => return None,
    })
}

/// One double-and-add per point, on one thread. It is right for any point on the curve.
pub fn double_and_add(group: Group, points: &[u8], scalars: &[u8]) -> Vec<u8> {
    assert_eq!(points.len() / group.point_bytes(), scalars.len() / group.scalar_bytes());
    group.oracle().double_and_add(points, scalars)
}

/// A seeded point on the curve. Unless the curve has prime order, it is outside the subgroup.
pub fn curve_point(group: Group, seed: u64) -> Vec<u8> {
    group.oracle().curve_point(seed)
}

/// A point of this prime order, if the curve has one outside the subgroup.
pub fn torsion(group: Group, order: u32) -> Option<Vec<u8>> {
    group.oracle().torsion(order)
}

/// `count` points on a curve with `a = 0` over a quadratic field, each with a y of which one
/// coefficient is zero.
pub fn points_with_y_squared_in_fp(group: Group, count: usize) -> Vec<u8> {
    group.oracle().points_with_y_squared_in_fp(count)
}

pub(crate) trait Oracle: Sync {
    fn torsion(&self, order: u32) -> Option<Vec<u8>>;
    fn points_with_y_squared_in_fp(&self, count: usize) -> Vec<u8>;
    fn known_points(&self, seed: u64, first: usize, out: &mut [u8]);
    fn known_msm(&self, seed: u64, first: usize, scalars: &[u8]) -> Vec<u8>;
    fn uniform_scalars(&self, seed: u64, out: &mut [u8]);
    fn double_and_add(&self, points: &[u8], scalars: &[u8]) -> Vec<u8>;
    fn curve_point(&self, seed: u64) -> Vec<u8>;
}

impl<C: ArkCurve> Arkworks<C> {
    /// The logarithm of base `first`, and the step to the next.
    fn progression(seed: u64, first: usize) -> (C::ScalarField, C::ScalarField) {
        let rng = &mut StdRng::seed_from_u64(!seed);
        let (start, step) = (C::ScalarField::rand(rng), C::ScalarField::rand(rng));
        (start + step * C::ScalarField::from(first as u64), step)
    }

    fn multiple(logarithm: C::ScalarField) -> Projective<C> {
        double_and_add_affine(&C::GENERATOR, logarithm.into_bigint())
    }

    fn points(bytes: &[u8]) -> impl Iterator<Item = Affine<C>> {
        bytes.chunks_exact(Self::POINT_BYTES).map(Self::read)
    }

    fn scalars(bytes: &[u8]) -> impl Iterator<Item = <C::ScalarField as PrimeField>::BigInt> {
        bytes.chunks_exact(size_of::<C::ScalarField>()).map(read_integer::<C::ScalarField>)
    }
}

impl<C: ArkCurve> Oracle for Arkworks<C> {
    fn torsion(&self, order: u32) -> Option<Vec<u8>> {
        let words = C::COFACTOR.iter().flat_map(|word| word.to_le_bytes());
        let mut rest = BigUint::from_bytes_le(&words.collect::<Vec<_>>());
        let divides = |value: &BigUint| (value % order).is_zero();
        if !divides(&rest) {
            return None;
        }
        while divides(&rest) {
            rest /= order;
        }
        // Times this, a point's order is a power of the prime.
        let others = (rest * C::ScalarField::MODULUS.into()).to_u64_digits();
        let times = |point: Projective<C>, factor: &[u64]| {
            Some(double_and_add_affine(&point.into_affine(), factor)).filter(|sum| !sum.is_zero())
        };
        let start =
            (0..).find_map(|seed| times(Self::read(&self.curve_point(seed)).into(), &others));
        std::iter::successors(start, |&point| times(point, &[order.into()])).last().map(Self::raw)
    }

    fn points_with_y_squared_in_fp(&self, count: usize) -> Vec<u8> {
        let beta = BasePrime::<C>::from(Parameters::of::<C>().nonresidue);
        let b1 = C::COEFF_B.to_base_prime_field_elements().last().unwrap_or_default();
        let points = (1u32..).map(BasePrime::<C>::from).filter_map(|x1| {
            // The second coefficient of `x^3 + b` is `3 x0^2 x1 + beta x1^3 + b1`.
            let x0 = (-(b1 + beta * x1 * x1 * x1) / (x1 + x1 + x1)).sqrt()?;
            let x = C::BaseField::from_base_prime_field_elems([x0, x1])?;
            Affine::<C>::get_point_from_x_unchecked(x, true)
        });
        points.take(count).flat_map(|point| Self::raw(point.into())).collect()
    }

    fn known_points(&self, seed: u64, first: usize, out: &mut [u8]) {
        let (start, step) = Self::progression(seed, first);
        let step = Self::multiple(step).into_affine();
        let points = std::iter::successors(Some(Self::multiple(start)), |last| Some(*last + step));
        let points: Vec<_> = points.take(out.len() / Self::POINT_BYTES).collect();
        // arkworks' own batch normalisation would bring a copy of rayon's machinery per group.
        let mut inverses: Vec<_> = points.iter().map(|point| point.z).collect();
        ark_ff::serial_batch_inversion_and_mul(&mut inverses, &Field::ONE);
        for ((point, inverse), out) in
            points.iter().zip(inverses).zip(out.chunks_exact_mut(Self::POINT_BYTES))
        {
            let square = inverse * inverse;
            Self::write(&Affine::new_unchecked(point.x * square, point.y * square * inverse), out);
        }
    }

    fn known_msm(&self, seed: u64, first: usize, scalars: &[u8]) -> Vec<u8> {
        let (mut logarithm, step) = Self::progression(seed, first);
        let mut sum = C::ScalarField::ZERO;
        for scalar in Self::scalars(scalars) {
            sum += logarithm * C::ScalarField::from_bigint(scalar).expect("a canonical scalar");
            logarithm += step;
        }
        Self::raw(Self::multiple(sum))
    }

    fn uniform_scalars(&self, seed: u64, out: &mut [u8]) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for out in out.chunks_exact_mut(size_of::<C::ScalarField>()) {
            write_integer(C::ScalarField::rand(rng).into_bigint(), out);
        }
    }

    fn double_and_add(&self, points: &[u8], scalars: &[u8]) -> Vec<u8> {
        let terms = Self::points(points).zip(Self::scalars(scalars));
        Self::raw(terms.map(|(point, scalar)| double_and_add_affine(&point, scalar)).sum())
    }

    fn curve_point(&self, seed: u64) -> Vec<u8> {
        let rng = &mut StdRng::seed_from_u64(seed);
        loop {
            if let Some(point) =
                Affine::<C>::get_point_from_x_unchecked(UniformRand::rand(rng), true)
            {
                return Self::raw(point.into());
            }
        }
    }
}
