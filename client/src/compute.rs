//! Sending a job to one coordinator, and reading its reply.

use std::sync::Arc;

use bucketworks_proto::{
    Failure, Reason, pieces,
    v1::{self, compute_request::Part, msm_service_client::MsmServiceClient},
};

use crate::{
    Client, Error, Job, Msm, Progress, Scalars, Share, Split, Sum, Timings, connection::Link,
    job::BasesSource, seconds,
};

impl Client {
    /// Runs a job, and returns one sum for each of its MSMs. Dropping the future cancels the job.
    pub async fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        job.check_inputs()?;
        match self.spread(&job).await? {
            Some(sums) => Ok(sums),
            None => self.compute_at(0, &job).await,
        }
    }

    /// Starts with the coordinator that is `turn` places after the one in use.
    pub(crate) async fn compute_at(&self, turn: usize, job: &Job) -> Result<Vec<Sum>, Error> {
        let response = self.connection.call_at(turn, |link| self.attempt(link, job)).await?;
        if response.results.len() != job.msms.len() {
            let message = "the reply has the wrong number of results";
            return Err(Failure::new(Reason::Internal, message).into());
        }
        Ok(sums(response))
    }

    /// If the cluster has lost registered bases, they go again. A damaged chunk shows only when a
    /// worker asks for it, so there may be a second round. Every coordinator names the lost set in its
    /// message, and a failure about any other set, such as a mistyped name, is the caller's to see.
    async fn attempt(&self, link: Link, job: &Job) -> Result<v1::ComputeResponse, Error> {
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
            let (job, progress) = (job.clone(), self.progress.clone());
            let mut service = MsmServiceClient::new(link.clone());
            let call = |messages| async move { service.compute(messages).await };
            match Self::stream(call, move |send| job.send(header, send, &*progress)).await {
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
}

/// Says what a header calls a set that was kept before its job.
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
        })
    }

    /// Stops quietly when `send` takes no more, since the server's reply then says why.
    fn send(
        &self,
        header: v1::ComputeHeader,
        send: &dyn Fn(v1::ComputeRequest) -> bool,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        send(Part::Header(header).into());
        for (points, _) in &self.one_shot {
            for chunk in points.chunks() {
                if !points.send(chunk.clone(), |piece| send(Part::Points(piece).into()))? {
                    return Ok(());
                }
                progress(Progress {
                    step: "sending points",
                    done: chunk.end,
                    total: points.count(),
                });
            }
        }
        for vector in &self.vectors {
            let (size, mut done) = (vector.group.scalar_bytes(), 0);
            for piece in pieces(vector.bytes.clone(), size) {
                done += (piece.len() / size) as u64;
                if !send(Part::Scalars(piece).into()) {
                    return Ok(());
                }
                progress(Progress { step: "sending scalars", done, total: vector.count() });
            }
        }
        Ok(())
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
