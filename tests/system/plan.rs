//! `bucketworks plan`, and the limit on memory from which it and the servers take their defaults.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{BINARY, Server, Shell, say_skipped};

const SERVER: &str = "plan --machine ifma --threads 64";

fn seconds(plan: &Value) -> f64 {
    plan["seconds"].as_f64().unwrap()
}

/// The times were measured on a Zen 4 for `ifma`, a Zen 3 for the other CPU rows, and an H100.
/// Nothing is timed here.
#[test]
fn predictions_are_within_a_factor_of_one_and_a_half_of_measured_times() {
    let shell = Shell::new();
    for (machine, group, log_size, millis) in [
        ("ifma --threads 2", "bn254-g1", 12, 8.27),
        ("ifma --threads 2", "bn254-g1", 20, 698.0),
        ("ifma --threads 2", "bn254-g1", 24, 9600.0),
        ("ifma --threads 2", "bn254-g2", 20, 2214.0),
        ("ifma --threads 2", "bls12-381-g1", 20, 1447.0),
        ("ifma --threads 2", "bw6-761-g1", 18, 1499.0),
        ("ifma --threads 2", "mnt4-753-g2", 16, 3230.0),
        ("ifma --threads 2 --link 1", "bn254-g1", 20, 1064.0),
        ("avx2 --threads 2", "bn254-g1", 20, 956.0),
        ("avx2 --threads 2", "bls12-381-g1", 20, 1702.0),
        ("portable --threads 2", "bls12-381-g1", 18, 1333.0),
    ] {
        let link = if machine.contains("--link") { "" } else { "--link 100" };
        let flags = format!("--machine {machine} --group {group} --log-size {log_size} {link}");
        let ratio = 1e3 * seconds(&shell.json(&format!("plan {flags}"))) / millis;
        assert!((1.0 / 1.5..1.5).contains(&ratio), "{flags}: {ratio}");
    }
    for (group, millis) in [("bn254-g1", 20.0), ("bls12-381-g1", 32.1)] {
        let plan = shell.json(&format!("plan --machine h100 --group {group} --log-size 22"));
        let ratio = 1e3 * plan["arithmetic_seconds"].as_f64().unwrap() / millis;
        assert!((1.0 / 1.5..1.5).contains(&ratio), "{group}: {ratio}");
    }
}

#[test]
fn a_time_gets_the_fewest_workers_and_then_the_slowest_link() {
    let shell = Shell::new();
    let with = |flags: &str| shell.json(&format!("{SERVER} --log-size 26 {flags}"));
    let plan = with("--time 1.2");
    let fields = ["workers", "link_gigabits", "store_bytes", "base_bytes", "bases_fit"];
    let expected = json!([2, 100.0, 1u64 << 32, 1u64 << 31, true]);
    assert_eq!(Value::from_iter(fields.map(|name| plan[name].clone())), expected);
    assert!(seconds(&plan) <= 1.2);
    for less in ["--workers 1 --link 100", "--workers 2 --link 25"] {
        assert!(seconds(&with(less)) > 1.2, "{less}");
    }
    let memory = plan["worker_memory_bytes"].as_u64().unwrap();
    assert_eq!(with(&format!("--workers 2 --memory {memory}"))["warnings"], json!([]));
    assert_eq!(with("--time 60")["link_gigabits"], 1.0);
    assert_eq!(with("--time 1.2 --speed 6")["workers"], 1);

    let hurried = format!("{SERVER} --log-size 26 --time 1 --link 10");
    shell.refuses(&hurried, "transfer at 10 Gbit/s is 1.718 s; a faster `--link`");
    shell.ok(&format!("{hurried} --coordinators 4"));
}

#[test]
fn a_set_that_exceeds_the_memory_for_bases_is_named_or_gets_more_workers() {
    let shell = Shell::new();
    for (flags, limit, workers) in [
        ("--machine ifma --threads 8 --log-size 26 --base-memory 1GiB", "`--base-memory`", 4),
        ("--machine ifma --threads 8 --log-size 26 --memory 2GiB", "`--base-memory`", 3),
        ("--backend portable --log-size 20 --base-memory 32MiB", "`--base-memory`", 2),
        ("--machine h100 --log-size 30", "the room on its GPU", 2),
    ] {
        let text = shell.ok(&format!("plan {flags}"));
        assert!(text.contains(&format!("bases exceed {limit}")), "{text}");
        assert!(text.contains(&format!("; {workers} workers would hold them")), "{text}");
        assert_eq!(shell.json(&format!("plan {flags} --time 9999"))["workers"], workers);
    }
    for (flags, cause) in [
        ("--base-memory 1 --time 9", "no fleet holds the bases"),
        ("--machine avx2", "needs `--threads`"),
        ("--machine avx2 --threads 99999", "at most 1024"),
        ("--machine h100 --backend portable", "cannot be used with"),
        ("--points 0", "--points"),
        ("--time 1 --workers 2", "cannot be used with"),
        ("--time 0", "no fleet takes only 0 s"),
        ("--link NaN", "expected a number"),
    ] {
        shell.refuses(&format!("plan {flags}"), cause);
    }
}

/// The binary, in a mount namespace in which `/proc` says that its cgroups are those in `files`.
fn in_cgroups(files: &Shell, arguments: &str) -> Command {
    let script =
        "for name in cgroup mountinfo; do mount --bind $name /proc/$$/$name; done; exec $@";
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", script, "sh", BINARY]);
    command.args(arguments.split(' ')).current_dir(files.path(""));
    command
}

#[test]
fn memory_defaults_follow_the_limit_of_a_slice_above_the_process() {
    for (line, system, [limit, usage], unlimited) in [
        ("0::", "cgroup2 cgroup2 rw", ["memory.max", "memory.current"], "max"),
        (
            "4:memory:",
            "cgroup cgroup rw,memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes"],
            "9223372036854771712",
        ),
    ] {
        let files = Shell::new();
        files.write("cgroup", format!("{line}/a.slice/b.service\n"));
        files.write("mountinfo", files.with_paths(&format!("1 0 0:1 / @root rw - {system}\n")));
        std::fs::create_dir_all(files.path("root/a.slice/b.service")).unwrap();
        for (group, bytes) in
            [("", unlimited), ("a.slice", "524288000"), ("a.slice/b.service", unlimited)]
        {
            for (file, text) in
                [(limit, bytes), (usage, "1"), ("memory.stat", "anon 1\ntotal_rss 1")]
            {
                files.write(&format!("root/{group}/{file}"), text);
            }
        }
        if !in_cgroups(&files, "--version").output().is_ok_and(|output| output.status.success()) {
            return say_skipped("it needs to make a mount namespace");
        }
        let plan = in_cgroups(&files, "plan --backend portable --log-size 10").output().unwrap();
        let plan = String::from_utf8(plan.stdout).unwrap();
        assert!(plan.contains(" of 175.0 MiB\n"), "{plan}");

        let dev = "dev --workers 1 --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0";
        let dev = Server::spawn(in_cgroups(&files, dev));
        let limits = ["table_limit_bytes", "worker_task_limit_bytes", "buffer_limit_bytes"];
        let mebibytes = limits.map(|name| dev.metric(name, &[]) / f64::from(1 << 20));
        assert_eq!(mebibytes, [175.0, 100.0, 250.0 + 125.0 + 31.25]);
    }
}
