//! Prints MSMs of every hooked crate, for a test to compare between a stock build and a linked one.
//!
//! Each case is named on stderr first, so the library's log shows which cases it computed.

use std::{
    fmt::Debug,
    iter::successors,
    panic::{self, AssertUnwindSafe},
};

const TERMS: usize = 26;

fn case<Sum: Debug>(curve: &str, name: &str, msm: impl FnOnce() -> Sum) {
    eprintln!("case {curve} {name}");
    println!("{curve} {name}: {:?}", panic::catch_unwind(AssertUnwindSafe(msm)).ok());
}

/// The cases that both families of crates have. The caller names the types `Point` and `Scalar`.
macro_rules! shared_cases {
    ($curve:expr, $msm:expr, $generator:expr, $infinity:expr, $all:expr) => {{
        let (curve, msm, generator) = ($curve, $msm, $generator);
        let next = |&base: &Point| Some(Point::from(generator + base));
        let bases: Vec<_> = successors(Some(generator), next).take(TERMS).collect();
        let next = |&scalar: &Scalar| Some(scalar * scalar);
        let scalars: Vec<_> = successors(Some(Scalar::from(3_u64)), next).take(TERMS).collect();
        let mut holes = bases.clone();
        (holes[0], holes[9]) = ($infinity, $infinity);
        case(curve, "infinity", || msm(&holes, &scalars));
        if $all {
            let opposite: Vec<_> = scalars[..TERMS / 2].iter().flat_map(|&x| [x, -x]).collect();
            case(curve, "cancelling", || msm(&[generator; TERMS], &opposite));
            case(curve, "fewer-bases", || msm(&bases[1..], &scalars));
            case(curve, "fewer-scalars", || msm(&bases, &scalars[2..]));
            case(curve, "short", || msm(&bases[..3], &scalars[..3]));
        }
        (bases, scalars)
    }};
}

macro_rules! halo2 {
    ($curve:literal, $krate:ident, $module:ident::$point:ident, $all:expr) => {{
        use $krate::{CurveAffine, group::prime::PrimeCurveAffine, msm::msm_best};
        type Point = $krate::$module::$point;
        type Scalar = <Point as CurveAffine>::ScalarExt;
        let msm = |bases: &[Point], scalars: &[Scalar]| Point::from(msm_best(scalars, bases));
        let generator = <Point as PrimeCurveAffine>::generator();
        let infinity = <Point as PrimeCurveAffine>::identity();
        shared_cases!($curve, msm, generator, infinity, $all);
    }};
}

macro_rules! arkworks {
    ($curve:literal, $ec:ident, $ff:ident, $point:ty, $all:expr) => {{
        use $ec::{AffineRepr, VariableBaseMSM};
        use $ff::{BigInt, PrimeField};
        type Point = $point;
        type Scalar = <Point as AffineRepr>::ScalarField;
        let bigints = |scalars: &[Scalar]| scalars.iter().map(|x| x.into_bigint()).collect();
        let msm_bigint = |bases: &[Point], bigints: Vec<_>| {
            Point::from(<Point as AffineRepr>::Group::msm_bigint(bases, &bigints))
        };
        let msm = |bases: &[Point], scalars: &[Scalar]| msm_bigint(bases, bigints(scalars));
        let (bases, scalars) =
            shared_cases!($curve, msm, Point::generator(), Point::identity(), $all);
        if $all {
            for (name, large) in [("order", Scalar::MODULUS), ("all-ones", BigInt([u64::MAX; 4]))] {
                let mut bigints: Vec<_> = bigints(&scalars);
                bigints[5] = large;
                case($curve, name, || msm_bigint(&bases, bigints));
            }
            for (name, coordinate) in [("off-curve", 1), ("two-zeros", 0)] {
                let mut bases = bases.clone();
                bases[5] = Point::new_unchecked(coordinate.into(), coordinate.into());
                case($curve, name, || msm(&bases, &scalars));
            }
        }
    }};
}

fn main() {
    panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    halo2!("halo2curves/bn254-g1", halo2curves, bn256::G1Affine, true);
    halo2!("halo2curves/bn254-g2", halo2curves, bn256::G2Affine, false);
    halo2!("halo2curves/bls12-381-g1", halo2curves, bls12381::G1Affine, false);
    halo2!("halo2curves/grumpkin", halo2curves, grumpkin::G1Affine, false);
    halo2!("halo2curves/vesta", halo2curves, pasta::VestaAffine, false);
    halo2!("halo2curves/secp256k1", halo2curves, secp256k1::Secp256k1Affine, false);
    halo2!("axiom/bn254-g1", halo2curves_axiom, bn256::G1Affine, true);
    halo2!("axiom/pallas", halo2curves_axiom, pasta::EpAffine, false);
    // These points have a flag beside their coordinates.
    halo2!("axiom/bls12-381-g1", halo2curves_axiom, bls12_381::G1Affine, false);
    arkworks!("ark-0.5/bn254-g1", ark_ec_05, ark_ff_05, ark_bn254_05::G1Affine, true);
    arkworks!("ark-0.6/bn254-g1", ark_ec, ark_ff, ark_bn254::G1Affine, true);
    arkworks!("ark-0.6/bn254-g2", ark_ec, ark_ff, ark_bn254::G2Affine, false);
    arkworks!("ark-0.6/secp256k1", ark_ec, ark_ff, ark_secp256k1::Affine, false);
}
