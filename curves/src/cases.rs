//! The MSMs that every backend is checked on, with their answers from arkworks.

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use num_bigint::BigUint;

use self::Base::{Infinity, Minus, Plus};
use crate::{
    Group,
    reference::{self, KnownBases},
};

/// Makes a group's cases of one kind.
pub type Kind = fn(Group) -> Vec<Case>;

/// Kinds of input that have broken other MSM libraries.
pub const HARD: [(&str, Kind); 6] = [
    ("bases at infinity", bases_at_infinity),
    ("repeated and opposite bases", repeated_and_opposite_bases),
    ("scalars at the edges", scalars_at_the_edges),
    ("few distinct scalars", few_distinct_scalars),
    ("window divides the scalar length", window_divides_the_scalar_length),
    ("counts around the lane widths", counts_around_the_lane_widths),
];

/// A base of a [`Case`], by its position among the known bases.
#[derive(Clone, Copy, Debug)]
pub enum Base {
    /// That base.
    Plus(usize),
    /// Its negative.
    Minus(usize),
    /// The point at infinity.
    Infinity,
}

/// An MSM with its answer from arkworks.
pub struct Case {
    /// Its group.
    pub group: Group,
    /// `raw` points.
    pub points: Vec<u8>,
    /// `le` scalars.
    pub scalars: Vec<u8>,
    /// A `raw` point.
    pub expected: Vec<u8>,
}

/// A scalar in the `le` encoding.
pub fn le(group: Group, scalar: &BigUint) -> Vec<u8> {
    let mut bytes = scalar.to_bytes_le();
    bytes.resize(group.scalar_bytes(), 0);
    bytes
}

/// Seeded scalars, uniform below the order.
pub fn uniform(group: Group, seed: u64, count: usize) -> Vec<BigUint> {
    let bytes = reference::uniform_scalars(group, seed, count);
    bytes.chunks(group.scalar_bytes()).map(BigUint::from_bytes_le).collect()
}

impl Case {
    /// These terms, with their scalars reduced.
    pub fn new(group: Group, terms: impl IntoIterator<Item = (Base, BigUint)>) -> Self {
        let (order, size) = (&group.parameters().order, group.point_bytes());
        let terms: Vec<_> =
            terms.into_iter().map(|(base, scalar)| (base, scalar % order)).collect();
        let count = terms.iter().map(|(base, _)| match base {
            Base::Plus(index) | Base::Minus(index) => index + 1,
            Base::Infinity => 0,
        });
        let (known, count) = (KnownBases { group, seed: 1 }, count.max().unwrap_or(0));
        let distinct = known.points(0..count);

        let (mut points, mut totals) = (vec![0; terms.len() * size], vec![BigUint::ZERO; count]);
        for ((base, scalar), point) in terms.iter().zip(points.chunks_mut(size)) {
            let (Base::Plus(index) | Base::Minus(index)) = *base else { continue };
            point.copy_from_slice(&distinct[index * size..][..size]);
            if let Base::Minus(_) = base {
                crate::negate(group, point);
                totals[index] += order - scalar;
            } else {
                totals[index] += scalar;
            }
        }
        let totals: Vec<u8> = totals.iter().flat_map(|total| le(group, &(total % order))).collect();
        let scalars = terms.iter().flat_map(|(_, scalar)| le(group, scalar)).collect();
        Self { group, points, scalars, expected: known.msm(0, &totals) }
    }

    /// Distinct bases with these scalars.
    pub fn distinct(group: Group, scalars: impl IntoIterator<Item = BigUint>) -> Self {
        Self::new(group, (0..).map(Base::Plus).zip(scalars))
    }

    /// A few seeded terms on fewer bases. Their scalars are dense, or have long runs of equal bits,
    /// or are short, or short and negative.
    pub fn random(group: Group, seed: u64) -> Self {
        let (rng, order) = (&mut StdRng::seed_from_u64(seed), &group.parameters().order);
        let count = rng.gen_range(1..if group.point_bytes() > 160 { 8 } else { 40 });
        let terms = (0..count).map(|_| {
            let (index, kind) = (rng.gen_range(0..6), rng.gen_range(0..4));
            let base = [Infinity, Minus(index), Minus(index), Minus(index)]
                .get(rng.gen_range(0..10))
                .copied();
            let length = if kind < 2 { group.scalar_bytes() } else { rng.gen_range(0..20) };
            let bytes = (0..length).map(|_| {
                if kind == 0 && rng.gen_ratio(8, 9) {
                    [0, 0xff][rng.gen_range(0..2)]
                } else {
                    rng.r#gen()
                }
            });
            let value = BigUint::from_bytes_le(&bytes.collect::<Vec<u8>>());
            (base.unwrap_or(Plus(index)), if kind == 3 { order - value } else { value })
        });
        Self::new(group, terms)
    }
}

fn with_uniform_scalars(group: Group, bases: &[Base]) -> Case {
    Case::new(group, bases.iter().copied().zip(uniform(group, 2, bases.len())))
}

fn with_equal_scalars(group: Group, bases: &[Base]) -> Case {
    let scalar = uniform(group, 3, 1).remove(0);
    Case::new(group, bases.iter().map(|&base| (base, scalar.clone())))
}

fn bases_at_infinity(group: Group) -> Vec<Case> {
    let some = [Infinity, Plus(0), Infinity, Infinity, Plus(1), Plus(2), Infinity];
    vec![with_uniform_scalars(group, &some), with_uniform_scalars(group, &[Infinity; 5])]
}

/// On the MNT curves this also covers the `a` in the tangent's slope.
fn repeated_and_opposite_bases(group: Group) -> Vec<Case> {
    vec![
        with_equal_scalars(group, &[Plus(0); 7]),
        with_equal_scalars(group, &[Plus(0), Minus(0), Plus(1), Plus(2), Minus(2), Minus(1)]),
        with_uniform_scalars(group, &[Plus(0), Plus(0), Minus(0), Plus(0), Plus(1), Minus(0)]),
    ]
}

fn scalars_at_the_edges(group: Group) -> Vec<Case> {
    let (order, bits, one) = (&group.parameters().order, group.scalar_bits(), BigUint::from(1u8));
    let edges = [BigUint::ZERO, one.clone(), order - 1u8, order >> 1, (order >> 1) + 1u8];
    let powers = [16, 63, 64, 128, bits - 2, bits - 1].map(|bit| &one << bit);
    // Under windows of 8 and 16 bits, every digit of these is the largest or the smallest.
    let extremes = [[0x80, 0x7f], [0x80, 0x80], [0x7f, 0x7f], [0x00, 0x80], [0xff, 0x7f]]
        .map(|bytes| BigUint::from_bytes_le(&bytes.repeat((bits as usize - 2) / 16)));
    let around_powers = powers.iter().flat_map(|power| [power.clone(), power - 1u8]);
    vec![Case::distinct(group, edges.into_iter().chain(around_powers).chain(extremes))]
}

fn few_distinct_scalars(group: Group) -> Vec<Case> {
    let signs = [BigUint::ZERO, BigUint::from(1u8), &group.parameters().order - 1u8];
    vec![
        Case::distinct(group, signs.into_iter().cycle().take(100)),
        with_equal_scalars(group, &(0..9).map(Plus).collect::<Vec<_>>()),
    ]
}

/// The top window is then full, and only its carry reaches the next.
fn window_divides_the_scalar_length(group: Group) -> Vec<Case> {
    let ones = |bits: u32| (BigUint::from(1u8) << bits) - 1u8;
    [40, 80, 128, 240].map(|bits| Case::distinct(group, [ones(bits), ones(bits) - 1u8])).into()
}

fn counts_around_the_lane_widths(group: Group) -> Vec<Case> {
    // With scalars of one, the first batch has half as many additions as there are points.
    let ones = |count| Case::distinct(group, vec![BigUint::from(1u8); count]);
    let mut cases: Vec<_> = [0, 1, 2, 3, 7, 8, 10, 14, 16, 18].map(ones).into();
    cases.push(with_uniform_scalars(group, &[Plus(0)]));
    cases
}
