//! A card that nobody asked for by name. The CPU does the groups that the card has given up, and
//! everything once the card has failed.
//!
//! Bases are loaded for whichever of the two computes on them. Those that were loaded for the card
//! get a twin on the CPU when they are next used, and go without their tables.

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
#[derive(Clone)]
pub(crate) struct Fallback {
    gpu: Gpu,
    cpu: Arc<Cpu>,
    failed: Arc<AtomicBool>,
}

impl Fallback {
    /// Starts on the card.
    pub(crate) fn new(gpu: Gpu, cpu: Arc<Cpu>) -> Self {
        Self { gpu, cpu, failed: Arc::default() }
    }

    /// The same card, with other threads behind it. If either finds it failed, both give it up.
    pub(crate) fn with_cpu(&self, cpu: Arc<Cpu>) -> Self {
        Self { gpu: self.gpu.with_cpu(cpu.clone()), cpu, failed: self.failed.clone() }
    }

    fn current(&self) -> &dyn Backend {
        if self.failed.load(Relaxed) { &*self.cpu } else { &self.gpu }
    }

    fn uses_card(&self, group: Group) -> bool {
        !self.failed.load(Relaxed) && self.gpu.groups().contains(&group)
    }

    /// Gives the card up, unless the failure was that of the group alone.
    fn note_failure(&self, group: Group, error: &Error) {
        if self.gpu.groups().contains(&group) && !self.failed.swap(true, Relaxed) {
            tracing::error!(%error, "the CPU takes over");
        }
    }

    /// Runs a task on the card, or else on the CPU.
    fn compute<T>(
        &self,
        task: &Task<'_>,
        run: impl Fn(&dyn Backend, &Task<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.uses_card(task.group) {
            match run(&self.gpu, task) {
                Err(error @ Error::Device(_)) => self.note_failure(task.group, &error),
                outcome => return outcome,
            }
        }
        let spans = task.spans.iter().map(|&span| self.on_cpu(span));
        run(&*self.cpu, &Task { spans: &spans.collect::<Result<Vec<_>, Error>>()?, ..*task })
    }

    fn on_cpu<'a>(&self, span: Span<'a>) -> Result<Span<'a>, Error> {
        let Ok(rows) = rows(span.stripe) else {
            let usable = |column: &Arc<Stripe>| rows(column).is_err();
            let table = span.table.filter(|table| table.columns().iter().all(usable));
            return Ok(Span { table, ..span });
        };
        let stripe = match rows.twin.get() {
            Some(twin) => twin,
            None => {
                let raw = self.gpu.save(span.stripe)?;
                let twin = self.cpu.load(rows.model.group, &raw, rows.check)?;
                rows.twin.get_or_init(|| twin)
            }
        };
        Ok(Span { stripe, table: None, ..span })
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
        match self.uses_card(group) {
            true => self.gpu.cost(group, count, row_bytes, layout),
            false => self.cpu.cost(group, count, row_bytes, layout),
        }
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
        if self.uses_card(group) {
            match self.gpu.compile(group, check) {
                Ok(()) => return self.gpu.load(group, raw, check),
                Err(error) => self.note_failure(group, &error),
            }
        }
        self.cpu.load(group, raw, check)
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        if rows(stripe).is_ok() { self.gpu.save(stripe) } else { self.cpu.save(stripe) }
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
        self.compute(task, |backend, task| backend.msm(task, cancel))
    }

    fn msm_by_digits(
        &self,
        task: &Task<'_>,
        digit_bits: u32,
        cancel: &Cancel,
    ) -> Result<Option<Outcome>, Error> {
        self.compute(task, |backend, task| backend.msm_by_digits(task, digit_bits, cancel))
    }
}
