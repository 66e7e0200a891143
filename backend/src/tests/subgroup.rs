//! The batch test of subgroup membership, on the inputs that fool weaker ones.

use std::sync::LazyLock;

use bucketworks_curves::{
    CHUNK_POINTS, Partial, PointCodec, negate,
    reference::{self, KnownBases},
};
use bucketworks_lanes::sizes::Portable;

use super::engines;
use crate::{
    Backend, Cancel, Check, Cpu, Error, Group, InputError, Options, PointEncoding, PointFault,
    Runner, kernel::kernel, pippenger::subset_sums,
};

fn sum<'a>(group: Group, points: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let partial = |point: &[u8]| Partial { shift: 0, point: point.to_vec() };
    group.combine(points.into_iter().map(partial).collect())
}

/// Adds a point to the one at `index`.
fn shift(group: Group, points: &mut [u8], index: usize, by: &[u8]) {
    let point = &mut points[index * by.len()..][..by.len()];
    point.copy_from_slice(&sum(group, [&*point, by]));
}

/// Loading goes straight to rows, and validating alone goes through `raw` points. They must agree.
fn verdict(engine: &Runner, group: Group, points: &[u8]) -> Result<(), Error> {
    static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::new(&Options::default()).unwrap());
    let loaded = engine.bases(group, PointEncoding::Raw, points, Check::Subgroup).map(drop);
    let valid =
        CPU.validate(&PointCodec::raw(group), points, 0, Check::Subgroup, &Cancel::default());
    assert_eq!(valid.map(drop), loaded);
    loaded
}

fn outside(index: u64) -> Result<(), Error> {
    Err(InputError::Point { index, fault: PointFault::OffSubgroup }.into())
}

/// A point of each prime order up to 10069, which is the least that BN254 G2 has.
fn small_torsion(group: Group) -> Vec<(u32, Vec<u8>)> {
    let primes = (2..=10069u32).filter(|n| (2..=n.isqrt()).all(|factor| n % factor != 0));
    primes.filter_map(|order| Some((order, reference::torsion(group, order)?))).collect()
}

#[test]
fn torsion_of_each_small_order_is_named_alone_and_in_pairs_that_cancel() {
    let engine = Runner::cpu(&Options::default()).unwrap();
    let mut least_orders = Vec::new();
    for &group in Group::ALL.iter().filter(|group| !group.parameters().prime_order) {
        let (good, torsion) = (KnownBases { group, seed: 1 }.points(0..100), small_torsion(group));
        assert_eq!(verdict(&engine, group, &good), Ok(()), "{group}");
        least_orders.push(torsion.first().map(|(order, _)| *order));
        for (order, mut point) in torsion {
            let mut points = good.clone();
            shift(group, &mut points, 3, &point);
            assert_eq!(verdict(&engine, group, &points), outside(3), "{group} {order} alone");
            negate(group, &mut point);
            shift(group, &mut points, 90, &point);
            assert_eq!(verdict(&engine, group, &points), outside(3), "{group} {order} in a pair");
        }
    }
    // BN254 G2, both groups of BLS12-381, BLS12-377 and BW6-761, and the four MNT G2.
    let expected =
        [10069, 3, 13, 2, 0, 2, 3, 5, 2, 11, 2].map(|order| Some(order).filter(|_| order > 0));
    assert_eq!(least_orders, expected);
}

/// A test that missed a point of order 2 half the time, or one time in ten, would not pass this.
#[test]
fn the_first_bad_point_is_named_wherever_it_is() {
    let group = Group::Bls12_377G1;
    let (good, two) = (KnownBases { group, seed: 2 }.points(0..170), reference::torsion(group, 2));
    let (two, engines) = (two.unwrap(), engines(&Options::default()));
    for index in (0..170).step_by(3) {
        let mut points = good.clone();
        shift(group, &mut points, index, &two);
        shift(group, &mut points, 169, &two);
        let engine = &engines[index / 3 % engines.len()];
        assert_eq!(verdict(engine, group, &points), outside(index as u64), "{}", engine.backend());
    }
}

#[test]
fn repeated_opposite_and_infinite_points_pass_and_pure_torsion_does_not() {
    let group = Group::Bls12_377G1;
    let (point, mut opposite) = (group.generator(), group.generator());
    negate(group, &mut opposite);
    let good = [&point[..], &point, &opposite, &[0; 96]].concat().repeat(50);
    for engine in engines(&Options::default()) {
        assert_eq!(verdict(&engine, group, &good), Ok(()));
        assert_eq!(verdict(&engine, group, &[0; 96 * 200]), Ok(()));
        for order in [2, 3] {
            let points = [good.clone(), reference::torsion(group, order).unwrap().repeat(6)];
            assert_eq!(verdict(&engine, group, &points.concat()), outside(200));
        }
    }
}

#[test]
fn the_earliest_fault_of_any_kind_is_named_across_chunks() {
    let group = Group::Bls12_381G1;
    let (count, three) = (2 * CHUNK_POINTS + 5, reference::torsion(group, 3).unwrap());
    let options = Options { threads: 12.try_into().ok(), ..Options::default() };
    let engine = Runner::cpu(&options).unwrap();
    let mut points = KnownBases { group, seed: 3 }.points(0..count);
    assert_eq!(verdict(&engine, group, &points), Ok(()));
    shift(group, &mut points, count - 1, &three);
    assert_eq!(verdict(&engine, group, &points), outside(count as u64 - 1));
    points[96 * 20_000] ^= 1;
    let off_curve = InputError::Point { index: 20_000, fault: PointFault::OffCurve };
    assert_eq!(verdict(&engine, group, &points), Err(off_curve.into()));
    shift(group, &mut points, 19_990, &three);
    assert_eq!(verdict(&engine, group, &points), outside(19_990));
}

#[test]
fn a_cancelled_check_gives_no_verdict() {
    let (group, cancel) = (Group::Bls12_381G1, Cancel::default());
    let points = KnownBases { group, seed: 4 }.points(0..200);
    cancel.cancel();
    let cpu = Cpu::new(&Options::default()).unwrap();
    let verdict = cpu.validate(&PointCodec::raw(group), &points, 0, Check::Subgroup, &cancel);
    assert_eq!(verdict, Err(Error::Cancelled));
}

#[test]
fn each_bit_of_the_digits_gets_the_sum_of_its_subset() {
    let (group, bits) = (Group::Bls12_377G1, 5);
    let mut points: Vec<_> = (0..60).map(|seed| reference::curve_point(group, seed % 40)).collect();
    points.extend(vec![reference::torsion(group, 2).unwrap(); 9]);
    let digits = || (0..points.len() as u32).map(|index| (index, index * index * 7 / 3 % 32));
    let kernel = kernel::<Portable>(group, false).unwrap();
    let rows = kernel.import(&points.concat());
    let sums = subset_sums(&*kernel, &[&rows], digits(), bits, &Cancel::default()).unwrap();
    assert_eq!(sums.len(), 5);
    for (bit, row) in sums {
        let subset = digits().filter(|(_, digit)| digit >> bit & 1 == 1);
        let expected = sum(group, subset.map(|(index, _)| &points[index as usize][..]));
        assert_eq!(kernel.export(row), expected, "bit {bit}");
    }
}
