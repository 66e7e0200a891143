//! Seeded random MSMs: every group and backend, at every forced window.

use bucketworks_curves::reference::{self, KnownBases};
use num_bigint::BigUint;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{Base, Case, curves, engines, tuned, window};
use crate::{Group, Options, Tuning, pippenger::MAX_WINDOW_BITS};

/// Dense scalars, ones with long runs of equal bits, short ones and short negative ones.
fn scalar(group: Group) -> impl Strategy<Value = BigUint> {
    let (order, size) = (&group.parameters().order, group.scalar_bytes());
    let runs = vec(prop_oneof![4 => Just(0), 4 => Just(0xff), 1 => any::<u8>()], size);
    let short = || vec(any::<u8>(), 0..20).prop_map(|bytes| BigUint::from_bytes_le(&bytes));
    prop_oneof![
        prop_oneof![vec(any::<u8>(), size), runs].prop_map(|bytes| BigUint::from_bytes_le(&bytes)),
        prop_oneof![short(), short().prop_map(move |small| order - small)],
    ]
}

fn base() -> impl Strategy<Value = Base> {
    prop_oneof![6 => (0..6usize).prop_map(Base::Plus), 3 => (0..6usize).prop_map(Base::Minus), 1 => Just(Base::Infinity)]
}

#[test]
fn every_group_backend_and_window_agrees_with_arkworks() {
    for (seed, (group, form)) in (0..).zip(curves()) {
        let most = if group.point_bytes() > 160 { 8 } else { 40 };
        for bits in 1..=MAX_WINDOW_BITS {
            let rng_seed = RngSeed::Fixed(100 * seed + u64::from(bits));
            let config = Config {
                cases: 1,
                rng_seed,
                failure_persistence: None,
                max_shrink_iters: 64,
                ..Config::default()
            };
            let switches =
                (any::<bool>(), option::of(any::<bool>()), any::<bool>(), option::of(5..40usize));
            let strategy = (vec((base(), scalar(group)), 1..most), switches);
            let run = TestRunner::new(config).run(
                &strategy,
                |(terms, (glv, gap_reduction, signed_digits, batch))| {
                    let tuning = Tuning {
                        glv: Some(glv),
                        gap_reduction,
                        signed_digits,
                        batch,
                        ..window(bits)
                    };
                    let case = Case::new(group, terms);
                    for engine in engines(&Options { form, ..tuned(tuning.clone()) }) {
                        case.check(&engine, (form, &tuning));
                    }
                    Ok(())
                },
            );
            run.unwrap();
        }
    }
}

#[test]
fn full_batches_agree_with_arkworks() {
    for (group, form) in curves() {
        let count = if group.point_bytes() > 160 { 50 } else { 500 };
        let known = KnownBases { group, seed: 2 };
        let points = known.points(0..count);
        let scalars = reference::uniform_scalars(group, 2, count);
        let expected = reference::prepare_msm(group, &points, &scalars)
            .map_or_else(|| known.msm(0, &scalars), |msm| msm());
        let case = Case { group, points, scalars, expected };
        for engine in engines(&Options { form, ..Options::default() }) {
            case.check(&engine, form);
        }
    }
}
