//! Checks one MSM, and prints which fork it was built on.

use halo2curves::{EpAffine, Fq, MARK, group::prime::PrimeCurveAffine, msm::msm_best};

fn main() {
    let generator = EpAffine::generator();
    assert_eq!(msm_best(&[Fq::from(2); 30], &[generator; 30]), generator * Fq::from(60));
    print!("{MARK}");
}
