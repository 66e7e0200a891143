//! A coordinator's Prometheus metrics. Every label has a small, fixed set of values.

use bucketworks_curves::Group;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts,
    Registry, exponential_buckets, register_gauge_with_registry,
    register_histogram_vec_with_registry as histograms,
    register_histogram_with_registry as histogram,
    register_int_counter_vec_with_registry as counters,
    register_int_counter_with_registry as counter, register_int_gauge_with_registry as gauge,
};

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) jobs: IntCounterVec,
    pub(crate) points: IntCounterVec,
    pub(crate) job_duration: Histogram,
    pub(crate) phase_duration: HistogramVec,
    pub(crate) task_attempts: IntCounterVec,
    pub(crate) audits: IntCounterVec,
    pub(crate) ejections: IntCounter,
    pub(crate) active_jobs: IntGauge,
    pub(crate) buffered_bytes: IntGauge,
    pub(crate) buffer_limit: IntGauge,
    pub(crate) workers: IntGauge,
    pub(crate) backlog: Gauge,
    pub(crate) store_duration: HistogramVec,
    pub(crate) leased_sets: IntGauge,
    pub(crate) leased_bytes: IntGauge,
    pub(crate) lease_limit: IntGauge,
    pub(crate) leases_collected: IntCounter,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("bucketworks");
        let buckets = exponential_buckets(0.000_25, 2.0, 24)?;
        let seconds = |name, help| HistogramOpts::from(opts(name, help)).buckets(buckets.clone());
        let counters = |name, help, labels: &[&str]| counters!(opts(name, help), labels, registry);
        let gauge = |name, help| gauge!(opts(name, help), registry);
        let metrics = Self {
            jobs: counters(
                "jobs_total",
                "Jobs, by the group of their first MSM",
                &["group", "outcome"],
            )?,
            points: counters("points_total", "Terms of the MSMs that succeeded", &["group"])?,
            job_duration: histogram!(
                seconds("job_duration_seconds", "From header to result, for jobs that succeed"),
                registry
            )?,
            phase_duration: histograms!(
                seconds("job_phase_duration_seconds", "The phases that jobs completed"),
                &["phase"],
                registry
            )?,
            task_attempts: counters("task_attempts_total", "Calls to a worker", &["outcome"])?,
            audits: counters("audits_total", "Tasks that were computed twice", &["outcome"])?,
            ejections: counter!(
                opts("workers_ejected_total", "Workers that lost an audit"),
                registry
            )?,
            active_jobs: gauge("active_jobs", "Jobs and uploads in progress")?,
            buffered_bytes: gauge(
                "buffered_bytes",
                "Memory set aside for scalars and one-shot bases",
            )?,
            workers: gauge("workers", "Workers that can take work")?,
            buffer_limit: gauge("buffer_limit_bytes", "The most that may be set aside")?,
            backlog: register_gauge_with_registry!(
                opts(
                    "backlog_seconds",
                    "What the fleet needs for this coordinator's unfinished tasks"
                ),
                registry
            )?,
            store_duration: histograms!(
                seconds("store_operation_duration_seconds", "Calls to the base store"),
                &["outcome"],
                registry
            )?,
            leased_sets: gauge("leased_sets", "Leased sets in the store, with unfinished ones")?,
            leased_bytes: gauge("leased_bytes", "What leased sets count against their limit")?,
            lease_limit: gauge("lease_limit_bytes", "The most that may be leased")?,
            leases_collected: counter!(
                opts("leases_collected_total", "Unused leased sets that this coordinator removed"),
                registry
            )?,
        };
        // A series that first appears at 1 has no rate.
        for group in Group::ALL.iter().map(|group| group.name()).chain(["unknown"]) {
            for outcome in ["ok", "refused", "overloaded", "failed", "cancelled"] {
                metrics.jobs.with_label_values(&[group, outcome]);
            }
        }
        for (counters, values) in [
            (&metrics.points, Group::ALL.iter().map(|group| group.name()).collect()),
            (&metrics.task_attempts, vec!["ok", "overloaded", "failed", "overtaken"]),
            (&metrics.audits, vec!["agreed", "settled", "unsettled"]),
        ] {
            values.into_iter().for_each(|value| drop(counters.with_label_values(&[value])));
        }
        for (histograms, values) in [
            (&metrics.phase_duration, &["admit", "receive", "compute", "combine"][..]),
            (&metrics.store_duration, &["ok", "failed"]),
        ] {
            values.iter().for_each(|value| drop(histograms.with_label_values(&[value])));
        }
        Ok(metrics)
    }
}
