//! The state of the cluster.

use std::time::Duration;

use bucketworks_proto::v1::{self, cluster_service_client::ClusterServiceClient};

use crate::{Client, Error, Priority, seconds};

/// The cluster, as one coordinator sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Jobs and uploads in progress on that coordinator.
    pub jobs: u32,
    /// The memory that they have set aside.
    pub buffered_bytes: u64,
    /// The workers, sorted by name.
    pub workers: Vec<WorkerStatus>,
    /// The use of each *label*, which names the tenant that a token belongs to, sorted by label. A
    /// coordinator of a release without labels gives none.
    pub labels: Vec<LabelStatus>,
    /// The label of this client's token.
    pub label: String,
    /// The highest priority that this client's jobs can have.
    pub max_priority: Priority,
    /// The workers that the coordinator was told of and cannot use. They are not in `workers`.
    pub down_workers: Vec<DownWorker>,
    /// What is wrong with the way that the coordinator is set up, in sentences for its operator.
    pub warnings: Vec<String>,
}

/// An address that fails its health check, or a host for which no address has been found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DownWorker {
    /// The `host:port` that the coordinator was given.
    pub host: String,
    /// The address, if one has been found.
    pub address: Option<String>,
    /// The name of the last worker that answered at the address, if any did.
    pub name: Option<String>,
    /// Why the last check or lookup failed.
    pub cause: String,
    /// How long it has been down.
    pub time: Duration,
}

/// The work of all the tokens with one label, on one coordinator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LabelStatus {
    /// The label.
    pub label: String,
    /// Its jobs and uploads in progress.
    pub jobs: u32,
    /// The memory that they have set aside.
    pub buffered_bytes: u64,
    /// The time that workers have spent on its finished tasks since the coordinator started.
    pub worker_time: Duration,
}

/// Whether a worker gets work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum WorkerState {
    /// It gets work.
    Ready,
    /// It has just failed a call, or does not answer.
    Failing,
    /// It gave a wrong answer in an audit, and gets no work until it is restarted.
    Ejected,
    /// A state from a later version.
    Unknown,
}

/// One worker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// Its name.
    pub name: String,
    /// Where the coordinator reaches it.
    pub address: String,
    /// Whether it gets work.
    pub state: WorkerState,
    /// The name of its backend, such as `avx2`.
    pub backend: String,
    /// The threads that it computes on.
    pub threads: u32,
    /// Its estimated speed, in BN254 G1 additions a second. Its share of a job is in proportion to
    /// this.
    pub speed: f64,
    /// Its running and queued tasks, from all coordinators.
    pub tasks: u32,
    /// The time that it should need for this coordinator's unfinished tasks.
    pub backlog: Duration,
    /// Its budget for bases and tables.
    pub memory_bytes: u64,
    /// What its bases take.
    pub base_bytes: u64,
    /// What its tables take.
    pub table_bytes: u64,
    /// The points that it has been given, over all sets.
    pub points: u64,
    /// How many of those points have a precomputed table.
    pub warm_points: u64,
}

impl Client {
    /// The state of the cluster: its workers, their load and their tables.
    pub async fn status(&self) -> Result<Status, Error> {
        let call = |link| async {
            let status = ClusterServiceClient::new(link).get_status(v1::GetStatusRequest {}).await;
            status.map_err(Error::from_status)
        };
        let status = self.connection.call(call).await?.into_inner();
        let max_priority = Priority::from_message(status.max_priority());
        let v1::GetStatusResponse { jobs, buffered_bytes, workers, labels, label, .. } = status;
        let labels = labels.into_iter().map(|one| LabelStatus {
            label: one.label,
            jobs: one.jobs,
            buffered_bytes: one.buffered_bytes,
            worker_time: seconds(one.worker_seconds),
        });
        let worker = |worker: v1::WorkerStatus| WorkerStatus {
            state: match worker.state() {
                v1::WorkerState::Ready => WorkerState::Ready,
                v1::WorkerState::Ejected => WorkerState::Ejected,
                v1::WorkerState::Failing => WorkerState::Failing,
                v1::WorkerState::Unspecified => WorkerState::Unknown,
            },
            name: worker.name,
            address: worker.address,
            backend: worker.backend,
            threads: worker.threads,
            speed: worker.speed,
            tasks: worker.tasks,
            backlog: seconds(worker.backlog_seconds),
            memory_bytes: worker.memory_bytes,
            base_bytes: worker.base_bytes,
            table_bytes: worker.table_bytes,
            points: worker.points,
            warm_points: worker.warm_points,
        };
        let (workers, labels) = (workers.into_iter().map(worker).collect(), labels.collect());
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        let down = status.down_workers.into_iter().map(|worker| DownWorker {
            host: worker.host,
            address: known(worker.address),
            name: known(worker.name),
            cause: worker.cause,
            time: seconds(worker.seconds),
        });
        let (down_workers, warnings) = (down.collect(), status.warnings);
        Ok(Status {
            jobs,
            buffered_bytes,
            workers,
            labels,
            label,
            max_priority,
            down_workers,
            warnings,
        })
    }
}
