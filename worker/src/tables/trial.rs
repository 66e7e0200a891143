//! Measuring on this worker what a table gains on a set's tasks, and what it costs to make.
//!
//! A *pass* is one call of the backend: a whole task, or as much of one as fits in memory. A
//! *trial* repeats the pass that made it due, on random scalars, with and without the table. Passes
//! are thus sampled in proportion to their work. Until the table exists, other stripes of the pass
//! stand in for its columns: the sum is wrong, but the additions are the same, and it takes no
//! memory. Stand-ins are kinder to the CPU's caches than real columns, so later trials test the
//! real ones too.

use std::{
    convert::Infallible,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bucketworks_backend::{Column, Error, Layout, Planner, Span, Stripe, Table, Task};
use bucketworks_curves::Group;
use bucketworks_proto::Failure;
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::{
    Tables,
    cache::ColumnCache,
    payback::{self, Findings},
    set::Demand,
    warm::SCRATCH_COPIES,
};
use crate::{
    State,
    door::{Class, QueueId, Threads, WorkKind},
    stripes::StripeKey,
};

/// The pass is timed this many times with the table and without, alternately. The least time
/// counts, since other work only adds to it.
const ROUNDS: usize = 3;
/// How many doublings of one stripe are timed, to estimate the time to build the whole table.
const TIMED_DOUBLINGS: u32 = 16;
/// Converting a column and checking it take about as long as this many doublings.
const COLUMN_DOUBLINGS: u32 = 10;

/// The shape of a pass that has run. It has none of the scalars.
pub(crate) struct Sample {
    /// The bases of each span, within its stripe.
    pub(crate) spans: Vec<(StripeKey, Range<usize>)>,
    pub(crate) scalar_words: usize,
    /// The memory that the pass takes.
    pub(crate) bytes: u64,
}

impl Sample {
    fn terms(&self) -> u64 {
        self.spans.iter().map(|(_, bases)| bases.len() as u64).sum()
    }
}

struct Trial {
    sample: Sample,
    /// The stripe of each span.
    stripes: Vec<Arc<Stripe>>,
    /// The table of each span, if the set has been given one.
    tables: Option<Vec<Table>>,
    /// The set's points and their bytes.
    size: (u64, u64),
    /// The memory that its table can count on.
    memory: u64,
}

impl Tables {
    /// Counts a pass that took this many additions, and keeps it for a trial if one is due.
    pub(crate) fn record(&self, set: &Bytes, sample: Sample, additions: u64) {
        let mut sets = self.sets();
        let (Some(set), Some((key, _))) = (sets.get_mut(set), sample.spans.first()) else { return };
        set.usage.work += payback::work(sample.terms(), additions);
        if set.demand != Demand::Asked && set.usage.take_trial(key.group, set.size().0) {
            set.sample = Some(sample);
            self.sampled.notify_one();
        }
    }

    fn take_sample(&self) -> Option<(Bytes, Sample)> {
        self.sets().iter_mut().find_map(|(id, set)| Some((id.clone(), set.sample.take()?)))
    }

    /// `None` if some of the bases have been evicted, or the set's table is not finished.
    fn trial(&self, id: &Bytes, sample: Sample, memory: u64) -> Option<Trial> {
        let sets = self.sets();
        let set = sets.get(id)?;
        let entries = || sample.spans.iter().map(|(key, _)| set.stripes.get(key));
        let stripes = entries().map(|entry| entry?.stripe.upgrade()).collect::<Option<_>>()?;
        let tables = match set.demand {
            Demand::None => None,
            _ => Some(entries().map(|entry| entry?.table.clone()).collect::<Option<_>>()?),
        };
        let rivals = sets.values().filter(|other| other.demand != Demand::None).count() as u64;
        Some(Trial { sample, stripes, tables, size: set.size(), memory: memory / (rivals + 1) })
    }

    /// Gives a set a table if the findings say that it pays, and otherwise takes an earned one
    /// away. A table that was asked for stays. Returns whether it pays.
    fn decide(&self, id: &Bytes, findings: &Findings) -> bool {
        let mut sets = self.sets();
        let Some(set) = sets.get_mut(id) else { return false };
        let pays = findings.pay(set.usage.work);
        match (set.demand, pays) {
            (Demand::None, true) => (set.demand, set.planned) = (Demand::Earned, false),
            (Demand::Earned, false) => (set.demand, set.planned) = (Demand::None, false),
            _ => return pays,
        }
        self.changed.notify_one();
        pays
    }
}

/// Holds the trials that come due, one at a time.
pub(crate) async fn hold_trials(state: &Arc<State>) -> Infallible {
    let State { config, tables, metrics, .. } = &**state;
    loop {
        let Some((set, sample)) = tables.take_sample() else {
            tables.sampled.notified().await;
            continue;
        };
        let Some(trial) = tables.trial(&set, sample, config.tables.memory) else { continue };
        let findings = tokio::select! {
            findings = Arc::new(trial).hold(state) => findings,
            () = tables.forgotten(&set) => continue,
        };
        match findings {
            Ok(Some(findings @ Findings { plain, with_table, price, .. })) => {
                let outcome = if tables.decide(&set, &findings) { "accepted" } else { "rejected" };
                metrics.table_trials.with_label_values(&[outcome]).inc();
                let set = String::from_utf8_lossy(&set);
                tracing::info!(?set, ?plain, ?with_table, ?price, "a trial has {outcome} a table");
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "a table could not be tried"),
        }
    }
}

impl Trial {
    fn group(&self) -> Group {
        self.sample.spans[0].0.group
    }

    /// Runs the trial. Returns `None` if the planner finds no table worth trying.
    async fn hold(self: Arc<Self>, state: &Arc<State>) -> Result<Option<Findings>, Failure> {
        let (tables, price) = match &self.tables {
            Some(tables) => (tables.clone(), Duration::ZERO),
            None => {
                let layout = self.layout(state).await?;
                let Some(last) = layout.columns().last() else { return Ok(None) };
                (self.stand_ins(layout), self.price(state, layout, last).await?)
            }
        };
        let mut findings =
            Findings { plain: Duration::MAX, with_table: Duration::MAX, work: 0, price };
        for _ in 0..ROUNDS {
            let (time, work) = self.time(state, Vec::new()).await?;
            (findings.plain, findings.work) = (findings.plain.min(time), work);
            let (time, _) = self.time(state, tables.clone()).await?;
            findings.with_table = findings.with_table.min(time);
        }
        Ok(Some(findings))
    }

    async fn layout(&self, state: &State) -> Result<Layout, Failure> {
        let (backend, constraints) =
            (state.config.backend.clone(), state.config.tables.constraints);
        let (group, size, memory) = (self.group(), self.size, self.memory);
        let plan = move || Planner::new(&*backend, group, size, constraints).within(memory);
        Ok(spawn_blocking(plan).await?.layout)
    }

    /// A fake table for each span. Its columns are the following stripes of the same length,
    /// wrapping round.
    fn stand_ins(&self, layout: Layout) -> Vec<Table> {
        let table = |(index, own): (usize, &Arc<Stripe>)| {
            let next = self.stripes.iter().cycle().skip(index + 1);
            let mut alike = next.filter(|other| other.count == own.count).cloned();
            Table::new(layout, |_| alike.next()).expect("a cycle has no end")
        };
        self.stripes.iter().enumerate().map(table).collect()
    }

    /// The time of the sample with these tables, if there are any, and its [`payback::work`].
    async fn time(
        self: &Arc<Self>,
        state: &State,
        tables: Vec<Table>,
    ) -> Result<(Duration, u64), Failure> {
        let trial = self.clone();
        let sum = run(state, self.sample.bytes, move |threads| {
            let (group, Sample { spans, scalar_words, .. }) = (trial.group(), &trial.sample);
            let random =
                |(_, bases): &(_, Range<_>)| random_scalars(group, *scalar_words, bases.len());
            let scalars: Vec<_> = spans.iter().map(random).collect();
            let spans = spans.iter().enumerate().map(|(index, (_, bases))| Span {
                stripe: &trial.stripes[index],
                table: tables.get(index),
                offset: bases.start,
                scalars: &scalars[index],
            });
            let task =
                Task { group, scalar_words: *scalar_words, spans: &spans.collect::<Vec<_>>() };
            let (time, outcome) = timed(threads, || threads.backend.msm(&task, threads.cancel))?;
            Ok((time, payback::work(trial.sample.terms(), outcome.additions)))
        });
        sum.await
    }

    /// Estimates the time to make the whole set's table, from a little of that work on the longest
    /// stripe. If the shared cache has the layout's `last` column for that stripe, it times
    /// loading, and otherwise building.
    async fn price(
        &self,
        state: &State,
        layout: Layout,
        last: Column,
    ) -> Result<Duration, Failure> {
        let spans = self.sample.spans.iter().zip(&self.stripes);
        let (&(key, _), stripe) =
            spans.max_by_key(|(_, stripe)| stripe.count).expect("a sample has spans");
        let (stripe, columns) = (stripe.clone(), layout.columns().count() as u32);
        let stripes = self.size.0 as f64 / stripe.count.max(1) as f64;

        let mut cache = ColumnCache::new(state.config.tables.cache.as_ref(), &state.metrics);
        let start = Instant::now();
        let cached = cache.get(key, last, stripe.count * key.group.point_bytes()).await;
        let fetching = start.elapsed();
        let one_stripe = run(state, SCRATCH_COPIES * stripe.bytes as u64, move |threads| {
            let Threads { backend, cancel, .. } = *threads;
            if let Some(raw) = cached {
                let (loading, _) = timed(threads, || backend.load(key.group, &raw, key.check))?;
                return Ok((fetching + loading) * columns);
            }
            let (raw, step) =
                (backend.save(&stripe)?, Column { multiplier: 1, shift: TIMED_DOUBLINGS });
            let (doubling, _) = timed(threads, || backend.multiply(key.group, &raw, step, cancel))?;
            Ok(doubling * (last.shift + COLUMN_DOUBLINGS * columns) / TIMED_DOUBLINGS)
        });
        Ok(one_stripe.await?.mul_f64(stripes))
    }
}

/// Runs one step of a trial as a task of low priority. The tables' own queue has too little memory for a pass.
async fn run<T: Send + 'static>(
    state: &State,
    bytes: u64,
    step: impl FnOnce(&Threads<'_>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Failure> {
    let mut ticket = state.door.wait_for_place(QueueId { class: Class::Low, small: false }).await;
    ticket.reserve(bytes).await;
    Arc::new(ticket).run(WorkKind::Trial, move |threads| step(&threads)).await
}

/// The time that a call takes, without pauses, and its result.
fn timed<T>(
    threads: &Threads<'_>,
    call: impl FnOnce() -> Result<T, Error>,
) -> Result<(Duration, T), Error> {
    let before = threads.time_running();
    let result = call()?;
    Ok((threads.time_running() - before, result))
}

/// Little-endian scalars of this many words. They have fewer bits than the order, and so are below it.
fn random_scalars(group: Group, words: usize, count: usize) -> Vec<u8> {
    let mut scalars = vec![0; 8 * words * count];
    rand::fill(&mut scalars[..]);
    let spare_bits = (64 * words as u32).saturating_sub(group.scalar_bits() - 1);
    for top in scalars.as_chunks_mut::<8>().0.iter_mut().skip(words - 1).step_by(words) {
        *top = u64::from_le_bytes(*top).unbounded_shr(spare_bits).to_le_bytes();
    }
    scalars
}

#[cfg(test)]
mod tests {
    use bucketworks_curves::{ScalarCodec, ScalarEncoding};

    use super::*;

    #[test]
    fn random_scalars_are_below_the_order_of_every_group() {
        for &group in Group::ALL {
            let scalars = random_scalars(group, group.scalar_bytes() / 8, 200);
            let codec = ScalarCodec { group, encoding: ScalarEncoding::Le, reduce: false };
            assert!(codec.decode(&scalars, 0).is_ok(), "{group}");
        }
    }
}
