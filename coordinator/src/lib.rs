//! The coordinator: it keeps the base store, cuts each job into tasks, and combines their sums.
//!
//! All that lasts is in the store, so several coordinators can share one. Scalars stay in memory,
//! within a budget. This crate is internal.
//!
//! # Terms
//!
//! A *set* is a list of bases, stored in *chunks* of
//! [`CHUNK_POINTS`](bucketworks_curves::CHUNK_POINTS) points. Its *manifest* has the digest of each
//! chunk. *One-shot* bases come with their job instead, and are not stored.
//!
//! A *job* is one call with one or more MSMs. Each MSM is cut into *shares*, one for each worker,
//! and each share is sent as one or more *tasks*. A *span* is a range of bases within one chunk. A
//! *stripe* is a chunk as a worker holds it, and a *table* has precomputed multiples of its points.
//!
//! A *label* names the tenant that a token belongs to. Jobs and uploads compete as *parties*: a
//! party is all the work of one label at one priority. [`schedule`] decides between them.

use std::{sync::Arc, time::Duration};

use bucketworks_proto::{
    Buffers, Failure, ReadDirectly, Reason,
    transport::{self, ServeError, ServerTls},
    v1::{
        DESCRIPTORS, bases_service_server::BasesServiceServer,
        cluster_service_server::ClusterServiceServer, msm_service_server::MsmServiceServer,
    },
};
use bucketworks_store::Store;
use futures::{FutureExt, future::RemoteHandle};
use prometheus::Registry;
use tokio::{net::TcpListener, sync::watch};
use tonic::service::Routes;
use tracing::Instrument;

mod access;
mod admission;
mod audit;
mod budget;
mod catalog;
mod compute;
mod connections;
mod discovery;
mod dispatch;
mod exchange;
mod fleet;
mod gate;
mod intake;
mod integrity;
mod job;
mod joining;
mod kernels;
mod labels;
mod leases;
mod manifest;
mod member;
mod metrics;
mod pieces;
mod prepare;
mod recognise;
mod record;
mod removal;
pub mod schedule;
mod service;
mod sightings;
mod status;
mod task;
mod tokens;
mod upload;
mod validate;

use access::TokenCheck;
use budget::Budget;
use catalog::Catalog;
pub use catalog::{CopyReport, copy_store};
pub use discovery::{Discovery, Resolver};
use fleet::Fleet;
use gate::Gate;
use joining::OpenJobs;
use leases::LeaseTimer;
use metrics::{Metrics, Resource};
use schedule::{Memory, Placements, Places};
use sightings::Sightings;
pub use tokens::{Tokens, TokensError};

/// How a coordinator is set up.
pub struct Config {
    /// Where the workers are.
    pub discovery: Discovery,
    /// Where bases and names are kept.
    pub store: Store,
    /// What it refuses, and how much it holds.
    pub limits: Limits,
    /// The share of tasks that a second worker checks, from 0 to 1.
    pub audit_rate: f64,
    /// The least time before a slow task is *hedged*: copied to an idle worker, with the first
    /// answer winning.
    pub hedge_after: Duration,
    /// A leased set goes once no job has used it for this long.
    pub lease_time: Duration,
    /// The TLS settings for clients' connections. `None` means plain text.
    pub tls: Option<watch::Receiver<ServerTls>>,
    /// Who may call. By default, anyone.
    pub tokens: Option<watch::Receiver<Tokens>>,
}

/// What a coordinator refuses, and how much it holds.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Points in a base set, and scalars in a vector.
    pub points: u64,
    /// The most MSMs in a job, which is also its limit on vectors and on one-shot sets.
    pub msms: usize,
    /// Jobs and uploads in progress.
    pub jobs: u32,
    /// Bytes of scalars that are held at once. Larger jobs pass through a part at a time.
    pub scalar_memory: u64,
    /// Bytes of one-shot bases that are held at once. Each job's must fit.
    pub one_shot_memory: u64,
    /// Bytes of points on their way between clients, workers and the store.
    pub chunk_memory: u64,
    /// How long a job or an upload waits for memory before it is told to try again.
    pub max_wait: Duration,
    /// The least rate, in bytes a second, at which a client must send its data. Zero means no
    /// limit.
    pub min_rate: u64,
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

/// Runs a task for as long as its handle lives, in the current span and for the current job.
fn spawn_owned<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> RemoteHandle<T> {
    let (task, handle) = record::effort::of_current_job(task).in_current_span().remote_handle();
    tokio::spawn(task);
    handle
}

/// A coordinator that is ready to serve.
#[derive(Clone)]
pub struct Coordinator(Arc<State>);

struct State {
    limits: Limits,
    audit_rate: f64,
    tls: Option<watch::Receiver<ServerTls>>,
    /// The tokens as they were read. `tokens` has the same, with each label's position in `labels`.
    token_source: Option<watch::Receiver<Tokens>>,
    tokens: watch::Sender<Option<Tokens>>,
    discovery: Discovery,
    sightings: Sightings,
    /// Every label that any file of tokens has had. A party refers to one by its position.
    labels: boxcar::Vec<String>,
    places: Arc<Gate<Places>>,
    open_jobs: OpenJobs,
    placements: Placements,
    catalog: Catalog,
    lease_timer: LeaseTimer,
    fleet: Fleet,
    scalar_memory: Arc<Budget>,
    one_shot_memory: Arc<Budget>,
    /// The two parts of [`Limits::chunk_memory`]: for stored chunks on their way to a worker, and for
    /// all others.
    fetch_memory: Arc<Budget>,
    chunk_memory: Arc<Budget>,
    metrics: Arc<Metrics>,
}

impl Coordinator {
    /// Sets a coordinator up, with its metrics in `registry`.
    pub fn new(
        Config { discovery, store, limits, audit_rate, hedge_after, lease_time, tls, tokens }: Config,
        registry: &Registry,
    ) -> Result<Self, ServeError> {
        let metrics = Arc::new(Metrics::register(registry)?);
        let budget = |bytes, resource| {
            let memory = Memory::new(bytes, false);
            Budget::new(memory, resource, limits.max_wait, metrics.clone())
        };
        let fetch_bytes = limits.chunk_memory / 4;
        let budgets = [limits.scalar_memory, limits.one_shot_memory, limits.chunk_memory];
        let limit = budgets.into_iter().fold(0, u64::saturating_add);
        metrics.buffer_limit.set(limit.try_into().unwrap_or(i64::MAX));
        metrics.lease_limit.set(limits.leased_bytes.try_into().unwrap_or(i64::MAX));
        let durations = metrics.store_duration.clone();
        let store = store.observed(move |time, succeeded| {
            let outcome = if succeeded { "ok" } else { "failed" };
            durations.with_label_values(&[outcome]).observe(time.as_secs_f64());
        });
        let fleet = Fleet::new(discovery.hosts.len(), audit_rate, hedge_after, metrics.clone());
        let state = Arc::new(State {
            limits,
            audit_rate,
            tls,
            token_source: tokens,
            tokens: watch::Sender::default(),
            discovery,
            sightings: Sightings::default(),
            places: Gate::new(Places::new(limits.jobs as usize)),
            open_jobs: OpenJobs::default(),
            placements: Placements::default(),
            catalog: Catalog::new(store).with_lease_limit(limits.leased_bytes),
            lease_timer: LeaseTimer::new(lease_time),
            fleet,
            scalar_memory: budget(limits.scalar_memory, Resource::ScalarMemory),
            one_shot_memory: budget(limits.one_shot_memory, Resource::OneShotMemory),
            fetch_memory: budget(fetch_bytes, Resource::ChunkMemory),
            chunk_memory: budget(limits.chunk_memory - fetch_bytes, Resource::ChunkMemory),
            labels: boxcar::Vec::new(),
            metrics,
        });
        labels::adopt(&state, state.token_source.as_ref().map(|source| source.borrow().clone()));
        Ok(Self(state))
    }

    /// The number of workers that can take work.
    pub fn workers(&self) -> usize {
        self.0.fleet.count()
    }

    /// Serves until `shutdown` and the end of the jobs in progress.
    pub async fn run(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), ServeError> {
        let check = || TokenCheck(self.0.clone());
        let buffers = Buffers::new(self.0.limits.scalar_memory);
        let jobs = MsmServiceServer::with_interceptor(self.clone(), check());
        let bases = BasesServiceServer::with_interceptor(self.clone(), check());
        let routes = Routes::new(ReadDirectly::new(jobs, buffers.clone()))
            .add_service(ReadDirectly::new(bases, buffers.clone()))
            .add_service(ClusterServiceServer::with_interceptor(self.clone(), check()));
        tokio::select! {
            served = transport::serve(listener, self.0.tls.clone(), routes, DESCRIPTORS, shutdown) => served,
            never = buffers.shrink_regularly() => match never {},
            never = labels::follow(&self.0, self.0.token_source.clone()) => match never {},
            never = discovery::watch(&self.0) => match never {},
            never = self.0.fleet.report_backlog() => match never {},
            never = self.0.catalog.sweep_hourly() => match never {},
            never = leases::collect_regularly(&self.0) => match never {},
        }
    }
}
