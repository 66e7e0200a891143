//! arkworks behind an object-safe trait, so that it is compiled once per group and only here.

use std::marker::PhantomData;

use ark_ec::{
    AdditiveGroup, AffineRepr, CurveGroup,
    short_weierstrass::{Affine, Projective, SWCurveConfig},
};
use ark_ff::{BigInt, Field, Fp, MontBackend, MontConfig, PrimeField};

use crate::{Check, Endomorphism, Given, Partial, PointFault};

/// The operations that depend on the group. Points are `raw` and scalars `le`.
pub(crate) trait Arithmetic: Sync {
    /// Validates a finite point and rewrites it in canonical form.
    fn complete(&self, point: &mut [u8], given: Given, check: Check) -> Result<(), PointFault>;
    /// Rewrites a valid point in Montgomery form.
    fn point_to_montgomery(&self, point: &mut [u8]);
    /// Rewrites Montgomery scalars below the order in canonical form.
    fn scalars_from_montgomery(&self, scalars: &mut [u8]);
    /// The sum of partials that are sorted by falling shift.
    fn combine(&self, partials: &[Partial]) -> Vec<u8>;
    fn normalise(&self, xyzz: &[u8]) -> Option<Vec<u8>>;
    fn generator(&self) -> Vec<u8>;
    fn endomorphism(&self) -> Option<Endomorphism>;
}

/// A prime field whose Montgomery representation can be read and written.
pub trait Montgomery: PrimeField {
    /// The element that a canonical integer represents.
    fn from_montgomery(integer: Self::BigInt) -> Option<Self>;
    /// The integer that represents the element.
    fn montgomery(self) -> Self::BigInt;
}

impl<T: MontConfig<N>, const N: usize> Montgomery for Fp<MontBackend<T, N>, N> {
    fn from_montgomery(integer: BigInt<N>) -> Option<Self> {
        (integer < Self::MODULUS).then(|| Self::new_unchecked(integer))
    }

    fn montgomery(self) -> BigInt<N> {
        self.0
    }
}

/// An arkworks curve that this crate can wrap.
#[cfg_attr(not(feature = "reference"), allow(unreachable_pub, reason = "`reference` names it"))]
pub trait ArkCurve:
    SWCurveConfig<BaseField: Field<BasePrimeField: Montgomery>, ScalarField: Montgomery>
{
}

impl<C> ArkCurve for C where
    C: SWCurveConfig<BaseField: Field<BasePrimeField: Montgomery>, ScalarField: Montgomery>
{
}

pub(crate) type BasePrime<C> = <<C as ark_ec::CurveConfig>::BaseField as Field>::BasePrimeField;
type BaseInteger<C> = <BasePrime<C> as PrimeField>::BigInt;

pub(crate) struct Arkworks<C>(pub(crate) PhantomData<fn() -> C>);

pub(crate) fn read_integer<F: PrimeField>(bytes: &[u8]) -> F::BigInt {
    let mut integer = F::BigInt::default();
    for (word, bytes) in integer.as_mut().iter_mut().zip(bytes.as_chunks().0) {
        *word = u64::from_le_bytes(*bytes);
    }
    integer
}

pub(crate) fn write_integer(words: impl AsRef<[u64]>, bytes: &mut [u8]) {
    for (bytes, word) in bytes.as_chunks_mut().0.iter_mut().zip(words.as_ref()) {
        *bytes = word.to_le_bytes();
    }
}

impl<C: ArkCurve> Arkworks<C> {
    const COEFFICIENT_BYTES: usize = size_of::<BaseInteger<C>>();
    pub(crate) const POINT_BYTES: usize = 2 * size_of::<C::BaseField>();

    fn coordinate(bytes: &[u8], given: Given) -> Result<C::BaseField, PointFault> {
        let coefficients = bytes.chunks_exact(Self::COEFFICIENT_BYTES).map_while(|bytes| {
            let integer = read_integer::<BasePrime<C>>(bytes);
            match given {
                Given::Montgomery => BasePrime::<C>::from_montgomery(integer),
                _ => BasePrime::<C>::from_bigint(integer),
            }
        });
        C::BaseField::from_base_prime_field_elems(coefficients).ok_or(PointFault::Coordinate)
    }

    /// Reads a `raw` point that was validated before.
    pub(crate) fn read(point: &[u8]) -> Affine<C> {
        if point.iter().all(|&byte| byte == 0) {
            return Affine::identity();
        }
        let (x, y) = point.split_at(point.len() / 2);
        let read = |bytes| Self::coordinate(bytes, Given::Canonical).expect("a validated point");
        Affine::new_unchecked(read(x), read(y))
    }

    fn write_as(point: &Affine<C>, form: fn(BasePrime<C>) -> BaseInteger<C>, out: &mut [u8]) {
        let (x, y) = point.xy().unwrap_or_default();
        let coefficients = x.to_base_prime_field_elements().chain(y.to_base_prime_field_elements());
        for (coefficient, out) in coefficients.zip(out.chunks_exact_mut(Self::COEFFICIENT_BYTES)) {
            write_integer(form(coefficient), out);
        }
    }

    pub(crate) fn write(point: &Affine<C>, out: &mut [u8]) {
        Self::write_as(point, PrimeField::into_bigint, out);
    }

    pub(crate) fn raw(point: Projective<C>) -> Vec<u8> {
        let mut out = vec![0; Self::POINT_BYTES];
        Self::write(&point.into_affine(), &mut out);
        out
    }
}

impl<C: ArkCurve + crate::typed::Curve> Arithmetic for Arkworks<C> {
    fn complete(&self, bytes: &mut [u8], given: Given, check: Check) -> Result<(), PointFault> {
        let (x, y) = bytes.split_at(bytes.len() / 2);
        let x = Self::coordinate(x, given)?;
        let point = match given {
            Given::Compressed { larger } => Affine::<C>::get_point_from_x_unchecked(x, larger),
            // arkworks may take (0, 0) for infinity, which the encoding has already ruled out.
            _ => Some(Affine::new_unchecked(x, Self::coordinate(y, given)?))
                .filter(|point| !point.is_zero() && point.is_on_curve()),
        };
        let point = point.ok_or(PointFault::OffCurve)?;
        let member = || match C::GROUP.annihilator() {
            Some(annihilator) => annihilator.kills(point),
            None => point.is_in_correct_subgroup_assuming_on_curve(),
        };
        if check == Check::Subgroup && !member() {
            return Err(PointFault::OffSubgroup);
        }
        if !matches!(given, Given::Canonical) {
            Self::write(&point, bytes);
        }
        Ok(())
    }

    fn point_to_montgomery(&self, point: &mut [u8]) {
        Self::write_as(&Self::read(point), Montgomery::montgomery, point);
    }

    fn scalars_from_montgomery(&self, scalars: &mut [u8]) {
        for bytes in scalars.chunks_exact_mut(size_of::<C::ScalarField>()) {
            let scalar = C::ScalarField::from_montgomery(read_integer::<C::ScalarField>(bytes));
            write_integer(scalar.expect("a scalar below the order").into_bigint(), bytes);
        }
    }

    fn combine(&self, partials: &[Partial]) -> Vec<u8> {
        let mut sum = Projective::<C>::ZERO;
        for (index, partial) in partials.iter().enumerate() {
            sum += Self::read(&partial.point);
            let next = partials.get(index + 1).map_or(0, |next| next.shift);
            for _ in next..partial.shift {
                sum.double_in_place();
            }
        }
        Self::raw(sum)
    }

    fn normalise(&self, xyzz: &[u8]) -> Option<Vec<u8>> {
        let coordinates = xyzz
            .chunks(Self::POINT_BYTES / 2)
            .map(|bytes| Self::coordinate(bytes, Given::Montgomery));
        let coordinates: Vec<_> = coordinates.collect::<Result<_, _>>().ok()?;
        let mut inverses: Vec<_> = coordinates.chunks(4).map(|point| point[2] * point[3]).collect();
        ark_ff::serial_batch_inversion_and_mul(&mut inverses, &Field::ONE);
        let mut raw = vec![0; xyzz.len() / 2];
        let points = coordinates.as_chunks().0.iter().zip(inverses);
        for ((&[x, y, zz, zzz], inverse), out) in points.zip(raw.chunks_mut(Self::POINT_BYTES)) {
            Self::write(&Affine::new_unchecked(x * zzz * inverse, y * zz * inverse), out);
        }
        Some(raw)
    }

    fn generator(&self) -> Vec<u8> {
        Self::raw(C::GENERATOR.into())
    }

    fn endomorphism(&self) -> Option<Endomorphism> {
        Endomorphism::derive::<C>()
    }
}
