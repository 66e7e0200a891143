//! A coordinator's Prometheus metrics. Every label has a small, fixed set of values.

use bucketworks_curves::Group;
use prometheus::{
    Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, exponential_buckets,
};

pub(crate) struct Metrics {
    pub(crate) jobs: IntCounterVec,
    pub(crate) points: IntCounterVec,
    pub(crate) job_duration: Histogram,
    pub(crate) task_attempts: IntCounterVec,
    pub(crate) buffered_bytes: IntGauge,
    pub(crate) workers: IntGauge,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("bucketworks");
        let duration = opts("job_duration_seconds", "From header to result, for jobs that succeed");
        let metrics = Self {
            jobs: IntCounterVec::new(
                opts("jobs_total", "Jobs, by the group of their first MSM"),
                &["group", "outcome"],
            )?,
            points: IntCounterVec::new(
                opts("points_total", "Terms of the MSMs that succeeded"),
                &["group"],
            )?,
            job_duration: Histogram::with_opts(
                HistogramOpts::from(duration).buckets(exponential_buckets(0.000_25, 2.0, 24)?),
            )?,
            task_attempts: IntCounterVec::new(
                opts("task_attempts_total", "Tasks sent to a worker"),
                &["outcome"],
            )?,
            buffered_bytes: IntGauge::with_opts(opts(
                "buffered_bytes",
                "Memory set aside for scalars and one-shot bases",
            ))?,
            workers: IntGauge::with_opts(opts("workers", "Workers that answer"))?,
        };
        // A series that first appears at 1 has no rate.
        for group in Group::ALL {
            metrics.points.with_label_values(&[group.name()]);
            for outcome in ["ok", "refused", "failed", "cancelled"] {
                metrics.jobs.with_label_values(&[group.name(), outcome]);
            }
        }
        for outcome in ["ok", "failed"] {
            metrics.task_attempts.with_label_values(&[outcome]);
        }
        registry.register(Box::new(metrics.jobs.clone()))?;
        registry.register(Box::new(metrics.points.clone()))?;
        registry.register(Box::new(metrics.job_duration.clone()))?;
        registry.register(Box::new(metrics.task_attempts.clone()))?;
        registry.register(Box::new(metrics.buffered_bytes.clone()))?;
        registry.register(Box::new(metrics.workers.clone()))?;
        Ok(metrics)
    }
}
