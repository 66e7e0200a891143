//! The worker: it validates points, keeps bases in its backend's form, and runs tasks on them.
//!
//! A worker has no state of its own. When it lacks bases it says so, and the coordinator sends
//! them. This crate is internal.
//!
//! # Terms
//!
//! A *stripe* is one chunk of a base set, in the backend's form. A *task* is part of an MSM, on
//! *spans*: ranges of points within stripes. A stripe's *table* holds precomputed multiples of its
//! points, which speed tasks up. Each *column* of a table is one multiple of all the points, and
//! its *layout* says which columns it has. A stripe that has its table is *warm*.

use std::sync::{Arc, Mutex, PoisonError};

use bucketworks_backend::{Backend, Check, Constraints, Error, Group};
use bucketworks_proto::{
    Buffers, ReadDirectly,
    transport::{self, ServeError, ServerTls},
    worker::v1::{DESCRIPTORS, MAX_MESSAGE_BYTES, worker_service_server::WorkerServiceServer},
};
use bucketworks_store::Cache;
use prometheus::Registry;
use tokio::{
    net::TcpListener,
    sync::{SetOnce, watch},
};
use tonic::service::Routes;

mod compile;
mod door;
mod metrics;
mod service;
mod stripes;
mod tables;
mod task;
mod validate;

use compile::Compilations;
use door::Door;
use metrics::Metrics;
use stripes::Stripes;
use tables::{Tables, Warmer, hold_trials};
pub use task::footprint::task_memory;

/// Idle buffers for scalars may take one part in this many of the memory for tasks, on top of it.
const IDLE_BUFFERS_PART: u64 = 16;

/// Makes another backend with its own threads. It must hold bases in the same form as
/// [`Config::backend`].
pub type NewThreads = Arc<dyn Fn() -> Result<Arc<dyn Backend>, Error> + Send + Sync>;

/// Compiles a GPU's kernels for bases of a group that have passed a check.
pub type Compile = Arc<dyn Fn(Group, Check) + Send + Sync>;

/// How a worker is set up.
pub struct Config {
    /// The worker's name. It decides which bases the worker gets, so it should survive a restart.
    pub name: String,
    /// What does the arithmetic.
    pub backend: Arc<dyn Backend>,
    /// Makes the threads for each further class and size of work. They cannot share threads, since
    /// paused work keeps its own.
    pub new_threads: NewThreads,
    /// Compiles a GPU's kernels before a group's first task. `None` if there is nothing to compile.
    pub compile: Option<Compile>,
    /// A factor on the backend's nominal speed, and so on the worker's share.
    pub speed: f64,
    /// How many large tasks of each class it accepts at once. It accepts eight times as many small
    /// ones.
    pub queue: usize,
    /// The TLS settings for coordinators' connections. `None` means plain text.
    pub tls: Option<watch::Receiver<ServerTls>>,
    /// The memory in which it keeps bases between tasks, in bytes.
    pub base_memory: u64,
    /// The memory for work in progress, in bytes: scalars, scratch, and bases that are not kept.
    pub task_memory: u64,
    /// Its precomputed tables.
    pub tables: TableConfig,
}

impl Config {
    /// One backend for everything, with no TLS and no tables.
    pub fn new(name: &str, backend: Arc<dyn Backend>) -> Self {
        let same = backend.clone();
        Self {
            name: name.to_owned(),
            new_threads: Arc::new(move || Ok(same.clone())),
            compile: None,
            backend,
            speed: 1.0,
            queue: 8,
            tls: None,
            base_memory: u64::MAX,
            task_memory: u64::MAX,
            tables: TableConfig {
                memory: 0,
                lend_to_bases: false,
                constraints: Constraints::default(),
                cache: None,
            },
        }
    }
}

/// How a worker makes and keeps tables.
pub struct TableConfig {
    /// The memory for tables in bytes, on top of that for bases.
    pub memory: u64,
    /// Whether bases may also use the part of `memory` that tables leave free.
    pub lend_to_bases: bool,
    /// Forces a kind of table. By default the worker chooses, and builds one only where it pays.
    pub constraints: Constraints,
    /// The cache through which workers share table columns, if there is one.
    pub cache: Option<Cache>,
}

/// A worker that is ready to serve.
#[derive(Clone)]
pub struct Worker(Arc<State>);

struct State {
    config: Config,
    instance: String,
    door: Arc<Door>,
    compilations: Compilations,
    stripes: Stripes,
    tables: Tables,
    metrics: Metrics,
    /// Set, with the cause, when the device has failed. That stops the worker.
    broken: SetOnce<String>,
    /// The backend's name when it was last looked at.
    backend_name: Mutex<&'static str>,
}

impl State {
    /// Checks the state of the device after a sum in `group`, which may have ended in `error`.
    ///
    /// A failure stops the worker, unless the backend has given up only that group. If the CPU has
    /// taken over instead, the bases and tables in the GPU's form are dropped, since each would
    /// otherwise be held in both forms.
    fn watch_device(&self, group: Group, error: Option<&Error>) {
        let backend = &*self.config.backend;
        if let Some(error @ Error::Device(_)) = error
            && backend.groups().contains(&group)
        {
            self.broken.set(error.to_string()).ok();
        }
        let mut name = self.backend_name.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *name, backend.name()) != *name {
            self.metrics.set_backend(backend);
            self.stripes.clear();
            self.tables.clear();
        }
    }
}

impl Worker {
    /// Sets a worker up, with its metrics in `registry`.
    pub fn new(config: Config, registry: &Registry) -> Result<Self, ServeError> {
        let metrics = Metrics::register(&config, registry)?;
        let stripes = Stripes::new(metrics.base_limit.clone(), metrics.base_bytes.clone());
        Ok(Self(Arc::new(State {
            door: Door::new(&config, metrics.door.clone()),
            compilations: Compilations::default(),
            backend_name: config.backend.name().into(),
            tables: Tables::new(config.tables.constraints),
            config,
            instance: format!("{:032x}", rand::random::<u128>()),
            stripes,
            metrics,
            broken: SetOnce::new(),
        })))
    }

    /// Whether its certificate has expired, so that no coordinator can open a connection to it.
    pub fn has_expired(&self) -> bool {
        self.0.config.tls.as_ref().is_some_and(|tls| tls.borrow().has_expired())
    }

    /// Serves until `shutdown` and the end of the tasks in progress, or until its device fails.
    pub async fn run(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), ServeError> {
        let service = WorkerServiceServer::new(self.clone());
        let service = service.max_decoding_message_size(MAX_MESSAGE_BYTES);
        let buffers = Buffers::new(self.0.config.task_memory / IDLE_BUFFERS_PART);
        let routes = Routes::new(ReadDirectly::new(service, buffers.clone()));
        tokio::select! {
            served = transport::serve(listener, self.0.config.tls.clone(), routes, DESCRIPTORS, shutdown) => served,
            cause = self.0.broken.wait() => Err(ServeError::Device(cause.clone())),
            never = buffers.shrink_regularly() => match never {},
            never = Warmer::new(&self.0).run() => match never {},
            never = hold_trials(&self.0) => match never {},
        }
    }
}
