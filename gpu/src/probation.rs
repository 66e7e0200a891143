//! What a card must show before it takes work: that it is right, and how fast it is.

use std::{cell::LazyCell, sync::Arc, time::Instant};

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
        digit_bits: None,
        width: Some(3),
        segment: Some(2),
    };
    let run = Run { columns: vec![&bases], offset: 0, scalars: &case.scalars };
    let (outcome, _) = pipeline::run(card, &setup, (&[run], 0), &|_| Ok(false), None)?;
    let wrong = || Error::Device(format!("it failed its known-answer test on {group}"));
    (group.combine(outcome.partials) == case.expected).then_some(()).ok_or_else(wrong)
}

/// A card's speed, in BN254 additions a second. It is found by timing ever larger tasks, each once,
/// until one is long enough to hide the launches.
pub(crate) struct Measurement {
    speed: f64,
    /// The size of the next task to time, if any is left.
    next: Option<usize>,
}

impl Default for Measurement {
    fn default() -> Self {
        Self { speed: 0.0, next: Some(1 << 9) }
    }
}

impl Measurement {
    /// Rounded up to a power of two. So equal cards mostly state equal speeds, and a CPU beside one
    /// gets too little of a job rather than too much.
    pub(crate) fn speed(&mut self, gpu: &Gpu) -> Result<f64, Error> {
        self.until(gpu, f64::INFINITY).map(|speed| speed.log2().ceil().exp2())
    }

    /// Goes on measuring, but only until the card has proved faster than `enough`.
    pub(crate) fn until(&mut self, gpu: &Gpu, enough: f64) -> Result<f64, Error> {
        let (group, size) = (Group::Bn254G1, Group::Bn254G1.scalar_bytes());
        let stripe = LazyCell::new(|| {
            gpu.load(group, &KnownBases { group, seed: 1 }.points(0..CHUNK_POINTS), Check::Subgroup)
        });
        // A failure ends the measurement for good.
        while let Some(count) = self.next.take_if(|_| self.speed <= enough) {
            let stripe = stripe.as_ref().map_err(Error::clone)?;
            let scalars = reference::uniform_scalars(group, 1, count);
            let spans = scalars.chunks(CHUNK_POINTS * size).map(|scalars| Span {
                stripe,
                table: None,
                offset: 0,
                scalars,
            });
            let (spans, start) = (spans.collect::<Vec<_>>(), Instant::now());
            let task = Task { group, scalar_words: size / 8, spans: &spans };
            let additions = gpu.msm(&task, &Cancel::default())?.additions;
            self.speed = self.speed.max(additions as f64 / start.elapsed().as_secs_f64());
            self.next =
                (count < 1 << 21 && start.elapsed().as_millis() <= 100).then_some(4 * count);
        }
        Ok(self.speed.max(1.0))
    }
}
