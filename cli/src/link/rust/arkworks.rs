//! The hook in `msm_bigint` of ark-ec. `bucketworks link arkworks` adds it.
//!
//! A base may have a flag for infinity beside its coordinates, so the library gets a copy of the
//! coordinates alone. It reads the scalars where they are.

mod library;

use core::ffi::CStr;

use ark_ff::{Field, One, PrimeField, Zero};
use ark_std::vec::Vec;

use self::library::Terms;
use crate::{
    AffineRepr, CurveConfig, CurveGroup,
    short_weierstrass::{Affine, Projective, SWCurveConfig},
};

type Coordinates<P> = [<P as CurveConfig>::BaseField; 2];
type BigInt<P> = <<P as CurveConfig>::ScalarField as PrimeField>::BigInt;

/// The library takes two zeros for infinity, so a finite point that has them is not for it.
fn coordinates<P: SWCurveConfig>(point: &Affine<P>) -> Option<Coordinates<P>> {
    match point.xy() {
        None => Some([P::BaseField::zero(); 2]),
        Some((x, y)) => (!x.is_zero() || !y.is_zero()).then_some([x, y]),
    }
}

fn all_coordinates<P: SWCurveConfig>(points: &[Affine<P>]) -> Option<Vec<Coordinates<P>>> {
    // To collect into an `Option` would grow the vector step by step.
    let mut all = Vec::with_capacity(points.len());
    for point in points {
        all.push(coordinates(point)?);
    }
    Some(all)
}

fn terms<'a, Point, Scalar>(
    points: &'a [Point],
    scalars: &'a [Scalar],
) -> Terms<'a, Point, Scalar> {
    Terms { points, scalars, scalar_encoding: c"le" }
}

fn trial<P: SWCurveConfig>() -> Option<&'static CStr> {
    let (generator, one) = (P::GENERATOR, P::ScalarField::one());
    let points = [generator, Affine::identity(), (generator + generator).into_affine()];
    let scalars = [(one + one + one).inverse()?, one, -one].map(|scalar| scalar.into_bigint());
    let products = points.iter().zip(scalars).map(|(point, scalar)| point.mul_bigint(scalar));
    let sum = products.sum::<Projective<P>>().into_affine();
    library::trial(terms(&all_coordinates(&points)?, &scalars), coordinates(&sum)?)
}

/// `None` leaves the MSM to the crate. As there, the end of the longer slice does not count.
pub(crate) fn msm<P: SWCurveConfig>(
    bases: &[Affine<P>],
    scalars: &[BigInt<P>],
) -> Option<Projective<P>> {
    let count = bases.len().min(scalars.len());
    let group = library::group::<P>(count, trial::<P>)?;
    let points = all_coordinates(&bases[..count])?;
    // SAFETY: the trial found this group for the coordinates and the scalars of `P`.
    let [x, y] = unsafe { library::msm(group, terms(&points, &scalars[..count])) }?;
    let infinite = x.is_zero() && y.is_zero();
    Some(if infinite { Projective::zero() } else { Affine::new_unchecked(x, y).into() })
}
