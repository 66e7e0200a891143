//! Seeded random MSMs: every group and backend, at every forced window.

use bucketworks_curves::reference::{self, KnownBases};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Case, Checked, curves, engines, tuned, window};
use crate::{Options, Tuning, pippenger::MAX_WINDOW_BITS};

#[test]
fn every_group_backend_and_window_agrees_with_arkworks() {
    let rng = &mut StdRng::seed_from_u64(1);
    for (group, form) in curves() {
        for bits in 1..=MAX_WINDOW_BITS {
            let tuning = Tuning {
                glv: Some(rng.random()),
                gap_reduction: rng.random_bool(0.5).then(|| rng.random()),
                signed_digits: rng.random(),
                parts: Some(rng.random()),
                merge_repeats: Some(rng.random()),
                batch: rng.random_bool(0.5).then(|| rng.random_range(5..40)),
                ..window(bits)
            };
            let seed = rng.random();
            let case = Case::random(group, seed);
            for engine in engines(&Options { form, ..tuned(tuning.clone()) }) {
                case.check(&engine, (form, &tuning, seed));
            }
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
