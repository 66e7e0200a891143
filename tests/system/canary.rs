//! A job with a known answer, for the tests that put faults in its way.

use bucketworks_client::{
    Client, ConnectOptions, Error, Job, Msm, Reason, ScalarEncoding::Le, Scalars, Split, Sum,
};
use bucketworks_curves::{CHUNK_POINTS, reference};

use crate::{
    api::add,
    harness::{BN254, Server, known, wait_until},
};

pub(crate) fn worker(name: &str) -> Server {
    Server::start(&format!("worker --threads 1 --table-memory 0 --name {name}"))
}

/// A coordinator that all these workers have joined. It is in no hurry to hedge unless told to be.
pub(crate) fn coordinator(workers: &[&str], flags: &str) -> Server {
    let hedge = if flags.contains("--hedge-after") { "" } else { "--hedge-after 600" };
    let server =
        Server::start(&format!("coordinator --worker {} {hedge} {flags}", workers.join(",")));
    wait_until("the workers have joined", || server.metric("workers", &[]) == workers.len() as f64);
    server
}

/// Makes every call once, so that the SDK hides no failure.
pub(crate) async fn client(address: &str) -> Client {
    let mut options = ConnectOptions::default();
    options.retries = 0;
    Client::connect_with(address, &options).await.unwrap()
}

/// Waits until a coordinator holds nothing for any job.
pub(crate) fn drained(coordinator: &Server) {
    let held =
        || coordinator.metric("active_jobs", &[]) + coordinator.metric("buffered_bytes", &[]);
    wait_until("the gauges are back at zero", || held() == 0.0);
}

pub(crate) fn attempts(coordinator: &Server, outcome: &str) -> f64 {
    coordinator.metric("task_attempts_total", &[&format!("\"{outcome}\"")])
}

#[derive(Clone)]
pub(crate) struct Canary {
    pub(crate) client: Client,
    pub(crate) id: String,
    pub(crate) scalars: bytes::Bytes,
    pub(crate) expected: Vec<u8>,
}

impl Canary {
    /// 200 uniform scalars.
    pub(crate) async fn small(client: Client) -> Self {
        let scalars = reference::uniform_scalars(BN254, 1, 200);
        let id = add(&client, BN254, known(BN254).points(0..200)).await;
        Self { client, id, expected: known(BN254).msm(0, &scalars), scalars: scalars.into() }
    }

    /// Distinct chunks. Only the first scalar of each is not zero, so it is large but quick.
    pub(crate) async fn wide(client: Client, chunks: usize) -> Self {
        let (points, firsts) =
            (known(BN254).points(0..chunks), reference::uniform_scalars(BN254, 1, chunks));
        let bases = points.chunks(64).flat_map(|point| point.repeat(CHUNK_POINTS));
        let mut scalars = vec![0; chunks * CHUNK_POINTS * 32];
        for (chunk, first) in scalars.chunks_mut(CHUNK_POINTS * 32).zip(firsts.chunks(32)) {
            chunk[..32].copy_from_slice(first);
        }
        let id = add(&client, BN254, bases.collect()).await;
        Self { client, id, expected: known(BN254).msm(0, &firsts), scalars: scalars.into() }
    }

    /// The right sum, or the reason for there being none.
    pub(crate) async fn run(&self, split: Split) -> Result<Sum, Reason> {
        let mut job = Job::default();
        let vector = job.vector(Scalars::new(BN254, Le, self.scalars.clone()).unwrap());
        job.msm(Msm::new(vector, &self.id)).split(split);
        match self.client.compute(job).await {
            Ok(mut sums) => {
                assert_eq!(sums[0].point, self.expected, "a wrong point");
                Ok(sums.remove(0))
            }
            Err(Error::Failed(failure)) => Err(failure.reason),
            Err(other) => panic!("an untyped error: {other}"),
        }
    }

    pub(crate) fn spawn(&self, split: Split) -> tokio::task::JoinHandle<Result<Sum, Reason>> {
        let canary = self.clone();
        tokio::spawn(async move { canary.run(split).await })
    }
}

/// The points that a worker did.
pub(crate) fn points(sum: &Sum, worker: &str) -> u64 {
    sum.shares.iter().filter(|share| share.worker == worker).map(|share| share.points).sum()
}
