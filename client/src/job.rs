//! Jobs: several MSMs over scalar vectors that are each sent once.

use std::time::Duration;

use bucketworks_curves::{Check, Group, PointEncoding, ScalarEncoding};
use bucketworks_proto::{
    Failure, Reason, pieces,
    v1::{self, compute_request::Part, msm::Source, msm_service_client::MsmServiceClient},
};
use bytes::Bytes;

use crate::{Client, Error, InputError, Points, Progress, seconds};

/// Scalars in a stated encoding. They are secret, so this type cannot be printed.
#[derive(Clone)]
pub struct Scalars {
    group: Group,
    encoding: ScalarEncoding,
    bytes: Bytes,
    reduce: bool,
}

impl Scalars {
    /// Scalars that are laid end to end, for `group` or any other group of its order.
    pub fn new(
        group: Group,
        encoding: ScalarEncoding,
        bytes: impl Into<Bytes>,
    ) -> Result<Self, Error> {
        let bytes: Bytes = bytes.into();
        InputError::whole("scalar", bytes.len() as u64, group.scalar_bytes(), 0)?;
        Ok(Self { group, encoding, bytes, reduce: false })
    }

    /// Whether a scalar that is not below the group order is reduced. By default it is refused.
    #[must_use]
    pub fn reduce(self, reduce: bool) -> Self {
        Self { reduce, ..self }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        (self.bytes.len() / self.group.scalar_bytes()) as u64
    }

    /// The scalars in the `le` encoding, each below the group order.
    pub fn canonical(&self) -> Result<std::borrow::Cow<'_, [u8]>, Error> {
        let Self { group, encoding, reduce, .. } = *self;
        Ok(bucketworks_curves::ScalarCodec { group, encoding, reduce }.decode(&self.bytes, 0)?)
    }
}

/// A vector of one job.
#[derive(Clone, Copy, Debug)]
pub struct Vector(u32);

/// The bases of an MSM: a stored set, from its name or id, or [`Job::one_shot`].
#[derive(Clone, Debug)]
pub struct Bases(Source);

impl<T: Into<String>> From<T> for Bases {
    fn from(name_or_id: T) -> Self {
        Self(Source::Bases(name_or_id.into()))
    }
}

/// One MSM of a job. By default it takes the whole vector and as many bases from the first, and
/// its result is `raw`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Msm(v1::Msm);

impl Msm {
    /// The MSM of a vector with some bases.
    pub fn new(vector: Vector, bases: impl Into<Bases>) -> Self {
        Self(v1::Msm { vector: vector.0, source: Some(bases.into().0), ..Default::default() })
            .output(PointEncoding::Raw)
    }

    /// Starts with this scalar of the vector.
    pub fn scalar_offset(self, scalar_offset: u64) -> Self {
        Self(v1::Msm { scalar_offset, ..self.0 })
    }

    /// Starts with this base.
    pub fn base_offset(self, base_offset: u64) -> Self {
        Self(v1::Msm { base_offset, ..self.0 })
    }

    /// Takes this many terms instead of the rest of the vector.
    pub fn length(self, length: u64) -> Self {
        Self(v1::Msm { length: Some(length), ..self.0 })
    }

    /// Returns the sum in this encoding.
    pub fn output(self, encoding: PointEncoding) -> Self {
        Self(v1::Msm { output_encoding: v1::PointEncoding::from(encoding).into(), ..self.0 })
    }
}

/// How the coordinator cuts MSMs into tasks. The result never depends on it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Split {
    /// Whichever should be fastest, which may be not at all.
    #[default]
    Auto,
    /// Each task takes some of the points.
    Points,
    /// Each task takes some of the bits of every scalar.
    Windows,
}

/// MSMs that are computed together.
#[derive(Clone, Default)]
pub struct Job {
    header: v1::ComputeHeader,
    one_shot: Vec<Points>,
    vectors: Vec<Scalars>,
}

impl Job {
    /// Adds a vector, which at least one MSM must use.
    pub fn vector(&mut self, scalars: Scalars) -> Vector {
        let encoding = v1::ScalarEncoding::from(scalars.encoding).into();
        self.header.vectors.push(v1::ScalarVector {
            encoding,
            count: scalars.count(),
            reduce: scalars.reduce,
        });
        self.vectors.push(scalars);
        Vector(self.vectors.len() as u32 - 1)
    }

    /// Adds bases that travel with this job, are validated for it, and are not stored.
    pub fn one_shot(&mut self, points: Points, check: Check) -> Bases {
        self.header.one_shot_bases.push(points.announce(check));
        self.one_shot.push(points);
        Bases(Source::OneShotBases(self.one_shot.len() as u32 - 1))
    }

    /// Adds an MSM. Results come in the order of these calls.
    pub fn msm(&mut self, msm: Msm) -> &mut Self {
        self.header.msms.push(msm.0);
        self
    }

    /// Forces a split.
    pub fn split(&mut self, split: Split) -> &mut Self {
        self.header.set_split(match split {
            Split::Auto => v1::Split::Unspecified,
            Split::Points => v1::Split::Points,
            Split::Windows => v1::Split::Windows,
        });
        self
    }

    /// Stops quietly when `send` takes no more, since the server's reply then says why.
    fn send(
        self,
        send: &dyn Fn(v1::ComputeRequest) -> bool,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        send(Part::Header(self.header).into());
        for points in &self.one_shot {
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

/// The result of one MSM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sum {
    /// The point, in the encoding that was asked for.
    pub point: Vec<u8>,
    /// How the work was shared.
    pub shares: Vec<Share>,
    /// What the servers' logs call its job.
    pub job: String,
    /// Those of its whole job.
    pub timings: Timings,
}

/// Where a job's time went. The first four follow each other on the coordinator.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timings {
    /// Checking the header, finding the bases, and waiting for the first data and for memory for it.
    pub admit: Duration,
    /// Reading and checking the data. Workers may be computing already.
    pub receive: Duration,
    /// From the last scalar to the last partial sum.
    pub compute: Duration,
    /// Adding the partial sums.
    pub combine: Duration,
    /// The arithmetic of all its tasks, added up.
    pub workers: Duration,
}

/// What one worker did of an MSM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// The worker's name.
    pub worker: String,
    /// The number of points.
    pub points: u64,
    /// The bits of their scalars.
    pub bits: std::ops::Range<u32>,
}

impl Client {
    /// Runs a job, and returns one sum for each of its MSMs. Dropping the future cancels the job.
    pub async fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        let attempt = |link| {
            let (job, progress) = (job.clone(), self.progress.clone());
            let call = |messages| async { MsmServiceClient::new(link).compute(messages).await };
            Self::stream(call, move |send| job.send(send, &*progress))
        };
        let v1::ComputeResponse { results, job: id, timings } =
            self.connection.call(attempt).await?;
        let timings = timings.unwrap_or_default();
        let timings = Timings {
            admit: seconds(timings.admit_seconds),
            receive: seconds(timings.receive_seconds),
            compute: seconds(timings.compute_seconds),
            combine: seconds(timings.combine_seconds),
            workers: seconds(timings.worker_seconds),
        };
        if results.len() != job.header.msms.len() {
            return Err(Failure::new(
                Reason::Internal,
                "the reply has the wrong number of results",
            )
            .into());
        }
        let share = |share: v1::Share| Share {
            worker: share.worker,
            points: share.points,
            bits: share.low_bit..share.high_bit,
        };
        let sum = |result: v1::MsmResult| Sum {
            point: result.point.into(),
            shares: result.shares.into_iter().map(share).collect(),
            job: id.clone(),
            timings,
        };
        Ok(results.into_iter().map(sum).collect())
    }
}
