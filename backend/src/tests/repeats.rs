//! Scalars that occur more than once.

use bucketworks_curves::cases::Base::{Infinity, Minus, Plus};
use num_bigint::BigUint;

use super::{Case, Checked, curves, engines, tuned, uniform};
use crate::{Group, Options, Runner, Tuning};

const GROUP: Group = Group::Bn254G1;

fn merging(merge_repeats: Option<bool>) -> Options {
    tuned(Tuning { merge_repeats, glv: Some(false), ..Tuning::default() })
}

fn additions(case: &Case, merge: Option<bool>) -> u64 {
    let options = Options { threads: std::num::NonZero::new(1), ..merging(merge) };
    case.check(&Runner::cpu(&options).unwrap(), merge)
}

#[test]
fn repeats_may_be_negated_cancel_or_be_split_by_glv() {
    for (group, form) in curves() {
        let [a, b, c, d] = uniform(group, 20, 4).try_into().unwrap();
        let (minus_a, short) = (&group.parameters().order - &a, &d >> (d.bits() - 70));
        let scalars = [&a, &b, &minus_a, &b, &c, &c, &a, &d, &short, &short, &a];
        let bases =
            [Plus(0), Plus(1), Plus(2), Minus(1), Plus(3), Plus(3), Infinity, Plus(4), Minus(5)];
        let bases = bases.into_iter().chain([Minus(6), Minus(7)]);
        let case = Case::new(group, bases.zip(scalars.map(BigUint::clone)));
        for glv in [false, true] {
            let tuning = Tuning { merge_repeats: Some(true), glv: Some(glv), ..Tuning::default() };
            for engine in engines(&Options { form, ..tuned(tuning) }) {
                case.check(&engine, (form, glv));
            }
        }
    }
}

#[test]
fn a_repeat_costs_one_addition_whether_values_occur_twice_or_one_is_common() {
    let values = uniform(GROUP, 21, 5000);
    let once = additions(&Case::distinct(GROUP, values.clone()), None);
    for repeats in [values.clone(), vec![values[0].clone(); 5000]] {
        let case = Case::distinct(GROUP, [values.clone(), repeats].concat());
        // A value that spans two runs of keys is left twice.
        assert!(additions(&case, None) < once + 5000 + 100);
    }
}

#[test]
fn rare_repeats_are_not_looked_for() {
    let values = uniform(GROUP, 22, 5000);
    let case = Case::distinct(GROUP, [&values[..], &values[..20]].concat());
    let [never, sampled, always] =
        [Some(false), None, Some(true)].map(|merge| additions(&case, merge));
    assert!(sampled == never && always < never, "{never} {sampled} {always}");
}

/// Among 2^18 hashes of 32 bits, about eight pairs are equal by chance.
#[test]
fn equal_hashes_are_not_taken_for_equal_scalars() {
    let values = uniform(GROUP, 23, 1 << 18).into_iter().map(|value| value >> 158);
    additions(&Case::new(GROUP, (0..64).cycle().map(Plus).zip(values)), Some(true));
}
