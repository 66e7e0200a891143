//! Refusals, costs and cancellation.

use std::time::Duration;

use bucketworks_curves::reference::{self, KnownBases};
use bucketworks_decoder::Decoder;
use bucketworks_lanes::sizes::Portable;
use num_bigint::BigUint;

use super::{Case, Checked, bases, engines, le, tuned, uniform, window};
use crate::{
    BackendKind, Cancel, Check, Cpu, Error, Form, Group, InputError, Options, Runner,
    ScalarEncoding::Le, Tuning, kernel::kernel,
};

const GROUP: Group = Group::Bn254G1;

fn engine(tuning: Tuning) -> Runner {
    Runner::cpu(&Options { threads: std::num::NonZero::new(1), ..tuned(tuning) }).unwrap()
}

#[test]
fn sub_ranges_cross_stripes() {
    let (engine, known) = (engine(Tuning::default()), KnownBases { group: GROUP, seed: 3 });
    let bases = bases(&engine, GROUP, &known.points(0..16_400), Check::Subgroup);
    for (offset, count) in [(0, 1), (16_380, 20), (16_384, 3), (16_400, 0)] {
        let scalars = reference::uniform_scalars(GROUP, 3, count);
        assert_eq!(engine.msm_bytes(&bases, offset, Le, &scalars), Ok(known.msm(offset, &scalars)));
    }
}

#[test]
fn bad_scalars_are_refused_by_index() {
    let engine = engine(Tuning::default());
    let bases = bases(&engine, GROUP, &vec![0; 5000 * 64], Check::Subgroup);
    let mut scalars = vec![0; 5000 * 32];
    let past = |offset| Err(Error::PastTheEnd { offset, length: 5000, count: 5000 });
    assert_eq!(engine.msm_bytes(&bases, 1, Le, &scalars), past(1));
    assert_eq!(engine.msm_bytes(&bases, usize::MAX, Le, &scalars), past(u64::MAX));
    let cut = InputError::Length { item: "scalar", index: 1, found: 1, size: 32 };
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &scalars[..33]), Err(cut.into()));
    scalars[4100 * 32..][..32].copy_from_slice(&le(GROUP, &GROUP.parameters().order));
    assert_eq!(
        engine.msm_bytes(&bases, 0, Le, &scalars),
        Err(InputError::Scalar { index: 4100 }.into())
    );
}

#[test]
fn bases_of_another_backend_are_refused() {
    let fleet = engines(&Options::default());
    let [.., portable, stand_in] = &fleet[..] else { unreachable!() };
    let bases = bases(portable, GROUP, &GROUP.generator(), Check::Subgroup);
    assert_eq!(stand_in.msm_bytes(&bases, 0, Le, &[0; 32]), Err(Error::ForeignBases));
    let mut bases = bases;
    assert_eq!(stand_in.prepare(&mut bases, u64::MAX), Err(Error::ForeignBases));
}

#[test]
fn a_kernel_that_adds_wrongly_takes_no_work() {
    let options = Options { backend: BackendKind::Portable, ..Options::default() };
    let in_the_wrong_field: [crate::cpu::Kernels; 2] = [
        (|_, edwards| kernel::<Portable>(Group::Pallas, edwards), Decoder::portable),
        (kernel::<Portable>, |_| Decoder::portable(Group::Pallas)),
    ];
    for kernels in in_the_wrong_field {
        assert_eq!(
            Cpu::with_kernels(kernels, &options).err(),
            Some(Error::KnownAnswer { backend: BackendKind::Portable, group: GROUP })
        );
    }
}

/// Negation, GLV and the Edwards formulas all assume that the order of a base is r.
#[test]
fn unchecked_bases_outside_the_subgroup_get_their_true_sum() {
    let fleet = engines(&Options { form: Form::Edwards, ..Options::default() });
    for group in [Group::Bls12_381G1, Group::Bls12_377G1, Group::Bn254G2] {
        let mut points =
            [reference::curve_point(group, 1), reference::curve_point(group, 2)].concat();
        if group == Group::Bls12_377G1 {
            // (-1, 0) has order two, so its tangent is vertical.
            let mut minus_one = (&group.parameters().modulus - 1u8).to_bytes_le();
            minus_one.resize(96, 0);
            points.extend(minus_one.repeat(2));
        }
        let scalars = le(group, &(&group.parameters().order - 2u8))
            .repeat(points.len() / group.point_bytes());
        let expected = reference::double_and_add(group, &points, &scalars);
        for engine in &fleet {
            assert_eq!(
                engine
                    .msm_bytes(&bases(engine, group, &points, Check::Curve), 0, Le, &scalars)
                    .unwrap(),
                expected
            );
        }
    }
}

#[test]
fn scalars_cost_in_proportion_to_their_length() {
    let (engine, order, count) = (engine(Tuning::default()), &GROUP.parameters().order, 4096);
    let additions = |shape: &dyn Fn(usize, BigUint) -> BigUint| {
        let scalars = uniform(GROUP, 8, count).into_iter().enumerate();
        Case::distinct(GROUP, scalars.map(|(index, scalar)| shape(index, scalar)))
            .check(&engine, ())
    };
    let full = additions(&|_, scalar| scalar);
    assert_eq!(additions(&|_, _| BigUint::ZERO), 0);
    assert_eq!(additions(&|_, _| order - 1u8), count as u64 - 1);
    assert!(additions(&|_, scalar| scalar >> 222) < full / 6);
    assert!(additions(&|_, scalar| order - (scalar >> 222)) < full / 6);
    assert!(additions(&|index, scalar| if index < 4 { scalar } else { scalar >> 222 }) < full / 6);
}

#[test]
fn the_gap_method_is_chosen_where_it_saves_additions() {
    let case =
        Case::distinct(GROUP, uniform(GROUP, 9, 2000).into_iter().map(|scalar| scalar >> 222));
    let [folded, gaps, chosen] = [Some(false), Some(true), None]
        .map(|gap_reduction| case.check(&engine(Tuning { gap_reduction, ..window(17) }), ()));
    assert!(gaps < folded * 3 / 4, "{gaps} against {folded}");
    assert_eq!(chosen, gaps);
}

/// With an inversion per addition and one-bit windows, this MSM would run for minutes.
#[test]
fn cancellation_stops_a_running_msm() {
    let (engine, count) = (engine(Tuning { batch: Some(1), ..window(1) }), 1 << 18);
    let bases = engine
        .load_unchecked(
            GROUP,
            &KnownBases { group: GROUP, seed: 4 }.points(0..64).repeat(count / 64),
        )
        .unwrap();
    let (scalars, cancel) = (reference::uniform_scalars(GROUP, 4, count), Cancel::default());
    std::thread::scope(|scope| {
        let run = scope.spawn(|| engine.with_cancel(&cancel).run(&bases, 0, &scalars).err());
        std::thread::sleep(Duration::from_millis(300));
        cancel.cancel();
        assert_eq!(run.join().unwrap(), Some(Error::Cancelled));
    });
}
