//! Every decoder against the codec, whose arithmetic is that of arkworks.

use bucketworks_curves::{
    Check, Error, Group, PointCodec,
    PointEncoding::{self, *},
    PointFault, negate,
    reference::{self, KnownBases},
};
use bucketworks_decoder::Decoder;

const ENCODINGS: [PointEncoding; 9] = [
    Raw,
    Montgomery,
    Arkworks,
    ArkworksCompressed,
    Zcash,
    ZcashCompressed,
    Evm,
    Gnark,
    GnarkCompressed,
];

/// Those that this CPU can run. The backend's tests say which it cannot.
fn decoders(group: Group) -> Vec<Decoder> {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
    let mut decoders = vec![Decoder::portable(group), Decoder::stand_in(group)];
    #[cfg(target_arch = "x86_64")]
    decoders.extend([Decoder::avx2(group), Decoder::ifma(group)]);
    decoders.into_iter().flatten().collect()
}

fn codecs(group: Group) -> impl Iterator<Item = PointCodec> {
    ENCODINGS.into_iter().filter_map(move |encoding| PointCodec::new(group, encoding).ok())
}

/// Points in the subgroup and outside it, with either y, and infinity. Those of order 2 have
/// `y = 0`, and some of order 3 have `x = 0`. The count is odd, so the last vector is not full.
fn mixed_points(group: Group) -> Vec<u8> {
    let size = group.point_bytes();
    let mut points = KnownBases { group, seed: 1 }.points(0..if size > 200 { 3 } else { 35 });
    let mut opposite = points[..size].to_vec();
    negate(group, &mut opposite);
    points.extend([opposite, vec![0; size], reference::curve_point(group, 2)].concat());
    points
        .extend([2, 3].into_iter().filter_map(|order| reference::torsion(group, order)).flatten());
    points.resize(((points.len() / size) | 1) * size, 0);
    points
}

#[test]
fn every_encoding_gives_back_the_points() {
    for &group in Group::ALL {
        let (raw, decoders) = (mixed_points(group), decoders(group));
        for codec in codecs(group) {
            for (index, decoder) in decoders.iter().enumerate() {
                let decoded = decoder.decode(&codec, &codec.encode(&raw), 0);
                assert!(decoded.as_ref() == Ok(&raw), "{group} {} {index}", codec.encoding());
            }
        }
    }
}

/// The square root looks each byte of a logarithm up, and this many points reach every entry.
#[test]
fn decompression_is_right_for_every_entry_of_its_tables() {
    for group in [Group::Bls12_377G1, Group::Grumpkin, Group::Pallas, Group::Mnt4_298G1] {
        let raw = KnownBases { group, seed: 2 }.points(0..2500);
        let codec = PointCodec::new(group, ArkworksCompressed).unwrap();
        assert!(
            Decoder::fastest(group).decode(&codec, &codec.encode(&raw), 0) == Ok(raw),
            "{group}"
        );
    }
}

/// The general formula for a root in a quadratic field would divide by zero on these.
#[test]
fn a_y_with_a_zero_coefficient_is_found() {
    for group in [Group::Bn254G2, Group::Bls12_381G2, Group::Bls12_377G2] {
        let (raw, size) = (reference::points_with_y_squared_in_fp(group, 12), group.point_bytes());
        for half in [2, 3].map(|quarter| quarter * size / 4..(quarter + 1) * size / 4) {
            let is_zero = |point: &[u8]| point[half.clone()].iter().all(|&byte| byte == 0);
            assert!(raw.chunks(size).any(is_zero), "{group}: each coefficient must be covered");
        }
        let codec = PointCodec::new(group, ArkworksCompressed).unwrap();
        for decoder in decoders(group) {
            assert!(decoder.decode(&codec, &codec.encode(&raw), 0).as_ref() == Ok(&raw), "{group}");
        }
    }
}

#[test]
fn damaged_bytes_get_the_verdict_of_the_codec() {
    let mut faults = Vec::new();
    for group in [Group::Bn254G1, Group::Bls12_377G1, Group::Bls12_381G2, Group::Mnt6_298G2] {
        let (raw, decoders) = (KnownBases { group, seed: 3 }.points(0..5), decoders(group));
        for codec in codecs(group) {
            let (points, size) = (codec.encode(&raw), codec.point_bytes());
            let damages: [fn(&mut [u8]); 6] = [
                |point| point[point.len() / 2] ^= 1,
                |point| point[point.len() / 2] ^= 2,
                |point| point[0] ^= 0x60,
                |point| point[point.len() - 1] ^= 0x60,
                |point| point.fill(0),
                |point| point.fill(0xff),
            ];
            for (index, damage) in damages.iter().enumerate() {
                let mut points = points.clone();
                damage(&mut points[index % 5 * size..][..size]);
                let expected = codec.decode(&points, 100, Check::Curve);
                for decoder in &decoders {
                    let verdict = decoder.decode(&codec, &points, 100);
                    assert_eq!(verdict, expected, "{group} {} {index}", codec.encoding());
                }
                if let Err(Error::Point { fault, .. }) = expected {
                    faults.push(fault);
                }
            }
        }
    }
    for fault in [PointFault::Flags, PointFault::Coordinate, PointFault::OffCurve] {
        assert!(faults.contains(&fault), "no case has the fault {fault:?}");
    }
}

#[test]
fn the_earliest_of_several_bad_points_is_named() {
    let group = Group::Bn254G1;
    let mut points = KnownBases { group, seed: 4 }.points(0..1000);
    for index in [999, 600, 300] {
        points[64 * index] ^= 1;
    }
    assert_eq!(
        Decoder::fastest(group).decode(&PointCodec::raw(group), &points, 7),
        Err(Error::Point { index: 307, fault: PointFault::OffCurve })
    );
}
