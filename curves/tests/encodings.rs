//! The codecs against arkworks' own serialisation, and their refusals.

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::{BigInteger, Field, PrimeField};
use ark_serialize::{CanonicalSerialize, Compress};
use bucketworks_curves::{
    BasesId, Check, Digest, Error, Group, Partial, PointCodec, PointEncoding, PointFault,
    ScalarCodec, ScalarEncoding,
    reference::{self, KnownBases},
};
use num_bigint::BigUint;
use strum::VariantArray;

fn raw<C: SWCurveConfig>(point: &Affine<C>) -> Vec<u8> {
    let (x, y) = point.xy().unwrap_or_default();
    let coefficients = x.to_base_prime_field_elements().chain(y.to_base_prime_field_elements());
    coefficients.flat_map(|coefficient| coefficient.into_bigint().to_bytes_le()).collect()
}

fn padded(integer: &BigUint, size: usize) -> Vec<u8> {
    let mut bytes = integer.to_bytes_le();
    bytes.resize(size, 0);
    bytes
}

fn agrees_with_arkworks<C: SWCurveConfig>(group: Group) {
    let double = (C::GENERATOR + C::GENERATOR).into_affine();
    for point in [C::GENERATOR, -C::GENERATOR, double, -double, Affine::identity()] {
        for (encoding, mode) in [
            (PointEncoding::Arkworks, Compress::No),
            (PointEncoding::ArkworksCompressed, Compress::Yes),
        ] {
            let codec = PointCodec::new(group, encoding).unwrap();
            let mut bytes = Vec::new();
            point.serialize_with_mode(&mut bytes, mode).unwrap();
            assert_eq!(codec.encode(&raw(&point)), bytes, "{group} {encoding}");
            assert_eq!(codec.decode(&bytes, 0, Check::Subgroup), Ok(raw(&point)));
        }
    }
}

#[test]
fn arkworks_encodings_match_the_ark_crates() {
    agrees_with_arkworks::<ark_bn254::g1::Config>(Group::Bn254G1);
    agrees_with_arkworks::<ark_bn254::g2::Config>(Group::Bn254G2);
    agrees_with_arkworks::<ark_bls12_381::g1::Config>(Group::Bls12_381G1);
    agrees_with_arkworks::<ark_bls12_381::g2::Config>(Group::Bls12_381G2);
    agrees_with_arkworks::<ark_bls12_377::g1::Config>(Group::Bls12_377G1);
    agrees_with_arkworks::<ark_bls12_377::g2::Config>(Group::Bls12_377G2);
    agrees_with_arkworks::<ark_bw6_761::g1::Config>(Group::Bw6_761G1);
    agrees_with_arkworks::<ark_bw6_761::g2::Config>(Group::Bw6_761G2);
    agrees_with_arkworks::<ark_mnt4_298::g1::Config>(Group::Mnt4_298G1);
    agrees_with_arkworks::<ark_mnt4_298::g2::Config>(Group::Mnt4_298G2);
    agrees_with_arkworks::<ark_mnt6_298::g1::Config>(Group::Mnt6_298G1);
    agrees_with_arkworks::<ark_mnt6_298::g2::Config>(Group::Mnt6_298G2);
    agrees_with_arkworks::<ark_mnt4_753::g1::Config>(Group::Mnt4_753G1);
    agrees_with_arkworks::<ark_mnt4_753::g2::Config>(Group::Mnt4_753G2);
    agrees_with_arkworks::<ark_mnt6_753::g1::Config>(Group::Mnt6_753G1);
    agrees_with_arkworks::<ark_mnt6_753::g2::Config>(Group::Mnt6_753G2);
    agrees_with_arkworks::<ark_pallas::PallasConfig>(Group::Pallas);
    agrees_with_arkworks::<ark_vesta::VestaConfig>(Group::Vesta);
    agrees_with_arkworks::<ark_grumpkin::GrumpkinConfig>(Group::Grumpkin);
}

fn codecs() -> impl Iterator<Item = PointCodec> {
    Group::ALL.iter().flat_map(|&group| {
        PointEncoding::VARIANTS
            .iter()
            .filter_map(move |&encoding| PointCodec::new(group, encoding).ok())
    })
}

#[test]
fn every_encoding_round_trips() {
    for codec in codecs() {
        let group = codec.group();
        let mut points = KnownBases { group, seed: 1 }.points(0..4);
        points.extend(vec![0; group.point_bytes()]);
        assert_eq!(codec.decode(&codec.encode(&points), 0, Check::Curve), Ok(points), "{codec:?}");
    }
}

#[test]
fn montgomery_points_are_the_memory_of_arkworks() {
    let point = ark_bn254::G2Affine::generator();
    let memory =
        [point.x.c0, point.x.c1, point.y.c0, point.y.c1].map(|limbs| limbs.0.to_bytes_le());
    let codec = PointCodec::new(Group::Bn254G2, PointEncoding::Montgomery).unwrap();
    assert_eq!(codec.encode(&raw(&point)), memory.concat());
}

#[test]
fn a_point_outside_the_subgroup_passes_only_the_curve_check() {
    for codec in codecs().filter(|codec| !codec.group().parameters().prime_order) {
        let point = reference::curve_point(codec.group(), 2);
        let bytes = codec.encode(&point);
        let refusal = Error::Point { index: 7, fault: PointFault::OffSubgroup };
        assert_eq!(codec.decode(&bytes, 7, Check::Subgroup), Err(refusal));
        assert_eq!(codec.decode(&bytes, 7, Check::Curve), Ok(point));
    }
}

#[test]
fn the_earliest_bad_point_is_named() {
    for &group in Group::ALL {
        let (codec, size) = (PointCodec::raw(group), group.point_bytes());
        let mut points = KnownBases { group, seed: 3 }.points(0..100);
        points[90 * size..][..size].fill(0xff);
        let refusal = |index, fault| Err(Error::Point { index, fault });
        assert_eq!(codec.decode(&points, 0, Check::Curve), refusal(90, PointFault::Coordinate));
        points[40 * size] ^= 1;
        assert_eq!(codec.decode(&points, 5, Check::Curve), refusal(45, PointFault::OffCurve));
        let cut = Error::Length { item: "point", index: 2, found: 1, size };
        assert_eq!(codec.decode(&points[..2 * size + 1], 0, Check::Curve), Err(cut));
    }
}

#[test]
fn contradictory_flags_and_padding_are_refused() {
    let group = Group::Bls12_381G1;
    let point = KnownBases { group, seed: 4 }.points(0..1);
    for (encoding, flip, fault) in [
        (PointEncoding::Zcash, 0x80, PointFault::Flags),
        (PointEncoding::Zcash, 0x40, PointFault::Flags),
        (PointEncoding::Zcash, 0x20, PointFault::Flags),
        (PointEncoding::ZcashCompressed, 0x80, PointFault::Flags),
        (PointEncoding::ZcashCompressed, 0x40, PointFault::Flags),
        (PointEncoding::Evm, 0x01, PointFault::Coordinate),
    ] {
        let codec = PointCodec::new(group, encoding).unwrap();
        let mut bytes = codec.encode(&point);
        bytes[0] ^= flip;
        assert_eq!(codec.decode(&bytes, 0, Check::Curve), Err(Error::Point { index: 0, fault }));
    }
    let zeros =
        PointCodec::new(group, PointEncoding::Zcash).unwrap().decode(&[0; 96], 0, Check::Curve);
    assert_eq!(zeros, Err(Error::Point { index: 0, fault: PointFault::OffCurve }));
}

#[test]
fn scalars_are_range_checked_or_reduced_in_every_encoding() {
    for &group in Group::ALL {
        let (order, size) = (&group.parameters().order, group.scalar_bytes());
        let values = [BigUint::ZERO, order - 1u8, BigUint::from(5u8)];
        let canonical: Vec<u8> = values.iter().flat_map(|value| padded(value, size)).collect();
        for &encoding in ScalarEncoding::VARIANTS {
            let encode = |(value, excess): (&BigUint, &BigUint)| match encoding {
                ScalarEncoding::Le => padded(&(value + excess), size),
                ScalarEncoding::Be => padded(&(value + excess), size).into_iter().rev().collect(),
                _ => padded(&((value << (8 * size)) % order + excess), size),
            };
            let with = |excess| values.iter().zip(std::iter::repeat(excess)).flat_map(encode);
            let good: Vec<u8> = with(&BigUint::ZERO).collect();
            let bad: Vec<u8> = with(order).collect();
            let strict = ScalarCodec { group, encoding, reduce: false };
            assert_eq!(strict.decode(&good, 0).unwrap(), canonical);
            assert_eq!(
                strict.decode(&[&good[..], &bad].concat(), 10),
                Err(Error::Scalar { index: 13 })
            );
            assert_eq!(ScalarCodec { reduce: true, ..strict }.decode(&bad, 0).unwrap(), canonical);
        }
    }
}

#[test]
fn partials_combine_by_doubling() {
    for &group in Group::ALL {
        let bases = KnownBases { group, seed: 5 };
        let shifts = [3, 70, 0, 70];
        let points = bases.points(0..4);
        let partials = points.chunks(group.point_bytes()).zip(shifts);
        let partials = partials.map(|(point, shift)| Partial { shift, point: point.to_vec() });
        let scalars =
            shifts.map(|shift| padded(&(BigUint::from(1u8) << shift), group.scalar_bytes()));
        assert_eq!(group.combine(partials.collect()), bases.msm(0, &scalars.concat()));
        assert_eq!(group.combine(Vec::new()), vec![0; group.point_bytes()]);
    }
}

#[test]
fn ids_never_change() {
    let chunk = Digest::of(&raw(&ark_bn254::G1Affine::generator()));
    assert_eq!(
        BasesId::new(Group::Bn254G1, 1, &[chunk]).to_string(),
        "4899d27f4ab7cd9456ac0b8153c6346d07cee0104b7323fd471cb946cbedc3f9"
    );
}
