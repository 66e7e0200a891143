//! Finding the workers: the addresses of some host names, less those that fail their health check.
//!
//! Names are looked up anew each time, since Docker's DNS has a TTL of ten minutes. A worker is its
//! instance and not its address, so one that takes over another's address starts afresh.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bucketworks_proto::{
    transport,
    worker::v1::{
        DescribeRequest, DescribeResponse, PROTOCOL, worker_service_client::WorkerServiceClient,
    },
};
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, ClientTlsConfig};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{fleet::Fleet, member::Member};

/// How often workers are looked for: seldom while every address answers, often otherwise.
const SETTLED_POLL: Duration = Duration::from_secs(2);
const EAGER_POLL: Duration = Duration::from_millis(100);
/// How long a lookup or a health check may take.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Looks up `host:port`.
pub type Resolver =
    Box<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

/// Where the workers are.
pub struct Discovery {
    /// Each is `host:port`. A host with several addresses is several workers.
    pub hosts: Vec<String>,
    /// How to trust them and prove ourselves. Their certificates must be valid for their host.
    pub tls: Option<ClientTlsConfig>,
    /// By default, the system's.
    pub resolver: Resolver,
}

impl Discovery {
    /// Without TLS.
    pub fn new(hosts: Vec<String>) -> Self {
        let lookup = |host| async { Ok(tokio::net::lookup_host(host).await?.collect()) }.boxed();
        Self { hosts, tls: None, resolver: Box::new(lookup) }
    }

    fn channel(&self, host: &str, address: SocketAddr) -> Result<Channel, tonic::transport::Error> {
        let Some(tls) = &self.tls else {
            return Ok(transport::endpoint(format!("http://{address}"))?.connect_lazy());
        };
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_matches(['[', ']']);
        let endpoint = transport::endpoint(format!("https://{address}"))?;
        Ok(endpoint.tls_config(tls.clone().domain_name(name))?.connect_lazy())
    }

    /// Keeps a fleet's membership current. Calls that are running on a worker outlive its absence.
    pub(crate) async fn watch(&self, fleet: &Fleet) -> Infallible {
        let mut addresses = vec![Vec::new(); self.hosts.len()];
        // With each channel, why it last failed, so that the log says so once.
        let mut channels = BTreeMap::<SocketAddr, (Channel, Option<String>)>::new();
        loop {
            for (host, addresses) in self.hosts.iter().zip(&mut addresses) {
                // A lookup that fails or finds nothing keeps the last answer.
                match timeout(PROBE_TIMEOUT, (self.resolver)(host.clone())).await {
                    Ok(Ok(found)) if !found.is_empty() => *addresses = found,
                    _ => tracing::debug!(host, "the lookup found nothing"),
                }
                for &address in addresses.iter() {
                    if let Entry::Vacant(entry) = channels.entry(address) {
                        match self.channel(host, address) {
                            Ok(channel) => _ = entry.insert((channel, None)),
                            Err(error) => {
                                tracing::error!(host, ?error, "cannot set up a connection")
                            }
                        }
                    }
                }
            }
            channels.retain(|address, _| addresses.iter().any(|found| found.contains(address)));

            let checks = channels.iter_mut().map(async |(address, (channel, last_fault))| {
                let answer = timeout(PROBE_TIMEOUT, probe(channel.clone())).await;
                match answer.unwrap_or_else(|_| Err("it does not answer".to_owned())) {
                    Ok(about) => {
                        *last_fault = None;
                        let address = address.to_string();
                        let new = |about| Member::new(about, address.clone(), channel.clone());
                        // A worker with two addresses is found only at the one that it joined by.
                        Some(
                            Some(fleet.join(about, new)).filter(|member| member.address == address),
                        )
                    }
                    Err(cause) => {
                        if last_fault.replace(cause.clone()).as_ref() != Some(&cause) {
                            tracing::warn!(%address, cause, "no usable worker");
                        }
                        None
                    }
                }
            });
            let found: Vec<Option<Option<Arc<Member>>>> =
                join_all(checks.collect::<Vec<_>>()).await;
            let complete = addresses.iter().all(|found| !found.is_empty())
                && found.iter().all(Option::is_some);
            let found: Vec<_> = found.into_iter().flatten().flatten().collect();
            found.iter().for_each(|member| member.suspect.store(false, Relaxed));
            fleet.retain(&found);
            sleep(EAGER_POLL).await;
            if complete {
                timeout(SETTLED_POLL, fleet.next_failed_call()).await.ok();
            }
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
