//! The flags of a coordinator and of a worker, and the configurations that they make.

use std::{
    net::SocketAddr,
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bucketworks_coordinator::{self as coordinator, Discovery};
use bucketworks_store::{Cache, Store};
use bucketworks_worker as worker;
use bytesize::ByteSize;

use crate::{
    backends::{EngineFlags, WorkerBackends},
    flags,
    machine::{self, BASE_PERCENT, TASK_PERCENT, percent},
    reload::Reloader,
    security,
    tables::TableFlags,
};

pub(crate) const DEFAULT_MAX_POINTS: u64 = 1 << 28;
/// A coordinator's default budgets are parts of this, or of all the memory that it may use if that is less.
const COORDINATOR_MEMORY: u64 = 4 << 30;

#[derive(clap::Args)]
pub(crate) struct CoordinatorFlags {
    /// Where bases are kept: `memory:`, `file:///directory`, `redis://host:port`, or `s3://bucket/prefix` with the AWS_* variables
    #[arg(
        long,
        value_name = "URL",
        env = "BUCKETWORKS_STORE",
        hide_env_values = true,
        default_value = "memory:"
    )]
    store: String,
    /// The most points in a base set, and scalars in a vector
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_POINTS", default_value_t = DEFAULT_MAX_POINTS)]
    max_points: u64,
    /// The most MSMs in a job
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_MSMS", default_value = "256")]
    max_msms: usize,
    /// The most jobs and uploads in progress. Others are told when to try again
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_JOBS", default_value = "256")]
    max_jobs: NonZeroU32,
    /// Memory for scalars. Larger jobs pass through a part at a time [default: 2GiB, and at most half of the memory]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_SCALAR_MEMORY")]
    scalar_memory: Option<ByteSize>,
    /// Memory for one-shot bases. Each job's must fit [default: 1GiB, and at most a quarter of the memory]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_ONE_SHOT_MEMORY")]
    one_shot_memory: Option<ByteSize>,
    /// Memory for points on their way between clients, workers and the store [default: 256MiB, and at most a sixteenth of the memory]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_CHUNK_MEMORY")]
    chunk_memory: Option<ByteSize>,
    /// A job or an upload that has waited this long for memory is told to try again
    #[arg(long, value_name = "SECONDS", env = "BUCKETWORKS_MAX_WAIT", default_value = "60", value_parser = flags::seconds)]
    max_wait: Duration,
    /// A client that falls 30 s behind this much data a second is cut off. With 0, only a silent one is
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_MIN_RATE", default_value = "32KiB")]
    min_rate: ByteSize,
    /// The most that all leased sets may take in the store. Give every coordinator the same
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_LEASE_LIMIT", default_value = "4GiB")]
    lease_limit: ByteSize,
    /// A leased set goes once no job has used it for this long. Give every coordinator the same
    #[arg(long, value_name = "SECONDS", env = "BUCKETWORKS_LEASE_TIME", default_value = "3600")]
    lease_time: NonZeroU32,
    /// The share of tasks, from 0 to 1, that a second worker checks. Above 0, it checks every upload too
    #[arg(long, value_name = "SHARE", env = "BUCKETWORKS_AUDIT_RATE", default_value = "0", value_parser = within(0.0, 1.0))]
    audit_rate: f64,
    /// The least time after which a late task is also given to an idle worker
    #[arg(long, value_name = "SECONDS", env = "BUCKETWORKS_HEDGE_AFTER", default_value = "1", value_parser = flags::seconds)]
    hedge_after: Duration,
    #[command(flatten)]
    security: security::CoordinatorSecurity,
}

#[derive(clap::Args)]
pub(crate) struct WorkerFlags {
    #[command(flatten)]
    pub(crate) engine: EngineFlags,
    /// A factor on its share of the work, for a machine that is faster or slower than its threads suggest
    #[arg(long, value_name = "FACTOR", env = "BUCKETWORKS_SPEED", default_value = "1", value_parser = within(0.001, 1000.0))]
    speed: f64,
    /// The most large tasks that it holds for each priority, and for uploads. It holds eight times as many small ones
    #[arg(long, value_name = "N", env = "BUCKETWORKS_MAX_TASKS", default_value = "8")]
    max_tasks: NonZeroU16,
    /// Memory for bases between tasks, per worker [default: 35% of the machine's or the container's, shared among the workers, and what tables leave of --table-memory]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_BASE_MEMORY")]
    base_memory: Option<ByteSize>,
    /// Memory for work in progress, per worker. A task that needs more runs in passes [default: 20% of the machine's or the container's, shared among the workers]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_TASK_MEMORY")]
    task_memory: Option<ByteSize>,
    #[command(flatten)]
    pub(crate) tables: TableFlags,
    /// A Redis in which workers share their tables: `redis://host:port`, or `rediss://` for TLS
    #[arg(long, value_name = "URL", env = "BUCKETWORKS_REDIS", hide_env_values = true)]
    redis: Option<String>,
}

pub(crate) fn within(least: f64, most: f64) -> impl Fn(&str) -> Result<f64> + Clone {
    move |text| {
        let value = text.parse()?;
        ensure!((least..=most).contains(&value), "expected a number from {least} to {most}");
        Ok(value)
    }
}

/// Flags as they are when none is given and no variable is set.
pub(crate) fn defaults<T: clap::Args + clap::FromArgMatches>() -> Result<T> {
    let command = T::augment_args(clap::Command::new("defaults")).mut_args(|arg| arg.env(None));
    Ok(T::from_arg_matches(&command.try_get_matches_from(["defaults"])?)?)
}

impl CoordinatorFlags {
    pub(crate) fn config(
        &self,
        address: SocketAddr,
        discovery: Discovery,
        reloader: &mut Reloader,
    ) -> Result<coordinator::Config> {
        let memory = machine::memory()?.min(COORDINATOR_MEMORY);
        let limits = coordinator::Limits {
            points: self.max_points,
            msms: self.max_msms,
            jobs: self.max_jobs.get(),
            scalar_memory: self.scalar_memory.map_or(memory / 2, |size| size.0),
            one_shot_memory: self.one_shot_memory.map_or(memory / 4, |size| size.0),
            chunk_memory: self.chunk_memory.map_or(memory / 16, |size| size.0),
            max_wait: self.max_wait,
            min_rate: self.min_rate.0,
            leased_bytes: self.lease_limit.0,
        };
        let Self { audit_rate, hedge_after, security, .. } = self;
        let (tokens, tls) = (security.tokens(reloader)?, security.tls(address, reloader)?);
        let (store, audit_rate, hedge_after) =
            (Store::open(&self.store)?, *audit_rate, *hedge_after);
        let lease_time = Duration::from_secs(self.lease_time.get().into());
        Ok(coordinator::Config {
            discovery,
            store,
            limits,
            audit_rate,
            hedge_after,
            lease_time,
            tls,
            tokens,
        })
    }
}

impl WorkerFlags {
    /// For one of `among` workers in this process, without TLS.
    pub(crate) fn config(&self, name: String, among: NonZeroUsize) -> Result<worker::Config> {
        let WorkerBackends { large, new_threads, compile, table_room } =
            self.engine.worker(among)?;
        let memory = machine::memory()? / among.get() as u64;
        Ok(worker::Config {
            name,
            backend: large,
            new_threads,
            compile,
            speed: self.speed,
            queue: self.max_tasks.get().into(),
            tls: None,
            base_memory: self.base_memory.map_or(percent(memory, BASE_PERCENT), |size| size.0),
            task_memory: self.task_memory.map_or(percent(memory, TASK_PERCENT), |size| size.0),
            tables: worker::TableConfig {
                memory: self.tables.memory(memory, table_room),
                lend_to_bases: self.base_memory.is_none(),
                constraints: self.tables.constraints(),
                cache: self.redis.as_deref().map(Cache::open).transpose().context("--redis")?,
            },
        })
    }
}
