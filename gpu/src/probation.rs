//! What a card must show before it takes work: that it is right, and how fast it is.

use std::{sync::Arc, time::Instant};

use bucketworks_backend::{Backend, Cancel, Error, Span, Task};
use bucketworks_curves::{
    CHUNK_POINTS, Check, Group,
    cases::{Base::*, Case},
    reference::{self, KnownBases},
};

use crate::{
    Gpu,
    card::Card,
    chunks::Run,
    device::Program,
    model::Model,
    pipeline::{self, Setup},
};

/// A tiny MSM that takes every kernel, a doubling, a cancellation and a negative scalar. It is there
/// for the machine, not the code: a compiler, a driver or a card that gets them wrong.
pub(crate) fn known_answer(card: &mut Card, model: Model, program: Program) -> Result<(), Error> {
    let group = model.group;
    let bases = [Plus(0), Plus(0), Minus(1), Plus(1), Infinity, Plus(2), Plus(3), Plus(2)];
    let case = Case::new(
        group,
        bases
            .map(|base| (base, 0x2d_u8.into()))
            .into_iter()
            .chain([(Plus(4), &group.parameters().order - 7u8)]),
    );
    let (bases, scalar_bytes) = (Arc::new(model.import(&case.points)?), group.scalar_bytes());
    let setup = Setup {
        model,
        program,
        negate: true,
        scalar_bytes,
        shifts: vec![0],
        width: Some(3),
        segment: Some(2),
    };
    let run = Run { columns: vec![&bases], offset: 0, scalars: &case.scalars };
    let outcome = pipeline::run(card, &setup, &[run], &Cancel::default(), None)?;
    let wrong = || Error::Device(format!("it failed its known-answer test on {group}"));
    (group.combine(outcome.partials) == case.expected).then_some(()).ok_or_else(wrong)
}

/// BN254 additions a second, rounded up to a power of two. So equal cards mostly state equal speeds,
/// and a CPU beside one gets too little of a job rather than too much.
pub(crate) fn speed(gpu: &Gpu) -> Result<f64, Error> {
    measure(gpu, f64::INFINITY).map(|speed| speed.log2().ceil().exp2())
}

/// Fails unless the card makes more BN254 additions a second than the CPU's `speed`.
pub(crate) fn outruns(gpu: &Gpu, speed: f64) -> Result<(), Error> {
    let slower = || Error::Device(format!("{} is slower than the CPU", gpu.device_name()));
    (measure(gpu, speed)? > speed).then_some(()).ok_or_else(slower)
}

/// Times ever larger tasks, until one is long enough to hide the launches or is faster than `enough`.
fn measure(gpu: &Gpu, enough: f64) -> Result<f64, Error> {
    let group = Group::Bn254G1;
    let stripe =
        gpu.load(group, &KnownBases { group, seed: 1 }.points(0..CHUNK_POINTS), Check::Subgroup)?;
    let (mut speed, size) = (0.0f64, group.scalar_bytes());
    for count in (9..=21).step_by(2).map(|log_size| 1 << log_size) {
        let scalars = reference::uniform_scalars(group, 1, count);
        let spans = scalars.chunks(CHUNK_POINTS * size).map(|scalars| Span {
            stripe: &stripe,
            table: None,
            offset: 0,
            scalars,
        });
        let (spans, start) = (spans.collect::<Vec<_>>(), Instant::now());
        let outcome =
            gpu.msm(&Task { group, scalar_words: size / 8, spans: &spans }, &Cancel::default())?;
        speed = speed.max(outcome.additions as f64 / start.elapsed().as_secs_f64());
        if speed > enough || start.elapsed().as_millis() > 100 {
            break;
        }
    }
    Ok(speed)
}
