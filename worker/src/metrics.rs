//! A worker's Prometheus metrics. Each has a `worker` label, so several workers can share a registry.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    exponential_buckets,
};

pub(crate) struct Metrics {
    pub(crate) tasks: IntCounterVec,
    pub(crate) task_duration: Histogram,
    pub(crate) additions: IntCounter,
    pub(crate) base_bytes: IntGauge,
    pub(crate) chunks_loaded: IntCounter,
}

impl Metrics {
    pub(crate) fn register(worker: &str, registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| {
            Opts::new(name, help).namespace("bucketworks_worker").const_label("worker", worker)
        };
        let duration = opts("task_duration_seconds", "Time in the backend, for tasks that succeed");
        let metrics = Self {
            tasks: IntCounterVec::new(
                opts("tasks_total", "Tasks that reached the backend"),
                &["outcome"],
            )?,
            task_duration: Histogram::with_opts(
                HistogramOpts::from(duration).buckets(exponential_buckets(0.000_25, 2.0, 22)?),
            )?,
            additions: IntCounter::with_opts(opts("additions_total", "Point additions"))?,
            base_bytes: IntGauge::with_opts(opts(
                "base_bytes",
                "Memory of the bases kept between tasks",
            ))?,
            chunks_loaded: IntCounter::with_opts(opts(
                "chunks_loaded_total",
                "Chunks of bases received",
            ))?,
        };
        for outcome in ["ok", "cancelled", "failed"] {
            metrics.tasks.with_label_values(&[outcome]);
        }
        registry.register(Box::new(metrics.tasks.clone()))?;
        registry.register(Box::new(metrics.task_duration.clone()))?;
        registry.register(Box::new(metrics.additions.clone()))?;
        registry.register(Box::new(metrics.base_bytes.clone()))?;
        registry.register(Box::new(metrics.chunks_loaded.clone()))?;
        Ok(metrics)
    }
}
