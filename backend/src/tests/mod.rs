//! Whole MSMs against arkworks, on every group and backend. These are unit tests because only they
//! can put a backend on the stand-in for AVX-512 IFMA.

use std::{
    collections::HashSet,
    io::Write,
    sync::{LazyLock, Mutex},
};

use bucketworks_curves::cases::{Case, le, uniform};
use bucketworks_decoder::Decoder;
use bucketworks_lanes::{sizes::Broad, vector::plain::Plain};

use crate::{
    BackendKind, Check, Cpu, Error, Form, Group, Layout, Options, PointEncoding, Runner, Tuning,
    kernel::kernel,
};

mod behaviour;
mod encoded;
mod hard_inputs;
mod parts;
mod properties;
mod repeats;
mod subgroup;
mod tables;

/// Says, once and past the harness's capture, that this CPU cannot run something.
fn skip(what: &str) {
    static SAID: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    if SAID.lock().unwrap().insert(what.to_owned()) {
        writeln!(std::io::stderr(), "skipped: this CPU cannot run {what}").unwrap();
    }
}

/// An engine on each backend that can run here, and on the stand-in.
fn engines(options: &Options) -> Vec<Runner> {
    let with = |backend| Options { backend, ..options.clone() };
    let real = Cpu::KINDS.into_iter().filter_map(|backend| match Cpu::new(&with(backend)) {
        Err(Error::Unavailable(_)) => {
            skip(&format!("the {backend} backend"));
            None
        }
        cpu => Some(cpu.unwrap()),
    });
    let stand_in =
        Cpu::with_kernels((kernel::<Broad<Plain>>, Decoder::stand_in), &with(BackendKind::Ifma))
            .unwrap();
    real.chain([stand_in]).map(|cpu| Runner::on(std::sync::Arc::new(cpu))).collect()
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

trait Checked {
    /// Checks the sum, and returns the additions that it took.
    fn check(&self, engine: &Runner, context: impl std::fmt::Debug) -> u64 {
        self.check_with(engine, Layout::NONE, context)
    }

    fn check_with(&self, engine: &Runner, layout: Layout, context: impl std::fmt::Debug) -> u64;
}

impl Checked for Case {
    fn check_with(&self, engine: &Runner, layout: Layout, context: impl std::fmt::Debug) -> u64 {
        let mut bases = engine.load_unchecked(self.group, &self.points).unwrap();
        engine.build(&mut bases, layout).unwrap();
        let outcome = engine.run(&bases, 0, &self.scalars).unwrap();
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
fn bases(engine: &Runner, group: Group, points: &[u8], check: Check) -> crate::Bases {
    engine.bases(group, PointEncoding::Raw, points, check).unwrap()
}
