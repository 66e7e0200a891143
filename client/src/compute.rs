//! Sending a job to one coordinator, and reading its reply.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bucketworks_proto::{
    Failure, Reason, SendDirectly,
    v1::{self, compute_in_pieces_request, compute_request, msm_service_client::MsmServiceClient},
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Response};

use crate::{
    Client, Error, Job, Msm, Progress, Scalars, Share, Split, Sum, Timings, connection::Link,
    job::BasesSource, pieces, seconds,
};

/// A job with fewer scalars has nothing to gain from pieces, and uses `Compute`.
const LEAST_SCALARS_IN_PIECES: u64 = 1 << 10;
/// How long all jobs use `Compute` after a coordinator has turned out to lack `ComputeInPieces`.
const OLD_COORDINATOR_TIME: Duration = Duration::from_secs(60);

/// For this long after a job was refused as `Overloaded`, later jobs wait before they send their
/// scalars, unless their priority is high.
const OVERLOAD_TIME: Duration = Duration::from_secs(2);
/// How long such a job waits. That lets a refusal arrive before megabytes are sent in vain. A job
/// that is accepted loses nothing, since it would only wait in a full queue.
const SCALARS_HELD: Duration = Duration::from_millis(20);

/// When a client's coordinators last refused its calls.
#[derive(Default)]
pub(crate) struct RecentRefusals {
    /// When a coordinator last turned out to lack `ComputeInPieces`.
    old_coordinator: LastSeen,
    /// When a coordinator last refused a job as `Overloaded`.
    overload: LastSeen,
}

#[derive(Default)]
struct LastSeen(Mutex<Option<Instant>>);

impl LastSeen {
    fn time(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) {
        *self.time() = Some(Instant::now());
    }

    fn is_within(&self, span: Duration) -> bool {
        self.time().is_some_and(|seen| seen.elapsed() < span)
    }
}

impl Client {
    /// Runs a job, and returns one sum for each of its MSMs. Dropping the future cancels the job.
    pub async fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        job.check_inputs()?;
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return Box::pin(verifier.compute(job)).await;
        }
        self.compute_unverified(&job).await
    }

    pub(crate) async fn compute_unverified(&self, job: &Job) -> Result<Vec<Sum>, Error> {
        match self.spread(job).await? {
            Some(sums) => Ok(sums),
            None => self.compute_at(0, job).await,
        }
    }

    /// Runs a whole job on one coordinator, starting with the one that is `turn` places after the
    /// one in use.
    pub(crate) async fn compute_at(&self, turn: usize, job: &Job) -> Result<Vec<Sum>, Error> {
        let response =
            self.connection.call_job_at(turn, |link| self.attempt(turn, link, job)).await?;
        if response.results.len() != job.msms.len() {
            let message = "the reply has the wrong number of results";
            return Err(Failure::new(Reason::Internal, message).into());
        }
        Ok(sums(response))
    }

    /// Sends a job once. If the cluster has lost bases that the job registered, this uploads them
    /// and sends it again, at most twice, since a damaged chunk shows only when a worker asks for
    /// it. The coordinator's message names the lost set. A failure about any other set, such as a
    /// mistyped name, goes to the caller.
    async fn attempt(
        &self,
        turn: usize,
        link: Link,
        job: &Job,
    ) -> Result<v1::ComputeResponse, Error> {
        let mut sets = Vec::new();
        for msm in &job.msms {
            if let BasesSource::Registered(set) = &msm.source
                && !sets.iter().any(|known| Arc::ptr_eq(known, set))
            {
                sets.push(set.clone());
            }
        }
        let mut repairs = if sets.is_empty() { 0 } else { 2 };
        loop {
            let mut header = job.header(&mut name_on_a_cluster)?;
            header.set_priority(job.priority.unwrap_or(self.connection.priority).message());
            match self.send(turn, link.clone(), header, job).await {
                Err(Error::Failed(Failure {
                    reason: Reason::ChunksMissing | Reason::UnknownBases,
                    message,
                    ..
                })) if repairs > 0 && sets.iter().any(|set| message.contains(&set.id)) => {
                    repairs -= 1
                }
                settled => return settled,
            }
            for set in &sets {
                self.upload_registered(link.clone(), set).await?;
            }
        }
    }

    async fn send(
        &self,
        turn: usize,
        link: Link,
        header: v1::ComputeHeader,
        job: &Job,
    ) -> Result<v1::ComputeResponse, Error> {
        let RecentRefusals { old_coordinator, overload } = &*self.refusals;
        if job.scalars() >= LEAST_SCALARS_IN_PIECES
            && !old_coordinator.is_within(OLD_COORDINATOR_TIME)
        {
            match self.send_in_pieces(turn, link.clone(), header.clone(), job.clone()).await {
                Ok(Some(response)) => return Ok(response),
                Ok(None) => old_coordinator.now(),
                // This caller has not cancelled, so one of the job's further streams has broken.
                Err(Error::Failed(mut failure)) if failure.reason == Reason::Cancelled => {
                    failure.reason = Reason::Unavailable;
                    return Err(failure.into());
                }
                Err(Error::Failed(failure)) if failure.reason == Reason::Overloaded => {
                    overload.now();
                    return Err(failure.into());
                }
                Err(error) => return Err(error),
            }
        }
        self.send_as_bytes(link, header, job.clone()).await
    }

    /// Sends a job by `ComputeInPieces`. Returns `None` if the coordinator lacks that call.
    async fn send_in_pieces(
        &self,
        turn: usize,
        link: Link,
        mut header: v1::ComputeHeader,
        job: Job,
    ) -> Result<Option<v1::ComputeResponse>, Error> {
        use compute_in_pieces_request::Part;
        let (streams, pack) = (job.streams(), self.connection.pack_scalars);
        if streams > 1 {
            header.join_key = rand::random::<[u8; v1::JOIN_KEY_BYTES]>().to_vec().into();
        }
        let (join_key, progress) = (header.join_key.clone(), self.progress.clone());
        let hold = self.refusals.overload.is_within(OVERLOAD_TIME)
            && header.priority() != v1::Priority::High;
        let call = |parts| async move {
            match self.call_in_pieces((turn, link), (streams, join_key), parts).await {
                Err(status) if status.code() == Code::Unimplemented => Ok(Response::new(None)),
                reply => Ok(reply?.map(|reply| Some(reply.response.unwrap_or_default()))),
            }
        };
        let produce = move |send: &dyn Fn(Part) -> bool| {
            send(Part::Header(header));
            if hold {
                std::thread::sleep(SCALARS_HELD);
            }
            if job.send_points(&|points| send(Part::Points(points)), &*progress)? {
                pieces::send_all(&job.vectors, pack, |piece, done| {
                    send(Part::Piece(piece)).then(|| progress(done)).is_some()
                });
            }
            Ok(())
        };
        Self::stream(call, produce).await
    }

    async fn send_as_bytes(
        &self,
        link: Link,
        header: v1::ComputeHeader,
        job: Job,
    ) -> Result<v1::ComputeResponse, Error> {
        use compute_request::Part;
        let progress = self.progress.clone();
        let call = |parts: ReceiverStream<Part>| async move {
            let messages = parts.map(v1::ComputeRequest::from).boxed();
            let mut service = MsmServiceClient::new(SendDirectly::new(link, messages));
            service.compute(stream::empty()).boxed().await
        };
        let produce = move |send: &dyn Fn(Part) -> bool| {
            send(Part::Header(header));
            if job.send_points(&|points| send(Part::Points(points)), &*progress)? {
                let pieces = pieces::cut(&job.vectors);
                let sent = pieces
                    .map_while(|(piece, done)| send(Part::Scalars(piece.bytes)).then_some(done));
                sent.for_each(&*progress);
            }
            Ok(())
        };
        Self::stream(call, produce).await
    }
}

/// Gives the name or id by which a job's header refers to bases that are not one-shot.
type Namer<'a> = dyn FnMut(&BasesSource) -> Result<String, Failure> + 'a;

fn name_on_a_cluster(source: &BasesSource) -> Result<String, Failure> {
    match source {
        BasesSource::Named(name) => Ok(name.clone()),
        BasesSource::Registered(set) => Ok(set.id.clone()),
        _ => Err(Failure::invalid("the bases were registered with an engine")),
    }
}

impl Msm {
    fn message(&self, name: &mut Namer<'_>) -> Result<v1::Msm, Failure> {
        let source = match &self.source {
            BasesSource::OneShot(input) => v1::msm::Source::OneShotBases(input.index as u32),
            kept => v1::msm::Source::Bases(name(kept)?),
        };
        Ok(v1::Msm {
            vector: self.vector.index as u32,
            scalar_offset: self.scalar_offset,
            source: Some(source),
            base_offset: self.base_offset,
            length: self.length,
            output_encoding: v1::PointEncoding::from(self.output).into(),
        })
    }
}

impl Job {
    pub(crate) fn header(&self, name: &mut Namer<'_>) -> Result<v1::ComputeHeader, Failure> {
        let vector = |scalars: &Scalars| v1::ScalarVector {
            encoding: v1::ScalarEncoding::from(scalars.encoding).into(),
            count: scalars.count(),
            reduce: scalars.reduce,
            group: scalars.group.to_string(),
        };
        let one_shot = self.one_shot.iter().map(|(points, check)| points.announce(*check));
        let split = match self.split {
            Split::Auto => v1::Split::Unspecified,
            Split::Points => v1::Split::Points,
            Split::Windows => v1::Split::Windows,
        };
        Ok(v1::ComputeHeader {
            msms: self.msms.iter().map(|msm| msm.message(name)).collect::<Result<_, _>>()?,
            vectors: self.vectors.iter().map(vector).collect(),
            one_shot_bases: one_shot.collect(),
            split: split.into(),
            priority: v1::Priority::Unspecified.into(),
            join_key: Bytes::new(),
        })
    }

    /// Returns whether `send` took all the one-shot bases. If it did not, the server's reply says why.
    fn send_points(
        &self,
        send: &dyn Fn(Bytes) -> bool,
        progress: &dyn Fn(Progress),
    ) -> Result<bool, Error> {
        for (points, _) in &self.one_shot {
            for chunk in points.chunks() {
                if !points.send(chunk.clone(), send)? {
                    return Ok(false);
                }
                progress(Progress {
                    step: "sending points",
                    done: chunk.end,
                    total: points.count(),
                });
            }
        }
        Ok(true)
    }
}

fn sums(v1::ComputeResponse { results, job, timings }: v1::ComputeResponse) -> Vec<Sum> {
    let timings = timings.unwrap_or_default();
    let timings = Timings {
        admit: seconds(timings.admit_seconds),
        receive: seconds(timings.receive_seconds),
        compute: seconds(timings.compute_seconds),
        combine: seconds(timings.combine_seconds),
        workers: seconds(timings.worker_seconds),
    };
    let share = |share: v1::Share| Share {
        worker: share.worker,
        points: share.points,
        bits: share.low_bit..share.high_bit,
    };
    let sum = |result: v1::MsmResult| Sum {
        point: result.point.into(),
        shares: result.shares.into_iter().map(share).collect(),
        jobs: vec![job.clone()],
        timings,
    };
    results.into_iter().map(sum).collect()
}
