//! The challenge without sockets: real backends answer, and seeded liars change what they said.

use bucketworks_backend::{Backend, Cancel, Cpu, Digits, Options, Span, Task, Tuning};
use bucketworks_curves::{
    Check, Group, Partial,
    cases::{self, Case},
    negate,
    reference::{self, KnownBases},
};
use bucketworks_proto::worker::v1::Sum;
use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::Challenge;
use crate::{
    schedule::combination_fits,
    task::{Answer, cut_bits, unpacked},
};

fn cpu(tune: impl FnOnce(&mut Tuning)) -> Cpu {
    let mut options = Options::default();
    tune(Tuning::of(&mut options));
    Cpu::new(&options).unwrap()
}

/// A task for some bits of a case, and the digit sums that an honest worker returns.
struct Trial<'a> {
    cpu: &'a Cpu,
    group: Group,
    points: Vec<u8>,
    scalars: Vec<u8>,
    bits: u32,
    width: u32,
    sums: Vec<Vec<u8>>,
}

impl<'a> Trial<'a> {
    fn new(cpu: &'a Cpu, case: &Case, bits: std::ops::Range<u32>, width: u32) -> Self {
        let (group, points) = (case.group, case.points.clone());
        let (scalars, bits) = (cut_bits(&case.scalars, group.scalar_bytes(), &bits), bits.len());
        let (bits, sums) = (bits as u32, Vec::new());
        let mut trial = Self { cpu, group, points, scalars, bits, width, sums };
        let partials = trial.run(&trial.scalars, bits, Some(width));
        let sums = Digits::new(width, bits).gather(group, partials);
        trial.sums = sums.into_iter().map(|sum| sum.point).collect();
        trial
    }

    fn run(&self, scalars: &[u8], bits: u32, width: Option<u32>) -> Vec<Partial> {
        let stripe = &self.cpu.load(self.group, &self.points, Check::Subgroup).unwrap();
        let spans = &[Span { stripe, table: None, offset: 0, scalars }];
        let task = Task { group: self.group, scalar_words: bits.div_ceil(64) as usize, spans };
        let outcome = match width {
            Some(width) => self.cpu.msm_by_digits(&task, width, &Cancel::default()),
            None => self.cpu.msm(&task, &Cancel::default()).map(Some),
        };
        outcome.unwrap().unwrap().partials
    }

    /// The point that these digit sums stand for, and whether they pass a new challenge.
    fn audit(&self, sums: &[Vec<u8>], random: &mut StdRng) -> (Vec<u8>, bool) {
        let sum = Sum { point: sums.concat().into(), ..Sum::default() };
        let answer = Answer::read(self.group, (self.bits, Some(self.width)), &sum).unwrap();
        let challenge = Challenge::draw(self.group, self.width, sums.len(), random);
        let short = challenge.combine(&self.scalars, 8 * self.bits.div_ceil(64) as usize);
        let second = self.run(&unpacked(&short, self.group), self.group.scalar_bits(), None);
        let passes = challenge.predict(&answer) == Some(self.group.combine(second));
        (answer.point, passes)
    }
}

#[track_caller]
fn assert_passes(cpu: &Cpu, case: &Case, random: &mut StdRng) {
    let bits = case.group.scalar_bits();
    let widths = (8..=20).step_by(2).filter(|&width| combination_fits(width, bits / width + 1));
    let width = widths.choose(random).unwrap();
    let cut = if random.random() { bits } else { random.random_range(1..bits) };
    let partials = [0..cut, cut..bits].into_iter().filter(|bits| !bits.is_empty()).map(|bits| {
        let (shift, trial) = (bits.start, Trial::new(cpu, case, bits, width));
        let (point, passes) = trial.audit(&trial.sums, random);
        assert!(passes, "{}, digits of {width} bits, cut at bit {cut}", case.group);
        Partial { shift, point }
    });
    assert!(case.group.combine(partials.collect()) == case.expected);
}

#[test]
fn a_thousand_honest_answers_pass() {
    let random = &mut StdRng::seed_from_u64(1);
    let forcing = |tuning: &mut Tuning| {
        (tuning.parts, tuning.merge_repeats, tuning.glv) = (Some(true), Some(true), Some(true));
        (tuning.window, tuning.signed_digits) = (Some(7), false);
    };
    let cpus = [cpu(|_| ()), cpu(forcing)];
    // Each group once, and then only quick ones.
    let quick = [Group::Bn254G1, Group::Pallas, Group::Grumpkin].iter().cycle();
    for (&group, seed) in Group::ALL.iter().chain(quick).zip(0..1000) {
        assert_passes(cpus.choose(random).unwrap(), &Case::random(group, seed), random);
    }
}

#[test]
fn honest_answers_pass_on_hard_inputs_and_with_wide_windows() {
    let (cpu, random, group) = (cpu(|_| ()), &mut StdRng::seed_from_u64(2), Group::Bn254G1);
    let many = Case::distinct(group, cases::uniform(group, 1, 3000));
    for case in cases::HARD.iter().flat_map(|(_, cases)| cases(group)).chain([many]) {
        assert_passes(&cpu, &case, random);
    }
}

/// Adds `2^shift * error` to a digit sum.
fn add(group: Group, sum: &mut Vec<u8>, shift: u32, error: &[u8]) {
    let terms = [(0, &sum[..]), (shift, error)];
    *sum = group.combine(terms.map(|(shift, point)| Partial { shift, point: point.into() }).into());
}

#[test]
fn none_of_a_thousand_lies_passes() {
    // Its curve has a point of order 2, which the equation alone would miss half the time.
    let group = Group::Bls12_377G1;
    let (cpu, random) = (cpu(|_| ()), &mut StdRng::seed_from_u64(3));
    let torsion = reference::torsion(group, 2).unwrap();
    let trial = |seed, bits, width| {
        Trial::new(&cpu, &Case::distinct(group, cases::uniform(group, seed, 3)), bits, width)
    };
    let tasks = [(0..253, 16), (0..253, 10), (100..227, 20), (0..64, 8)];
    let trials = tasks.map(|(bits, width)| [1, 2].map(|seed| trial(seed, bits.clone(), width)));
    assert!(trials.as_flattened().iter().all(|trial| trial.audit(&trial.sums, random).1));
    let errors = KnownBases { group, seed: 2 }.points(0..64);
    let errors: Vec<_> = errors.chunks(group.point_bytes()).collect();

    for lie in 0..1000 {
        let ([trial, earlier], error) = (trials.choose(random).unwrap(), errors[lie % 64]);
        let (mut sums, mut opposite) = (trial.sums.clone(), error.to_vec());
        negate(group, &mut opposite);
        let high = random.random_range(1..sums.len());
        let low = random.random_range(0..high);
        let any = *[low, high].choose(random).unwrap();
        match lie % 7 {
            0 => add(group, &mut sums[any], 0, error),
            // The point is wrong by the first, and an odd coefficient makes the second cancel it.
            1 => [0, high].into_iter().for_each(|at| add(group, &mut sums[at], 0, &torsion)),
            2 => {
                add(group, &mut sums[any], 0, error);
                add(group, &mut sums[high], 0, &torsion);
            }
            // Errors that cancel in the point, and ones that cancel in the plain sum of the digit sums.
            3 => {
                add(group, &mut sums[low], (high - low) as u32 * trial.width, error);
                add(group, &mut sums[high], 0, &opposite);
            }
            4 => {
                add(group, &mut sums[low], 0, error);
                add(group, &mut sums[high], 0, &opposite);
            }
            5 => sums.clone_from(&earlier.sums),
            _ => sums.swap(low, high),
        }
        assert!(!trial.audit(&sums, random).1, "lie {lie} has passed");
    }
}

#[test]
fn only_one_point_or_one_for_each_digit_is_read() {
    let group = Group::Bn254G1;
    let read = |points: usize, digit_bits| {
        let sum = Sum { point: group.generator().repeat(points).into(), ..Sum::default() };
        Answer::read(group, (254, digit_bits), &sum).map(|answer| answer.digit_sums.len()).ok()
    };
    assert_eq!(
        [0, 1, 15, 16, 17].map(|n| read(n, Some(16))),
        [None, Some(0), None, Some(16), None]
    );
    assert_eq!([1, 16].map(|points| read(points, None)), [Some(0), None]);
}
