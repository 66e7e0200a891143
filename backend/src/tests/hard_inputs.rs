//! Kinds of input that have broken other MSM libraries, each crossed with forced settings so that
//! no path hides behind a size threshold.

use bucketworks_curves::cases::HARD;
use num_bigint::BigUint;

use super::{Case, Checked, curves, engines, tuned, uniform, window};
use crate::{Group, Layout, Multipliers, Options, Runner, Tuning};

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
    let engine = Runner::cpu(&tuned(Tuning { whole_table: true, ..window(11) })).unwrap();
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

#[test]
fn every_kind_of_hard_input() {
    std::thread::scope(|scope| {
        for (name, cases) in HARD {
            let thread = std::thread::Builder::new().name(name.to_owned());
            thread.spawn_scoped(scope, move || check(cases)).unwrap();
        }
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
