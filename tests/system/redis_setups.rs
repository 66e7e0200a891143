//! Redis as operators run it: with an ACL, with client certificates, and with memory to account for.

use bucketworks_curves::CHUNK_POINTS;
use bucketworks_store::{Error, Store};
use bytes::Bytes;

use crate::{
    harness::{Dev, Server, own_host, wait_until},
    redis::{Redis, free_port},
    reload::mount,
    security::certificates,
};

const BLIND: &str = "cannot read the eviction policy";

/// Stores a whole chunk and its table, computes on them and removes them.
fn use_store_and_cache(dev: &Dev, redis: &Redis) {
    dev.add("key", 0..CHUNK_POINTS);
    dev.add("small", 0..9);
    dev.shell.ok("bases prepare small");
    assert!(!redis.keys("*:tables:*").is_empty());
    dev.check("key", 0..CHUNK_POINTS);
    dev.shell.ok("bases list");
    dev.shell.ok("bases remove key");
    assert_eq!(dev.server.metric("table_cache_faults_total", &[]), 0.0);
}

fn as_user(redis: &Redis, rules: &str) -> Dev {
    redis.run::<()>(&format!("ACL SETUSER team on >password {rules}"));
    let url = format!("redis://team:password@{}", redis.address);
    Dev::start(&format!("--store {url} --redis {url}"))
}

#[test]
fn a_user_without_dangerous_commands_works_and_is_warned() {
    let redis = Redis::start("");
    let dev = as_user(&redis, "~* +@all -@dangerous");
    use_store_and_cache(&dev, &redis);
    dev.server.wait_for_log(BLIND);
    // The store's two connections and the cache's one have each asked once.
    let errors = redis.run::<String>("INFO errorstats");
    assert!(errors.contains("NOPERM:count=3\r"), "{errors}");
}

#[test]
fn the_commands_in_the_manual_are_enough() {
    let manual = include_str!("../../docs/redis.md");
    let rules = manual.split_once("ACL SETUSER bucketworks on >PASSWORD").unwrap().1;
    let rules: Vec<_> = rules.split("```").next().unwrap().split_whitespace().collect();
    let redis = Redis::start("");
    let dev = as_user(&redis, &rules.join(" "));
    use_store_and_cache(&dev, &redis);
    assert!(!dev.server.log().contains(BLIND));
    let refused = format!("{:?}", redis.run::<Vec<redis::Value>>("ACL LOG"));
    // A later Redis has `CLIENT SETINFO`, which the client sends and does not need.
    assert_eq!(refused.matches("object").count(), refused.matches("setinfo").count(), "{refused}");
}

#[test]
fn a_redis_without_info_works_too() {
    let redis = Redis::start("--rename-command INFO HIDDEN");
    let dev = Dev::start(&format!("--store {}", redis.url()));
    dev.check(&dev.add("key", 0..9), 0..9);
    dev.server.wait_for_log(BLIND);
}

#[test]
fn redis_gets_the_latest_client_certificate() {
    let host = own_host();
    let (files, port) = (certificates(&[&host.to_string()]), free_port(host));
    let tls = "--tls-cert-file @good --tls-key-file @good.key --tls-ca-cert-file @ca";
    let redis = Redis::start_on(host, &files.with_paths(&format!("--tls-port {port} {tls}")));
    mount(&files, &[("cert", "foreign"), ("key", "foreign.key")]);
    let url = format!("rediss://{host}:{port}");
    let tls = "--redis-ca @ca --redis-cert @secret/cert --redis-key @secret/key";
    let flags = files.with_paths(&format!("dev --workers 1 --store {url} --redis {url} {tls}"));
    let dev = Dev::from(Server::start(&flags));
    dev.shell.refuses("bases list", "Redis failed");

    mount(&files, &[("cert", "good"), ("key", "good.key")]);
    wait_until("Redis answers", || dev.shell.run("bases list").is_ok());
    use_store_and_cache(&dev, &redis);
    assert!(dev.server.metric("certificate_expiry_timestamp_seconds", &["redis-cert"]) > 0.0);

    let plain = Server::start(&files.with_paths(&format!("dev --store {} {tls}", redis.url())));
    plain.wait_for_log("the link to Redis has no TLS");
}

fn content(bytes: usize) -> Bytes {
    (0..bytes).map(|index| (index % 251) as u8).collect()
}

#[tokio::test]
async fn a_chunk_takes_hardly_more_memory_than_its_points() {
    let redis = Redis::start("");
    let store = Store::open(&redis.url()).unwrap();
    for bytes in [64, 80, 96, 128, 192, 240].map(|point| point * CHUNK_POINTS) {
        store.put("chunks/a/0", content(bytes)).await.unwrap();
        assert!(store.get("chunks/a/0").await.unwrap() == Some(content(bytes)));
        let keys = redis.keys("*");
        let usage = keys.iter().map(|key| redis.run::<usize>(&format!("MEMORY USAGE {key}")));
        let usage: usize = usage.sum();
        assert!((bytes..bytes / 100 * 103).contains(&usage), "{bytes} take {usage}");
        let [listed] = &store.list("chunks").await.unwrap()[..] else { panic!("{keys:?}") };
        assert!(listed.written.elapsed().unwrap().as_secs() < 3600);
    }
    store.put("chunks/a/0", content(9)).await.unwrap();
    assert_eq!(store.get("chunks/a/0").await.unwrap(), Some(content(9)));
    store.delete("chunks/a/0").await.unwrap();
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[tokio::test]
async fn uncut_chunks_stay_readable_and_an_earlier_release_takes_no_cut_one_for_damaged() {
    let (redis, directory) = (Redis::start(""), tempfile::tempdir().unwrap());
    let urls = [redis.url(), format!("file://{}", directory.path().display())];
    let [store, files] = urls.map(|url| Store::open(&url).unwrap());
    let (key, file) = ("chunks/a/0", directory.path().join("chunks/a/0"));
    let (head, tail) = ("bucketworks:store:chunks/a/0", "bucketworks:store:tail:a/0");

    // An earlier release's value is what a directory holds, and then a stamp of eight bytes.
    files.put(key, content(1 << 20)).await.unwrap();
    let uncut = [std::fs::read(&file).unwrap(), vec![0; 8]].concat();
    redis.run_with::<()>(&format!("SET {head}"), Some(&uncut));
    assert!(store.get(key).await.unwrap() == Some(content(1 << 20)));

    store.put(key, content(1 << 20)).await.unwrap();
    std::fs::write(&file, redis.run::<Vec<u8>>(&format!("GETRANGE {head} 0 -9"))).unwrap();
    assert!(matches!(files.get(key).await, Err(Error::Version { version: 1001, .. })));

    for damage in [format!("SETRANGE {tail} 0 damage"), format!("DEL {tail}")] {
        redis.run::<()>(&damage);
        assert!(matches!(store.get(key).await, Err(Error::Damaged(_))));
    }
}
