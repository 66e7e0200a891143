//! A worker's Prometheus metrics. Each has a `worker` label, so several workers can share a registry.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    exponential_buckets, register_histogram_with_registry as histogram,
    register_int_counter_vec_with_registry as counters,
    register_int_counter_with_registry as counter, register_int_gauge_with_registry as gauge,
};

use crate::Config;

pub(crate) struct Metrics {
    pub(crate) tasks: IntCounterVec,
    pub(crate) task_duration: Histogram,
    pub(crate) admitted: IntGauge,
    pub(crate) additions: IntCounter,
    pub(crate) points: IntCounter,
    pub(crate) base_bytes: IntGauge,
    pub(crate) chunks_loaded: IntCounter,
    pub(crate) table_bytes: IntGauge,
    pub(crate) table_lookups: IntCounterVec,
    pub(crate) table_loads: IntCounterVec,
    pub(crate) table_failures: IntCounter,
    pub(crate) cache_faults: IntCounterVec,
    pub(crate) cache_duration: Histogram,
}

impl Metrics {
    pub(crate) fn register(config: &Config, registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| {
            Opts::new(name, help).namespace("bucketworks").const_label("worker", &config.name)
        };
        let gauge = |name, help| gauge!(opts(name, help), registry);
        let counter = |name, help| counter!(opts(name, help), registry);
        // A series that first appears at 1 has no rate.
        let counters = |name, help, label, values: &[&str]| {
            let counters = counters!(opts(name, help), &[label], registry)?;
            values.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            prometheus::Result::Ok(counters)
        };
        let buckets = exponential_buckets(0.000_25, 2.0, 22)?;
        let seconds = |name, help| {
            histogram!(HistogramOpts::from(opts(name, help)).buckets(buckets.clone()), registry)
        };
        let threads = opts("worker_threads", "Threads of the backend")
            .const_label("backend", config.backend.name());
        gauge!(threads, registry)?.set(config.backend.threads() as i64);
        let limit = config.tables.memory.try_into().unwrap_or(i64::MAX);
        gauge("table_limit_bytes", "Memory that tables may take")?.set(limit);
        Ok(Self {
            tasks: counters(
                "worker_tasks_total",
                "Tasks that reached the backend",
                "outcome",
                &["ok", "cancelled", "failed"],
            )?,
            task_duration: seconds(
                "worker_task_duration_seconds",
                "Time in the backend, for tasks that succeed",
            )?,
            cache_duration: seconds("table_cache_duration_seconds", "Calls to the table cache")?,
            points: counter("worker_points_total", "Terms of the tasks that succeeded")?,
            admitted: gauge("worker_active_tasks", "Tasks that are running or queued")?,
            additions: counter("worker_additions_total", "Point additions")?,
            base_bytes: gauge("worker_base_bytes", "Memory of the bases kept between tasks")?,
            chunks_loaded: counter("worker_chunks_loaded_total", "Chunks of bases received")?,
            table_bytes: gauge("table_bytes", "Memory of the tables")?,
            table_lookups: counters(
                "table_lookups_total",
                "Tasks on stored bases, by whether every stripe had its table",
                "outcome",
                &["warm", "cold"],
            )?,
            table_loads: counters(
                "table_loads_total",
                "Columns of stripes that were made",
                "source",
                &["built", "redis"],
            )?,
            table_failures: counter("table_failures_total", "Tables that could not be built")?,
            cache_faults: counters(
                "table_cache_faults_total",
                "Calls to the table cache that failed",
                "fault",
                &["unavailable", "full", "damaged"],
            )?,
        })
    }
}
