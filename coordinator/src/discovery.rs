//! Finding the workers: the addresses of some host names, less those that fail their health check.
//!
//! Names are looked up anew each time, since Docker's DNS has a TTL of ten minutes. A worker is
//! identified by its *instance*, a random id that it draws at start-up, so one that takes over
//! another's address counts as new.
//!
//! Each host and each address has a loop of its own, so one that is slow or dead changes nothing for
//! the others.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use bucketworks_proto::{
    transport::{self, ClientTls, Peer},
    worker::v1::{
        DescribeRequest, DescribeResponse, PROTOCOL, worker_service_client::WorkerServiceClient,
    },
};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tonic::transport::Channel;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{State, sightings::Sighting, spawn_owned};

/// How often a host is looked up and an address is checked.
const POLL: Duration = Duration::from_secs(2);
/// The pause after a first failure, which doubles up to [`POLL`]. It is also the least between checks.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// glibc waits 5 s for each of up to three nameservers, so this lets the last of them answer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);

/// The warning for a coordinator that receives scalars under TLS, but sends them on without it.
pub(crate) const PLAINTEXT_WARNING: &str = "clients send their scalars under TLS, but this \
    coordinator sends them on to remote workers in plain text; give it `--worker-ca`, and the \
    workers `--tls-cert`";

/// The failures in a row of a lookup or a check.
#[derive(Default)]
struct Failures {
    count: u32,
    last_cause: Option<String>,
}

impl Failures {
    /// Counts one, and returns whether its cause is new, and so worth a line in the log.
    fn add(&mut self, cause: &str) -> bool {
        self.count = self.count.saturating_add(1);
        self.last_cause.replace(cause.to_owned()).as_deref() != Some(cause)
    }

    /// The pause before the next try.
    fn pause(&self) -> Duration {
        self.count.checked_sub(1).map_or(POLL, |more| POLL.min(FIRST_PAUSE * (1 << more.min(8))))
    }
}

/// Looks up `host:port`.
pub type Resolver =
    Box<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

/// Where the workers are.
pub struct Discovery {
    /// Each is `host:port`. A host with several addresses is several workers.
    pub hosts: Vec<String>,
    /// TLS for the connections to workers. A worker's certificate must be valid for its host.
    pub tls: Option<watch::Receiver<ClientTls>>,
    /// Looks the hosts up. By default it is the system's resolver.
    pub resolver: Resolver,
}

impl Discovery {
    /// Finds workers at these hosts, with the system's resolver and without TLS.
    pub fn new(hosts: Vec<String>) -> Self {
        let lookup = |host| async { Ok(tokio::net::lookup_host(host).await?.collect()) }.boxed();
        Self { hosts, tls: None, resolver: Box::new(lookup) }
    }

    fn peer(&self, host: &str, address: SocketAddr) -> Result<Peer, tonic::transport::Error> {
        let Some(tls) = &self.tls else {
            return Ok(Peer::new(transport::endpoint(format!("http://{address}"))?, address));
        };
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_matches(['[', ']']);
        Peer::with_tls(address, name, tls.clone())
    }

    /// Looks a host up until that finds an address. Failed lookups leave the previous addresses in
    /// use, so `status` shows a host as down only during its `first` lookup.
    async fn look_up(&self, host: &str, first: bool, state: &State) -> Vec<SocketAddr> {
        let mut failures = Failures::default();
        let sighting = first.then(|| state.sightings.start(host, None));
        loop {
            let cause = match timeout(LOOKUP_TIMEOUT, (self.resolver)(host.to_owned())).await {
                Ok(Ok(found)) if !found.is_empty() => return found,
                Ok(Ok(_)) => "it has no address".to_owned(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("no answer came in {LOOKUP_TIMEOUT:?}"),
            };
            state.metrics.lookup_failures.inc();
            if failures.add(&cause) {
                tracing::warn!(host, cause, "cannot look up the workers");
            }
            if let Some(sighting) = &sighting {
                sighting.down(format!("the lookup failed: {cause}"));
            }
            sleep(failures.pause()).await;
        }
    }
}

/// Keeps the fleet's membership current. Calls that are running on a worker outlive its absence.
pub(crate) async fn watch(state: &Arc<State>) -> Infallible {
    let discovery = &state.discovery;
    let mut lookups = stream::SelectAll::new();
    for (index, host) in discovery.hosts.iter().enumerate() {
        let answers = stream::unfold(Duration::ZERO, move |pause| async move {
            sleep(pause).await;
            Some(((index, discovery.look_up(host, pause.is_zero(), state).await), POLL))
        });
        lookups.push(answers.boxed());
    }
    let (mut addresses, mut watchers) = (vec![Vec::new(); discovery.hosts.len()], BTreeMap::new());
    while let Some((index, found)) = lookups.next().await {
        for &address in &found {
            let Entry::Vacant(entry) = watchers.entry(address) else { continue };
            let host = &discovery.hosts[index];
            match discovery.peer(host, address) {
                Ok(peer) => {
                    let (state, gone) = (state.clone(), Arc::<AtomicBool>::default());
                    let watcher = AddressWatcher::new(state, host, address, peer, gone.clone());
                    entry.insert((spawn_owned(watcher.run()), gone));
                }
                Err(error) => tracing::error!(host, ?error, "cannot set up a connection"),
            }
        }
        addresses[index] = found;
        watchers.retain(|address, (_, gone)| {
            let listed = addresses.iter().any(|found| found.contains(address));
            gone.store(!listed, SeqCst);
            listed
        });
    }
    std::future::pending().await
}

/// Checks one address for as long as a host has it.
struct AddressWatcher {
    state: Arc<State>,
    address: SocketAddr,
    peer: Peer,
    sighting: Arc<Sighting>,
    /// Scalars go to this address in plain text; see [`PLAINTEXT_WARNING`].
    exposed: bool,
    /// Set once no host has the address any more, so that dropping the watcher takes its worker out
    /// of the fleet. Without it, a coordinator that stops would warn that every worker has left.
    gone: Arc<AtomicBool>,
}

impl AddressWatcher {
    fn new(
        state: Arc<State>,
        host: &str,
        address: SocketAddr,
        peer: Peer,
        gone: Arc<AtomicBool>,
    ) -> Self {
        let sighting = state.sightings.start(host, Some(address));
        let remote = !address.ip().to_canonical().is_loopback();
        let exposed = remote && state.tls.is_some() && state.discovery.tls.is_none();
        if exposed {
            tracing::error!(%address, "{PLAINTEXT_WARNING}");
            state.metrics.plaintext_workers.inc();
        }
        Self { state, address, peer, sighting, exposed, gone }
    }

    async fn run(self) -> Infallible {
        let (fleet, address) = (&self.state.fleet, self.address.to_string());
        // Checks have a connection of their own, so that they never wait behind a task's data.
        let (mut failures, mut channel) = (Failures::default(), self.peer.channel());
        loop {
            let answer = timeout(PROBE_TIMEOUT, probe(channel.clone())).await;
            let member = match answer.unwrap_or_else(|_| Err("it does not answer".to_owned())) {
                Ok(about) => {
                    failures = Failures::default();
                    self.sighting.up(&about.name);
                    fleet.found(about, &address, &self.peer)
                }
                Err(cause) => {
                    if failures.add(&cause) {
                        tracing::warn!(%address, cause, "no usable worker");
                    }
                    self.sighting.down(cause);
                    fleet.lost(&address);
                    // The next check must not wait for a handshake or a connection that has stalled.
                    channel = self.peer.channel();
                    None
                }
            };
            sleep(FIRST_PAUSE).await;
            let rest = failures.pause() - FIRST_PAUSE;
            match member {
                Some(member) => _ = timeout(rest, member.check_now.notified()).await,
                None => sleep(rest).await,
            }
        }
    }
}

impl Drop for AddressWatcher {
    fn drop(&mut self) {
        self.state.metrics.plaintext_workers.sub(self.exposed.into());
        if self.gone.load(SeqCst) {
            self.state.fleet.lost(&self.address.to_string());
        }
    }
}

async fn probe(channel: Channel) -> Result<DescribeResponse, String> {
    let cause = |status| bucketworks_proto::Failure::from(status).message;
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    if health.map_err(cause)?.get_ref().status() != ServingStatus::Serving {
        return Err("it is draining".to_owned());
    }
    let about = WorkerServiceClient::new(channel).describe(DescribeRequest {}).await;
    match about.map_err(cause)?.into_inner() {
        about if about.protocol != PROTOCOL => {
            Err(format!("it speaks protocol {}, and this coordinator {PROTOCOL}", about.protocol))
        }
        about if !(1.0..1e18).contains(&about.speed) => Err("it states no speed".to_owned()),
        about => Ok(about),
    }
}
