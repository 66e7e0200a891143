//! A coordinator's Prometheus metrics. Every metric label has a small set of values, and no caller
//! can choose one.

use std::time::Duration;

use bucketworks_curves::Group;
use prometheus::{
    Counter, CounterVec, Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec,
    IntGauge, IntGaugeVec, Opts, Registry, exponential_buckets, register_counter_vec_with_registry,
    register_gauge_with_registry, register_histogram_vec_with_registry as histograms,
    register_histogram_with_registry as histogram,
    register_int_counter_vec_with_registry as counters,
    register_int_counter_with_registry as counter, register_int_gauge_vec_with_registry,
    register_int_gauge_with_registry as gauge,
};
use strum::VariantArray;

use crate::schedule::{Class, Party};

const JOB_OUTCOMES: [&str; 5] = ["ok", "refused", "overloaded", "failed", "cancelled"];

/// What a job or an upload can wait for. The memories are named after their flags.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Resource {
    ScalarMemory,
    OneShotMemory,
    ChunkMemory,
    Worker,
}

/// The series of one token label.
pub(crate) struct LabelMetrics {
    pub(crate) name: String,
    pub(crate) active_jobs: IntGauge,
    pub(crate) buffered_bytes: IntGauge,
    /// By priority.
    pub(crate) worker_seconds: [Counter; Class::PRIORITIES.len()],
    displaced: IntCounter,
}

pub(crate) struct Metrics {
    /// In the order of the coordinator's labels.
    pub(crate) labels: boxcar::Vec<LabelMetrics>,
    label_active_jobs: IntGaugeVec,
    label_buffered_bytes: IntGaugeVec,
    label_displaced: IntCounterVec,
    label_worker_seconds: CounterVec,
    label_jobs: IntCounterVec,
    pub(crate) priority_duration: HistogramVec,
    wait_duration: HistogramVec,
    pub(crate) lookup_failures: IntCounter,
    pub(crate) refused_tokens: IntCounterVec,
    jobs: IntCounterVec,
    pub(crate) points: IntCounterVec,
    pub(crate) job_duration: Histogram,
    pub(crate) phase_duration: HistogramVec,
    pub(crate) task_attempts: IntCounterVec,
    pub(crate) audits: IntCounterVec,
    pub(crate) short_audits: IntCounter,
    pub(crate) ejections: IntCounter,
    pub(crate) active_jobs: IntGauge,
    pub(crate) buffered_bytes: IntGauge,
    pub(crate) buffer_limit: IntGauge,
    pub(crate) workers: IntGauge,
    pub(crate) plaintext_workers: IntGauge,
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
        let by_label = |name, help| {
            register_int_gauge_vec_with_registry!(opts(name, help), &["label"], registry)
        };
        let metrics = Self {
            labels: boxcar::Vec::new(),
            label_active_jobs: by_label("label_active_jobs", "Jobs and uploads in progress")?,
            label_buffered_bytes: by_label(
                "label_buffered_bytes",
                "Memory that they have set aside",
            )?,
            label_displaced: counters(
                "label_displaced_total",
                "Jobs and uploads that lost their place",
                &["label"],
            )?,
            label_worker_seconds: register_counter_vec_with_registry!(
                opts("label_worker_seconds_total", "The arithmetic of finished tasks"),
                &["label", "priority"],
                registry
            )?,
            label_jobs: counters(
                "label_jobs_total",
                "Jobs, by their token's label",
                &["label", "priority", "outcome"],
            )?,
            priority_duration: histograms!(
                seconds("priority_job_duration_seconds", "From header to result, by priority"),
                &["priority"],
                registry
            )?,
            wait_duration: histograms!(
                seconds("wait_duration_seconds", "Waits for memory, or for a turn at a worker"),
                &["resource", "class"],
                registry
            )?,
            lookup_failures: counter!(
                opts("dns_failures_total", "Lookups of workers that found no address"),
                registry
            )?,
            refused_tokens: counters(
                "tokens_refused_total",
                "Calls that their token, or the lack of one, did not allow",
                &["cause"],
            )?,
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
            audits: counters("audits_total", "Answers that a second worker checked", &["outcome"])?,
            short_audits: counter!(
                opts("short_audits_total", "Audits that took a short MSM, and not a repeat"),
                registry
            )?,
            ejections: counter!(
                opts("workers_ejected_total", "Workers that lost an audit"),
                registry
            )?,
            active_jobs: gauge("active_jobs", "Jobs and uploads in progress")?,
            buffered_bytes: gauge("buffered_bytes", "Memory set aside for scalars and points")?,
            workers: gauge("workers", "Workers that can take work")?,
            plaintext_workers: gauge(
                "plaintext_workers",
                "Remote workers that get in plain text what clients send under TLS",
            )?,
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
        // Start every series at zero, since Prometheus sees no increase in one that first appears
        // at 1.
        for group in Group::ALL.iter().map(|group| group.name()).chain(["unknown"]) {
            for outcome in JOB_OUTCOMES {
                metrics.jobs.with_label_values(&[group, outcome]);
            }
        }
        for (counters, values) in [
            (&metrics.points, Group::ALL.iter().map(|group| group.name()).collect()),
            (&metrics.refused_tokens, vec!["missing", "unknown", "role"]),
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
        for priority in Class::PRIORITIES.map(<&str>::from) {
            metrics.priority_duration.with_label_values(&[priority]);
        }
        for (resource, class) in
            Resource::VARIANTS.iter().flat_map(|one| Class::ALL.map(|class| (one, class)))
        {
            metrics.wait_duration.with_label_values(&[<&str>::from(resource), class.into()]);
        }
        Ok(metrics)
    }

    /// Starts the series of the next label at zero.
    pub(crate) fn add_label(&self, name: &str) {
        let priorities = Class::PRIORITIES.map(<&str>::from);
        for priority in priorities {
            for outcome in JOB_OUTCOMES {
                self.label_jobs.with_label_values(&[name, priority, outcome]);
            }
        }
        self.labels.push(LabelMetrics {
            name: name.to_owned(),
            active_jobs: self.label_active_jobs.with_label_values(&[name]),
            buffered_bytes: self.label_buffered_bytes.with_label_values(&[name]),
            worker_seconds: priorities
                .map(|priority| self.label_worker_seconds.with_label_values(&[name, priority])),
            displaced: self.label_displaced.with_label_values(&[name]),
        });
    }

    pub(crate) fn job_ended(&self, party: Party, group: &str, outcome: &str) {
        self.jobs.with_label_values(&[group, outcome]).inc();
        let label = self.labels[party.label].name.as_str();
        self.label_jobs.with_label_values(&[label, party.class.into(), outcome]).inc();
    }

    /// Changes the count of jobs and uploads in progress.
    pub(crate) fn active(&self, label: usize, change: i64) {
        self.labels[label].active_jobs.add(change);
        self.active_jobs.add(change);
    }

    /// Changes the count of reserved bytes.
    pub(crate) fn buffered(&self, label: usize, change: i64) {
        self.labels[label].buffered_bytes.add(change);
        self.buffered_bytes.add(change);
    }

    pub(crate) fn displaced(&self, label: usize) {
        self.labels[label].displaced.inc();
    }

    pub(crate) fn waited(&self, resource: Resource, class: Class, time: Duration) {
        let labels = [<&str>::from(resource), class.into()];
        self.wait_duration.with_label_values(&labels).observe(time.as_secs_f64());
    }

    /// A worker says that a task of a job took this long.
    pub(crate) fn computed(&self, party: Party, seconds: f64) {
        let counter = self.labels[party.label].worker_seconds.get(party.class as usize);
        if let Some(counter) = counter.filter(|_| (0.0..f64::INFINITY).contains(&seconds)) {
            counter.inc_by(seconds);
        }
    }
}
