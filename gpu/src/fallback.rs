//! A card that nobody asked for by name. Once it fails, the CPU does its work, without tables.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bucketworks_backend::{
    Backend, Cancel, Column, Cpu, Error, Layout, Outcome, Span, Stripe, Task,
};
use bucketworks_curves::{Check, Group, PointCodec};

use crate::{Gpu, backend::rows};

/// A card with the CPU behind it.
pub struct Fallback {
    gpu: Gpu,
    cpu: Arc<Cpu>,
    failed: AtomicBool,
}

impl Fallback {
    /// Starts on the card.
    pub fn new(gpu: Gpu, cpu: Arc<Cpu>) -> Self {
        Self { gpu, cpu, failed: false.into() }
    }

    fn current(&self) -> &dyn Backend {
        if self.failed.load(Relaxed) { &*self.cpu } else { &self.gpu }
    }

    fn twin<'a>(&self, stripe: &'a Stripe) -> Result<&'a Stripe, Error> {
        let rows = rows(stripe)?;
        if let Some(twin) = rows.twin.get() {
            return Ok(twin);
        }
        let twin = self.cpu.load(rows.model.group, &self.gpu.save(stripe)?, rows.check)?;
        Ok(rows.twin.get_or_init(|| twin))
    }
}

impl Backend for Fallback {
    fn name(&self) -> &'static str {
        self.current().name()
    }

    fn threads(&self) -> usize {
        self.current().threads()
    }

    fn speed(&self) -> f64 {
        self.current().speed()
    }

    fn cost(&self, group: Group, count: u64, row_bytes: usize, layout: Layout) -> f32 {
        self.gpu.cost(
            group,
            count,
            row_bytes,
            if self.failed.load(Relaxed) { Layout::NONE } else { layout },
        )
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.cpu.validate(codec, points, first, check, cancel)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        self.gpu.load(group, raw, check)
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        self.gpu.save(stripe)
    }

    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.cpu.multiply(group, raw, column, cancel)
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        if !self.failed.load(Relaxed) {
            match self.gpu.msm(task, cancel) {
                Err(error @ Error::Device(_)) => tracing::error!(%error, "the CPU takes over"),
                outcome => return outcome,
            }
            self.failed.store(true, Relaxed);
        }
        let spans = task
            .spans
            .iter()
            .map(|span| Ok(Span { stripe: self.twin(span.stripe)?, table: None, ..*span }));
        self.cpu.msm(&Task { spans: &spans.collect::<Result<Vec<_>, Error>>()?, ..*task }, cancel)
    }
}
