//! The coordinator and workers of one process, and how they stop.

use std::{net::SocketAddr, num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bucketworks_coordinator::{Coordinator, Discovery};
use bucketworks_store::RedisTls;
use bucketworks_worker::{self as worker, Worker};
use prometheus::Registry;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    probes,
    reload::Reloader,
    security::{RedisSecurity, WorkerSecurity},
    settings::{CoordinatorFlags, WorkerFlags},
    signals::ServerSignals,
};

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) struct Cluster {
    registry: Registry,
    pub(crate) reloader: Reloader,
    redis_tls: Option<watch::Receiver<RedisTls>>,
    coordinator: Option<(Coordinator, usize)>,
    workers: Vec<Worker>,
    servers: JoinSet<Result<()>>,
    /// Raised by a signal. A coordinator and a lone worker then stop taking calls.
    stop: CancellationToken,
    /// Raised when the coordinator has drained, so that its own workers outlast it.
    drained: CancellationToken,
}

async fn resolve(address: &str) -> Result<SocketAddr> {
    let found = tokio::net::lookup_host(address).await.map(|mut found| found.next());
    found.with_context(|| format!("cannot listen on {address}"))?.context("the host has no address")
}

async fn bind(role: &str, address: SocketAddr) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("{role} listening on {}", listener.local_addr()?);
    Ok(listener)
}

impl Cluster {
    /// With no server yet.
    pub(crate) fn new(redis: &RedisSecurity) -> Result<Self> {
        let (registry, coordinator, workers, servers, stop, drained) = Default::default();
        let mut reloader = Reloader::new(&registry)?;
        let redis_tls = redis.load(&mut reloader)?;
        Ok(Self { registry, reloader, redis_tls, coordinator, workers, servers, stop, drained })
    }

    /// Starts a worker that has the machine to itself.
    pub(crate) async fn lone_worker(
        &mut self,
        address: &str,
        name: Option<String>,
        flags: &WorkerFlags,
        security: &WorkerSecurity,
    ) -> Result<()> {
        let address = resolve(address).await?;
        let tls = security.load(address, &mut self.reloader)?;
        let listener = bind("worker", address).await?;
        let (host, port) =
            (sysinfo::System::host_name().unwrap_or_default(), listener.local_addr()?.port());
        let name = name.unwrap_or_else(|| format!("{host}:{port}"));
        self.worker(
            listener,
            worker::Config { tls, ..flags.config(name, NonZeroUsize::MIN)? },
            self.stop.clone(),
        )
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
            let listener = bind("worker", ANY_PORT.parse()?).await?;
            workers.push(listener.local_addr()?.to_string());
            self.worker(
                listener,
                worker.config(format!("worker-{index}"), count)?,
                self.drained.clone(),
            )?;
        }
        self.coordinator(address, Discovery::new(workers), count.get(), coordinator).await
    }

    /// Starts a coordinator that is ready once `quorum` workers answer, and returns its address.
    pub(crate) async fn coordinator(
        &mut self,
        address: &str,
        discovery: Discovery,
        quorum: usize,
        flags: &CoordinatorFlags,
    ) -> Result<SocketAddr> {
        let address = resolve(address).await?;
        let config = flags.config(address, discovery, &mut self.reloader)?;
        if let Some(tls) = &self.redis_tls {
            config.store.use_redis_tls(tls);
        }
        let coordinator = Coordinator::new(config, &self.registry)?;
        let listener = bind("coordinator", address).await?;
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
        let workers = self.workers.clone();
        move || {
            !stop.is_cancelled()
                && !workers.iter().any(Worker::has_expired)
                && coordinator
                    .as_ref()
                    .is_none_or(|(coordinator, quorum)| coordinator.workers() >= *quorum)
        }
    }

    /// Serves until SIGTERM or SIGINT, then drains for at most `drain`. A second signal ends the drain.
    pub(crate) async fn run(
        mut self,
        ServerSignals { stop: mut signals, reload }: ServerSignals,
        metrics_address: &str,
        drain: Duration,
    ) -> Result<()> {
        let probes = probes::serve(
            bind("metrics", resolve(metrics_address).await?).await?,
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
            signals.next().await;
            tracing::info!("draining");
            self.stop.cancel();
            tokio::time::timeout(drain, signals.next()).await.ok();
            tracing::warn!("stopping with calls still in progress");
            Ok(())
        };
        tokio::select! {
            result = servers => result,
            result = probes => result,
            result = drain => result,
            result = self.reloader.run(reload) => match result? {},
        }
    }

    fn worker(
        &mut self,
        listener: TcpListener,
        config: worker::Config,
        stop: CancellationToken,
    ) -> Result<()> {
        if let Some((cache, tls)) = config.tables.cache.as_ref().zip(self.redis_tls.as_ref()) {
            cache.use_redis_tls(tls);
        }
        let worker::Config { name, backend, .. } = &config;
        // A GPU measures its speed at the first call, which must not be a coordinator's.
        let (threads, speed) = (backend.threads(), backend.speed());
        tracing::info!(name, backend = backend.name(), threads, speed, "worker ready");
        let worker = Worker::new(config, &self.registry)?;
        self.workers.push(worker.clone());
        self.servers.spawn(async move { Ok(worker.run(listener, stop.cancelled_owned()).await?) });
        Ok(())
    }
}
