//! Windows in parts, on inputs that fill several shelves.

use std::num::NonZero;

use bucketworks_curves::reference::{self, KnownBases};

use super::{tuned, window};
use crate::{Bases, Cancel, Error, Group, Options, Outcome, Runner, Tuning};

const GROUP: Group = Group::Bn254G1;
const KNOWN: KnownBases = KnownBases { group: GROUP, seed: 5 };
const COUNT: usize = 70_000;

fn engine(threads: usize, tuning: Tuning) -> Runner {
    let tuning = Tuning { parts: Some(true), merge_repeats: Some(false), ..tuning };
    Runner::cpu(&Options { threads: NonZero::new(threads), ..tuned(tuning) }).unwrap()
}

/// Scalars of 48 bits, so that there are several windows and the test is still short.
fn scalars() -> Vec<u8> {
    let mut scalars = reference::uniform_scalars(GROUP, 5, COUNT);
    scalars.chunks_mut(32).for_each(|scalar| scalar[6..].fill(0));
    scalars
}

fn checked(engine: &Runner, bases: &Bases, scalars: &[u8]) -> Outcome {
    let mut outcome = engine.run(bases, 0, scalars).unwrap();
    assert_eq!(GROUP.combine(std::mem::take(&mut outcome.partials)), KNOWN.msm(0, scalars));
    outcome
}

#[test]
fn more_threads_add_no_buckets_and_any_digits_get_their_sum() {
    let [few, many] = [1, 48].map(|threads| engine(threads, window(13)));
    let bases = few.load_unchecked(GROUP, &KNOWN.points(0..COUNT)).unwrap();
    let uniform = scalars();
    let [alone, shared] = [&few, &many].map(|engine| checked(engine, &bases, &uniform).additions);
    assert!(shared < alone + alone / 50, "{shared} against {alone}");

    // One part gets every term, and then a few terms lie far from all the others.
    let mut skewed = uniform[..32].repeat(COUNT);
    checked(&many, &bases, &skewed);
    skewed[32 * 40_000..][..3 * 32].copy_from_slice(&reference::uniform_scalars(GROUP, 6, 3));
    checked(&many, &bases, &skewed);
}

/// With an inversion per addition and one-bit digits, this MSM would run for minutes. Most of its
/// threads are waiting for a window to close when it is cancelled.
#[test]
fn cancellation_frees_the_threads_that_wait() {
    let engine = engine(16, Tuning { batch: Some(1), ..window(2) });
    let bases = engine.load_unchecked(GROUP, &KNOWN.points(0..64).repeat(COUNT / 64)).unwrap();
    let (scalars, cancel) =
        (reference::uniform_scalars(GROUP, 5, bases.count()), Cancel::default());
    std::thread::scope(|scope| {
        let run = scope.spawn(|| engine.with_cancel(&cancel).run(&bases, 0, &scalars).err());
        std::thread::sleep(std::time::Duration::from_millis(300));
        cancel.cancel();
        assert_eq!(run.join().unwrap(), Some(Error::Cancelled));
    });
}
