//! One task, from its header to its partial sum.

use std::{sync::Arc, time::Instant};

use bucketworks_curves::{CHUNK_POINTS, Check, Digest, Group};
use bucketworks_engine::{self as engine, Cancel, Stripe};
use bucketworks_proto::{
    Failure, Item, Reader, Reason,
    worker::v1::{Missing, Partial, Partials, RunTaskRequest, TaskHeader},
};
use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::{State, service::failure, stripes::Key};

pub(crate) struct Task {
    state: Arc<State>,
    header: TaskHeader,
    group: Group,
    /// For each span, its chunk, and the stripe if the worker has it.
    chunks: Vec<(Key, Option<Arc<Stripe>>)>,
}

/// Dropping a future cannot stop a blocking call, so it raises the flag that the kernel polls.
struct CancelOnDrop(Arc<Cancel>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Task {
    pub(crate) fn new(state: Arc<State>, header: TaskHeader) -> Result<Self, Failure> {
        let group: Group = header.group.parse()?;
        if header.low_bit >= header.high_bit || header.high_bit > group.scalar_bits() {
            return Err(Failure::invalid("the task's bits are not within a scalar"));
        }
        let check = if header.subgroup_checked { Check::Subgroup } else { Check::Curve };
        let chunks = header.spans.iter().map(|span| {
            let inside = span.offset.saturating_add(span.length) <= span.chunk_points
                && span.chunk_points as usize <= CHUNK_POINTS;
            let digest = span.chunk_digest[..].try_into().ok().filter(|_| inside);
            let digest =
                Digest(digest.ok_or_else(|| Failure::invalid("a span is not within a chunk"))?);
            let key = Key { group, check, digest };
            Ok((key, state.stripes.get(&key)))
        });
        Ok(Self { chunks: chunks.collect::<Result<_, Failure>>()?, state, header, group })
    }

    pub(crate) fn missing(&self) -> Missing {
        let spans = (0..).zip(&self.chunks).filter(|(_, (_, stripe))| stripe.is_none());
        Missing { spans: spans.map(|(index, _)| index).collect() }
    }

    pub(crate) async fn run(self, mut reader: Reader<RunTaskRequest>) -> Result<Partials, Failure> {
        let (mut scalars, mut first) = (Vec::new(), 0);
        for span in &self.header.spans {
            scalars.push(
                reader
                    .take(Item::Scalar, 8 * self.scalar_words(), first, span.length as usize)
                    .await?,
            );
            first += u64::from(span.length);
        }
        let mut stripes = Vec::new();
        for (span, (key, stripe)) in self.header.spans.iter().zip(&self.chunks) {
            stripes.push(match stripe {
                Some(stripe) => stripe.clone(),
                None => {
                    let raw = reader
                        .take(Item::Point, self.group.point_bytes(), 0, span.chunk_points as usize)
                        .await?;
                    self.load(*key, raw).await?
                }
            });
        }
        let guard = CancelOnDrop(Arc::default());
        let cancel = guard.0.clone();
        spawn_blocking(move || self.compute(&stripes, &scalars, &cancel)).await?
    }

    fn scalar_words(&self) -> usize {
        (self.header.high_bit - self.header.low_bit).div_ceil(64) as usize
    }

    async fn load(&self, key: Key, raw: Bytes) -> Result<Arc<Stripe>, Failure> {
        let backend = self.state.config.backend.clone();
        let stripe = spawn_blocking(move || match Digest::of(&raw) == key.digest {
            true => backend.load(key.group, &raw, key.check).map_err(failure),
            false => Err(Failure::new(Reason::Internal, "a chunk does not match its digest")),
        });
        let stripe = Arc::new(stripe.await??);
        self.state.metrics.chunks_loaded.inc();
        if !self.header.one_shot {
            self.state.stripes.insert(key, stripe.clone());
        }
        Ok(stripe)
    }

    fn compute(
        &self,
        stripes: &[Arc<Stripe>],
        scalars: &[Bytes],
        cancel: &Cancel,
    ) -> Result<Partials, Failure> {
        let (start, metrics) = (Instant::now(), &self.state.metrics);
        let spans = self.header.spans.iter().zip(stripes).zip(scalars);
        let spans: Vec<_> = spans
            .map(|((span, stripe), scalars)| engine::Span {
                stripe,
                offset: span.offset as usize,
                scalars,
            })
            .collect();
        let task =
            engine::Task { group: self.group, scalar_words: self.scalar_words(), spans: &spans };
        let outcome = self.state.config.backend.msm(&task, cancel);
        let label = match outcome {
            Ok(_) => "ok",
            Err(engine::Error::Cancelled) => "cancelled",
            Err(_) => "failed",
        };
        metrics.tasks.with_label_values(&[label]).inc();

        // The doublings within the task's bits are done here, so only those below them are left.
        let outcome = outcome.map_err(failure)?;
        let point = self.group.combine(outcome.partials).into();
        metrics.additions.inc_by(outcome.additions);
        metrics.task_duration.observe(start.elapsed().as_secs_f64());
        Ok(Partials { partials: vec![Partial { shift: self.header.low_bit, point }] })
    }
}
