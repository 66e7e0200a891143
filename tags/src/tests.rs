//! Tags, masks and checks against arkworks and big integers.

use std::collections::HashSet;

use bucketworks_backend::{Cpu, Options};
use bucketworks_curves::{
    BasesId, Group, Partial, ScalarCodec, ScalarEncoding,
    cases::le,
    negate,
    reference::{self, KnownBases},
};
use num_bigint::BigUint;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    factor::Factor,
    masks::{BLOCK_POINTS, inner_product},
    *,
};

const BN254: Group = Group::Bn254G1;

fn cpu() -> Cpu {
    Cpu::new(&Options::default()).unwrap()
}

fn key(group: Group, secret: u8) -> SetKey {
    SetKey::new(&[secret; 32], group, BasesId::new(group, 0, &[]))
}

fn bases(group: Group, count: usize) -> Vec<u8> {
    KnownBases { group, seed: 1 }.points(0..count)
}

fn tags(key: &SetKey, bases: &[u8]) -> Vec<u8> {
    let count = bases.len() / key.group.point_bytes();
    Tagger::new(&cpu(), key, count as u64).unwrap().tag(0, bases).unwrap()
}

fn add(group: Group, points: [&[u8]; 2]) -> Vec<u8> {
    group.combine(points.map(|point| Partial { shift: 0, point: point.to_vec() }).into())
}

/// The mask sum and the two right answers, for `le` scalars on the bases from `first` on.
fn honest(
    key: &SetKey,
    [bases, tags]: [&[u8]; 2],
    first: usize,
    scalars: &[u8],
) -> (MaskSum, [Vec<u8>; 2]) {
    let (group, mut infinities) = (key.group, Infinities::default());
    infinities.mark(group, 0, bases);
    let (size, count) = (group.point_bytes(), scalars.len() / group.scalar_bytes());
    let sum = |points: &[u8]| {
        reference::double_and_add(group, &points[first * size..][..count * size], scalars)
    };
    (key.mask_sum(&infinities, first as u64, ScalarEncoding::Le, scalars), [bases, tags].map(sum))
}

/// The digest pins the tags, since users keep them.
#[test]
fn every_group_keeps_its_tags_and_accepts_only_the_right_sum() {
    let mut all = Vec::new();
    for &group in Group::ALL {
        let (key, generator) = (key(group, 1), group.generator());
        let (infinity, double) = (vec![0; generator.len()], add(group, [&generator; 2]));
        let bases = [&generator[..], &infinity, &double].concat();
        let tags = tags(&key, &bases);
        assert_eq!(tags[infinity.len()..][..infinity.len()], infinity, "{group}");
        let scalars = reference::uniform_scalars(group, 1, 3);
        let (mask_sum, [sum, tag_sum]) = honest(&key, [&bases, &tags], 0, &scalars);
        assert!(key.accepts(&mask_sum, &sum, &tag_sum), "{group}");
        assert!(!key.accepts(&mask_sum, &add(group, [&sum, &generator]), &tag_sum), "{group}");
        all.extend(tags);
    }
    assert_eq!(
        blake3::hash(&all).to_string(),
        "03fde66d4bde84aaddfbab581b87d045bf14f7365d8aa2efd2074a30ae5c8651"
    );
}

#[test]
fn tags_do_not_depend_on_the_table_or_on_where_a_call_starts() {
    let (cpu, key, bases) = (cpu(), key(BN254, 1), bases(BN254, BLOCK_POINTS + 9));
    let expected = tags(&key, &bases);
    for count in [1, 40, 1 << 20] {
        let tagger = Tagger::new(&cpu, &key, count).unwrap();
        let tail = tagger.tag(BLOCK_POINTS as u64, &bases[64 * BLOCK_POINTS..]).unwrap();
        assert_eq!(tail, expected[64 * BLOCK_POINTS..], "{count}");
    }
}

#[test]
fn any_range_passes_in_every_encoding_with_zeros_and_infinities() {
    let (key, count) = (key(BN254, 2), 2 * BLOCK_POINTS + 20);
    let mut bases = bases(BN254, count);
    for index in [0, 510, 512, 1030] {
        bases[64 * index..][..64].fill(0);
    }
    let (tags, mut infinities) = (tags(&key, &bases), Infinities::default());
    infinities.mark(BN254, 0, &bases);
    for (first, length) in [(0, 0), (512, 0), (0, 3), (509, 6), (500, 540), (count - 1, 1)] {
        let mut bytes = reference::uniform_scalars(BN254, 2, length);
        // The longest range has a whole block of zeros, and each has a scalar above the order.
        bytes.iter_mut().take(32 * 524).skip(32 * 12).for_each(|byte| *byte = 0);
        bytes.iter_mut().take(32).for_each(|byte| *byte = 0xff);
        for encoding in [ScalarEncoding::Le, ScalarEncoding::Be, ScalarEncoding::Montgomery] {
            let scalars = ScalarCodec { group: BN254, encoding, reduce: true }.decode(&bytes, 0);
            let (_, [sum, tag_sum]) = honest(&key, [&bases, &tags], first, &scalars.unwrap());
            let mask_sum = key.mask_sum(&infinities, first as u64, encoding, &bytes);
            assert!(key.accepts(&mask_sum, &sum, &tag_sum), "{length} from {first}, {encoding}");
        }
    }
}

/// A lie is another point, the answer to other scalars, a guess at the factor, or an earlier answer.
#[test]
fn none_of_a_thousand_lies_passes_and_all_of_a_thousand_right_answers_do() {
    let (key, bases, random) = (key(BN254, 5), bases(BN254, 12), &mut StdRng::seed_from_u64(1));
    let (tags, mut earlier) = (tags(&key, &bases), [vec![0; 64], vec![0; 64]]);
    for round in 0..1000 {
        let terms = 0..random.random_range(2..=4);
        let scalars = terms.flat_map(|_| le(BN254, &random.random_range(1..=u16::MAX).into()));
        let (scalars, first) = (scalars.collect::<Vec<_>>(), random.random_range(0..=8));
        let (mask_sum, right) = honest(&key, [&bases, &tags], first, &scalars);
        assert!(key.accepts(&mask_sum, &right[0], &right[1]), "{round}");

        let [base, tag] = [&bases, &tags].map(|points| &points[64 * first..][..64]);
        let guess = le(BN254, &random.random::<u64>().into());
        let [sum, tag_sum] = match round % 4 {
            0 => [add(BN254, [&right[0], base]), right[1].clone()],
            // The right answer for a scalar that is larger by one.
            1 => [add(BN254, [&right[0], base]), add(BN254, [&right[1], tag])],
            2 => {
                let multiple = reference::double_and_add(BN254, base, &guess);
                [add(BN254, [&right[0], base]), add(BN254, [&right[1], &multiple])]
            }
            _ => earlier,
        };
        assert!(!key.accepts(&mask_sum, &sum, &tag_sum), "{round}");
        earlier = right;
    }
}

/// One of the guesses is right modulo the point's order, so only the subgroup test refuses it.
#[test]
fn a_sum_plus_torsion_is_refused_for_every_guess_at_the_factor() {
    for (group, order) in
        [(Group::Bls12_377G1, 2), (Group::Bls12_381G1, 3), (Group::Bls12_381G2, 13)]
    {
        let (key, bases) = (key(group, 3), bases(group, 2));
        let scalars = reference::uniform_scalars(group, 3, 2);
        let (mask_sum, [sum, mut tag_sum]) =
            honest(&key, [&bases, &tags(&key, &bases)], 0, &scalars);
        let torsion = reference::torsion(group, order).unwrap();
        for _ in 0..order {
            assert!(!key.accepts(&mask_sum, &add(group, [&sum, &torsion]), &tag_sum), "{group}");
            tag_sum = add(group, [&tag_sum, &torsion]);
        }
    }
}

#[test]
fn bytes_that_are_not_one_point_are_refused() {
    let key = key(BN254, 4);
    let mask_sum = key.mask_sum(&Infinities::default(), 0, ScalarEncoding::Le, &[]);
    assert!(key.accepts(&mask_sum, &[0; 64], &[0; 64]));
    for bytes in [&[][..], &[0; 63], &[0; 128], &[1; 64], &[0xff; 64]] {
        assert!(
            !key.accepts(&mask_sum, bytes, &[0; 64]) && !key.accepts(&mask_sum, &[0; 64], bytes)
        );
    }
}

#[test]
fn every_bit_of_the_factor_counts() {
    for group in [BN254, Group::Mnt4_298G1] {
        let factors = (0..64).map(|bit| 1 << bit).chain([0]).map(Factor);
        let multiples =
            factors.map(|factor| group.combine(factor.terms(group, &group.generator())));
        assert_eq!(multiples.collect::<HashSet<_>>().len(), 65, "{group}");
    }
}

#[test]
fn no_mask_or_factor_repeats_across_blocks_sets_or_secrets() {
    let other_set = SetKey::new(&[1; 32], BN254, BasesId::new(BN254, 1, &[]));
    let keys = [key(BN254, 1), key(BN254, 2), other_set];
    assert_eq!(keys.iter().map(|key| key.factor.0).collect::<HashSet<_>>().len(), 3);
    let blocks = keys.iter().flat_map(|key| [0, 1].map(|block| key.masks.block(block)));
    let masks: Vec<u8> = blocks.flatten().collect();
    assert_eq!(masks.chunks(32).collect::<HashSet<_>>().len(), 6 * BLOCK_POINTS);
}

#[test]
fn masks_fill_a_whole_multiple_of_the_order() {
    for (group, multiple) in [(BN254, 5u8), (Group::Pallas, 3)] {
        let (masks, order) = (key(group, 1).masks.block(0), &group.parameters().order);
        let quotients = masks.chunks(32).map(|mask| BigUint::from_bytes_le(mask) / order);
        assert_eq!(quotients.collect::<HashSet<_>>(), (0..multiple).map(Into::into).collect());
    }
}

#[test]
fn the_inner_product_loses_no_carry() {
    for size in Group::ALL.iter().map(|group| group.scalar_bytes()) {
        let largest = vec![0xff; BLOCK_POINTS * size];
        let expected = BigUint::from_bytes_le(&largest[..size]).pow(2) * BLOCK_POINTS;
        assert_eq!(inner_product(size, &largest, &largest), expected);
    }
}

#[test]
fn a_lockstep_adds_and_subtracts_equal_opposite_and_infinite_points() {
    let multiple = |factor: i32| {
        let scalar = le(BN254, &factor.unsigned_abs().into());
        let mut point = reference::double_and_add(BN254, &BN254.generator(), &scalar);
        if factor < 0 {
            negate(BN254, &mut point);
        }
        point
    };
    let multiples =
        |factors: &[i32]| factors.iter().flat_map(|&one| multiple(one)).collect::<Vec<_>>();
    let cpu = cpu();
    let mut lockstep = cpu.lockstep(BN254).unwrap();
    let (left, right) = ([0, 0, 1, 1, 1, 2], [0, 1, 0, 1, -1, 1]);
    for (negated, expected) in [(false, [0, 2, 2, 4, 0, 6]), (true, [0, -2, 2, 0, 4, 2])] {
        let [mut sums, terms] = [left, right].map(|factors| lockstep.import(&multiples(&factors)));
        lockstep.add(&mut sums, &terms, |index| (index, negated));
        lockstep.double(&mut sums);
        assert_eq!(lockstep.export(sums), multiples(&expected));
    }
}
