//! The workers that answer, and calls that move on to another when one fails.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bucketworks_proto::{
    Failure, Reason, transport,
    worker::v1::{DescribeRequest, DescribeResponse, worker_service_client::WorkerServiceClient},
};
use futures::future::join_all;
use prometheus::IntGauge;
use tokio::{
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tonic::transport::Channel;

use crate::metrics::Metrics;

/// How often workers are looked for: seldom while every address answers, often otherwise.
const SETTLED_POLL: Duration = Duration::from_secs(2);
const EAGER_POLL: Duration = Duration::from_millis(100);
/// How long a job waits for a first worker, and a worker may take to describe itself.
const PATIENCE: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 3;
/// Calls in flight on one worker: enough that the next task's scalars arrive while one computes.
const CALLS_PER_WORKER: usize = 4;

pub(crate) struct Member {
    pub(crate) about: DescribeResponse,
    channel: Channel,
    /// Calls that are running on it or waiting to.
    calls: AtomicUsize,
    slots: Semaphore,
}

impl Member {
    pub(crate) fn client(&self) -> WorkerServiceClient<Channel> {
        WorkerServiceClient::new(self.channel.clone())
    }

    pub(crate) fn load(&self) -> usize {
        self.calls.load(Relaxed)
    }
}

/// Counts a call on a member for as long as it lives.
struct Call(Arc<Member>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

pub(crate) struct Fleet {
    hosts: Vec<String>,
    members: watch::Sender<Vec<Arc<Member>>>,
    count: IntGauge,
}

impl Fleet {
    pub(crate) fn new(hosts: Vec<String>, metrics: &Metrics) -> Self {
        Self { hosts, members: watch::Sender::default(), count: metrics.workers.clone() }
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.members.borrow().clone()
    }

    /// The members, of which there is at least one.
    pub(crate) async fn ready(&self) -> Result<Vec<Arc<Member>>, Failure> {
        let mut members = self.members.subscribe();
        match timeout(PATIENCE, members.wait_for(|members| !members.is_empty())).await {
            Ok(Ok(members)) => Ok(members.clone()),
            _ => Err(Failure::new(
                Reason::Unavailable,
                format!("no worker answers at {}", self.hosts.join(", ")),
            )),
        }
    }

    /// Makes a call on `preferred` or the least loaded member, then on others while the fault may
    /// be the worker's.
    pub(crate) async fn attempt<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        mut preferred: Option<Arc<Member>>,
        call: impl Fn(Arc<Member>) -> F,
    ) -> Result<T, Failure> {
        let mut tried = Vec::new();
        loop {
            let member = match preferred.take() {
                Some(member) => member,
                None => {
                    let rank = |member: &Arc<Member>| {
                        (tried.contains(&member.about.instance), member.load())
                    };
                    self.ready().await?.into_iter().min_by_key(rank).expect("at least one member")
                }
            };
            member.calls.fetch_add(1, Relaxed);
            let _counted = Call(member.clone());
            let _slot = member.slots.acquire().await;
            let failure = match call(member.clone()).await {
                Err(failure)
                    if matches!(failure.reason, Reason::Unavailable | Reason::Internal) =>
                {
                    failure
                }
                settled => return settled,
            };
            tracing::warn!(worker = member.about.name, %failure, "a call failed");
            tried.push(member.about.instance.clone());
            if tried.len() == ATTEMPTS {
                return Err(failure.within(format_args!(
                    "{ATTEMPTS} attempts failed, the last on worker {}",
                    member.about.name
                )));
            }
        }
    }

    /// Keeps the membership current: the addresses of the hosts, less those that do not answer.
    pub(crate) async fn watch(&self) -> Infallible {
        let mut addresses = vec![Vec::new(); self.hosts.len()];
        let mut channels = BTreeMap::new();
        loop {
            for (host, addresses) in self.hosts.iter().zip(&mut addresses) {
                // A failed lookup keeps the last answer.
                if let Ok(found) = tokio::net::lookup_host(host).await {
                    *addresses = found.collect();
                }
            }
            let wanted: BTreeSet<SocketAddr> = addresses.iter().flatten().copied().collect();
            channels.retain(|address, _| wanted.contains(address));
            for &address in &wanted {
                if let Ok(endpoint) = transport::endpoint(format!("http://{address}")) {
                    channels.entry(address).or_insert_with(|| endpoint.connect_lazy());
                }
            }
            let answers = join_all(channels.values().cloned().map(describe)).await;
            let complete = addresses.iter().all(|found| !found.is_empty())
                && answers.iter().all(Option::is_some);
            self.update(answers.into_iter().flatten());
            sleep(if complete { SETTLED_POLL } else { EAGER_POLL }).await;
        }
    }

    fn update(&self, answers: impl Iterator<Item = (DescribeResponse, Channel)>) {
        let by_instance = |members: Vec<Arc<Member>>| {
            members.into_iter().map(|member| (member.about.instance.clone(), member))
        };
        let mut earlier: BTreeMap<_, _> = by_instance(self.members()).collect();
        let mut current = BTreeMap::new();
        for (about, channel) in answers {
            current.entry(about.instance.clone()).or_insert_with(|| {
                earlier.remove(&about.instance).unwrap_or_else(|| {
                    tracing::info!(
                        worker = about.name,
                        backend = about.backend,
                        threads = about.threads,
                        "worker joined"
                    );
                    Arc::new(Member {
                        about,
                        channel,
                        calls: 0.into(),
                        slots: Semaphore::new(CALLS_PER_WORKER),
                    })
                })
            });
        }
        for member in earlier.values() {
            tracing::warn!(worker = member.about.name, "worker left");
        }
        self.count.set(current.len() as i64);
        self.members.send_replace(current.into_values().collect());
    }
}

async fn describe(channel: Channel) -> Option<(DescribeResponse, Channel)> {
    let answer =
        timeout(PATIENCE, WorkerServiceClient::new(channel.clone()).describe(DescribeRequest {}))
            .await;
    Some((answer.ok()?.ok()?.into_inner(), channel))
}
