//! One task, from its header to its partial sum.
//!
//! A task holds no data until it has reserved its memory. If its queue's share is less than it
//! needs, it is cut into [`passes`], each of which is one call of the backend. The data of a pass
//! is read only when that of the one before has been freed.
//!
//! The coordinator sends all scalars before any points, so the scalars of missing chunks must be
//! held until the chunks come. That is the one part of a task which cannot be cut.

use std::{collections::HashMap, mem::take, ops::Range, sync::Arc};

use bucketworks_backend::{Digits, Error, Stripe};
use bucketworks_curves::{CHUNK_POINTS, Check, Digest, Group};
use bucketworks_proto::{
    Failure, Item, Reader,
    worker::v1::{Missing, RunTaskRequest, Span, Sum, TaskHeader},
};
use bytes::Bytes;

use crate::{
    State,
    door::{Class, QueueId, WorkKind, WorkTicket},
    stripes::{FetchPermit, StripeKey},
    tables::Visit,
};

pub(crate) mod footprint;
mod passes;

use footprint::Footprint;
use passes::{Passes, ReadySpan};

const MAX_DIGIT_BITS: u32 = 32;

/// A task that has its memory, and knows which of its chunks the worker has.
pub(crate) struct AdmittedTask {
    state: Arc<State>,
    header: TaskHeader,
    ticket: Arc<WorkTicket>,
    footprint: Footprint,
    /// The memory for one pass, if it must be cut.
    room: Option<u64>,
    /// The chunk of each span, and its stripe if the worker has it.
    chunks: Vec<(StripeKey, Option<Arc<Stripe>>)>,
    /// The first span of each chunk that the worker lacks.
    missing: Vec<(u32, FetchPermit)>,
}

/// The chunk of each span.
fn keys(group: Group, check: Check, spans: &[Span]) -> Result<Vec<StripeKey>, Failure> {
    let keys = spans.iter().map(|span| {
        let inside = span.offset.saturating_add(span.length) <= span.chunk_points
            && span.chunk_points as usize <= CHUNK_POINTS;
        let digest = span.chunk_digest[..].try_into().ok().filter(|_| inside);
        let digest = digest.ok_or_else(|| Failure::invalid("a span is not within a chunk"))?;
        Ok(StripeKey { group, check, digest: Digest(digest) })
    });
    keys.collect()
}

fn terms<'a>(spans: impl IntoIterator<Item = &'a Span>) -> u64 {
    spans.into_iter().map(|span| u64::from(span.length)).sum()
}

/// The memory that a task takes in one pass, if it must fetch the chunks of these spans.
fn needed_bytes<'a>(
    header: &TaskHeader,
    footprint: Footprint,
    fetched: impl Iterator<Item = &'a Span> + Clone,
) -> u64 {
    let counts = fetched.map(|span| u64::from(span.chunk_points));
    let loading = footprint.loading(counts.clone().max().unwrap_or(0));
    if header.prepare {
        return loading;
    }
    loading + footprint.points(counts.sum()) + footprint.pass(terms(&header.spans))
}

impl AdmittedTask {
    pub(crate) async fn new(state: Arc<State>, header: TaskHeader) -> Result<Self, Failure> {
        let (group, config): (Group, _) = (header.group.parse()?, &state.config);
        if header.low_bit >= header.high_bit || header.high_bit > group.scalar_bits() {
            return Err(Failure::invalid("the task's bits are not within a scalar"));
        }
        if header.digit_bits > MAX_DIGIT_BITS {
            return Err(Failure::invalid(format!("a digit has at most {MAX_DIGIT_BITS} bits")));
        }
        let check = if header.subgroup_checked { Check::Subgroup } else { Check::Curve };
        let keys = keys(group, check, &header.spans)?;
        let footprint = Footprint {
            group,
            scalar_bytes: 8 * u64::from((header.high_bit - header.low_bit).div_ceil(64)),
            threads: config.backend.threads() as u64,
            tables: header.tables && !header.set.is_empty() && config.tables.memory > 0,
            digit_bits: header.digit_bits,
        };

        let mut ticket = state.door.admit(match header.prepare {
            true => QueueId { class: Class::Upload, small: true },
            false => QueueId { class: header.priority().into(), small: header.small },
        })?;
        if let Some(compile) = &config.compile {
            state.compilations.wait(compile, group, check).await;
        }
        // Any stripe may be evicted while the task waits, so reserve enough to fetch them all.
        let reserved = ticket.reserve(needed_bytes(&header, footprint, header.spans.iter())).await;

        let mut distinct: Vec<_> = keys.iter().zip(0..).collect();
        distinct.sort_by_key(|(key, _)| key.digest.0);
        distinct.dedup_by_key(|(key, _)| *key);
        let (mut stripes, mut missing) = (HashMap::new(), Vec::new());
        for (key, span) in distinct {
            match state.stripes.get_or_wait(key, ticket.queue()).await {
                Ok(stripe) => drop(stripes.insert(*key, stripe)),
                Err(fetch) => missing.push((span, fetch)),
            }
        }
        let chunks: Vec<_> = keys.iter().map(|key| (*key, stripes.get(key).cloned())).collect();

        let cold = header.spans.iter().zip(&chunks).filter(|(_, (_, stripe))| stripe.is_none());
        let cold = cold.map(|(span, _)| span);
        let (needed, mut room) = (needed_bytes(&header, footprint, cold.clone()), None);
        if needed <= reserved || header.prepare {
            ticket.shrink(needed);
        } else {
            let mut held = footprint.scalar_bytes * terms(cold);
            if held > reserved / 2 {
                ticket.overdraw(take(&mut held));
            }
            room = Some(reserved - held);
            state.metrics.cut_tasks.inc();
        }
        Ok(Self { state, header, ticket: Arc::new(ticket), footprint, room, chunks, missing })
    }

    pub(crate) fn missing(&self) -> Missing {
        Missing { spans: self.missing.iter().map(|&(span, _)| span).collect() }
    }

    pub(crate) async fn run(self, reader: Reader<RunTaskRequest>) -> Result<Sum, Failure> {
        if self.header.prepare {
            return self.prepare(reader).await;
        }
        let Self { header: TaskHeader { low_bit, high_bit, .. }, footprint, .. } = self;
        let whole = (low_bit, high_bit) == (0, footprint.group.scalar_bits());
        self.sum(if whole { reader.unpacking(footprint.group) } else { reader }).await
    }

    async fn sum(mut self, mut reader: Reader<RunTaskRequest>) -> Result<Sum, Failure> {
        let (chunks, missing) = (take(&mut self.chunks), take(&mut self.missing));
        let Self { header, footprint, .. } = &self;
        let digits = match header.digit_bits {
            0 => Digits::WHOLE,
            bits => Digits::new(bits, header.high_bit - header.low_bit),
        };
        let mut passes = Passes::new(
            (self.state.clone(), self.ticket.clone()),
            (*footprint, self.room.unwrap_or(u64::MAX)),
            Some(header.set.clone()).filter(|set| header.tables && !set.is_empty()),
            header.job.clone(),
            digits,
        );

        // The spans of each missing chunk, as their offsets, scalars and indices.
        let mut waiting = HashMap::<_, Vec<(usize, Bytes, Range<u64>)>>::new();
        let (keys, mut first): (Vec<_>, _) = (chunks.iter().map(|(key, _)| *key).collect(), 0);
        for (span, (key, stripe)) in header.spans.iter().zip(chunks) {
            let (offset, terms) = (span.offset as usize, first..first + u64::from(span.length));
            if stripe.is_some() {
                passes = passes.make_room(span.length.into(), 0).await?;
            }
            let size = footprint.scalar_bytes as usize;
            let scalars = reader.take(Item::Scalar, size, first, span.length as usize).await?;
            first = terms.end;
            if let Some(stripe) = stripe {
                passes.add(ReadySpan { key, stripe, offset, scalars, terms });
                continue;
            }
            waiting.entry(key).or_default().push((offset, scalars, terms));
        }

        for (span, fetch) in missing {
            let (key, span) = (keys[span as usize], &header.spans[span as usize]);
            let spans = waiting.remove(&key).unwrap_or_default();
            let added = spans.iter().map(|(.., terms)| terms.end - terms.start).sum();
            passes = passes.make_room(added, footprint.loading(span.chunk_points.into())).await?;
            let (stripe, cached) = self.fetch(&mut reader, key, span).await?;
            drop(fetch);
            for (offset, scalars, terms) in spans {
                passes.add(ReadySpan { key, stripe: stripe.clone(), offset, scalars, terms });
            }
            if !cached {
                passes.add_uncached(&stripe);
            }
        }
        passes.finish(header.task, first).await
    }

    /// Serves a request to prepare a set: loads the missing chunks, and asks for their tables. It
    /// keeps no reference to the stripes, so the cache may evict them.
    async fn prepare(mut self, mut reader: Reader<RunTaskRequest>) -> Result<Sum, Failure> {
        let cached = self.chunks.iter().filter_map(|(key, stripe)| Some((*key, stripe.as_ref()?)));
        let mut visits: Vec<_> = cached.map(|(key, stripe)| Visit::new(key, stripe)).collect();
        for (span, _fetch) in take(&mut self.missing) {
            let (key, span) = (self.chunks[span as usize].0, &self.header.spans[span as usize]);
            visits.push(Visit::new(key, &self.fetch(&mut reader, key, span).await?.0));
        }
        self.state.tables.visit(&self.header.set, &visits, None);
        Ok(Sum::default())
    }

    /// Reads and loads a span's chunk. Also returns whether the cache has taken it.
    async fn fetch(
        &self,
        reader: &mut Reader<RunTaskRequest>,
        key: StripeKey,
        span: &Span,
    ) -> Result<(Arc<Stripe>, bool), Failure> {
        let count = span.chunk_points as usize;
        let raw = reader.take(Item::Point, key.group.point_bytes(), 0, count).await?;
        let load =
            self.ticket.run(WorkKind::Load, move |threads| match Digest::of(&raw) == key.digest {
                true => threads.backend.load(key.group, &raw, key.check),
                false => Err(Error::Invalid("a chunk does not match its digest")),
            });
        let mut stripe = Arc::new(load.await?);
        self.state.metrics.chunks_loaded.inc();
        let cached = !self.header.set.is_empty() && self.state.stripes.insert(key, &mut stripe);
        Ok((stripe, cached))
    }
}
