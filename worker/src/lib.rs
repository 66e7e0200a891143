//! The worker: it validates points, keeps bases in its backend's form, and runs tasks on them.
//!
//! A worker has no state of its own. When it lacks bases it says so, and the coordinator sends
//! them. This crate is internal.

use std::sync::Arc;

use bucketworks_backend::{Backend, Constraints};
use bucketworks_proto::{
    transport::{self, ServeError},
    worker::v1::{DESCRIPTORS, MAX_MESSAGE_BYTES, worker_service_server::WorkerServiceServer},
};
use bucketworks_store::Cache;
use prometheus::Registry;
use tokio::{net::TcpListener, sync::SetOnce};
use tonic::{service::Routes, transport::ServerTlsConfig};

mod metrics;
mod queue;
mod service;
mod stripes;
mod tables;
mod task;

use metrics::Metrics;
use queue::TaskQueue;
use stripes::Stripes;
use tables::{Tables, Warmer};

/// How a worker is set up.
pub struct Config {
    /// Decides which stripes it gets, so it should survive a restart.
    pub name: String,
    /// What does the arithmetic.
    pub backend: Arc<dyn Backend>,
    /// The same kind of backend on other threads, for small tasks.
    pub express: Arc<dyn Backend>,
    /// A factor on the backend's nominal speed, and so on the worker's share.
    pub speed: f64,
    /// The large tasks that it holds at once. It holds eight times as many small ones.
    pub queue: usize,
    /// How it proves itself, and checks coordinators.
    pub tls: Option<ServerTlsConfig>,
    /// The memory in which it keeps bases between tasks, in bytes.
    pub base_memory: u64,
    /// Its precomputed tables.
    pub tables: TableConfig,
}

impl Config {
    /// One backend for everything, with no TLS and no tables.
    pub fn new(name: &str, backend: Arc<dyn Backend>) -> Self {
        let (builder, constraints) = (backend.clone(), Constraints::default());
        Self {
            name: name.to_owned(),
            express: backend.clone(),
            backend,
            speed: 1.0,
            queue: 8,
            tls: None,
            base_memory: u64::MAX,
            tables: TableConfig { memory: 0, constraints, builder, cache: None },
        }
    }
}

/// How a worker makes and keeps tables.
pub struct TableConfig {
    /// Their memory in bytes, beyond that of the bases.
    pub memory: u64,
    /// What forces a method.
    pub constraints: Constraints,
    /// The same kind of backend as for tasks, on threads that tasks do not queue for.
    pub builder: Arc<dyn Backend>,
    /// Where columns are shared.
    pub cache: Option<Cache>,
}

/// A worker that is ready to serve.
#[derive(Clone)]
pub struct Worker(Arc<State>);

struct State {
    config: Config,
    instance: String,
    large: TaskQueue,
    small: TaskQueue,
    stripes: Stripes,
    tables: Tables,
    metrics: Metrics,
    /// Why its device is of no more use.
    broken: SetOnce<String>,
}

impl Worker {
    /// Sets a worker up, with its metrics in `registry`.
    pub fn new(config: Config, registry: &Registry) -> Result<Self, ServeError> {
        let metrics = Metrics::register(&config, registry)?;
        let stripes = Stripes::new(config.base_memory, metrics.base_bytes.clone());
        let (Config { backend, express, queue, .. }, admitted) = (&config, &metrics.admitted);
        Ok(Self(Arc::new(State {
            // A small task cannot keep many threads busy, so several run at once.
            small: TaskQueue::new(express.clone(), 8 * queue, express.threads(), admitted.clone()),
            large: TaskQueue::new(backend.clone(), *queue, 1, admitted.clone()),
            config,
            instance: format!("{:032x}", rand::random::<u128>()),
            stripes,
            tables: Tables::default(),
            metrics,
            broken: SetOnce::new(),
        })))
    }

    /// Serves until `shutdown` and the end of the tasks in progress, or until its device fails.
    pub async fn run(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let service = WorkerServiceServer::new(self.clone());
        let routes = Routes::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES));
        tokio::select! {
            served = transport::serve(listener, self.0.config.tls.clone(), routes, DESCRIPTORS, shutdown) => served,
            cause = self.0.broken.wait() => Err(ServeError::Device(cause.clone())),
            never = Warmer::new(&self.0).run() => match never {},
        }
    }
}
