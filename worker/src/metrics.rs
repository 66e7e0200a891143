//! A worker's Prometheus metrics. Each has a `worker` label, so several workers can share a registry.

use std::time::Duration;

use bucketworks_backend::Backend;
use prometheus::{
    CounterVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, exponential_buckets, register_counter_vec_with_registry as totals,
    register_histogram_with_registry as histogram,
    register_int_counter_vec_with_registry as counters,
    register_int_counter_with_registry as counter, register_int_gauge_vec_with_registry as gauges,
    register_int_gauge_with_registry as gauge,
};
use strum::VariantArray;

use crate::{
    Config,
    door::{Class, Ending, WorkKind},
    tables::Memory,
};

/// The metrics of the door, which all work passes through.
#[derive(Clone)]
pub(crate) struct DoorMetrics {
    pub(crate) active_tasks: IntGauge,
    pub(crate) task_bytes: IntGauge,
    active_work: IntGaugeVec,
    work: IntCounterVec,
    running_seconds: CounterVec,
    waiting_seconds: CounterVec,
}

impl DoorMetrics {
    pub(crate) fn count_tickets(&self, class: Class, change: i64) {
        self.active_work.with_label_values(&[<&str>::from(class)]).add(change);
        if class != Class::Table {
            self.active_tasks.add(change);
        }
    }

    /// Counts work that has run for `running` of the `total` time since it asked for threads.
    pub(crate) fn count_work(
        &self,
        (kind, class): (WorkKind, Class),
        ending: Ending,
        (running, total): (Duration, Duration),
    ) {
        let class: [&str; 1] = [class.into()];
        self.work.with_label_values::<&str>(&[kind.into(), ending.into()]).inc();
        self.running_seconds.with_label_values(&class).inc_by(running.as_secs_f64());
        let waiting = total.saturating_sub(running);
        self.waiting_seconds.with_label_values(&class).inc_by(waiting.as_secs_f64());
    }

    fn start_series(&self) {
        for class in Class::VARIANTS.iter().map(<&str>::from) {
            self.active_work.with_label_values(&[class]);
            self.running_seconds.with_label_values(&[class]);
            self.waiting_seconds.with_label_values(&[class]);
        }
        for kind in WorkKind::VARIANTS {
            for ending in Ending::VARIANTS {
                self.work.with_label_values::<&str>(&[kind.into(), ending.into()]);
            }
        }
    }
}

pub(crate) struct Metrics {
    pub(crate) door: DoorMetrics,
    threads: IntGaugeVec,
    pub(crate) tasks: IntCounterVec,
    pub(crate) cut_tasks: IntCounter,
    pub(crate) task_duration: Histogram,
    pub(crate) additions: IntCounter,
    pub(crate) points: IntCounter,
    pub(crate) base_bytes: IntGauge,
    pub(crate) base_limit: IntGauge,
    pub(crate) chunks_loaded: IntCounter,
    pub(crate) table_bytes: IntGauge,
    pub(crate) table_lookups: IntCounterVec,
    pub(crate) table_loads: IntCounterVec,
    pub(crate) table_trials: IntCounterVec,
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
        // Start every series at zero, since Prometheus sees no increase in one that first appears
        // at 1.
        let counters = |name, help, label, values: &[&str]| {
            let counters = counters!(opts(name, help), &[label], registry)?;
            values.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            prometheus::Result::Ok(counters)
        };
        let buckets = exponential_buckets(0.000_25, 2.0, 22)?;
        let seconds = |name, help| {
            histogram!(HistogramOpts::from(opts(name, help)).buckets(buckets.clone()), registry)
        };
        let limit = |bytes: u64| bytes.try_into().unwrap_or(i64::MAX);
        gauge("table_limit_bytes", "Memory that tables may take")?.set(limit(config.tables.memory));
        gauge("worker_task_limit_bytes", "Memory that work in progress may reserve")?
            .set(limit(config.task_memory));
        let by_class = |name, help| totals!(opts(name, help), &["class"], registry);
        let active_work =
            opts("worker_active_work", "Tasks, validations and tables that are running or queued");
        let work = opts("worker_work_total", "Pieces of work that got threads");
        let door = DoorMetrics {
            active_tasks: gauge(
                "worker_active_tasks",
                "Tasks and validations that are running or queued",
            )?,
            task_bytes: gauge("worker_task_bytes", "Memory that work in progress has reserved")?,
            active_work: gauges!(active_work, &["class"], registry)?,
            work: counters!(work, &["kind", "outcome"], registry)?,
            running_seconds: by_class("worker_running_seconds_total", "Time for which work ran")?,
            waiting_seconds: by_class(
                "worker_waiting_seconds_total",
                "Time for which work waited for threads, or was paused",
            )?,
        };
        let metrics = Self {
            door,
            threads: gauges!(
                opts("worker_threads", "Threads of the backend"),
                &["backend"],
                registry
            )?,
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
            cut_tasks: counter(
                "worker_cut_tasks_total",
                "Tasks that did not fit their memory in one pass",
            )?,
            additions: counter("worker_additions_total", "Point additions")?,
            base_bytes: gauge("worker_base_bytes", "Memory of the bases kept between tasks")?,
            base_limit: gauge("worker_base_limit_bytes", "Memory that bases may take at present")?,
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
            table_trials: counters(
                "table_trials_total",
                "Measurements of whether a table that nobody asked for pays",
                "outcome",
                &["accepted", "rejected"],
            )?,
            table_failures: counter("table_failures_total", "Tables that could not be built")?,
            cache_faults: counters(
                "table_cache_faults_total",
                "Calls to the table cache that failed",
                "fault",
                &["unavailable", "full", "damaged"],
            )?,
        };
        metrics.base_limit.set(limit(Memory::of(config).for_bases(0)));
        metrics.set_backend(&*config.backend);
        metrics.door.start_series();
        Ok(metrics)
    }

    pub(crate) fn set_backend(&self, backend: &dyn Backend) {
        self.threads.reset();
        self.threads.with_label_values(&[backend.name()]).set(backend.threads() as i64);
    }
}
