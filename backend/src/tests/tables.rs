//! Tables: their columns, their savings, and the planner.

use bucketworks_curves::reference::{self, KnownBases};
use strum::VariantArray;

use super::{Case, Checked, bases, curves, engines, tuned, uniform, window};
use crate::{
    Backend, Builder, Cancel, Check, Column, Constraints, Copies, Cpu, Error, Group, Layout,
    Multipliers, Options, Outcome, Planner, Runner, ScalarEncoding::Le, Stripe, Task, Tuning,
};

const GROUP: Group = Group::Bn254G1;

fn whole(tuning: Tuning) -> Options {
    tuned(Tuning { whole_table: true, ..tuning })
}

#[test]
fn every_group_backend_and_construction_agrees_with_arkworks() {
    for (index, (group, form)) in curves().enumerate() {
        let case = Case::distinct(group, uniform(group, 11, 9));
        let fleet = engines(&Options { form, ..whole(window(10)) });
        for (turn, &multipliers) in Multipliers::VARIANTS.iter().enumerate() {
            let layout = Layout::new(group, group.scalar_bits() / 2 - 7, multipliers);
            case.check_with(&fleet[(index + turn) % fleet.len()], layout, form);
        }
    }
}

#[test]
fn one_table_serves_every_sub_range_and_scalar_length() {
    let (engine, known) =
        (Runner::cpu(&Options::default()).unwrap(), KnownBases { group: GROUP, seed: 3 });
    let mut bases = engine.load_unchecked(GROUP, &known.points(0..16_400)).unwrap();
    engine.build(&mut bases, Layout::new(GROUP, 51, Multipliers::OneTwo)).unwrap();
    for (offset, count) in [(0, 1), (7, 3000), (16_380, 20), (16_384, 3), (16_400, 0)] {
        for bytes in [1, 7, 13, 32] {
            let mut scalars = reference::uniform_scalars(GROUP, 3, count);
            scalars.chunks_mut(32).for_each(|scalar| scalar[bytes..].fill(0));
            assert_eq!(
                engine.msm_bytes(&bases, offset, Le, &scalars),
                Ok(known.msm(offset, &scalars))
            );
        }
    }
}

/// With several threads, the one window of a full table is shared by parts of its buckets.
#[test]
fn each_method_saves_additions_on_any_number_of_threads() {
    let case = Case::distinct(GROUP, uniform(GROUP, 12, 600));
    for threads in [1, 2, 4] {
        let options = whole(Tuning { glv: Some(false), parts: Some(true), ..Tuning::default() });
        let engine =
            Runner::cpu(&Options { threads: std::num::NonZero::new(threads), ..options }).unwrap();
        let [pippenger, elastic, bgmw, luo] = [
            (254, Multipliers::One),
            (60, Multipliers::One),
            (12, Multipliers::One),
            (12, Multipliers::OneTwoThree),
        ]
        .map(|(stride, m)| case.check_with(&engine, Layout::new(GROUP, stride, m), threads));
        assert!(pippenger > elastic && elastic > bgmw, "{pippenger} {elastic} {bgmw}");
        assert!(threads > 1 || bgmw > luo, "{bgmw} {luo}");
    }
}

#[test]
fn unchecked_bases_get_their_true_sum_or_no_table() {
    let (engine, group) = (Runner::cpu(&Options::default()).unwrap(), Group::Bls12_377G1);
    let mut order_two = (&group.parameters().modulus - 1u8).to_bytes_le();
    order_two.resize(96, 0);
    let scalar = super::le(group, &(&group.parameters().order - 2u8));
    for (point, builds) in [(reference::curve_point(group, 1), true), (order_two, false)] {
        let mut bases = bases(&engine, group, &point, Check::Curve);
        // The stride divides the length of the order, so the top carry is beyond the last copy.
        let built = engine.build(&mut bases, Layout::new(group, 23, Multipliers::One));
        assert_eq!(built.is_ok(), builds);
        let expected = reference::double_and_add(group, &point, &scalar);
        assert_eq!(engine.msm_bytes(&bases, 0, Le, &scalar), Ok(expected));
    }
}

/// Swaps two points of every column that it multiplies.
struct Swapping(Cpu);

impl Backend for Swapping {
    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        let mut multiples = self.0.multiply(group, raw, column, cancel)?;
        if column.shift > 0 {
            multiples[..128].rotate_left(64);
        }
        Ok(multiples)
    }

    fn name(&self) -> &'static str {
        "swapping"
    }

    fn threads(&self) -> usize {
        1
    }

    fn validate(
        &self,
        _: &bucketworks_curves::PointCodec,
        _: &[u8],
        _: u64,
        _: Check,
        _: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        unreachable!()
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        self.0.load(group, raw, check)
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        self.0.save(stripe)
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        self.0.msm(task, cancel)
    }
}

#[test]
fn a_wrong_column_of_valid_points_fails_its_check() {
    let (backend, cancel) = (Swapping(Cpu::new(&Options::default()).unwrap()), Cancel::default());
    let points = KnownBases { group: GROUP, seed: 5 }.points(0..100);
    let stripe = backend.load(GROUP, &points, Check::Subgroup).unwrap();
    let mut builder = Builder::new(&backend, (GROUP, Check::Subgroup), &stripe, &cancel).unwrap();
    assert!(builder.column(Column { multiplier: 3, shift: 0 }).is_ok());
    let wrong = builder.column(Column { multiplier: 1, shift: 20 });
    assert_eq!(wrong.err(), Some(Error::Table("a column failed its check")));
}

fn cpu(threads: usize) -> Cpu {
    Cpu::new(&Options { threads: std::num::NonZero::new(threads), ..Options::default() }).unwrap()
}

#[test]
fn plans_fit_their_memory_and_gain_with_it() {
    for &group in Group::ALL {
        for count in [1, 1 << 12, 1 << 20, 1 << 28] {
            let bytes = count * group.point_bytes() as u64;
            let planner = Planner::new(&cpu(2), group, (count, bytes), Constraints::default());
            let plans =
                [0, 1, 3, 7, 1000].map(|copies| (copies * bytes, planner.within(copies * bytes)));
            assert_eq!(plans[0].1.layout, Layout::NONE);
            assert!(plans.iter().all(|(memory, plan)| plan.bytes <= *memory));
            assert!(plans.is_sorted_by(|a, b| a.1.gain <= b.1.gain), "{group}: {plans:?}");
        }
    }
}

#[test]
fn a_method_can_be_forced() {
    let plan = |copies: &str, multipliers: &str, memory| {
        let copies: Copies = copies.parse().unwrap();
        let constraints =
            Constraints { copies: Some(copies), multipliers: multipliers.parse().ok() };
        Planner::new(&cpu(1), GROUP, (1 << 12, 1 << 18), constraints)
            .within(memory)
            .layout
            .to_string()
    };
    assert_eq!(plan("1", "1", u64::MAX), "no table");
    assert_eq!(plan("4", "1", u64::MAX), "4 copies 64 bits apart");
    assert_eq!(plan("1", "1,2,3", u64::MAX), "1 copy, times 1,2,3");
    assert_eq!(plan("all", "1,3", 1 << 20), "no table");
}
