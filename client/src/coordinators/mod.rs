//! Finding the coordinators: every address of every URL, less those that do not answer.
//!
//! Each URL and each address has a task of its own for as long as the client lives, so one that is
//! slow or dead delays no other. Only a reply shows that an address is alive, since the kernel
//! accepts connections for a process that is frozen.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bucketworks_proto::transport::Peer;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tonic::{Request, Status, client::Grpc, codegen::http::uri::PathAndQuery, transport::Channel};
use tonic_prost::ProstCodec;

use crate::{
    Reason,
    link::{Headers, Link, proxy_failure},
};

mod roster;
#[cfg(test)]
mod tests;
mod urls;

pub(crate) use roster::CoordinatorId;
use roster::{Health, Roster};
use urls::Destination;
pub(crate) use urls::destinations;

/// How often a name is looked up and an address is checked, unless a failure asks for it sooner.
const POLL: Duration = Duration::from_secs(5);
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// How long the other addresses are waited for after the first answer, so that a client's first job
/// can use them. This is all that a frozen address costs.
const STRAGGLER_WAIT: Duration = Duration::from_millis(100);
/// What stands for a Unix socket in the roster.
const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub(crate) struct Coordinators {
    shared: Arc<Shared>,
    /// The task that looks each URL up. Dropping them also ends the health checks, which they own.
    _lookups: JoinSet<()>,
}

struct Shared {
    roster: watch::Sender<Roster<Channel>>,
    /// Sending on this makes every lookup and health check run now.
    hurry: watch::Sender<()>,
    headers: Headers,
}

/// Looks up `host:port`.
pub(crate) async fn system_resolver(host: String) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host(host).await?.collect())
}

impl Coordinators {
    /// Starts to look for the coordinators at these destinations, in the background.
    pub(crate) fn new<F: Future<Output = io::Result<Vec<SocketAddr>>> + Send + 'static>(
        destinations: Vec<Destination>,
        headers: Headers,
        resolver: impl Fn(String) -> F + Clone + Send + 'static,
    ) -> Self {
        let roster = watch::Sender::new(Roster::new(destinations.len()));
        let shared = Arc::new(Shared { roster, hurry: watch::Sender::new(()), headers });
        let lookups = destinations.into_iter().enumerate();
        let lookups = lookups.map(|(url, one)| shared.clone().follow(url, one, resolver.clone()));
        Self { _lookups: lookups.collect(), shared }
    }

    /// Returns true at the first answer, or false once every address has failed. After each of the
    /// `pauses`, those that have failed so far get another try.
    pub(crate) async fn first_answer(&self, pauses: impl Iterator<Item = Duration>) -> bool {
        for pause in pauses {
            if timeout(pause, self.until(Roster::has_answer)).await.is_ok() {
                return true;
            }
            self.shared.roster.send_modify(Roster::forget_failures);
            self.shared.hurry.send_replace(());
        }
        self.until(|roster| roster.has_answer() || roster.is_settled()).await;
        self.shared.roster.borrow().has_answer()
    }

    pub(crate) async fn wait_for_stragglers(&self) {
        timeout(STRAGGLER_WAIT, self.until(Roster::is_settled)).await.ok();
    }

    async fn until(&self, condition: impl FnMut(&Roster<Channel>) -> bool) {
        self.shared.roster.subscribe().wait_for(condition).await.ok();
    }

    /// Why lookups and checks have failed, if any has.
    pub(crate) fn causes(&self) -> Option<String> {
        Some(self.shared.roster.borrow().causes().join("; ")).filter(|causes| !causes.is_empty())
    }

    pub(crate) fn alive(&self) -> usize {
        self.shared.roster.borrow().alive().len()
    }

    /// As [`Roster::route`]. It may be called once there has been an answer.
    pub(crate) fn route(
        &self,
        turn: usize,
        failed: Option<CoordinatorId>,
    ) -> (CoordinatorId, Channel) {
        self.shared.roster.borrow().route(turn, failed)
    }

    /// A call has failed for a reason that another coordinator might not have. One that may be gone
    /// gets no new calls until it answers again, and its name may have other addresses by now.
    pub(crate) fn report_failure(&self, id: CoordinatorId, turn: usize, reason: Reason) {
        if turn == 0 {
            self.shared.roster.send_modify(|roster| roster.pass_over(id));
        }
        if reason == Reason::Unavailable {
            self.shared.roster.send_modify(|roster| roster.set_health(id, Health::Unknown));
            self.shared.hurry.send_replace(());
        }
    }
}

impl Shared {
    /// Keeps one URL's addresses current. Calls that are running on an address outlive its removal.
    async fn follow<F: Future<Output = io::Result<Vec<SocketAddr>>>>(
        self: Arc<Self>,
        url: usize,
        Destination { endpoint, host_and_port }: Destination,
        resolver: impl Fn(String) -> F,
    ) {
        let ranks = RandomState::new();
        let id = |address| CoordinatorId { url, rank: ranks.hash_one(address), address };
        // Each check has a `JoinSet` of its own, so that removing it from the map ends its task.
        let (mut checks, mut hurry) = (BTreeMap::new(), self.hurry.subscribe());
        loop {
            let found = match &host_and_port {
                Some(host) => resolver(host.clone()).await,
                None => Ok(vec![NO_ADDRESS]),
            };
            self.roster.send_modify(|roster| match found {
                Ok(addresses) if !addresses.is_empty() => {
                    let ids: Vec<_> = addresses.into_iter().map(id).collect();
                    checks.retain(|id, _| ids.contains(id));
                    roster.found(url, &ids, |id| {
                        // A channel dies with the runtime that made it, so all are made here and
                        // none on a caller's runtime.
                        let peer = Peer::new(endpoint.clone(), id.address);
                        let channels = std::array::from_fn(|_| match host_and_port {
                            Some(_) => peer.channel(),
                            None => endpoint.connect_lazy(),
                        });
                        let check = self.clone().check(id, channels[0].clone());
                        checks.insert(id, JoinSet::from_iter([check]));
                        channels
                    });
                }
                Ok(_) => roster.lookup_failed(
                    url,
                    format!("{} has no address", host_and_port.as_deref().unwrap_or_default()),
                ),
                Err(error) => roster.lookup_failed(url, error.to_string()),
            });
            pause(&mut hurry).await;
        }
    }

    /// A check has no timeout of its own, since it may wait behind an upload. The transport fails it
    /// if the connection is silent.
    async fn check(self: Arc<Self>, id: CoordinatorId, channel: Channel) {
        let mut hurry = self.hurry.subscribe();
        loop {
            let reply = call_health(self.headers.link(channel.clone(), None)).await;
            let outcome = reply.map_or_else(|status| judge(&status), |()| Ok(Health::Alive));
            self.roster.send_modify(|roster| roster.checked(id, outcome));
            pause(&mut hurry).await;
        }
    }
}

async fn pause(hurry: &mut watch::Receiver<()>) {
    sleep(LEAST_PAUSE).await;
    timeout(POLL - LEAST_PAUSE, hurry.changed()).await.ok();
}

/// The cheapest call that a coordinator has. Its request is empty, and its reply need not be read.
async fn call_health(link: Link) -> Result<(), Status> {
    let (mut grpc, path) = (Grpc::new(link), "/grpc.health.v1.Health/Check");
    grpc.ready().await?;
    let codec = ProstCodec::<(), ()>::default();
    grpc.unary(Request::new(()), PathAndQuery::from_static(path), codec).await.map(drop)
}

/// The health that a failed check implies. A refusal still shows that something is alive, since a
/// proxy may pass only the calls that a client needs. A status with a `source` comes from the
/// transport, and not from the other side.
fn judge(status: &Status) -> Result<Health, String> {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    match (proxy_failure(status), causes.last()) {
        (Some(failure), _) if failure.reason == Reason::Unavailable => Ok(Health::ProxyOnly),
        (None, None) if status.code() == tonic::Code::Unavailable => Ok(Health::ProxyOnly),
        (None, Some(cause)) => Err(cause.to_string()),
        _ => Ok(Health::Alive),
    }
}
