//! One task's exchange with a worker: scalars out, any bases that it lacks, partial sums back.

use std::{ops::Range, sync::Arc};

use bucketworks_curves::{CHUNK_POINTS, Check, Partial, PointCodec, chunk_range};
use bucketworks_proto::{
    Failure, Reason, pieces,
    v1::Share,
    worker::v1::{
        self as wire, RunTaskRequest, TaskHeader, run_task_request::Part,
        run_task_response::Part as Reply,
    },
};
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    State, budget::Reservation, catalog::chunks_missing, fleet::Member, manifest::Manifest,
    split::cut_bits,
};

/// Where a task's bases come from.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) manifest: Arc<Manifest>,
    /// The chunks, if they are not in the store.
    pub(crate) one_shot: Option<Arc<[Bytes]>>,
}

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

fn bad_reply(what: &str) -> Failure {
    Failure::new(Reason::Internal, format!("the worker's reply {what}"))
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
        let (points, queued) = mpsc::channel(2);
        let (mut client, request) = (member.client(), self.request(queued));
        let mut replies = client.run_task(request).boxed().await?.into_inner();

        let Some(Reply::Missing(missing)) = replies.message().await?.and_then(|reply| reply.part)
        else {
            return Err(bad_reply("does not start with the missing chunks"));
        };
        'spans: for span in missing.spans {
            let span =
                self.spans.get(span as usize).ok_or_else(|| bad_reply("names an unknown span"))?;
            let chunk = self.chunk(state, span.start as usize / CHUNK_POINTS).await?;
            for piece in pieces(chunk, self.source.manifest.group.point_bytes()) {
                if points.send(Part::Points(piece)).await.is_err() {
                    // The worker has given up, and its reply says why.
                    break 'spans;
                }
            }
        }
        drop(points);

        let Some(Reply::Partials(reply)) = replies.message().await?.and_then(|reply| reply.part)
        else {
            return Err(bad_reply("has no partial sums"));
        };
        reply.partials.into_iter().map(|partial| self.accept(partial)).collect()
    }

    fn header(&self) -> TaskHeader {
        let manifest = &self.source.manifest;
        let spans = self.spans.iter().map(|span| {
            let index = span.start as usize / CHUNK_POINTS;
            let chunk = chunk_range(index, manifest.count);
            wire::Span {
                chunk_digest: Bytes::copy_from_slice(&manifest.digests[index].0),
                chunk_points: (chunk.end - chunk.start) as u32,
                offset: (span.start - chunk.start) as u32,
                length: (span.end - span.start) as u32,
            }
        });
        TaskHeader {
            group: manifest.group.to_string(),
            subgroup_checked: manifest.check == Check::Subgroup,
            one_shot: self.source.one_shot.is_some(),
            low_bit: self.bits.start,
            high_bit: self.bits.end,
            spans: spans.collect(),
        }
    }

    /// Bits are cut as each message leaves, so that a job's windows never all sit in memory.
    fn request(&self, points: mpsc::Receiver<Part>) -> BoxStream<'static, RunTaskRequest> {
        let (group, bits) = (self.source.manifest.group, self.bits.clone());
        let scalars = stream::iter(self.scalars.clone()).map(move |scalars| {
            match bits == (0..group.scalar_bits()) {
                true => Part::Scalars(scalars),
                false => Part::Scalars(cut_bits(&scalars, group.scalar_bytes(), &bits).into()),
            }
        });
        let parts = stream::iter([Part::Header(self.header())])
            .chain(scalars)
            .chain(ReceiverStream::new(points));
        parts.map(RunTaskRequest::from).boxed()
    }

    async fn chunk(&self, state: &State, index: usize) -> Result<Bytes, Failure> {
        let Source { manifest, one_shot } = &self.source;
        if let Some(chunks) = one_shot {
            return Ok(chunks[index].clone());
        }
        match state.catalog.chunk(&manifest.id.to_string(), index, manifest.check).await? {
            Some(chunk) => Ok(chunk),
            None => Err(chunks_missing(manifest, &state.catalog.missing(manifest).await?)),
        }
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
