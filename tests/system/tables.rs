//! Tables on workers, and Redis as their cache.

use std::process::{Child, Stdio};

use bucketworks_curves::{CHUNK_POINTS, Group, reference};
use rustix::process::Signal;

use crate::{
    harness::{BN254, Dev, known, wait_until},
    redis::Redis,
};

const BUILT: &[&str] = &["\"built\""];
const LOADED: &[&str] = &["\"redis\""];
/// Three columns for each stripe.
const FOUR_COPIES: &str = "--table-copies 4 --table-multipliers 1";

fn cached(redis: &Redis, flags: &str) -> Dev {
    let dev = Dev::start(&format!("--redis {} {FOUR_COPIES} {flags}", redis.url()));
    dev.add("key", 0..300);
    dev
}

/// Prepares the set, checks a job on its table, and returns the columns built and loaded so far.
fn prepare(dev: &Dev) -> [f64; 2] {
    let report = dev.shell.ok("bases prepare key");
    assert!(report.contains("300 of 300 points warm"), "{report}");
    let warm = || dev.server.metric("table_lookups_total", &["warm"]);
    let before = warm();
    dev.check("key", 0..300);
    assert!(warm() > before);
    [BUILT, LOADED].map(|source| dev.server.metric("table_loads_total", source))
}

fn faults(dev: &Dev, kind: &str) -> f64 {
    dev.server.metric("table_cache_faults_total", &[kind])
}

#[test]
fn prepare_warms_every_worker_for_every_split_and_range() {
    let (dev, count) =
        (Dev::start("--workers 2 --table-copies 2 --table-multipliers 1,2"), CHUNK_POINTS + 9);
    dev.add("key", 0..count);
    assert!(dev.shell.ok("bases show key").contains("cold"));
    dev.shell.ok("bases prepare key");
    for worker in dev.shell.json("bases show key")["tables"].as_array().unwrap() {
        assert_eq!(worker["layout"], "2 copies 127 bits apart, times 1,2");
        assert_eq!(worker["warm_points"], worker["points"]);
    }
    dev.check("key", 0..count);
    assert_eq!(dev.server.metric("table_lookups_total", &["cold"]), 0.0);
    for split in ["points", "windows"] {
        dev.check(&format!("key --split {split} --offset 16300"), 16_300..count);
    }
    assert!(dev.server.metric("table_bytes", &[]) > 0.0);
    dev.shell.ok("bases remove key");
    wait_until("the tables are freed", || dev.server.metric("table_bytes", &[]) == 0.0);
}

#[test]
fn no_memory_means_no_table() {
    let dev = Dev::start("--table-memory 0");
    dev.add("key", 0..300);
    assert!(dev.shell.ok("bases prepare key").contains("no table"));
    dev.check("key", 0..300);
    assert_eq!(dev.server.metric("table_loads_total", &[]), 0.0);
    assert_eq!(dev.shell.json("plan --table-memory 0")["layout"], "no table");
    let plan = dev.shell.json("plan --log-size 12 --table-memory 2MiB");
    assert!((1..=2 << 20).contains(&plan["table_bytes"].as_u64().unwrap()), "{plan}");
    assert!(plan["gain"].as_f64().unwrap() > 1.0, "{plan}");
}

#[test]
fn a_new_worker_loads_what_another_backend_built() {
    let redis = Redis::start("");
    assert_eq!(prepare(&cached(&redis, "--backend portable")), [3.0, 0.0]);
    let keys = redis.keys("*");
    assert_eq!(keys.len(), 3);
    for key in keys {
        assert!(
            key.starts_with("bucketworks:tables:v1:")
                && redis.run::<i64>(&format!("TTL {key}")) > 0
        );
    }
    assert_eq!(prepare(&cached(&redis, "")), [0.0, 3.0]);
}

#[test]
fn workers_that_share_a_cache_build_each_column_once() {
    let redis = Redis::start("");
    assert_eq!(prepare(&cached(&redis, "--workers 3")), [3.0, 6.0]);
}

/// Redis is frozen, so the table cannot arrive before it thaws, and no job can have waited for it.
#[tokio::test(flavor = "multi_thread")]
async fn a_stampede_on_a_cold_set_loads_each_key_once_and_waits_for_no_table() {
    let redis = Redis::start("");
    let dev = cached(&redis, "");
    redis.signal(Signal::STOP);
    let (client, scalars) = (dev.client().await, reference::uniform_scalars(BN254, 1, 300));
    let jobs = (0..32).map(|_| {
        let (client, scalars) = (client.clone(), scalars.clone());
        tokio::spawn(async move {
            crate::api::msm(&client, "key", 0, &scalars, Default::default()).await
        })
    });
    let mut jobs: Vec<_> = jobs.collect();
    jobs.remove(0).abort();
    for job in jobs {
        assert_eq!(job.await.unwrap().unwrap().point, known(BN254).msm(0, &scalars));
    }
    assert_eq!(dev.server.metric("worker_chunks_loaded_total", &[]), 1.0);
    redis.signal(Signal::CONT);
    wait_until("use alone has built the forced table", || {
        dev.server.metric("table_bytes", &[]) > 0.0
    });
    assert_eq!(prepare(&dev), [3.0, 0.0]);
}

#[test]
fn two_sets_that_do_not_fit_shrink_and_are_not_rebuilt() {
    let dev = Dev::start("--table-memory 130kB");
    let columns = |name: &str| {
        let table = &dev.shell.json(&format!("bases show {name}"))["tables"][0];
        assert_eq!(table["warm_points"], 300);
        table["table_bytes"].as_u64().unwrap()
    };
    dev.add("key", 0..300);
    dev.add("other", 300..600);
    dev.shell.ok("bases prepare key");
    let alone = columns("key");
    dev.shell.ok("bases prepare other");
    let built = dev.server.metric("table_loads_total", BUILT);
    for _ in 0..5 {
        dev.check("key", 0..300);
        dev.check("other", 300..600);
    }
    let [key, other] = ["key", "other"].map(columns);
    assert!(key < alone && key + other <= 130_000, "{alone}, then {key} and {other}");
    assert_eq!(dev.server.metric("table_loads_total", BUILT), built);
    assert_eq!(dev.server.metric("table_lookups_total", &["cold"]), 0.0);
}

#[test]
fn a_cache_that_is_down_costs_only_time_and_is_found_again() {
    let mut redis = Redis::start("");
    redis.kill();
    let dev = cached(&redis, "");
    assert_eq!(prepare(&dev), [3.0, 0.0]);
    assert!(faults(&dev, "unavailable") > 0.0);
    redis.restart();
    wait_until("the table is cached", || prepare(&dev) == [3.0, 0.0] && redis.keys("*").len() == 3);
}

#[test]
fn a_frozen_cache_costs_only_time() {
    let redis = Redis::start("");
    let dev = cached(&redis, "");
    redis.signal(Signal::STOP);
    assert_eq!(prepare(&dev), [3.0, 0.0]);
    assert!(faults(&dev, "unavailable") > 0.0);
}

#[test]
fn a_slow_cache_is_waited_for() {
    let redis = Redis::start("");
    prepare(&cached(&redis, ""));
    let dev = cached(&redis, "");
    redis.run::<()>("CLIENT PAUSE 1500");
    assert_eq!(prepare(&dev), [0.0, 3.0]);
    assert_eq!(faults(&dev, ""), 0.0);
}

#[test]
fn a_flushed_cache_is_filled_again() {
    let redis = Redis::start("");
    let dev = cached(&redis, "");
    prepare(&dev);
    redis.run::<()>("FLUSHALL");
    assert_eq!(prepare(&cached(&redis, "")), [3.0, 0.0]);
    redis.run::<()>("FLUSHALL");
    assert_eq!(prepare(&dev), [3.0, 0.0]);
    assert_eq!(redis.keys("*").len(), 3);
}

#[test]
fn a_full_cache_is_skipped_under_each_policy() {
    for policy in ["noeviction", "volatile-lru", "allkeys-lru"] {
        let redis = Redis::start(&format!("--maxmemory 1 --maxmemory-policy {policy}"));
        let dev = cached(&redis, "");
        assert_eq!(prepare(&dev), [3.0, 0.0]);
        assert!(faults(&dev, "full") >= 3.0, "{policy}");
    }
}

#[test]
fn changed_emptied_and_swapped_pieces_are_counted_and_replaced() {
    let redis = Redis::start("");
    prepare(&cached(&redis, ""));
    let keys = redis.keys("*");
    let values =
        || keys.iter().map(|key| redis.run(&format!("GET {key}"))).collect::<Vec<Vec<u8>>>();
    let sound = values();
    redis.run::<()>(&format!("SETRANGE {} 999 damage", keys[0]));
    redis.run_with::<()>(&format!("SET {}", keys[1]), Some(&[]));
    redis.run_with::<()>(&format!("SET {}", keys[2]), Some(&sound[0]));
    let dev = cached(&redis, "");
    assert_eq!(prepare(&dev), [3.0, 0.0]);
    assert_eq!(faults(&dev, "damaged"), 3.0);
    assert!(values() == sound);
}

#[test]
fn columns_under_the_keys_of_another_version_are_a_miss() {
    let redis = Redis::start("");
    prepare(&cached(&redis, ""));
    for key in redis.keys("*") {
        redis.run::<()>(&format!("RENAME {key} {}", key.replace(":v1:", ":v0:")));
    }
    assert_eq!(prepare(&cached(&redis, "")), [3.0, 0.0]);
}

/// A worker that has begun a table which takes minutes on any machine, and the command that waits for it.
fn building_for_long(redis: &Redis) -> (Dev, Child) {
    let dev = Dev::start(&format!("--redis {} --threads 1 {FOUR_COPIES}", redis.url()));
    let group = Group::Mnt6_753G2;
    dev.shell.write("points", known(group).points(0..64).repeat(CHUNK_POINTS / 64));
    dev.shell.ok(&format!("bases add points --format raw --group {group} --trusted --name key"));
    let mut prepare = dev.shell.command("bases prepare key");
    let waiting = prepare.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it has claimed the table", || redis.keys("*:claim").len() == 1);
    (dev, waiting)
}

#[test]
fn a_claim_is_renewed_while_its_builder_lives_and_soon_runs_out() {
    let redis = Redis::start("");
    let (mut dev, mut waiting) = building_for_long(&redis);
    let claim = redis.keys("*:claim").remove(0);
    let left = || redis.run::<i64>(&format!("PTTL {claim}"));
    let mut last = left();
    wait_until("the claim is renewed", || std::mem::replace(&mut last, left()) < last);
    dev.server.kill();
    assert!(left() <= 3000);
    waiting.kill().and_then(|()| waiting.wait()).unwrap();
}

#[test]
fn removing_a_set_stops_the_building_of_its_table() {
    let redis = Redis::start("");
    let (dev, mut waiting) = building_for_long(&redis);
    let running = || dev.server.metric("worker_active_work", &["\"table\""]);
    assert_eq!(running(), 1.0);
    dev.shell.ok("bases remove key");
    wait_until("the builder has stopped", || running() == 0.0);
    assert_eq!(dev.server.metric("worker_work_total", &["\"build\"", "cancelled"]), 1.0);
    assert_eq!(dev.server.metric("table_failures_total", &[]), 0.0);
    waiting.wait().unwrap();
}
