//! The C library, called from C: in process, on a cluster, and as it is installed.

use std::{fs, os::unix::fs::symlink, process::Command};

use bucketworks_curves::{
    Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding, reference,
};
use rustix::process::Signal;

use crate::{
    c_driver::{
        CDriver, CallOptions, ONCE, assert_fails, code, library_directory, repository, sanitized,
        stdout_of, strict_compiler,
    },
    harness::{BN254, Dev, Shell, known, le, skip, wait_until},
};

const MSM: &str = "points bn254-g1 raw le raw";
const CPU: &str = "backend=portable";

/// Settings under which every MSM goes to the cluster, or fails.
fn all_on(dev: &Dev) -> String {
    format!("server={} fallback=0 min_cluster_terms=1", dev.server.address)
}

#[test]
fn wrong_arguments_get_their_codes() {
    assert_eq!(stdout_of(&mut sanitized(&Shell::new(), "arguments")), "done\n");
}

/// Runs each kind of call in each group, in the encodings that gnark has in memory.
fn check_every_group(driver: &mut CDriver) {
    for (set, &group) in Group::ALL.iter().enumerate() {
        let codec = PointCodec::new(group, PointEncoding::Montgomery).unwrap();
        let scalars = reference::uniform_scalars(group, 1, 3);
        let reader = ScalarCodec { group, encoding: ScalarEncoding::Montgomery, reduce: false };
        let canonical = reader.decode(&scalars, 0).unwrap();

        let (outside, infinity) = (reference::curve_point(group, 2), vec![0; group.point_bytes()]);
        let points = [outside, infinity, group.generator()].concat();
        let sum = codec.encode(&reference::double_and_add(group, &points, &canonical));
        let line = format!("points {group} montgomery montgomery montgomery");
        assert_eq!(driver.call(&line, &codec.encode(&points), &scalars), Ok(vec![sum]), "{group}");

        let points = codec.encode(&known(group).points(0..5));
        driver.call(&format!("register {group} montgomery 0"), &points, &[]).unwrap();
        let sum =
            |offset, count| known(group).msm(offset, &canonical[..count * group.scalar_bytes()]);
        let line = format!("batch montgomery raw {set} 0 3 {set} 2 3 {set} 4 1 {set} 5 0");
        let sums = vec![sum(0, 3), sum(2, 3), sum(4, 1), sum(5, 0)];
        assert_eq!(driver.call(&line, &[], &scalars), Ok(sums), "{group}");
    }
}

#[test]
fn every_group_in_process() {
    let mut driver = CDriver::open("threads=2");
    check_every_group(&mut driver);
    assert_eq!(driver.said(" terms in process ("), 5 * Group::ALL.len());
}

#[test]
fn every_group_on_a_cluster() {
    let dev = Dev::start("");
    let mut driver = CDriver::open(&all_on(&dev));
    check_every_group(&mut driver);
    assert_eq!(driver.said(" terms on the cluster"), 5 * Group::ALL.len());
    assert_eq!(dev.server.metric("jobs_total", &[]), 2.0 * Group::ALL.len() as f64);
}

#[test]
fn a_gpu_that_is_named_computes_on_both_kinds_of_bases() {
    let cache = env!("CARGO_TARGET_TMPDIR");
    let probe = format!("plan --backend opencl --device-memory 64MiB --kernel-cache {cache}");
    if let Err(refusal) = Shell::new().run(&probe) {
        return skip(&refusal);
    }
    let mut driver = CDriver::start(|program| {
        program.args(["backend=opencl", "device_memory=64MiB", "verbose=1"]);
        // The driver's leaks are not ours. PoCL looks for a linker, and would compile kernels twice.
        program.env("ASAN_OPTIONS", "detect_leaks=0").env("PATH", "/usr/bin:/bin");
        program.env("POCL_WORK_GROUP_SPECIALIZATION", "0").arg(format!("kernel_cache={cache}"))
    });
    let (points, scalars) = (known(BN254).points(0..99), reference::uniform_scalars(BN254, 7, 99));
    let sums = Ok(vec![known(BN254).msm(0, &scalars)]);
    assert_eq!(driver.call(MSM, &points, &scalars), sums);
    driver.call("register bn254-g1 raw 0", &points, &[]).unwrap();
    assert_eq!(driver.call("batch le raw 0 0 99", &[], &scalars), sums);
    assert_eq!(driver.said("in process (opencl)"), 2);
}

#[test]
fn registering_checks_the_subgroup_unless_the_points_are_trusted() {
    let (dev, group) = (Dev::start(""), Group::Bls12_381G1);
    let points = [group.generator(), reference::curve_point(group, 1)].concat();
    let mut scalars = reference::uniform_scalars(group, 2, 2);
    let sum = reference::double_and_add(group, &points, &scalars);
    for settings in [CPU.to_owned(), all_on(&dev)] {
        let mut driver = CDriver::open(&settings);
        let checked = driver.call("register bls12-381-g1 raw 0", &points, &[]);
        assert_fails(checked, code::INVALID_POINT, "point 1 is not in the prime-order subgroup");
        driver.call("register bls12-381-g1 raw 1", &points, &[]).unwrap();
        assert_eq!(driver.call("batch le raw 0 0 2", &[], &scalars), Ok(vec![sum.clone()]));
        scalars[63] ^= 0x80;
        let refused = driver.call("batch le raw 0 0 1 0 0 2", &[], &scalars);
        assert_fails(refused, code::INVALID_SCALAR, "MSM 1: scalar 1");
        scalars[63] ^= 0x80;
    }
}

#[test]
fn many_threads_share_a_provider_and_its_bases() {
    let dev = Dev::start("");
    let (points, scalars) =
        (known(BN254).points(0..600), reference::uniform_scalars(BN254, 3, 600));
    let (eight, sums) = (CallOptions { threads: 8, ..ONCE }, vec![known(BN254).msm(0, &scalars)]);
    for settings in [CPU.to_owned(), all_on(&dev)] {
        let mut driver = CDriver::open(&settings);
        assert_eq!(driver.call_with(eight, MSM, &points, &scalars), vec![Ok(sums.clone()); 8]);
        driver.call("register bn254-g1 raw 0", &points, &[]).unwrap();
        let answers = driver.call_with(eight, "batch le raw 0 0 600", &[], &scalars);
        assert_eq!(answers, vec![Ok(sums.clone()); 8]);
    }
}

/// The driver's memory cannot be read once a call has returned, so any work that outlives its call
/// ends the program.
#[test]
fn a_call_that_is_stopped_at_any_moment_leaves_the_callers_memory_alone() {
    let (dev, count) = (Dev::start(""), 40_000);
    let (points, scalars) = (known(BN254).points(0..count), le(BN254, (1..=count).map(Into::into)));
    let sums = Ok(vec![known(BN254).msm(0, &scalars)]);
    for settings in [CPU.to_owned(), all_on(&dev)] {
        let mut driver = CDriver::open(&settings);
        for (options, code) in [
            (CallOptions { timeout_ms: 1, ..ONCE }, code::TIMED_OUT),
            (CallOptions { cancel_after_ms: 1, ..ONCE }, code::CANCELLED),
        ] {
            wait_until("a call is stopped before it ends", || {
                let answer = driver.call_with(options, MSM, &points, &scalars).remove(0);
                assert!(answer == sums || answer.as_ref().is_err_and(|error| error.0 == code));
                answer.is_err()
            });
        }
        let timeouts = std::iter::successors(Some(2), |ms| Some(ms * 3 / 2));
        let mut answers = timeouts.map(|timeout_ms| {
            driver.call_with(CallOptions { timeout_ms, ..ONCE }, MSM, &points, &scalars).remove(0)
        });
        let settled = answers.find(|answer| !matches!(answer, Err((code::TIMED_OUT, _))));
        assert_eq!(settled.as_ref(), Some(&sums));
    }
}

#[test]
fn a_call_to_a_frozen_cluster_can_be_stopped_and_is_not_computed_in_process() {
    let dev = Dev::start("");
    let mut driver = CDriver::open(&format!("server={} min_cluster_terms=1", dev.server.address));
    let (points, scalars) = (known(BN254).points(0..9), reference::uniform_scalars(BN254, 4, 9));
    dev.server.signal(Signal::STOP);
    let late = driver.call_with(CallOptions { timeout_ms: 50, ..ONCE }, MSM, &points, &scalars);
    assert_fails(late[0].clone(), code::TIMED_OUT, "timed out");
    let options = CallOptions { cancel_after_ms: 50, ..ONCE };
    let stopped = driver.call_with(options, "register bn254-g1 raw 0", &points, &[]);
    assert_fails(stopped[0].clone(), code::CANCELLED, "cancelled");
    dev.server.signal(Signal::CONT);
    assert_eq!(driver.call(MSM, &points, &scalars), Ok(vec![known(BN254).msm(0, &scalars)]));
    assert_eq!((driver.said("on the cluster"), driver.said("in process")), (1, 0));
}

#[test]
fn a_cluster_that_fails_is_replaced_by_this_process_unless_that_is_forbidden() {
    let mut dev = Dev::start("");
    let settings = format!("server={} retries=1 min_cluster_terms=9", dev.server.address);
    let (points, scalars) = (known(BN254).points(0..9), reference::uniform_scalars(BN254, 5, 9));
    let sums = Ok(vec![known(BN254).msm(0, &scalars)]);
    let [mut lenient, mut strict] = ["fallback=1", "fallback=0"].map(|fallback| {
        let mut driver = CDriver::open(&format!("{settings} {fallback}"));
        driver.call("register bn254-g1 raw 0", &points, &[]).unwrap();
        assert_eq!(driver.call(MSM, &points, &scalars), sums);
        driver
    });
    dev.server.kill();
    let mut late = CDriver::open(&settings);
    late.call("register bn254-g1 raw 0", &points, &[]).unwrap();

    for line in [MSM, "batch le raw 0 0 9"] {
        assert_eq!(lenient.call(line, &points, &scalars), sums);
        assert_eq!(late.call(line, &points, &scalars), sums);
        assert_fails(strict.call(line, &points, &scalars), code::UNAVAILABLE, "");
    }
    let notices = [&lenient, &late, &strict].map(|one| one.said("because the cluster failed"));
    assert_eq!(notices, [1, 1, 0]);

    // Small MSMs never needed the cluster.
    let small = |offset| Ok(vec![known(BN254).msm(offset, &scalars[..8 * 32])]);
    assert_eq!(strict.call(MSM, &points[..8 * 64], &scalars[..8 * 32]), small(0));
    assert_eq!(strict.call("batch le raw 0 1 8", &[], &scalars), small(1));
}

#[test]
fn a_refusal_has_its_code_or_falls_back_for_that_call_alone() {
    let dev = Dev::start("--max-points 8");
    let (points, scalars) = (known(BN254).points(0..9), reference::uniform_scalars(BN254, 6, 9));
    let refused = CDriver::open(&all_on(&dev)).call(MSM, &points, &scalars);
    assert_fails(refused, code::LIMIT_EXCEEDED, "");
    let mut driver = CDriver::open(&format!("{} fallback=1", all_on(&dev)));
    for count in [9, 9, 8] {
        let (points, scalars) = (&points[..64 * count], &scalars[..32 * count]);
        assert_eq!(driver.call(MSM, points, scalars), Ok(vec![known(BN254).msm(0, scalars)]));
    }
    let lines = ["because the cluster failed", "9 terms in process", "8 terms on the cluster"];
    assert_eq!(lines.map(|line| driver.said(line)), [1, 2, 1]);
}

#[test]
fn the_example_builds_against_an_installation_both_ways() {
    let shell = Shell::new();
    let install = || {
        let mut script = Command::new(repository().join("scripts/install"));
        script.arg(shell.path("prefix")).env("BUCKETWORKS_BUILD_DIR", shell.path(""));
        script.env_remove("DESTDIR");
        script
    };
    let unbuilt = install().output().unwrap();
    assert!(String::from_utf8_lossy(&unbuilt.stderr).contains("run `cargo build --release` first"));
    assert!(!unbuilt.status.success() && !shell.path("prefix").exists());

    symlink(env!("CARGO_BIN_EXE_bucketworks-under-test"), shell.path("bucketworks")).unwrap();
    for name in ["libbucketworks.so", "libbucketworks.a", "librapidsnark.so", "librapidsnark.a"] {
        symlink(library_directory().join(name), shell.path(name)).unwrap();
    }
    stdout_of(&mut install());
    for file in ["lib/librapidsnark.so", "lib/librapidsnark.a", "include/rapidsnark.h"] {
        assert!(shell.path("prefix").join(file).is_file(), "{file}");
    }
    let version = stdout_of(Command::new(shell.path("prefix/bin/bucketworks")).arg("--version"));
    let ask = |question: &str| {
        let mut command = Command::new("pkg-config");
        command.env("PKG_CONFIG_PATH", shell.path("prefix/lib/pkgconfig"));
        stdout_of(command.args(question.split(' ')).arg("bucketworks"))
    };
    assert!(version.ends_with(&format!(" {}", ask("--modversion"))), "{version}");

    let five = reference::double_and_add(BN254, &BN254.generator(), &le(BN254, [5u8.into()]));
    let line =
        hex::encode(PointCodec::new(BN254, PointEncoding::Evm).unwrap().encode(&five)) + "\n";
    let run_example = |question| {
        let mut compiler = strict_compiler();
        compiler.arg(repository().join("examples/msm.c")).arg("-o").arg(shell.path("msm"));
        stdout_of(compiler.args(ask(question).split_whitespace()));
        let mut example = Command::new(shell.path("msm"));
        stdout_of(example.env_clear().env("LD_LIBRARY_PATH", shell.path("prefix/lib")))
    };
    assert_eq!(run_example("--cflags --libs"), line.repeat(2));
    fs::remove_file(shell.path("prefix/lib/libbucketworks.so")).unwrap();
    assert_eq!(run_example("--cflags --libs --static"), line.repeat(2));
}
