//! The coordinator and workers of one process, and how they stop.

use std::{net::SocketAddr, num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bucketworks_coordinator::{self as coordinator, Coordinator};
use bucketworks_engine::{Backend, Cpu, Options};
use bucketworks_store::{Cache, Store};
use bucketworks_worker::{self as worker, Worker};
use bytesize::ByteSize;
use prometheus::Registry;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{flags, machine, probes, tables};

/// How long calls in progress may go on after a signal.
const DRAIN: Duration = Duration::from_secs(45);

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub(crate) struct CoordinatorFlags {
    /// Where bases are kept: `memory:`, `file:///directory` or `redis://host:port`
    #[arg(long, value_name = "URL", env = "BUCKETWORKS_STORE", hide_env_values = true, default_value_t = CoordinatorFlags::default().store)]
    store: String,
    /// The most points in a base set, and scalars in a vector
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_POINTS", default_value_t = CoordinatorFlags::default().max_points)]
    max_points: u64,
    /// The most MSMs in a job
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_MSMS", default_value_t = CoordinatorFlags::default().max_msms)]
    max_msms: usize,
    /// Memory for scalars. Larger jobs pass through in waves
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_SCALAR_MEMORY", default_value_t = CoordinatorFlags::default().scalar_memory)]
    scalar_memory: ByteSize,
    /// Memory for one-shot bases. Each job's must fit
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_ONE_SHOT_MEMORY", default_value_t = CoordinatorFlags::default().one_shot_memory)]
    one_shot_memory: ByteSize,
}

impl Default for CoordinatorFlags {
    fn default() -> Self {
        let (scalar_memory, one_shot_memory) = (ByteSize::gib(2), ByteSize::gib(1));
        Self {
            store: "memory:".to_owned(),
            max_points: 1 << 28,
            max_msms: 256,
            scalar_memory,
            one_shot_memory,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct WorkerFlags {
    #[command(flatten)]
    pub(crate) engine: flags::Engine,
    /// Memory for bases between tasks, per worker [default: 35% of the machine's or the container's, shared among the workers]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_BASE_MEMORY")]
    pub(crate) base_memory: Option<ByteSize>,
    #[command(flatten)]
    pub(crate) tables: tables::Flags,
    /// A Redis in which workers share their tables: `redis://host:port`, or `rediss://` for TLS
    #[arg(long, value_name = "URL", env = "BUCKETWORKS_REDIS", hide_env_values = true)]
    pub(crate) redis: Option<String>,
}

#[derive(Default)]
pub(crate) struct Cluster {
    registry: Registry,
    coordinator: Option<(Coordinator, usize)>,
    servers: JoinSet<Result<()>>,
    /// Raised by a signal. A coordinator and a lone worker then stop taking calls.
    stop: CancellationToken,
    /// Raised when the coordinator has drained, so that its own workers outlast it.
    drained: CancellationToken,
}

async fn bind(role: &str, address: &str) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("{role} listening on {}", listener.local_addr()?);
    Ok(listener)
}

/// An engine whose threads get a tenth of a core that tasks want too. On Linux, each thread has its
/// own priority and passes it to those that it starts.
fn background(options: Options) -> Result<Cpu> {
    let start = std::thread::spawn(move || {
        #[cfg(target_os = "linux")]
        rustix::process::nice(10)?;
        Ok(Cpu::new(&options)?)
    });
    start.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Cluster {
    /// Starts a worker that has the machine to itself.
    pub(crate) async fn lone_worker(
        &mut self,
        address: &str,
        name: Option<String>,
        flags: &WorkerFlags,
    ) -> Result<()> {
        let listener = bind("worker", address).await?;
        let (host, port) =
            (sysinfo::System::host_name().unwrap_or_default(), listener.local_addr()?.port());
        let name = name.unwrap_or_else(|| format!("{host}:{port}"));
        self.worker(listener, name, flags, NonZeroUsize::MIN, self.stop.clone())
    }

    /// Starts a coordinator with workers of its own, and returns its address.
    pub(crate) async fn whole(
        &mut self,
        address: &str,
        count: NonZeroUsize,
        coordinator: &CoordinatorFlags,
        worker: &WorkerFlags,
    ) -> Result<SocketAddr> {
        let mut workers = Vec::new();
        for index in 0..count.get() {
            let listener = bind("worker", ANY_PORT).await?;
            workers.push(listener.local_addr()?.to_string());
            self.worker(listener, format!("worker-{index}"), worker, count, self.drained.clone())?;
        }
        self.coordinator(address, workers, count.get(), coordinator).await
    }

    /// Starts a coordinator that is ready once `quorum` workers answer, and returns its address.
    pub(crate) async fn coordinator(
        &mut self,
        address: &str,
        workers: Vec<String>,
        quorum: usize,
        flags: &CoordinatorFlags,
    ) -> Result<SocketAddr> {
        let limits = coordinator::Limits {
            points: flags.max_points,
            msms: flags.max_msms,
            scalar_memory: flags.scalar_memory.0,
            one_shot_memory: flags.one_shot_memory.0,
        };
        let config = coordinator::Config { workers, store: Store::open(&flags.store)?, limits };
        let (coordinator, listener) =
            (Coordinator::new(config, &self.registry)?, bind("coordinator", address).await?);
        let (address, stop, drained) =
            (listener.local_addr()?, self.stop.clone(), self.drained.clone());
        self.coordinator = Some((coordinator.clone(), quorum));
        self.servers.spawn(async move {
            let _drained = drained.drop_guard();
            Ok(coordinator.run(listener, stop.cancelled_owned()).await?)
        });
        Ok(address)
    }

    /// Tells whether a job could run.
    pub(crate) fn readiness(&self) -> impl Fn() -> bool + use<> {
        let (coordinator, stop) = (self.coordinator.clone(), self.stop.clone());
        move || {
            !stop.is_cancelled()
                && coordinator
                    .as_ref()
                    .is_none_or(|(coordinator, quorum)| coordinator.workers() >= *quorum)
        }
    }

    /// Serves until SIGTERM or SIGINT, then drains. A second signal ends the drain.
    pub(crate) async fn run(mut self, metrics_address: &str) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut signalled =
            async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let probes = probes::serve(
            bind("metrics", metrics_address).await?,
            self.registry.clone(),
            Arc::new(self.readiness()),
        );
        let servers = async {
            while let Some(served) = self.servers.join_next().await {
                served??;
            }
            Ok(())
        };
        let drain = async {
            signalled().await;
            tracing::info!("draining");
            self.stop.cancel();
            tokio::time::timeout(DRAIN, signalled()).await.ok();
            tracing::warn!("stopping with calls still in progress");
            Ok(())
        };
        tokio::select! { result = servers => result, result = probes => result, result = drain => result }
    }

    fn worker(
        &mut self,
        listener: TcpListener,
        name: String,
        flags: &WorkerFlags,
        among: NonZeroUsize,
        stop: CancellationToken,
    ) -> Result<()> {
        let options = flags.engine.options(among)?;
        let backend = Arc::new(Cpu::new(&options)?);
        let tables = worker::TableConfig {
            memory: flags.tables.memory(among),
            constraints: flags.tables.constraints(),
            builder: Arc::new(background(options)?),
            cache: flags.redis.as_deref().map(Cache::open).transpose().context("--redis")?,
        };
        let base_memory = flags
            .base_memory
            .map_or_else(|| machine::memory() / 100 * 35 / among.get() as u64, |size| size.0);
        tracing::info!(name, backend = backend.name(), threads = backend.threads(), "worker ready");
        let worker =
            Worker::new(worker::Config { name, backend, base_memory, tables }, &self.registry)?;
        self.servers.spawn(async move { Ok(worker.run(listener, stop.cancelled_owned()).await?) });
        Ok(())
    }
}
