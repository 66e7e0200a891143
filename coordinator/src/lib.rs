//! The coordinator: it keeps the base store, cuts each job into tasks, and combines their sums.
//!
//! All that lasts is in the store, so several coordinators can share one. Scalars stay in memory,
//! within a budget. This crate is internal.

use std::{sync::Arc, time::Duration};

use bucketworks_proto::{
    Failure, Reason,
    transport::{self, ServeError},
    v1::{
        DESCRIPTORS, bases_service_server::BasesServiceServer,
        cluster_service_server::ClusterServiceServer, msm_service_server::MsmServiceServer,
    },
};
use bucketworks_store::Store;
use prometheus::{IntGauge, Registry};
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tonic::{service::Routes, transport::ServerTlsConfig};

mod access;
mod budget;
mod catalog;
mod compute;
mod discovery;
mod dispatch;
mod exchange;
mod fleet;
mod job;
mod leases;
mod manifest;
mod member;
mod metrics;
mod prepare;
pub mod schedule;
mod service;
mod status;
mod task;
mod upload;
mod validate;

use access::TokenCheck;
pub use access::{Tokens, TokensError};
use budget::Budget;
use catalog::Catalog;
pub use discovery::{Discovery, Resolver};
use fleet::Fleet;
use leases::LeaseTimer;
use metrics::Metrics;

/// How a coordinator is set up.
pub struct Config {
    /// Where the workers are.
    pub discovery: Discovery,
    /// Where bases and names are kept.
    pub store: Store,
    /// What it refuses.
    pub limits: Limits,
    /// The share of tasks that a second worker computes too, from 0 to 1.
    pub audit_rate: f64,
    /// No task gets a second attempt for being slow sooner than this.
    pub hedge_after: Duration,
    /// A leased set goes once no job has used it for this long.
    pub lease_time: Duration,
    /// How it proves itself to clients.
    pub tls: Option<ServerTlsConfig>,
    /// Who may call. By default, anyone.
    pub tokens: Option<Tokens>,
}

/// What a coordinator refuses from the header alone.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Points in a base set, and scalars in a vector.
    pub points: u64,
    /// MSMs, vectors and one-shot sets in a job, each.
    pub msms: usize,
    /// Jobs and uploads in progress.
    pub jobs: u32,
    /// Bytes of scalars that are held at once. Larger jobs pass through a part at a time.
    pub scalar_memory: u64,
    /// Bytes of one-shot bases that are held at once. Each job's must fit.
    pub one_shot_memory: u64,
    /// Bytes of `raw` points in all the leased sets of the store.
    pub leased_bytes: u64,
}

/// Refuses a count that is above its limit.
fn at_most(what: &str, count: u64, limit: u64) -> Result<(), Failure> {
    if count > limit {
        return Err(Failure::new(
            Reason::LimitExceeded,
            format!("{count} {what} are more than the limit of {limit}"),
        ));
    }
    Ok(())
}

/// A coordinator that is ready to serve.
#[derive(Clone)]
pub struct Coordinator(Arc<State>);

struct State {
    limits: Limits,
    audit_rate: f64,
    tls: Option<ServerTlsConfig>,
    token_check: TokenCheck,
    discovery: Discovery,
    job_permits: Arc<Semaphore>,
    catalog: Catalog,
    lease_timer: LeaseTimer,
    fleet: Fleet,
    scalars: Budget,
    one_shot: Budget,
    metrics: Metrics,
}

/// Counts a job or an upload among those in progress, for as long as it lives.
struct JobPermit {
    _permit: OwnedSemaphorePermit,
    active: IntGauge,
}

impl Drop for JobPermit {
    fn drop(&mut self) {
        self.active.dec();
    }
}

impl State {
    /// Refuses a job or an upload if [`Limits::jobs`] are in progress already.
    fn admit(&self) -> Result<JobPermit, Failure> {
        let permit = self.job_permits.clone().try_acquire_owned().map_err(|_| {
            let backlogs = self.fleet.usable(None).into_iter().map(|estimate| estimate.backlog);
            Failure::overloaded(
                format!("{} jobs are in progress, which is the limit", self.limits.jobs),
                schedule::retry_hint(backlogs),
            )
        })?;
        self.metrics.active_jobs.inc();
        Ok(JobPermit { _permit: permit, active: self.metrics.active_jobs.clone() })
    }
}

impl Coordinator {
    /// Sets a coordinator up, with its metrics in `registry`.
    pub fn new(
        Config { discovery, store, limits, audit_rate, hedge_after, lease_time, tls, tokens }: Config,
        registry: &Registry,
    ) -> Result<Self, ServeError> {
        let metrics = Metrics::register(registry)?;
        let limit = limits.scalar_memory.saturating_add(limits.one_shot_memory);
        metrics.buffer_limit.set(limit.try_into().unwrap_or(i64::MAX));
        metrics.lease_limit.set(limits.leased_bytes.try_into().unwrap_or(i64::MAX));
        let durations = metrics.store_duration.clone();
        let store = store.observed(move |time, succeeded| {
            let outcome = if succeeded { "ok" } else { "failed" };
            durations.with_label_values(&[outcome]).observe(time.as_secs_f64());
        });
        Ok(Self(Arc::new(State {
            limits,
            audit_rate,
            tls,
            token_check: TokenCheck(tokens),
            discovery,
            job_permits: Arc::new(Semaphore::new(limits.jobs as usize)),
            catalog: Catalog::new(store).with_lease_limit(limits.leased_bytes),
            lease_timer: LeaseTimer::new(lease_time),
            fleet: Fleet::new(hedge_after, metrics.clone()),
            scalars: Budget::new(limits.scalar_memory, metrics.buffered_bytes.clone()),
            one_shot: Budget::new(limits.one_shot_memory, metrics.buffered_bytes.clone()),
            metrics,
        })))
    }

    /// The number of workers that can take work.
    pub fn workers(&self) -> usize {
        self.0.fleet.count()
    }

    /// Serves until `shutdown` and the end of the jobs in progress.
    pub async fn run(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let check = || self.0.token_check.clone();
        let routes = Routes::new(MsmServiceServer::with_interceptor(self.clone(), check()))
            .add_service(BasesServiceServer::with_interceptor(self.clone(), check()))
            .add_service(ClusterServiceServer::with_interceptor(self.clone(), check()));
        tokio::select! {
            served = transport::serve(listener, self.0.tls.clone(), routes, DESCRIPTORS, shutdown) => served,
            never = self.0.discovery.watch(&self.0.fleet) => match never {},
            never = self.0.fleet.report_backlog() => match never {},
            never = self.0.catalog.sweep_hourly() => match never {},
            never = leases::collect_regularly(&self.0) => match never {},
        }
    }
}
