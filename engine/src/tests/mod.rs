//! Whole MSMs against arkworks, on every group and backend. These are unit tests because the
//! stand-in for AVX-512 IFMA exists only in them.

use std::{
    collections::HashSet,
    io::Write,
    sync::{LazyLock, Mutex},
};

use bucketworks_curves::reference::KnownBases;
use num_bigint::BigUint;

use crate::{
    BackendKind, Cancel, Check, Cpu, Engine, Error, Form, Group, Layout, Options, PointEncoding,
    Tuning,
    kernel::{Broad, kernel},
    vector::plain::Plain,
};

mod behaviour;
mod hard_inputs;
mod properties;
mod tables;

/// Says, once and past the harness's capture, that this CPU cannot run something.
pub(crate) fn skip(what: &str) {
    static SAID: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    if SAID.lock().unwrap().insert(what.to_owned()) {
        writeln!(std::io::stderr(), "skipped: this CPU cannot run {what}").unwrap();
    }
}

/// An engine on each backend that can run here, and on the stand-in.
fn engines(options: &Options) -> Vec<Engine> {
    let with = |backend| Options { backend, ..options.clone() };
    let real = Cpu::KINDS.into_iter().filter_map(|backend| match Cpu::new(&with(backend)) {
        Err(Error::Unavailable(_)) => {
            skip(&format!("the {backend} backend"));
            None
        }
        cpu => Some(cpu.unwrap()),
    });
    let stand_in = Cpu::with_kernels(kernel::<Broad<Plain>>, &with(BackendKind::Ifma)).unwrap();
    real.chain([stand_in]).map(Engine::from).collect()
}

fn tuned(tuning: Tuning) -> Options {
    Options { tuning, ..Options::default() }
}

fn window(bits: u32) -> Tuning {
    Tuning { window: Some(bits), ..Tuning::default() }
}

/// Every group, and the one that has a second form.
fn curves() -> impl Iterator<Item = (Group, Form)> {
    let all = Group::ALL.iter().map(|&group| (group, Form::Auto));
    all.chain([(Group::Bls12_377G1, Form::Edwards)])
}

/// A base of a [`Case`], by its position among the known bases.
#[derive(Clone, Copy, Debug)]
enum Base {
    Plus(usize),
    Minus(usize),
    Infinity,
}

/// An MSM with its answer from arkworks.
struct Case {
    group: Group,
    points: Vec<u8>,
    scalars: Vec<u8>,
    expected: Vec<u8>,
}

fn le(group: Group, scalar: &BigUint) -> Vec<u8> {
    let mut bytes = scalar.to_bytes_le();
    bytes.resize(group.scalar_bytes(), 0);
    bytes
}

fn uniform(group: Group, seed: u64, count: usize) -> Vec<BigUint> {
    let bytes = bucketworks_curves::reference::uniform_scalars(group, seed, count);
    bytes.chunks(group.scalar_bytes()).map(BigUint::from_bytes_le).collect()
}

impl Case {
    fn new(group: Group, terms: impl IntoIterator<Item = (Base, BigUint)>) -> Self {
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
                group.negate(point);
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
    fn distinct(group: Group, scalars: impl IntoIterator<Item = BigUint>) -> Self {
        Self::new(group, (0..).map(Base::Plus).zip(scalars))
    }

    /// Checks the sum, and returns the additions that it took.
    fn check(&self, engine: &Engine, context: impl std::fmt::Debug) -> u64 {
        self.check_with(engine, Layout::NONE, context)
    }

    fn check_with(&self, engine: &Engine, layout: Layout, context: impl std::fmt::Debug) -> u64 {
        let mut bases = engine.load_unchecked(self.group, &self.points).unwrap();
        engine.build(&mut bases, layout).unwrap();
        let outcome = engine.run(&bases, 0, &self.scalars, &Cancel::default()).unwrap();
        let sum = self.group.combine(outcome.partials);
        assert!(
            sum == self.expected,
            "{} on {}, {layout}: {context:?}",
            self.group,
            engine.backend()
        );
        outcome.additions
    }
}

/// Validates points, as a user would.
fn bases(engine: &Engine, group: Group, points: &[u8], check: Check) -> crate::Bases {
    engine.bases(group, PointEncoding::Raw, points, check).unwrap()
}
