//! When a worker makes a table that nobody asked for, and how tables and bases share its memory.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bucketworks_backend::{Backend, Check, Outcome};
use bucketworks_curves::reference;
use bucketworks_store::Cache;
use bucketworks_worker::{Config, Worker};
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;

use crate::{
    canary::coordinator,
    doubles::{Delays, FakeBackend},
    harness::{BN254, Dev, known, metric, wait_until},
    redis::Redis,
};

/// The points of each set on a [`Rig`].
const POINTS: usize = 200;
/// Far more than a sum of that many takes.
const DELAY: Duration = Duration::from_millis(100);
const TABLES_GAIN: Delays =
    Delays { plain: DELAY, with_table: Duration::ZERO, building: Duration::ZERO };
const TABLES_LOSE: Delays = Delays { plain: Duration::ZERO, with_table: DELAY, ..TABLES_GAIN };

/// A coordinator, and a worker in this process whose tables gain what the test says. It has memory for
/// the bases of one set, and lends them that for four columns.
struct Rig {
    dev: Dev,
    registry: Registry,
    delays: Arc<Mutex<Delays>>,
    /// Of one set's bases, and so of one column.
    set_bytes: f64,
}

impl Rig {
    async fn start(delays: Delays, redis: Option<&Redis>) -> Self {
        // Each task counts as ten, so that trials come soon.
        let backend = FakeBackend::new(|outcome, _| {
            Ok(Outcome { additions: 10 * outcome.additions, ..outcome })
        });
        *backend.delays.lock().unwrap() = delays;
        let (delays, points) = (backend.delays.clone(), known(BN254).points(0..POINTS));
        let set_bytes = backend.load(BN254, &points, Check::Subgroup).unwrap().bytes as u64;
        let mut config = Config::new("rig", Arc::new(backend));
        (config.base_memory, config.tables.memory) = (set_bytes, 4 * set_bytes);
        config.tables.lend_to_bases = true;
        config.tables.cache = redis.map(|redis| Cache::open(&redis.url()).unwrap());

        let (registry, listener) =
            (Registry::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(Worker::new(config, &registry).unwrap().run(listener, std::future::pending()));
        let dev = Dev::from(coordinator(&[&address], "--hedge-after 600"));
        let rig = Self { dev, registry, delays, set_bytes: set_bytes as f64 };
        rig.add(0);
        rig
    }

    /// Stores a set, and runs a job on it.
    fn add(&self, set: usize) {
        self.dev.add(&format!("set{set}"), set * POINTS..(set + 1) * POINTS);
        self.check(set);
    }

    fn check(&self, set: usize) {
        self.dev.check(&format!("set{set}"), set * POINTS..(set + 1) * POINTS);
    }

    fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        metric(&TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap(), name, labels)
    }

    /// The bases and the tables that the worker holds, in units of one set's bases.
    fn held(&self) -> [f64; 2] {
        ["worker_base_bytes", "table_bytes"].map(|name| self.metric(name, &[]) / self.set_bytes)
    }

    /// Runs jobs on the first set.
    fn work_until(&self, what: &str, condition: impl Fn() -> bool) {
        wait_until(what, || {
            self.check(0);
            condition()
        });
    }

    fn work_until_warm(&self) {
        self.work_until("a job finds a table", || {
            self.metric("table_lookups_total", &["warm"]) > 0.0
        });
    }

    fn first_trial_rejects(&self) {
        self.work_until("a trial is over", || self.metric("table_trials_total", &[]) > 0.0);
        assert_eq!(self.metric("table_trials_total", &["accepted"]), 0.0);
        assert_eq!(self.metric("table_loads_total", &[]), 0.0);
    }
}

/// A PLONK proof has about ten MSMs on one set.
#[tokio::test(flavor = "multi_thread")]
async fn six_proofs_start_no_build_and_prepare_starts_one_at_once() {
    let (dev, count) = (Dev::start(""), 1 << 13);
    dev.add("key", 0..count);
    let (client, scalars) = (dev.client().await, reference::uniform_scalars(BN254, 1, count));
    for _ in 0..60 {
        crate::api::msm(&client, "key", 0, &scalars, Default::default()).await.unwrap();
    }
    let work = |kind| dev.server.metric("worker_work_total", &[kind]);
    assert_eq!(dev.shell.json("bases show key")["tables"][0]["layout"], "no table");
    assert_eq!([work("\"trial\""), work("\"build\"")], [0.0; 2]);

    assert_eq!(dev.shell.json("bases prepare key")[0]["warm_points"], count);
    assert_eq!([work("\"trial\""), work("\"build\"")], [0.0, 1.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_jobs_get_a_table_only_while_it_measures_faster() {
    let rig = Rig::start(TABLES_LOSE, None).await;
    rig.first_trial_rejects();
    *rig.delays.lock().unwrap() = TABLES_GAIN;
    rig.work_until_warm();
    *rig.delays.lock().unwrap() = TABLES_LOSE;
    rig.work_until("the table is given up", || rig.held() == [1.0, 0.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_is_too_dear_to_build_is_loaded_once_the_cache_has_it() {
    let redis = Redis::start("");
    let rig = Rig::start(Delays { building: 5 * DELAY, ..TABLES_GAIN }, Some(&redis)).await;
    rig.first_trial_rejects();
    Rig::start(Delays::default(), Some(&redis)).await.dev.shell.ok("bases prepare set0");
    rig.work_until_warm();
    assert_eq!(rig.metric("table_loads_total", &["built"]), 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn bases_in_use_come_before_an_earned_table_and_after_a_prepared_one() {
    let rig = Rig::start(TABLES_GAIN, None).await;
    (1..3).for_each(|set| rig.add(set));
    rig.work_until_warm();
    (1..3).for_each(|set| rig.check(set));
    assert_eq!(rig.held(), [3.0, 2.0]);
    assert_eq!(rig.metric("worker_chunks_loaded_total", &[]), 3.0);

    (3..5).for_each(|set| rig.add(set));
    wait_until("the table has made room", || {
        (0..5).for_each(|set| rig.check(set));
        rig.held() == [5.0, 0.0]
    });
    rig.dev.shell.ok("bases prepare set4");
    wait_until("the bases have made room", || rig.held() == [1.0, 4.0]);
}

#[test]
fn bases_borrow_from_tables_unless_their_memory_is_given() {
    let limit = |dev: &Dev| dev.server.metric("worker_base_limit_bytes", &[]);
    assert_eq!(limit(&Dev::start("--base-memory 1MB")), 1e6);

    let dev = Dev::start("--table-copies 2");
    let both = dev.shell.json("status")["workers"][0]["memory_bytes"].as_f64().unwrap();
    assert_eq!(limit(&dev), both);
    dev.add("key", 0..300);
    let table = dev.shell.json("bases prepare key")[0]["table_bytes"].as_f64().unwrap();
    assert!(table > 0.0 && limit(&dev) == both - table);
    dev.shell.ok("bases remove key");
    wait_until("the bases have it all again", || limit(&dev) == both);
}
