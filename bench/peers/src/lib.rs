//! Other MSM libraries, each given its inputs in its own types before the clock starts.
//!
//! This is a crate of its own because it takes minutes to compile, and nothing that changes during
//! tuning should make that happen again.

use blst::{
    MultiPoint, blst_p1_affine,
    min_pk::{AggregatePublicKey, PublicKey},
};
use bucketworks_curves::{
    Check, Group, PointCodec, PointEncoding,
    reference::{self, Prepared, prepare_msm_on},
};
use halo2curves::{
    CurveAffine,
    bn256::{Fq, Fr, G1Affine},
    ff::PrimeField,
    group::Curve,
};

pub mod groth16;

/// Whether arkworks was compiled with its assembly, which it chooses by target feature.
pub const ARKWORKS_ASSEMBLY: bool = cfg!(all(target_feature = "bmi2", target_feature = "adx"));

/// Prepares an MSM on `raw` points and `le` scalars, if the library has the group.
pub type Peer = fn(Group, &[u8], &[u8]) -> Option<Prepared>;

/// Every peer, by name.
pub const PEERS: [(&str, Peer); 3] =
    [("arkworks", arkworks), ("halo2curves", halo2curves), ("blst", blst)];

fn arkworks(group: Group, points: &[u8], scalars: &[u8]) -> Option<Prepared> {
    let prepare = match group {
        Group::Bn254G2 => prepare_msm_on::<ark_bn254::g2::Config>,
        Group::Bls12_381G2 => prepare_msm_on::<ark_bls12_381::g2::Config>,
        Group::Bls12_377G1 => prepare_msm_on::<ark_bls12_377::g1::Config>,
        Group::Bls12_377G2 => prepare_msm_on::<ark_bls12_377::g2::Config>,
        Group::Bw6_761G1 => prepare_msm_on::<ark_bw6_761::g1::Config>,
        Group::Bw6_761G2 => prepare_msm_on::<ark_bw6_761::g2::Config>,
        Group::Mnt4_298G2 => prepare_msm_on::<ark_mnt4_298::g2::Config>,
        Group::Mnt6_298G1 => prepare_msm_on::<ark_mnt6_298::g1::Config>,
        Group::Mnt6_298G2 => prepare_msm_on::<ark_mnt6_298::g2::Config>,
        Group::Mnt4_753G1 => prepare_msm_on::<ark_mnt4_753::g1::Config>,
        Group::Mnt4_753G2 => prepare_msm_on::<ark_mnt4_753::g2::Config>,
        Group::Mnt6_753G1 => prepare_msm_on::<ark_mnt6_753::g1::Config>,
        Group::Mnt6_753G2 => prepare_msm_on::<ark_mnt6_753::g2::Config>,
        Group::Pallas => prepare_msm_on::<ark_pallas::PallasConfig>,
        Group::Vesta => prepare_msm_on::<ark_vesta::VestaConfig>,
        Group::Grumpkin => prepare_msm_on::<ark_grumpkin::GrumpkinConfig>,
        _ => return reference::prepare_msm(group, points, scalars),
    };
    Some(prepare(points, scalars))
}

fn halo2curves(group: Group, points: &[u8], scalars: &[u8]) -> Option<Prepared> {
    if group != Group::Bn254G1 {
        return None;
    }
    let coordinates: Vec<_> =
        points.as_chunks().0.iter().map(|bytes| Fq::from_bytes(bytes).unwrap()).collect();
    let points: Vec<_> =
        coordinates.as_chunks().0.iter().map(|&[x, y]| G1Affine::from_xy(x, y).unwrap()).collect();
    let scalars: Vec<_> =
        scalars.as_chunks().0.iter().map(|bytes| Fr::from_bytes(bytes).unwrap()).collect();
    Some(Box::new(move || {
        let sum = halo2curves::msm::msm_best(&scalars, &points).to_affine();
        [sum.x.to_repr().as_ref(), sum.y.to_repr().as_ref()].concat()
    }))
}

fn blst(group: Group, points: &[u8], scalars: &[u8]) -> Option<Prepared> {
    if group != Group::Bls12_381G1 {
        return None;
    }
    let codec = PointCodec::new(group, PointEncoding::Zcash).ok()?;
    let points = codec.encode(points);
    let points =
        points.chunks(96).map(|bytes| PublicKey::deserialize(bytes).expect("a valid point").into());
    let (points, scalars): (Vec<blst_p1_affine>, _) = (points.collect(), scalars.to_vec());
    Some(Box::new(move || {
        let sum = AggregatePublicKey::from(points.mult(&scalars, 255)).to_public_key();
        codec.decode(&sum.serialize(), 0, Check::Curve).expect("a valid point")
    }))
}
