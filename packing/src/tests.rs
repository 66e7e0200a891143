//! The packed form against big integers, on the order of every group.

use bucketworks_curves::Group;
use bytes::Bytes;
use num_bigint::BigUint;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{Malformed, Order, Packing, Piece};

const BN254: Group = Group::Bn254G1;

fn order(group: Group) -> Order<'static> {
    Order::new(&group.parameters().order_words)
}

fn le(group: Group, scalar: &BigUint) -> Vec<u8> {
    let mut bytes = scalar.to_bytes_le();
    bytes.resize(group.scalar_bytes(), 0);
    bytes
}

fn unpacked(group: Group, piece: &Piece) -> Vec<u8> {
    let mut scalars = Vec::new();
    piece.unpack(order(group), &mut scalars);
    scalars
}

/// The values on both sides of every change of kind or length, from zero, and from the order both ways.
fn edges(group: Group) -> Vec<BigUint> {
    let (order, one) = (&group.parameters().order, BigUint::from(1u8));
    let powers = [0u32, 1, 8, 32, 64, 120, 128, 129, 192].map(|bits| &one << bits);
    // A negative scalar borrows from the order's higher words once it passes the lower two.
    let borrows = order % (&one << 128u32) + 1u8;
    let steps = powers.into_iter().chain([borrows]).flat_map(|step| [&step - 1u8, step]);
    steps.flat_map(|step| [order - &step, order + &step, step]).collect()
}

fn size(piece: Piece) -> usize {
    let (packing, full) = piece.into_sections();
    let Packing { kinds, lengths, magnitudes, .. } = packing.unwrap();
    kinds.len() + lengths.len() + magnitudes.len() + full.len()
}

#[test]
fn short_integers_take_a_fixed_size_and_unpack_modulo_the_order() {
    let (values, modulus) = ([0, 1, -1, 300, i64::MIN, i64::MAX], &BN254.parameters().order);
    let piece = Piece::of_short(32, values.into_iter());
    let expected = values.map(|value: i64| match value < 0 {
        true => le(BN254, &(modulus - value.unsigned_abs())),
        false => le(BN254, &value.unsigned_abs().into()),
    });
    let (packing, full) = piece.clone().into_sections();
    assert_eq!(unpacked(BN254, &Piece::new(32, packing, full).unwrap()), expected.concat());
    assert_eq!(size(piece), 2 + 6 * (1 + 8));
}

fn example() -> (Packing, Bytes) {
    let [kinds, lengths, magnitudes] =
        [&[0xe4, 0x02][..], &[0x02, 0x81], &[0x2c, 0x01, 0x05]].map(Bytes::from_static);
    let full = le(BN254, &(BigUint::from(1u8) << 200u32));
    (Packing { count: 5, kinds, lengths, magnitudes }, full.into())
}

#[test]
fn the_example_of_the_specification_holds_both_ways() {
    let (packing, full) = example();
    let [zero, one, small] = [0u32, 1, 300].map(BigUint::from);
    let scalars = [zero, one.clone(), small, one << 200u32, &BN254.parameters().order - 5u8];
    let scalars = scalars.map(|scalar| le(BN254, &scalar)).concat();
    let sections = |one: Packing| (one.count, one.kinds, one.lengths, one.magnitudes);
    let (packed, packed_full) = Piece::pack(order(BN254), &scalars).into_sections();
    assert_eq!((sections(packed.unwrap()), &packed_full), (sections(packing.clone()), &full));
    assert_eq!(unpacked(BN254, &Piece::new(32, Some(packing), full).unwrap()), scalars);
}

#[test]
fn any_range_of_a_packed_piece_is_a_piece_of_the_same_scalars() {
    let mut random = StdRng::seed_from_u64(1);
    for &group in Group::ALL {
        let (edges, size) = (edges(group), group.scalar_bytes());
        let drawn: Vec<_> = (0..240).map(|_| edges.choose(&mut random).unwrap()).collect();
        let values: Vec<_> = edges.iter().chain(drawn).collect();
        let scalars: Vec<_> = values.iter().flat_map(|scalar| le(group, scalar)).collect();
        let piece = Piece::pack(order(group), &scalars);
        assert_eq!(unpacked(group, &piece), scalars, "{group}");
        for _ in 0..50 {
            let start = random.random_range(0..=values.len());
            let end = random.random_range(start..=values.len());
            let (packing, full) = piece.slice(start..end).into_sections();
            let part = Piece::new(size, packing, full).unwrap();
            assert_eq!(unpacked(group, &part), scalars[start * size..end * size], "{group}");
        }
        for (position, full) in piece.full().chunks(size).enumerate() {
            assert_eq!(full, le(group, values[piece.position_of_full(position).unwrap()]));
        }
    }
}

#[test]
fn exactly_the_scalars_near_zero_or_just_below_the_order_leave_the_full_ones() {
    for &group in Group::ALL {
        let bound = &group.parameters().order;
        for value in edges(group) {
            let short = value < *bound && value.bits().min((bound - &value).bits()) <= 128;
            let scalar = le(group, &value);
            assert_eq!(Piece::pack(order(group), &scalar).full().is_empty(), short, "{value}");
            assert_eq!(order(group).bounds(&scalar), value < *bound, "{value}");
        }
    }
}

#[test]
fn short_scalars_take_little_room_and_full_ones_are_not_packed() {
    let bound = &BN254.parameters().order;
    let thousand = |scalar: BigUint| le(BN254, &scalar).repeat(1000);
    for (scalars, bytes) in [
        (thousand(0u8.into()), 250),
        (thousand(1u8.into()), 250),
        (thousand(u32::MAX.into()), 5250),
        (thousand(bound - 1u8), 2250),
    ] {
        assert!(Piece::worth_packing(order(BN254), &scalars));
        assert_eq!(size(Piece::pack(order(BN254), &scalars)), bytes);
    }
    let full = le(BN254, &(bound / 3u8));
    assert!(!Piece::worth_packing(order(BN254), &full.repeat(1000)));
    assert!(!Piece::worth_packing(order(BN254), &[]));
    // A sample at a fixed stride would see only the full ones here.
    let alternating = [full, vec![0; 32]].concat().repeat(1 << 14);
    assert!(Piece::worth_packing(order(BN254), &alternating));
}

#[test]
fn sections_that_disagree_are_refused() {
    type Change = fn(&mut Packing, &mut Bytes);
    let cases: [(Change, Malformed); 9] = [
        (|packing, _| packing.count = usize::MAX, Malformed::Kinds),
        (|packing, _| packing.count = 4, Malformed::Kinds),
        (|packing, _| packing.kinds = vec![0xe4, 0x06].into(), Malformed::Kinds),
        (|packing, _| packing.lengths.truncate(1), Malformed::Lengths),
        (|packing, _| packing.lengths = vec![0x03, 0x80].into(), Malformed::Length),
        (|packing, _| packing.lengths = vec![17, 1].into(), Malformed::Length),
        (|packing, _| packing.magnitudes.truncate(2), Malformed::Magnitudes),
        (|_, full| full.truncate(31), Malformed::Scalars),
        (|_, full| *full = vec![0; 64].into(), Malformed::Scalars),
    ];
    for (change, fault) in cases {
        let (mut packing, mut full) = example();
        change(&mut packing, &mut full);
        assert_eq!(Piece::new(32, Some(packing), full).err(), Some(fault));
    }
    assert_eq!(Piece::new(32, None, vec![0; 33].into()).err(), Some(Malformed::Scalars));
}

#[test]
fn minus_zero_is_zero() {
    let [kinds, lengths, magnitudes] = [&[2][..], &[0x81], &[0]].map(Bytes::from_static);
    let piece =
        Piece::new(32, Some(Packing { count: 1, kinds, lengths, magnitudes }), Bytes::new());
    assert_eq!(unpacked(BN254, &piece.unwrap()), [0; 32]);
}
