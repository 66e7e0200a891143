//! Calls to a cluster that block, can be cancelled, and give the SDK only copies of the caller's memory.

use std::{num::NonZeroUsize, ops::Range, time::Instant};

use bucketworks_client::{
    self as client, Bases, Check, Client, ConnectOptions, Group, Job, Msm, Points, Reason,
    ScalarEncoding, Scalars,
};
use bucketworks_curves::{PointCodec, ScalarCodec};
use bucketworks_embedding::block_sigpipe;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::{
    runtime::{Builder, Runtime},
    sync::{Mutex, OnceCell},
};

use crate::{
    cancel::CancelFlag,
    error::{Error, ErrorCode, Result},
    known_sets::{KnownSets, SetMatch},
    loan::lend,
    segments::{self, Segment},
    terms::{PointSlice, ScalarSlice},
};

/// One for each stream that a large job can have to a coordinator.
const MOST_IO_THREADS: usize = 16;

pub(crate) struct Cluster {
    url: String,
    options: ConnectOptions,
    /// Empty until a coordinator has answered.
    client: OnceCell<Client>,
    known: KnownSets,
    /// Held for an upload, so that calls which bring the same new points at once send them once.
    /// It has the last outage that an upload met. The calls that were waiting then share that
    /// error, instead of each sitting through the retries in turn.
    uploading: Mutex<Option<(Instant, Error)>>,
    /// Hashes points and converts scalars.
    pool: ThreadPool,
    runtime: Runtime,
}

/// The part of an MSM on the caller's points that the cluster has done.
pub(crate) struct ClusterPart {
    /// `raw` points.
    pub(crate) sums: Vec<Vec<u8>>,
    /// The terms that they leave out.
    pub(crate) left_over: Vec<Range<usize>>,
}

impl Cluster {
    /// It does not connect yet.
    pub(crate) fn new(
        url: String,
        options: ConnectOptions,
        threads: Option<NonZeroUsize>,
    ) -> Result<Self> {
        let mut runtime = Builder::new_multi_thread();
        let io_threads = threads.map_or(1, NonZeroUsize::get).min(MOST_IO_THREADS);
        runtime.worker_threads(io_threads).thread_name("bucketworks-io");
        let runtime = runtime.on_thread_start(block_sigpipe).enable_all().build();
        let pool = ThreadPoolBuilder::new().num_threads(threads.map_or(0, NonZeroUsize::get));
        let pool = pool.thread_name(|index| format!("bucketworks-hash-{index}")).build();
        Ok(Self {
            url,
            options,
            client: OnceCell::new(),
            known: KnownSets::default(),
            uploading: Mutex::new(None),
            pool: pool.map_err(Error::no_threads)?,
            runtime: runtime.map_err(Error::no_threads)?,
        })
    }

    fn wait<T>(&self, cancel: &CancelFlag, call: impl Future<Output = Result<T>>) -> Result<T> {
        // Boxed, since the caller's thread may have a small stack.
        self.runtime.block_on(Box::pin(cancel.race(call)))
    }

    /// The client, which connects at its first use and again after a failure to.
    pub(crate) fn connect(&self, cancel: &CancelFlag) -> Result<&Client> {
        let connect = || async {
            let (url, options) = (self.url.clone(), self.options.clone());
            // The TLS handshake writes to the socket, so it runs where SIGPIPE is blocked.
            let task = tokio::spawn(async move { Client::connect_with(&url, &options).await });
            Ok(task.await.map_err(|error| Error::new(ErrorCode::Internal, error))??)
        };
        self.wait(cancel, self.client.get_or_try_init(connect))
    }

    /// Leases a set of these points, which are sent only if the cluster lacks them.
    pub(crate) fn lease(
        &self,
        cancel: &CancelFlag,
        points: &Points,
        check: Check,
    ) -> Result<Bases> {
        let client = self.connect(cancel)?;
        self.wait(cancel, async { Ok(client.lease_points(points, check).await?) })
    }

    /// A checked copy of the scalars. They are converted on all cores as they are copied.
    pub(crate) fn copy_scalars(&self, scalars: ScalarSlice<'_>) -> Result<Scalars> {
        let ScalarSlice { group, encoding, bytes } = scalars;
        let codec = ScalarCodec { group, encoding, reduce: false };
        let copy = self.pool.install(|| bucketworks_backend::decode_scalars(&codec, bytes, 0))?;
        Ok(Scalars::new(group, ScalarEncoding::Le, copy)?)
    }

    /// The `raw` sums of a job whose MSMs are in these groups.
    pub(crate) fn compute(
        &self,
        cancel: &CancelFlag,
        job: Job,
        groups: &[Group],
    ) -> Result<Vec<Vec<u8>>> {
        checked_sums(self.submit(cancel, job)??, groups)
    }

    /// The inner error is the job's.
    fn submit(
        &self,
        cancel: &CancelFlag,
        job: Job,
    ) -> Result<std::result::Result<Vec<client::Sum>, client::Error>> {
        let client = self.connect(cancel)?;
        self.wait(cancel, async { Ok(client.compute(job).await) })
    }

    /// Computes all but a few terms of an MSM, on a set that has its points or else on a new one.
    pub(crate) fn msm_points(
        &self,
        cancel: &CancelFlag,
        points: PointSlice<'_>,
        scalars: ScalarSlice<'_>,
    ) -> Result<ClusterPart> {
        let scalars = self.copy_scalars(scalars)?;
        let segments = self.pool.install(|| segments::cut(points, cancel))?;
        // Each round after the first follows the loss of a set. Several sets may have these points,
        // and all their leases may have run out.
        let mut uploads = 0;
        loop {
            let SetMatch { set, runs, left_over } = match self.known.find(points, &segments) {
                Some(found) => found,
                None => {
                    uploads += 1;
                    self.upload(cancel, points, &segments)?
                }
            };
            let mut job = Job::default();
            let vector = job.vector(scalars.clone());
            for run in &runs {
                let msm = Msm::new(vector, &set.id).base_offset(run.base_offset as u64);
                job.msm(msm.scalar_offset(run.terms.start as u64).length(run.terms.len() as u64));
            }
            match self.submit(cancel, job)? {
                Err(error) if is_loss(&error) && uploads < 2 => self.known.forget(&set),
                sums => {
                    let sums = checked_sums(sums?, &vec![points.group; runs.len()])?;
                    return Ok(ClusterPart { sums, left_over });
                }
            }
        }
    }

    fn upload(
        &self,
        cancel: &CancelFlag,
        points: PointSlice<'_>,
        segments: &[Segment],
    ) -> Result<SetMatch> {
        let arrived = Instant::now();
        let mut outage = self.wait(cancel, async { Ok(self.uploading.lock().await) })?;
        if let Some((_, error)) = outage.as_ref().filter(|(when, _)| *when > arrived) {
            return Err(error.clone());
        }
        if let Some(found) = self.known.find(points, segments) {
            return Ok(found);
        }
        let bases = lend(points, |lent| self.lease(cancel, &lent, Check::Curve));
        // A call's own timeout says nothing of the cluster.
        let bases = bases.inspect_err(|error| {
            if error.code.is_outage() && cancel.check().is_ok() {
                *outage = Some((Instant::now(), error.clone()));
            }
        })?;
        let id = bases.id().expect("leased bases have an id");
        Ok(self.known.add(id.to_owned(), points, segments))
    }
}

fn is_loss(error: &client::Error) -> bool {
    let client::Error::Failed(failure) = error else { return false };
    matches!(failure.reason, Reason::UnknownBases | Reason::ChunksMissing)
}

/// The points of a reply, once each is known to be one point of its group.
fn checked_sums(sums: Vec<client::Sum>, groups: &[Group]) -> Result<Vec<Vec<u8>>> {
    let check = |(sum, &group): (client::Sum, &Group)| {
        let valid = sum.point.len() == group.point_bytes()
            && PointCodec::raw(group).decode(&sum.point, 0, Check::Curve).is_ok();
        valid
            .then_some(sum.point)
            .ok_or_else(|| Error::new(ErrorCode::Internal, "the reply is no point"))
    };
    sums.into_iter().zip(groups).map(check).collect()
}
