//! One task: its attempts, and the checks on what comes back.

use std::{ops::Range, sync::Arc};

use bucketworks_curves::{Check, Partial, PointCodec};
use bucketworks_proto::{Failure, v1::Share, worker::v1 as wire};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};

use crate::{
    State,
    budget::Reservation,
    exchange::{Source, bad_reply},
    fleet::Member,
    split::cut_bits,
};

pub(crate) struct Task {
    /// The position of its MSM in the job.
    pub(crate) msm: usize,
    pub(crate) source: Source,
    pub(crate) spans: Vec<Range<u64>>,
    pub(crate) bits: Range<u32>,
    /// Whole scalars, for the spans in order.
    pub(crate) scalars: Vec<Bytes>,
    pub(crate) preferred: Arc<Member>,
    pub(crate) _reservation: Arc<Reservation>,
}

pub(crate) struct Done {
    pub(crate) msm: usize,
    pub(crate) partials: Vec<Partial>,
    pub(crate) share: Share,
}

impl Task {
    pub(crate) async fn run(self, state: Arc<State>) -> Result<Done, Failure> {
        state
            .fleet
            .attempt(Some(self.preferred.clone()), |member| self.attempt(&state, member).boxed())
            .await
    }

    async fn attempt(&self, state: &State, member: Arc<Member>) -> Result<Done, Failure> {
        let partials = self.exchange(state, &member).await;
        state
            .metrics
            .task_attempts
            .with_label_values(&[if partials.is_ok() { "ok" } else { "failed" }])
            .inc();
        let points = self.spans.iter().map(|span| span.end - span.start).sum();
        let share = Share {
            worker: member.about.name.clone(),
            points,
            low_bit: self.bits.start,
            high_bit: self.bits.end,
        };
        Ok(Done { msm: self.msm, partials: partials?, share })
    }

    async fn exchange(&self, state: &State, member: &Member) -> Result<Vec<Partial>, Failure> {
        // Bits are cut as each message leaves, so that a job's windows never all sit in memory.
        let (group, bits) = (self.source.manifest.group, self.bits.clone());
        let scalars = stream::iter(self.scalars.clone()).map(move |scalars| {
            match bits == (0..group.scalar_bits()) {
                true => scalars,
                false => cut_bits(&scalars, group.scalar_bytes(), &bits).into(),
            }
        });
        let header = self.source.header(&self.spans, self.bits.clone());
        let reply =
            self.source.exchange(state, member, &self.spans, header, scalars.boxed()).await?;
        reply.partials.into_iter().map(|partial| self.accept(partial)).collect()
    }

    fn accept(&self, wire::Partial { shift, point }: wire::Partial) -> Result<Partial, Failure> {
        let group = self.source.manifest.group;
        if !(self.bits.start..=self.bits.end).contains(&shift) || point.len() != group.point_bytes()
        {
            return Err(bad_reply("is not for this task"));
        }
        let point = PointCodec::raw(group)
            .decode(&point, 0, Check::Curve)
            .map_err(|_| bad_reply("is not on the curve"))?;
        Ok(Partial { shift, point })
    }
}
