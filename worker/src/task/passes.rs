//! Adding up a task's spans as they become ready, in as few passes as its memory allows.

use std::{mem::take, ops::Range, sync::Arc, time::Duration};

use bucketworks_backend::{self as backend, Digits, Error, Outcome, Stripe, Table};
use bucketworks_curves::{Error as InputError, Partial};
use bucketworks_proto::{Failure, worker::v1::Sum};
use bytes::Bytes;

use super::footprint::Footprint;
use crate::{
    State,
    door::{Ending, Threads, WorkKind, WorkTicket},
    stripes::StripeKey,
    tables::{Sample, Visit},
};

/// Consecutive bases of a stripe, with their scalars.
pub(super) struct ReadySpan {
    pub(super) key: StripeKey,
    pub(super) stripe: Arc<Stripe>,
    pub(super) offset: usize,
    pub(super) scalars: Bytes,
    /// The indices of those scalars in the task.
    pub(super) terms: Range<u64>,
}

/// A task's sums so far, and the spans of its next pass. It moves to the thread that runs a pass,
/// so a cancelled task is counted in the metrics only when its arithmetic has stopped.
pub(super) struct Passes {
    state: Arc<State>,
    ticket: Arc<WorkTicket>,
    footprint: Footprint,
    /// The id of the bases, if the task may use their tables.
    set: Option<Bytes>,
    job: String,
    /// The memory for one pass.
    room: u64,
    /// The spans of the next pass, their terms, and the bytes of their stripes that are not cached.
    spans: Vec<ReadySpan>,
    terms: u64,
    uncached_bytes: u64,
    /// Which digit sums the task returns. If any pass cannot give them, it returns only the whole
    /// sum.
    digits: Digits,
    partials: Vec<Partial>,
    additions: u64,
    time: Duration,
    /// The outcome that the metrics get if the task is dropped now. `None` until it reaches the
    /// backend.
    ending: Option<Ending>,
}

impl Passes {
    pub(super) fn new(
        (state, ticket): (Arc<State>, Arc<WorkTicket>),
        (footprint, room): (Footprint, u64),
        set: Option<Bytes>,
        job: String,
        digits: Digits,
    ) -> Self {
        let (spans, terms, uncached_bytes, partials, additions, time, ending) = Default::default();
        Self {
            state,
            ticket,
            footprint,
            set,
            job,
            room,
            spans,
            terms,
            uncached_bytes,
            digits,
            partials,
            additions,
            time,
            ending,
        }
    }

    /// Runs the next pass now, unless it has room for this many more terms and bytes of stripes.
    pub(super) async fn make_room(self, terms: u64, bytes: u64) -> Result<Self, Failure> {
        let needed = self.footprint.pass(self.terms + terms) + self.uncached_bytes + bytes;
        if needed <= self.room || self.spans.is_empty() {
            return Ok(self);
        }
        let ticket = self.ticket.clone();
        ticket.run(WorkKind::Sum, move |threads| self.compute(&threads)).await
    }

    pub(super) fn add(&mut self, span: ReadySpan) {
        self.terms += span.terms.end - span.terms.start;
        self.spans.push(span);
    }

    /// Counts a stripe that lives only as long as the next pass.
    pub(super) fn add_uncached(&mut self, stripe: &Stripe) {
        self.uncached_bytes += stripe.bytes as u64;
    }

    /// Runs the last pass, and returns the sum of all, for a task of this many terms.
    pub(super) async fn finish(self, task: u64, terms: u64) -> Result<Sum, Failure> {
        let ticket = self.ticket.clone();
        let sum = ticket.run(WorkKind::Sum, move |threads| {
            let mut passes = self.compute(&threads)?;
            // Fold the backend's partial sums into one point for each digit. The coordinator shifts
            // those.
            let sums = passes.digits.gather(passes.footprint.group, take(&mut passes.partials));
            let point = sums.into_iter().flat_map(|sum| sum.point).collect();
            let (seconds, additions) = (passes.time.as_secs_f64(), passes.additions);
            let metrics = &passes.state.metrics;
            metrics.points.inc_by(terms);
            metrics.additions.inc_by(additions);
            metrics.task_duration.observe(seconds);
            passes.ending = Some(Ending::Ok);
            Ok(Sum { task, point, seconds, additions })
        });
        sum.await
    }

    fn compute(mut self, threads: &Threads<'_>) -> Result<Self, Error> {
        let (ready, group) = (take(&mut self.spans), self.footprint.group);
        let (tables, before) = (self.tables(&ready), threads.time_running());
        (self.terms, self.uncached_bytes, self.ending) = (0, 0, Some(Ending::Failed));
        let spans = ready.iter().zip(&tables).map(|(span, table)| backend::Span {
            stripe: &span.stripe,
            table: table.as_ref(),
            offset: span.offset,
            scalars: &span.scalars,
        });
        let (spans, scalar_words) =
            (&spans.collect::<Vec<_>>(), self.footprint.scalar_bytes as usize / 8);
        let outcome = self.run(threads, &backend::Task { group, scalar_words, spans });
        self.state.watch_device(group, outcome.as_ref().err());
        if matches!(outcome, Ok(_) | Err(Error::Cancelled)) {
            self.ending = Some(Ending::Cancelled);
        }
        let mut outcome = outcome.map_err(|error| index_in_task(error, &ready))?;
        self.record(&ready, outcome.additions);
        self.additions += outcome.additions;
        self.time += threads.time_running() - before;
        // Combined as it goes, so that many passes do not pile their points up.
        if !self.partials.is_empty() {
            self.partials = self.digits.gather(group, take(&mut self.partials));
        }
        self.partials.append(&mut outcome.partials);
        Ok(self)
    }

    fn run(&mut self, threads: &Threads<'_>, task: &backend::Task<'_>) -> Result<Outcome, Error> {
        if self.digits != Digits::WHOLE {
            match threads.backend.msm_by_digits(task, self.digits.bits, threads.cancel)? {
                Some(outcome) => return Ok(outcome),
                None => self.digits = Digits::WHOLE,
            }
        }
        threads.backend.msm(task, threads.cancel)
    }

    fn tables(&self, spans: &[ReadySpan]) -> Vec<Option<Table>> {
        let Some(set) = &self.set else { return vec![None; spans.len()] };
        let visits: Vec<_> = spans.iter().map(|span| Visit::new(span.key, &span.stripe)).collect();
        let tables = self.state.tables.visit(set, &visits, Some(self.terms));
        let result = if tables.iter().all(Option::is_some) { "warm" } else { "cold" };
        self.state.metrics.table_lookups.with_label_values(&[result]).inc();
        tables
    }

    /// Counts a pass as use of its set, which may make a trial of a table due.
    fn record(&self, spans: &[ReadySpan], additions: u64) {
        let Some(set) = &self.set else { return };
        let bases = |span: &ReadySpan| {
            (span.key, span.offset..span.offset + (span.terms.end - span.terms.start) as usize)
        };
        let spans: Vec<_> = spans.iter().map(bases).collect();
        let bytes = self.footprint.pass(spans.iter().map(|(_, bases)| bases.len() as u64).sum());
        let scalar_words = self.footprint.scalar_bytes as usize / 8;
        self.state.tables.record(set, Sample { spans, scalar_words, bytes }, additions);
    }
}

impl Drop for Passes {
    fn drop(&mut self) {
        if let Some(label) = self.ending.map(<&str>::from) {
            self.state.metrics.tasks.with_label_values(&[label]).inc();
            tracing::debug!(job = self.job, worker = self.state.config.name, "task {label}");
        }
    }
}

/// Converts the index of a bad scalar from its position in the pass to its position in the task.
fn index_in_task(error: Error, spans: &[ReadySpan]) -> Error {
    let Error::Input(InputError::Scalar { index }) = error else { return error };
    let mut indices = spans.iter().flat_map(|span| span.terms.clone());
    InputError::Scalar { index: indices.nth(index as usize).unwrap_or(index) }.into()
}
