//! What earlier releases stored must open, whole.

use std::process::Command;

use bucketworks_curves::Group;

use crate::{
    harness::{BN254, Dev, Shell},
    redis::Redis,
};

#[test]
fn stores_of_format_version_1_open() {
    let shell = Shell::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/stores/v1");
    assert!(
        Command::new("cp").args(["-R", fixture]).arg(shell.path("v1")).status().unwrap().success()
    );
    let redis = Redis::start(&format!("--dir {}", shell.path("v1").display()));
    let [directory, copy] =
        ["v1/directory", "copy"].map(|name| format!("file://{}", shell.path(name).display()));
    shell.ok(&format!("store copy {} {copy}", redis.url()));
    for store in [directory, redis.url(), copy] {
        let Dev { shell, server: _server } = &Dev::start(&format!("--store {store}"));
        assert_eq!(shell.json("bases show key")["names"], serde_json::json!(["Key.v-2_", "key"]));
        assert_eq!(shell.ok("bases verify"), "sound: sets 2, chunks 2");
        assert_eq!(shell.ok("bases prune --unnamed"), "");
        assert_eq!(shell.json("bases list").as_array().unwrap().len(), 2);
        // Each set is the generator, infinity and the generator's negative.
        shell.write("scalars", "7\n5\n6");
        for (name, group, checked) in [
            ("key", BN254, true),
            ("Key.v-2_", BN254, true),
            ("trusted", Group::Bls12_381G2, false),
        ] {
            assert_eq!(shell.json(&format!("bases show {name}"))["subgroup_checked"], checked);
            let sum =
                shell.ok(&format!("msm --bases {name} --scalars scalars --scalar-format text"));
            assert_eq!(sum, hex::encode(group.generator()), "{name} in {store}");
        }
    }
}
