//! GPU workers in a cluster, on whatever OpenCL device there is.

use std::sync::Arc;

use bucketworks_backend::Error;
use bucketworks_curves::{CHUNK_POINTS, reference::uniform_scalars};
use bucketworks_worker::{Config, Worker};

use crate::{
    canary::{coordinator, worker},
    doubles::FakeBackend,
    harness::{BN254, Dev, Server, Shell, known, skip, wait_until},
    redis::Redis,
};

const OPENCL: &str =
    concat!("--backend opencl --device-memory 64MiB --kernel-cache ", env!("CARGO_TARGET_TMPDIR"));

fn has_opencl() -> bool {
    let refusal = Shell::new().run(&format!("plan {OPENCL}")).err();
    refusal.inspect(|refusal| skip(refusal)).is_none()
}

#[test]
fn a_cpu_and_an_opencl_worker_share_a_job_by_their_speeds() {
    if !has_opencl() {
        return;
    }
    let (cpu, mut gpu) = (worker("cpu"), Server::start(&format!("worker --name gpu {OPENCL}")));
    let (dev, count) =
        (Dev::from(coordinator(&[&cpu.address, &gpu.address], "")), 2 * CHUNK_POINTS);
    dev.add("key", 0..count);
    // Before the job, since a worker that turns out to be slow is marked down.
    let workers = dev.shell.json("status")["workers"].take();
    dev.check("key --split points", 0..count);
    assert_eq!(workers[1]["backend"], "opencl");
    let [slow, fast] = [1, 0].map(|index| workers[index]["speed"].as_f64().unwrap());
    let share = gpu.metric("worker_points_total", &[]) / count as f64;
    assert!((share - slow / (slow + fast)).abs() < 0.001, "{share} for {slow} against {fast}");

    // A new coordinator has not marked either down, so both get some bits.
    let dev = Dev::from(coordinator(&[&cpu.address, &gpu.address], ""));
    dev.add("key", 0..count);
    dev.check("key --split windows --offset 16000", 16_000..17_000);
    assert_eq!(gpu.metric("worker_tasks_total", &["\"ok\""]), 2.0);
    assert!(gpu.terminate().success());
}

/// A lone worker gets two tasks of a forced split, and audits them itself.
#[test]
fn a_gpu_worker_returns_digit_sums_and_audits_them() {
    if !has_opencl() {
        return;
    }
    let dev = Dev::start(&format!("--audit-rate 1 {OPENCL}"));
    let (points, scalars) = (known(BN254).points(0..2000), uniform_scalars(BN254, 1, 2000));
    dev.shell.write("points", points);
    dev.shell.write("scalars", &scalars);
    dev.shell.ok("bases add points --format raw --group bn254-g1 --name key");
    for split in ["points", "windows"] {
        let msm = format!("msm --bases key --scalars scalars --scalar-format le --split {split}");
        assert_eq!(dev.shell.ok(&msm), hex::encode(known(BN254).msm(0, &scalars)));
    }
    assert_eq!(dev.server.metric("short_audits_total", &[]), 4.0);
}

#[test]
fn a_gpu_worker_takes_its_table_from_the_cache_that_a_cpu_filled() {
    if !has_opencl() {
        return;
    }
    let redis = Redis::start("");
    for (backend, source) in [("", "built"), (OPENCL, "redis")] {
        let dev = Dev::start(&format!(
            "--redis {} --table-copies 4 --table-multipliers 1 {backend}",
            redis.url()
        ));
        dev.add("key", 0..300);
        dev.shell.ok("bases prepare key");
        dev.check("key --offset 9", 9..200);
        assert_eq!(dev.server.metric("table_loads_total", &[source]), 3.0);
        assert_eq!(dev.server.metric("table_lookups_total", &["warm"]), 1.0);
    }
}

#[test]
fn a_gpu_worker_tries_a_table_after_many_jobs() {
    if !has_opencl() {
        return;
    }
    let dev = Dev::start(OPENCL);
    dev.add("key", 0..16);
    let work = |outcome| dev.server.metric("worker_work_total", &["\"trial\"", outcome]);
    wait_until("a trial is over", || {
        dev.check("key", 0..16);
        dev.server.metric("table_trials_total", &[]) > 0.0
    });
    assert!(work("\"ok\"") > 0.0 && work("failed") == 0.0);
}

#[test]
fn a_device_that_is_not_there_is_named_and_auto_goes_without() {
    let shell = Shell::new();
    // The message depends on whether the driver or only the device is missing.
    for backend in ["cuda", "opencl"] {
        shell.refuses(&format!("plan --backend {backend} --device 99"), "the GPU cannot be used: ");
    }
    let server = Server::start("worker --device 99");
    assert!(["avx2", "ifma", "portable"].iter().any(|name| server.log().contains(name)));
    if !has_opencl() {
        return;
    }
    shell.refuses("plan --backend opencl --device-memory 1PiB", "bytes of device memory");
    let report = shell.json(&format!("selftest {OPENCL} --group vesta --log-size 6"));
    assert!(report["times"][0]["seconds"]["accumulate"].as_f64().unwrap() > 0.0);
    if report["device"].as_str().unwrap().starts_with("pthread") {
        assert_ne!(shell.json("doctor")["chosen"], "opencl", "that device is PoCL's CPU");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_whose_device_fails_stops_with_the_cause() {
    let backend = FakeBackend::new(|_, _| Err(Error::Device("it fell off the bus".to_owned())));
    let worker = Worker::new(Config::new("card", Arc::new(backend)), &Default::default()).unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let running = tokio::spawn(worker.run(listener, std::future::pending()));
    let spare = crate::canary::worker("spare");
    let dev = Dev::from(coordinator(&[&address, &spare.address], ""));
    dev.add("key", 0..4);
    dev.check("key --split points", 0..4);
    assert!(running.await.unwrap().unwrap_err().to_string().ends_with("it fell off the bus"));
}
