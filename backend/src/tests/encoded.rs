//! Points that are checked and converted on the lanes. The engine's tests have the rest.

use bucketworks_curves::{PointCodec, reference};

use super::engines;
use crate::{
    EncodedTerms, Group, InputError, Options,
    PointEncoding::{Montgomery, Raw},
    PointFault,
    ScalarEncoding::Le,
};

/// Eleven terms, so that the last vector is not full: points in the subgroup, points outside it if
/// the curve has any, one of them twice, and infinity.
fn mixed_terms(group: Group) -> (Vec<u8>, Vec<u8>) {
    let mut points = reference::KnownBases { group, seed: 1 }.points(0..7);
    points.extend([2, 3, 2].map(|seed| reference::curve_point(group, seed)).concat());
    points.extend(vec![0; group.point_bytes()]);
    (points, reference::uniform_scalars(group, 4, 11))
}

#[test]
fn the_sum_is_exact_for_any_points_on_the_curve() {
    let engines = engines(&Options::default());
    for &group in Group::ALL {
        let (points, scalars) = mixed_terms(group);
        let expected = reference::double_and_add(group, &points, &scalars);
        for encoding in [Raw, Montgomery] {
            let points = PointCodec::new(group, encoding).unwrap().encode(&points);
            let terms = EncodedTerms::new(group, (encoding, &points), (Le, &scalars)).unwrap();
            for engine in &engines {
                let sum = engine.msm_encoded(terms);
                assert_eq!(sum.as_ref(), Ok(&expected), "{group} {encoding} {}", engine.backend());
            }
        }
    }
}

#[test]
fn a_bad_point_is_named_in_whichever_lane_it_is() {
    for engine in engines(&Options::default()) {
        for group in [Group::Bn254G1, Group::Bls12_381G2, Group::Mnt6_298G2] {
            let (points, scalars) = mixed_terms(group);
            let points = PointCodec::new(group, Montgomery).unwrap().encode(&points);
            let (size, modulus) = (group.point_bytes(), group.parameters().modulus.to_bytes_le());
            for index in 0..11 {
                let refusal = |damage: &dyn Fn(&mut [u8]), fault| {
                    let mut points = points.clone();
                    damage(&mut points[index * size..][..size]);
                    let terms = EncodedTerms::new(group, (Montgomery, &points), (Le, &scalars));
                    let expected = InputError::Point { index: index as u64, fault };
                    assert_eq!(engine.msm_encoded(terms.unwrap()), Err(expected.into()));
                };
                refusal(&|point| point[size - 16] ^= 1, PointFault::OffCurve);
                // The point stays the same in the field, so only the range check can refuse it.
                let add_modulus_to_x = |point: &mut [u8]| {
                    let mut carry = false;
                    for (at, byte) in point[..size / 2].iter_mut().enumerate() {
                        (*byte, carry) = byte.carrying_add(*modulus.get(at).unwrap_or(&0), carry);
                    }
                };
                refusal(&add_modulus_to_x, PointFault::Coordinate);
            }
        }
    }
}
