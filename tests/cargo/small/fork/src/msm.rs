use crate::CurveAffine;

pub fn msm_best<C: CurveAffine>(coeffs: &[C::Scalar], bases: &[C]) -> C::Curve {
    bases.iter().zip(coeffs).map(|(&base, &scalar)| base * scalar).sum()
}
