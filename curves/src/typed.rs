//! arkworks' own types, as the bytes that the rest of Bucketworks works on.

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::PrimeField;
use rayon::prelude::*;

pub use crate::arithmetic::Montgomery;
use crate::{
    Group,
    arithmetic::{self, write_integer},
};

/// The arkworks configuration of one of the groups, such as `ark_bn254::g1::Config`.
pub trait Curve: SWCurveConfig + Sealed {
    /// Its group.
    const GROUP: Group;
}

/// The SDK does not export it, so only this crate adds curves.
pub trait Sealed: SWCurveConfig {
    /// Reads a valid `raw` point.
    fn read(raw: &[u8]) -> Affine<Self>;
    /// Writes a point as `raw`.
    fn write(point: &Affine<Self>, raw: &mut [u8]);
}

/// Points in the `raw` encoding. It uses the current rayon pool.
pub fn raw_points<C: Curve>(points: &[Affine<C>]) -> Vec<u8> {
    let mut raw = vec![0; points.len() * C::GROUP.point_bytes()];
    let pairs = points.par_iter().zip(raw.par_chunks_mut(C::GROUP.point_bytes()));
    pairs.with_min_len(1 << 10).for_each(|(point, out)| C::write(point, out));
    raw
}

/// A valid `raw` point.
pub fn point<C: Curve>(raw: &[u8]) -> Affine<C> {
    C::read(raw)
}

/// Scalars in the `le` encoding. It uses the current rayon pool.
pub fn le_scalars<F: PrimeField>(scalars: &[F]) -> Vec<u8> {
    let mut bytes = vec![0; scalars.len() * size_of::<F::BigInt>()];
    let pairs = scalars.par_iter().zip(bytes.par_chunks_mut(size_of::<F::BigInt>()));
    pairs.with_min_len(1 << 12).for_each(|(scalar, out)| write_integer(scalar.into_bigint(), out));
    bytes
}

/// The element whose Montgomery form is this little-endian integer, if that is below the modulus.
pub fn from_montgomery<F: Montgomery>(bytes: &[u8]) -> Option<F> {
    F::from_montgomery(arithmetic::read_integer::<F>(bytes))
}

/// The element that is this little-endian integer, if that is below the modulus.
pub fn from_le<F: PrimeField>(bytes: &[u8]) -> Option<F> {
    F::from_bigint(arithmetic::read_integer::<F>(bytes))
}
