//! One task, from its header to its partial sum.

use std::{collections::HashMap, sync::Arc, time::Instant};

use bucketworks_backend::{self as backend, Cancel, Stripe, Table};
use bucketworks_curves::{CHUNK_POINTS, Check, Digest, Group};
use bucketworks_proto::{
    Failure, Item, Reader, Reason,
    worker::v1::{Missing, RunTaskRequest, Sum, TaskHeader},
};
use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::{
    State,
    queue::{QueuePermit, TaskQueue},
    service::failure,
    stripes::{FetchPermit, StripeKey},
};

/// A task that is in a queue, with the stripes that the worker has for it.
pub(crate) struct AdmittedTask {
    state: Arc<State>,
    header: TaskHeader,
    group: Group,
    permit: QueuePermit,
    /// The chunk of each span.
    keys: Vec<StripeKey>,
    stripes: HashMap<StripeKey, Arc<Stripe>>,
    /// The first span of each chunk that the worker lacks.
    missing: Vec<(u32, FetchPermit)>,
}

/// Dropping a future cannot stop a blocking call, so it raises the flag that the kernel polls.
#[derive(Default)]
pub(crate) struct CancelOnDrop(pub(crate) Arc<Cancel>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn queue<'a>(state: &'a State, header: &TaskHeader) -> &'a TaskQueue {
    if header.small { &state.small } else { &state.large }
}

impl AdmittedTask {
    pub(crate) async fn new(state: Arc<State>, header: TaskHeader) -> Result<Self, Failure> {
        let group: Group = header.group.parse()?;
        if header.low_bit >= header.high_bit || header.high_bit > group.scalar_bits() {
            return Err(Failure::invalid("the task's bits are not within a scalar"));
        }
        let check = if header.subgroup_checked { Check::Subgroup } else { Check::Curve };
        let keys = header.spans.iter().map(|span| {
            let inside = span.offset.saturating_add(span.length) <= span.chunk_points
                && span.chunk_points as usize <= CHUNK_POINTS;
            let digest = span.chunk_digest[..].try_into().ok().filter(|_| inside);
            let digest =
                Digest(digest.ok_or_else(|| Failure::invalid("a span is not within a chunk"))?);
            Ok(StripeKey { group, check, digest })
        });
        let keys: Vec<_> = keys.collect::<Result<_, Failure>>()?;

        let permit = queue(&state, &header).admit()?;

        let mut distinct: Vec<_> = keys.iter().zip(0..).collect();
        distinct.sort_by_key(|(key, _)| key.digest.0);
        distinct.dedup_by_key(|(key, _)| *key);
        let (mut stripes, mut missing) = (HashMap::new(), Vec::new());
        for (key, span) in distinct {
            match state.stripes.get_or_wait(key).await {
                Ok(stripe) => drop(stripes.insert(*key, stripe)),
                Err(fetch) => missing.push((span, fetch)),
            }
        }
        Ok(Self { state, header, group, permit, keys, stripes, missing })
    }

    pub(crate) fn missing(&self) -> Missing {
        Missing { spans: self.missing.iter().map(|&(span, _)| span).collect() }
    }

    pub(crate) async fn run(mut self, mut reader: Reader<RunTaskRequest>) -> Result<Sum, Failure> {
        let (mut scalars, mut first, size) = (Vec::new(), 0, 8 * self.scalar_words());
        for span in self.header.spans.iter().filter(|_| !self.header.prepare) {
            scalars.push(reader.take(Item::Scalar, size, first, span.length as usize).await?);
            first += u64::from(span.length);
        }
        for (span, _fetch) in std::mem::take(&mut self.missing) {
            let (key, count) =
                (self.keys[span as usize], self.header.spans[span as usize].chunk_points);
            let raw = reader.take(Item::Point, self.group.point_bytes(), 0, count as usize).await?;
            self.stripes.insert(key, self.load(key, raw).await?);
        }
        let stripes: Vec<_> =
            self.keys.iter().map(|key| (*key, self.stripes[key].clone())).collect();
        if self.header.prepare {
            self.state.tables.visit(&self.header.set, &stripes, None);
            return Ok(Sum::default());
        }
        self.permit.wait_to_run().await;
        let guard = CancelOnDrop::default();
        let cancel = guard.0.clone();
        spawn_blocking(move || self.compute(&stripes, &scalars, &cancel)).await?
    }

    fn scalar_words(&self) -> usize {
        (self.header.high_bit - self.header.low_bit).div_ceil(64) as usize
    }

    fn terms(&self) -> u64 {
        self.header.spans.iter().map(|span| u64::from(span.length)).sum()
    }

    async fn load(&self, key: StripeKey, raw: Bytes) -> Result<Arc<Stripe>, Failure> {
        let backend = queue(&self.state, &self.header).backend.clone();
        let stripe = spawn_blocking(move || match Digest::of(&raw) == key.digest {
            true => backend.load(key.group, &raw, key.check).map_err(failure),
            false => Err(Failure::new(Reason::Internal, "a chunk does not match its digest")),
        });
        let stripe = Arc::new(stripe.await??);
        self.state.metrics.chunks_loaded.inc();
        if !self.header.set.is_empty() {
            self.state.stripes.insert(key, stripe.clone());
        }
        Ok(stripe)
    }

    fn tables(&self, stripes: &[(StripeKey, Arc<Stripe>)]) -> Vec<Option<Table>> {
        if self.header.set.is_empty() || !self.header.tables {
            return vec![None; stripes.len()];
        }
        let tables = self.state.tables.visit(&self.header.set, stripes, Some(self.terms()));
        let result = if tables.iter().all(Option::is_some) { "warm" } else { "cold" };
        self.state.metrics.table_lookups.with_label_values(&[result]).inc();
        tables
    }

    fn compute(
        &self,
        stripes: &[(StripeKey, Arc<Stripe>)],
        scalars: &[Bytes],
        cancel: &Cancel,
    ) -> Result<Sum, Failure> {
        let (start, metrics) = (Instant::now(), &self.state.metrics);
        let tables = self.tables(stripes);
        let spans = self.header.spans.iter().zip(stripes).zip(&tables).zip(scalars);
        let spans: Vec<_> = spans
            .map(|(((span, (_, stripe)), table), scalars)| backend::Span {
                stripe,
                table: table.as_ref(),
                offset: span.offset as usize,
                scalars,
            })
            .collect();
        let task =
            backend::Task { group: self.group, scalar_words: self.scalar_words(), spans: &spans };
        let outcome = queue(&self.state, &self.header).backend.msm(&task, cancel);
        let label = match outcome {
            Ok(_) => "ok",
            Err(backend::Error::Cancelled) => "cancelled",
            Err(_) => "failed",
        };
        if let Err(error @ backend::Error::Device(_)) = &outcome {
            self.state.broken.set(error.to_string()).ok();
        }
        metrics.tasks.with_label_values(&[label]).inc();
        tracing::debug!(job = self.header.job, worker = self.state.config.name, "task {label}");

        // The doublings within the task's bits are done here, so only those below them are left.
        let outcome = outcome.map_err(failure)?;
        let point = self.group.combine(outcome.partials).into();
        metrics.points.inc_by(self.terms());
        metrics.additions.inc_by(outcome.additions);
        let seconds = start.elapsed().as_secs_f64();
        metrics.task_duration.observe(seconds);
        Ok(Sum { task: self.header.task, point, seconds, additions: outcome.additions })
    }
}
