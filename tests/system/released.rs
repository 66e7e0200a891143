//! What releases have stored must open, whole.
//!
//! Each set in `stores` repeats three points: the generator, infinity and the generator's negative.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use bucketworks_curves::Group;
use serde_json::json;

use crate::{
    harness::{BN254, Dev, Shell},
    redis::Redis,
};

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stores");

/// Runs `check` on a release's directory store, on its Redis store, and on a copy of the latter.
fn on_each_store(release: &str, check: impl Fn(&Shell)) {
    let shell = Shell::new();
    let fixture = format!("{STORES}/{release}");
    let copied = Command::new("cp").args(["-R", &fixture]).arg(shell.path("stores")).status();
    assert!(copied.unwrap().success());
    let redis = Redis::start(&format!("--dir {}", shell.path("stores").display()));
    let [directory, copy] =
        ["stores/directory", "copy"].map(|name| format!("file://{}", shell.path(name).display()));
    shell.ok(&format!("store copy {} {copy}", redis.url()));
    for store in [directory, redis.url(), copy] {
        println!("The store is {store}");
        // The stored leases would otherwise have run out long ago.
        check(&Dev::start(&format!("--store {store} --lease-time {}", u32::MAX)).shell);
    }
}

/// Checks a sum over the whole of a set, which has the three points this many times.
fn check_sum(shell: &Shell, bases: &str, group: Group, times: usize) {
    shell.write("scalars", "2\n9\n2\n".repeat(times - 1) + "7\n5\n6");
    assert_eq!(shell.json(&format!("bases show {bases}"))["count"], 3 * times);
    let sum = shell.ok(&format!("msm --bases {bases} --scalars scalars --scalar-format text"));
    assert_eq!(sum, hex::encode(group.generator()), "{bases}");
}

#[test]
fn stores_of_0_1_0_open() {
    on_each_store("0.1.0", |shell| {
        assert_eq!(shell.json("bases show key")["names"], json!(["Key.v-2_", "key"]));
        assert_eq!(shell.ok("bases verify"), "sound: sets 2, chunks 2");
        assert_eq!(shell.ok("bases prune --unnamed"), "");
        assert_eq!(shell.json("bases list").as_array().unwrap().len(), 2);
        for (name, group, checked) in [
            ("key", BN254, true),
            ("Key.v-2_", BN254, true),
            ("trusted", Group::Bls12_381G2, false),
        ] {
            assert_eq!(shell.json(&format!("bases show {name}"))["subgroup_checked"], checked);
            check_sum(shell, name, group, 1);
        }
    });
}

/// These hold a proving key, an orphan, a lease, a chunk that Redis has in two pieces, and a set with
/// its tags. The verification key that made those is a file beside them, and guards nothing else.
#[test]
fn stores_of_0_1_1_open() {
    on_each_store("0.1.1", |shell| {
        assert_eq!(shell.ok("bases verify"), "sound: sets 7, chunks 7");
        let sets = shell.json("bases list");
        let only = |kind: &str| {
            let sets: Vec<_> =
                sets.as_array().unwrap().iter().filter(|set| set[kind] == true).collect();
            assert_eq!(sets.len(), 1, "{kind}");
            sets[0]["id"].as_str().unwrap()
        };
        assert!(shell.json("bases show large")["added"].as_str().unwrap().starts_with("2026-12"));
        check_sum(shell, "key/a", BN254, 1);
        check_sum(shell, "key/b2", Group::Bn254G2, 1);
        check_sum(shell, only("orphaned"), BN254, 2);
        check_sum(shell, only("leased"), BN254, 3);
        check_sum(shell, "large", BN254, 342);

        shell.write("verify.key", fs::read(format!("{STORES}/0.1.1/verify.key")).unwrap());
        fs::set_permissions(shell.path("verify.key"), fs::Permissions::from_mode(0o600)).unwrap();
        check_sum(shell, "tagged --verify-key verify.key", BN254, 4);
        assert_eq!(shell.json("bases remove key")["removed"].as_array().unwrap().len(), 2);
    });
}
