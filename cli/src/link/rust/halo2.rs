//! The hook in `msm_best` of halo2curves and halo2curves-axiom. `bucketworks link halo2` adds it.
//!
//! The library reads the caller's bases and scalars where they are, with no copy.

mod library;

use core::ffi::CStr;

use ff::Field;

use self::library::Terms;
use crate::CurveAffine;

fn terms<'a, C: CurveAffine>(points: &'a [C], scalars: &'a [C::Scalar]) -> Terms<'a, C, C::Scalar> {
    Terms { points, scalars, scalar_encoding: c"montgomery" }
}

fn trial<C: CurveAffine>() -> Option<&'static CStr> {
    let (generator, one) = (C::generator(), C::Scalar::ONE);
    let third = Option::from((one + one + one).invert())?;
    let points = [generator, C::identity(), (generator + generator).into()];
    let scalars = [third, one, -one];
    let sum: C::Curve = points.iter().zip(&scalars).map(|(&point, &scalar)| point * scalar).sum();
    library::trial(terms(&points, &scalars), C::from(sum))
}

/// `None` leaves the MSM to the crate, which then also refuses slices of unequal length.
pub(crate) fn msm<C: CurveAffine>(bases: &[C], scalars: &[C::Scalar]) -> Option<C::Curve> {
    if bases.len() != scalars.len() {
        return None;
    }
    let group = library::group::<C>(bases.len(), trial::<C>)?;
    // SAFETY: the trial found this group for `C`.
    unsafe { library::msm(group, terms(bases, scalars)) }.map(|sum| sum.to_curve())
}
