//! The state of the cluster, for its operator.

use std::time::Duration;

use bucketworks_proto::{
    v1::{GetStatusResponse, LabelStatus, Priority, WorkerState, WorkerStatus},
    worker::v1::DescribeRequest,
};
use futures::future::join_all;
use tokio::time::timeout;

use crate::{State, access::Grant, discovery::PLAINTEXT_WARNING, labels, schedule::Class};

/// A worker that takes longer to describe itself is shown as of its last health check.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn status(state: &State, grant: &Grant) -> GetStatusResponse {
    let (members, usable) = (state.fleet.members(), state.fleet.usable(None, Class::Upload));
    let workers = members.iter().map(async |member| {
        let fresh = timeout(DESCRIBE_TIMEOUT, member.client().describe(DescribeRequest {})).await;
        let fresh = fresh.ok().and_then(Result::ok).map(tonic::Response::into_inner);
        let estimate = usable.iter().find(|estimate| estimate.member == *member);
        let state = match (member.is_ejected(), &fresh, estimate) {
            (true, ..) => WorkerState::Ejected,
            (_, Some(_), Some(_)) => WorkerState::Ready,
            _ => WorkerState::Failing,
        };
        let about = fresh.unwrap_or_else(|| member.about());
        WorkerStatus {
            name: about.name,
            address: member.address.clone(),
            state: state.into(),
            backend: about.backend,
            threads: about.threads,
            speed: estimate.map_or(0.0, |estimate| estimate.speed),
            tasks: about.tasks,
            backlog_seconds: estimate.map_or(0.0, |estimate| estimate.backlog),
            memory_bytes: about.memory_bytes,
            base_bytes: about.base_bytes,
            table_bytes: about.table_bytes,
            points: about.points,
            warm_points: about.warm_points,
        }
    });
    let mut workers = join_all(workers.collect::<Vec<_>>()).await;
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    let mut labels: Vec<_> = state.metrics.labels.iter().map(|(_, metrics)| metrics).collect();
    labels.retain(|metrics| labels::is_current(state, &metrics.name));
    labels.sort_by_key(|metrics| &metrics.name);
    let labels = labels.into_iter().map(|metrics| LabelStatus {
        label: metrics.name.clone(),
        jobs: metrics.active_jobs.get() as u32,
        buffered_bytes: metrics.buffered_bytes.get() as u64,
        worker_seconds: metrics.worker_seconds.iter().map(|seconds| seconds.get()).sum(),
    });
    let exposed = state.metrics.plaintext_workers.get() > 0;
    GetStatusResponse {
        labels: labels.collect(),
        label: state.labels[grant.label].clone(),
        max_priority: Priority::from(grant.ceiling).into(),
        jobs: state.metrics.active_jobs.get() as u32,
        buffered_bytes: state.metrics.buffered_bytes.get() as u64,
        workers,
        down_workers: state.sightings.down(),
        warnings: Vec::from_iter(exposed.then(|| PLAINTEXT_WARNING.to_owned())),
    }
}
