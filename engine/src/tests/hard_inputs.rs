//! Kinds of input that have broken other MSM libraries, each crossed with forced settings so that
//! no path hides behind a size threshold.

use num_bigint::BigUint;

use super::{
    Base::{self, Infinity, Minus, Plus},
    Case, curves, engines, tuned, uniform, window,
};
use crate::{Engine, Group, Layout, Multipliers, Options, Tuning};

/// Checks the cases of every group, on every backend, under settings that between them take every
/// path. The widest groups get the first two, since the paths that differ do not depend on width.
fn check(cases: impl Fn(Group) -> Vec<Case>) {
    check_tables(&cases);
    let tunings = [
        Tuning::default(),
        Tuning { glv: Some(false), gap_reduction: Some(true), batch: Some(13), ..window(8) },
        Tuning { glv: Some(true), gap_reduction: Some(false), ..window(16) },
        Tuning { signed_digits: false, ..window(5) },
        window(1),
    ];
    let mut last = None;
    let mut fleets = Vec::new();
    for (group, form) in curves() {
        if last.replace(form) != Some(form) {
            fleets = tunings
                .iter()
                .map(|tuning| engines(&Options { form, ..tuned(tuning.clone()) }))
                .collect();
        }
        let count = if group.point_bytes() > 160 { 2 } else { tunings.len() };
        for (index, case) in cases(group).iter().enumerate() {
            for (tuning, fleet) in tunings.iter().zip(&fleets).take(count) {
                for engine in fleet {
                    case.check(engine, (index, form, tuning));
                }
            }
        }
    }
}

/// Elastic, BGMW, and Luo's two methods with each construction. Layouts are integer work, which is
/// the same in every group, so one with `a = 0` and one without stand for all.
fn check_tables(cases: impl Fn(Group) -> Vec<Case>) {
    let engine = Engine::new(&tuned(Tuning { whole_table: true, ..window(11) })).unwrap();
    for (group, strides) in [(Group::Bn254G1, &[11, 1000][..]), (Group::Mnt4_298G1, &[100])] {
        for (index, case) in cases(group).iter().enumerate() {
            for &stride in strides {
                for &multipliers in <Multipliers as strum::VariantArray>::VARIANTS {
                    case.check_with(&engine, Layout::new(group, stride, multipliers), index);
                }
            }
        }
    }
}

fn with_uniform_scalars(group: Group, bases: &[Base]) -> Case {
    Case::new(group, bases.iter().copied().zip(uniform(group, 2, bases.len())))
}

fn with_equal_scalars(group: Group, bases: &[Base]) -> Case {
    let scalar = uniform(group, 3, 1).remove(0);
    Case::new(group, bases.iter().map(|&base| (base, scalar.clone())))
}

#[test]
fn bases_at_infinity() {
    check(|group| {
        let some = [Infinity, Plus(0), Infinity, Infinity, Plus(1), Plus(2), Infinity];
        vec![with_uniform_scalars(group, &some), with_uniform_scalars(group, &[Infinity; 5])]
    });
}

/// On the MNT curves this also covers the `a` in the tangent's slope.
#[test]
fn repeated_and_opposite_bases() {
    check(|group| {
        vec![
            with_equal_scalars(group, &[Plus(0); 7]),
            with_equal_scalars(group, &[Plus(0), Minus(0), Plus(1), Plus(2), Minus(2), Minus(1)]),
            with_uniform_scalars(group, &[Plus(0), Plus(0), Minus(0), Plus(0), Plus(1), Minus(0)]),
        ]
    });
}

#[test]
fn scalars_at_the_edges() {
    check(|group| {
        let (order, bits, one) =
            (&group.parameters().order, group.scalar_bits(), BigUint::from(1u8));
        let edges = [BigUint::ZERO, one.clone(), order - 1u8, order >> 1, (order >> 1) + 1u8];
        let powers = [16, 63, 64, 128, bits - 2, bits - 1].map(|bit| &one << bit);
        // Under windows of 8 and 16 bits, every digit of these is the largest or the smallest.
        let extremes = [[0x80, 0x7f], [0x80, 0x80], [0x7f, 0x7f], [0x00, 0x80], [0xff, 0x7f]]
            .map(|bytes| BigUint::from_bytes_le(&bytes.repeat((bits as usize - 2) / 16)));
        let around_powers = powers.iter().flat_map(|power| [power.clone(), power - 1u8]);
        vec![Case::distinct(group, edges.into_iter().chain(around_powers).chain(extremes))]
    });
}

#[test]
fn few_distinct_scalars() {
    check(|group| {
        let signs = [BigUint::ZERO, BigUint::from(1u8), &group.parameters().order - 1u8];
        vec![
            Case::distinct(group, signs.into_iter().cycle().take(100)),
            with_equal_scalars(group, &(0..9).map(Plus).collect::<Vec<_>>()),
        ]
    });
}

/// The top window is then full, and only its carry reaches the next.
#[test]
fn window_divides_the_scalar_length() {
    check(|group| {
        let ones = |bits: u32| (BigUint::from(1u8) << bits) - 1u8;
        [40, 80, 128, 240].map(|bits| Case::distinct(group, [ones(bits), ones(bits) - 1u8])).into()
    });
}

#[test]
fn counts_around_the_lane_widths() {
    check(|group| {
        // With scalars of one, the first batch has half as many additions as there are points.
        let ones = |count| Case::distinct(group, vec![BigUint::from(1u8); count]);
        let mut cases: Vec<_> = [0, 1, 2, 3, 7, 8, 10, 14, 16, 18].map(ones).into();
        cases.push(with_uniform_scalars(group, &[Plus(0)]));
        cases
    });
}

#[test]
fn counts_around_the_blocks_stripes_and_glv_threshold() {
    let (group, fleet) = (Group::Bn254G1, engines(&Options::default()));
    for count in [4095, 4096, 4097, 16_385, 1 << 18, (1 << 18) + 1] {
        // A few scalars are long enough for GLV; short ones keep the rest quick.
        let scalars = uniform(group, 4, count).into_iter().zip(0..);
        let case = Case::distinct(
            group,
            scalars.map(|(scalar, index)| if index % 256 == 0 { scalar } else { scalar >> 252 }),
        );
        for engine in &fleet {
            case.check(engine, count);
        }
    }
}

#[test]
fn wide_windows_and_more_than_65535_points_in_a_bucket() {
    let group = Group::Bn254G1;
    let crowd = std::iter::repeat_n(BigUint::from(70_001u32), 70_000);
    let case = Case::distinct(group, crowd.chain(uniform(group, 5, 50)));
    for bits in [17, 20] {
        for engine in engines(&tuned(window(bits))) {
            case.check(&engine, bits);
        }
    }
}

#[test]
fn more_threads_than_points_or_windows() {
    let group = Group::Bn254G1;
    let short = uniform(group, 6, 40_000).into_iter().map(|scalar| scalar >> 240);
    let cases = [Case::distinct(group, uniform(group, 6, 3)), Case::distinct(group, short)];
    for threads in [1, 3, 64] {
        for engine in
            engines(&Options { threads: std::num::NonZero::new(threads), ..Options::default() })
        {
            for case in &cases {
                case.check(&engine, threads);
            }
        }
    }
}

#[test]
fn concurrent_msms_share_an_engine() {
    let cases = [Group::Bn254G1, Group::Bls12_381G1, Group::Bn254G1, Group::Mnt4_298G1]
        .map(|group| Case::distinct(group, uniform(group, 7, 200)));
    for engine in engines(&Options::default()) {
        std::thread::scope(|scope| {
            for case in cases.iter().chain(&cases) {
                scope.spawn(|| case.check(&engine, "concurrently"));
            }
        });
    }
}
