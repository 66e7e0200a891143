//! Redis as the store of bases and names.

use bucketworks_curves::CHUNK_POINTS;
use rustix::process::Signal;

use crate::{
    doubles::Proxy,
    harness::{BN254, Dev, known, wait_until},
    redis::Redis,
};

fn start(redis: &Redis) -> Dev {
    Dev::start(&format!("--store {} --table-memory 0", redis.url()))
}

#[test]
fn bases_and_names_never_expire_and_outlive_their_coordinator() {
    let redis = Redis::start("");
    let id = start(&redis).add("key", 0..50);
    let dev = start(&redis);
    assert!(dev.shell.ok("bases list").starts_with(&id));
    dev.check("key", 0..50);
    wait_until("the use is noted", || redis.keys("*used*").len() == 1);
    let keys = redis.keys("*");
    assert_eq!(keys.len(), 4, "a chunk, a manifest, a name and a time of use");
    assert!(keys.iter().all(|key| redis.run::<i64>(&format!("TTL {key}")) == -1));
    dev.shell.write("points", known(BN254).points(1..2));
    dev.shell.refuses("bases add points --format raw --group bn254-g1 --name key", "--replace");
    dev.shell.ok("bases remove key");
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn warm_jobs_by_id_outlast_the_store() {
    let mut redis = Redis::start("");
    let dev = start(&redis);
    let [warm, cold] =
        [("warm", 0..50), ("cold", 50..99)].map(|(name, range)| dev.add(name, range));
    dev.check("warm", 0..50);
    redis.signal(Signal::STOP);
    dev.check(&warm, 0..50);
    redis.kill();
    dev.check(&warm, 0..50);
    assert!(dev.msm(&cold, 50..99).unwrap_err().contains("Redis failed"));
    redis.restart();
    // For as long as the store is slow to answer, the coordinator goes by what it remembers.
    wait_until("the set is unknown", || {
        dev.msm(&warm, 0..50).inspect_err(|error| assert!(error.contains("unknown bases"))).is_err()
    });
    dev.check(&dev.add("cold", 50..99), 50..99);
}

#[test]
fn a_slow_store_is_waited_for() {
    let redis = Redis::start("");
    let dev = start(&redis);
    dev.add("key", 0..50);
    redis.run::<()>("CLIENT PAUSE 2000");
    dev.check("key", 0..50);
}

#[test]
fn lost_and_damaged_chunks_are_named_and_only_they_are_stored_again() {
    let (redis, count) = (Redis::start(""), 2 * CHUNK_POINTS + 1);
    let dev = start(&redis);
    let id = dev.add("key", 0..count);
    let chunks = redis.keys("*chunks*");
    let first: Vec<u8> = redis.run(&format!("GET {}", chunks[0]));
    for (damage, lost) in [
        (format!("DEL {}", chunks[2]), "[2]"),
        (format!("SETRANGE {} 99 damage", chunks[1]), "[1]"),
        (format!("COPY {} {} REPLACE", chunks[0], chunks[1]), "[1]"),
    ] {
        redis.run::<()>(&damage);
        redis.run::<()>(&format!("DEL bucketworks:store:used/{id}"));
        let dev = start(&redis);
        let error = dev.msm("key", 0..count).unwrap_err();
        assert!(error.contains("lacks 1 chunks") && error.contains(lost), "{error}");
        wait_until("the use is noted", || redis.keys("*used*").len() == 1);
        redis.run::<()>("CONFIG RESETSTAT");
        dev.add("key", 0..count);
        let sets = redis.run::<String>("INFO commandstats");
        // A whole chunk is written by `MSET`, with its tail.
        let writes = if lost == "[2]" { "set:calls=3," } else { "set:calls=2," };
        assert!(
            sets.contains(writes) && sets.contains("mset:calls=1,") == (lost != "[2]"),
            "a chunk, the manifest and the name: {sets}"
        );
    }
    assert!(redis.run::<Vec<u8>>(&format!("GET {}", chunks[0])) == first);
    dev.check("key", 0..count);
}

#[test]
fn a_full_store_refuses_and_keeps_what_it_had_under_each_policy() {
    let points = known(BN254).points(0..CHUNK_POINTS).repeat(12);
    for policy in ["noeviction", "volatile-lru", "allkeys-lru"] {
        let redis = Redis::start(&format!("--maxmemory 10mb --maxmemory-policy {policy}"));
        let dev = start(&redis);
        dev.add("key", 0..50);
        let before = redis.keys("*");
        dev.shell.write("points", &points);
        dev.shell.refuses(
            "bases add points --format raw --group bn254-g1 --name more",
            "the store is full",
        );
        assert_eq!(redis.keys("*"), before, "{policy}");
        dev.check("key", 0..50);
    }
}

#[test]
fn a_password_works_and_is_never_shown() {
    let redis = Redis::start("--requirepass hunter2");
    for (password, works) in [("hunter2", true), ("hunter3", false)] {
        let url = format!("redis://:{password}@{}", redis.address);
        let dev = Dev::start(&format!("--store {url} --redis {url}"));
        let listed = dev.shell.run("bases list");
        assert_eq!(listed.is_ok(), works);
        assert!(!format!("{listed:?}{}", dev.server.log()).contains("hunter"));
    }
    let refusal = crate::harness::Shell::new()
        .run("dev --store redis://:hunter2@host/x --listen 127.0.0.1:0");
    assert!(
        refusal
            .is_err_and(|error| error.contains("a Redis URL reads") && !error.contains("hunter"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_follows_a_failover() {
    let host_and_port = |redis: &Redis| redis.address.to_string().replace(':', " ");
    let primary = Redis::start("--repl-diskless-sync-delay 0");
    let replica = Redis::start(&format!("--replicaof {}", host_and_port(&primary)));
    let proxy = Proxy::start(&primary.address.to_string()).await;
    let dev = Dev::start(&format!("--store redis://{}", proxy.address));
    dev.add("before", 0..50);
    wait_until("the replica has it", || replica.keys("*").len() == 3);

    replica.run::<()>("REPLICAOF NO ONE");
    primary.run::<()>(&format!("REPLICAOF {}", host_and_port(&replica)));
    *proxy.target.lock().unwrap() = replica.address.to_string();
    dev.add("after", 50..99);
    assert_eq!(replica.keys("*").len(), 6);
    dev.check("before", 0..50);
}
