//! The coordinator: it keeps the base store, cuts each job into tasks, and combines their sums.
//!
//! All that lasts is in the store, so several coordinators can share one. Scalars stay in memory,
//! within a budget. This crate is internal.

use std::sync::Arc;

use bucketworks_proto::{
    Failure, Reason, transport,
    v1::{
        DESCRIPTORS, bases_service_server::BasesServiceServer, msm_service_server::MsmServiceServer,
    },
};
use bucketworks_store::Store;
use prometheus::Registry;
use tokio::net::TcpListener;
use tonic::service::Routes;

mod budget;
mod catalog;
mod compute;
mod exchange;
mod fleet;
mod job;
mod manifest;
mod metrics;
mod placement;
mod prepare;
mod service;
mod split;
mod task;
mod upload;
mod validate;

use budget::Budget;
use catalog::Catalog;
use fleet::Fleet;
use metrics::Metrics;

/// How a coordinator is set up.
pub struct Config {
    /// `host:port` of the workers. A host with several addresses is several workers.
    pub workers: Vec<String>,
    /// Where bases and names are kept.
    pub store: Store,
    /// What it refuses.
    pub limits: Limits,
}

/// What a coordinator refuses from the header alone.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Points in a base set, and scalars in a vector.
    pub points: u64,
    /// MSMs, vectors and one-shot sets in a job, each.
    pub msms: usize,
    /// Bytes of scalars that are held at once. Larger jobs pass through in waves.
    pub scalar_memory: u64,
    /// Bytes of one-shot bases that are held at once. Each job's must fit.
    pub one_shot_memory: u64,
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

/// Why a coordinator cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The registry already has a coordinator.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    /// The server failed.
    #[error(transparent)]
    Serve(#[from] transport::ServeError),
}

/// A coordinator that is ready to serve.
#[derive(Clone)]
pub struct Coordinator(Arc<State>);

struct State {
    limits: Limits,
    catalog: Catalog,
    fleet: Fleet,
    scalars: Budget,
    one_shot: Budget,
    metrics: Metrics,
}

impl Coordinator {
    /// Sets a coordinator up, with its metrics in `registry`.
    pub fn new(
        Config { workers, store, limits }: Config,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let metrics = Metrics::register(registry)?;
        Ok(Self(Arc::new(State {
            limits,
            catalog: Catalog::new(store),
            fleet: Fleet::new(workers, &metrics),
            scalars: Budget::new(limits.scalar_memory, metrics.buffered_bytes.clone()),
            one_shot: Budget::new(limits.one_shot_memory, metrics.buffered_bytes.clone()),
            metrics,
        })))
    }

    /// The number of workers that answer.
    pub fn workers(&self) -> usize {
        self.0.fleet.members().len()
    }

    /// Serves until `shutdown` and the end of the jobs in progress.
    pub async fn run(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let routes = Routes::new(MsmServiceServer::new(self.clone()))
            .add_service(BasesServiceServer::new(self.clone()));
        tokio::select! {
            served = transport::serve(listener, routes, DESCRIPTORS, shutdown) => Ok(served?),
            never = self.0.fleet.watch() => match never {},
            never = self.0.catalog.sweep_hourly() => match never {},
        }
    }
}
