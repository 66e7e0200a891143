//! `bucketworks dev`, `coordinator` and `worker`.

use std::{num::NonZeroUsize, time::Duration};

use anyhow::{Result, ensure};
use bucketworks_coordinator::Discovery;

use crate::{
    cluster::Cluster,
    flags,
    security::{RedisSecurity, WorkerLinkSecurity, WorkerSecurity},
    settings::{CoordinatorFlags, WorkerFlags},
    signals::ServerSignals,
};

#[derive(clap::Args)]
struct Drain {
    /// How long calls in progress may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", env = "BUCKETWORKS_DRAIN", default_value = "45", value_parser = flags::seconds)]
    drain: Duration,
}

/// Where a coordinator listens.
#[derive(clap::Args)]
struct Addresses {
    /// The address for clients
    #[arg(long, value_name = "ADDR", env = "BUCKETWORKS_LISTEN", default_value = "127.0.0.1:7400")]
    listen: String,
    /// The address for /metrics, /healthz and /readyz
    #[arg(
        long,
        value_name = "ADDR",
        env = "BUCKETWORKS_METRICS_LISTEN",
        default_value = "127.0.0.1:7410"
    )]
    metrics_listen: String,
    #[command(flatten)]
    drain: Drain,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks dev --workers 1 --store file://$HOME/bucketworks-store"
)]
pub(crate) struct DevArgs {
    #[command(flatten)]
    addresses: Addresses,
    /// How many workers share the machine
    #[arg(long, value_name = "N", env = "BUCKETWORKS_WORKERS", default_value = "2")]
    workers: NonZeroUsize,
    #[command(flatten)]
    worker: WorkerFlags,
    #[command(flatten)]
    coordinator: CoordinatorFlags,
    #[command(flatten)]
    redis: RedisSecurity,
}

impl DevArgs {
    pub(crate) async fn run(self) -> Result<()> {
        let (signals, mut cluster) = (ServerSignals::catch()?, Cluster::new(&self.redis)?);
        cluster
            .whole(&self.addresses.listen, self.workers, &self.coordinator, &self.worker)
            .await?;
        cluster.run(signals, &self.addresses.metrics_listen, self.addresses.drain.drain).await
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks coordinator --worker 127.0.0.1:7401 --store redis://127.0.0.1"
)]
pub(crate) struct CoordinatorArgs {
    #[command(flatten)]
    addresses: Addresses,
    /// A worker; repeat it, or separate with commas. A host with several addresses is several workers
    #[arg(
        long,
        value_name = "HOST:PORT",
        env = "BUCKETWORKS_WORKER",
        default_value = "127.0.0.1:7401"
    )]
    #[arg(num_args = 1.., value_delimiter = ',', value_parser = host_and_port)]
    worker: Vec<String>,
    #[command(flatten)]
    flags: CoordinatorFlags,
    #[command(flatten)]
    security: WorkerLinkSecurity,
    #[command(flatten)]
    redis: RedisSecurity,
}

/// The host need not resolve yet, but a typing error should not pass for a worker that is down.
fn host_and_port(text: &str) -> Result<String> {
    let valid = text.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
    });
    ensure!(valid, "expected HOST:PORT, with no scheme");
    Ok(text.trim().to_owned())
}

impl CoordinatorArgs {
    pub(crate) async fn run(self) -> Result<()> {
        let (signals, mut cluster) = (ServerSignals::catch()?, Cluster::new(&self.redis)?);
        let tls = self.security.load(&mut cluster.reloader)?;
        let discovery = Discovery { tls, ..Discovery::new(self.worker) };
        cluster.coordinator(&self.addresses.listen, discovery, 1, &self.flags).await?;
        cluster.run(signals, &self.addresses.metrics_listen, self.addresses.drain.drain).await
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks worker --name a --redis redis://127.0.0.1 --table-memory 4GiB"
)]
pub(crate) struct WorkerArgs {
    /// The address for coordinators
    #[arg(long, value_name = "ADDR", env = "BUCKETWORKS_LISTEN", default_value = "127.0.0.1:7401")]
    listen: String,
    /// The address for /metrics, /healthz and /readyz
    #[arg(
        long,
        value_name = "ADDR",
        env = "BUCKETWORKS_METRICS_LISTEN",
        default_value = "127.0.0.1:7411"
    )]
    metrics_listen: String,
    /// Decides which bases it gets, so keep it across restarts [default: the host name and port]
    #[arg(long, env = "BUCKETWORKS_NAME")]
    name: Option<String>,
    #[command(flatten)]
    drain: Drain,
    #[command(flatten)]
    flags: WorkerFlags,
    #[command(flatten)]
    security: WorkerSecurity,
    #[command(flatten)]
    redis: RedisSecurity,
}

impl WorkerArgs {
    pub(crate) async fn run(self) -> Result<()> {
        let (signals, mut cluster) = (ServerSignals::catch()?, Cluster::new(&self.redis)?);
        cluster.lone_worker(&self.listen, self.name, &self.flags, &self.security).await?;
        cluster.run(signals, &self.metrics_listen, self.drain.drain).await
    }
}
