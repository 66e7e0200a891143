//! Servers starting, stopping and failing.

use std::sync::Arc;

use bucketworks_client::{Client, Error, Reason, Split};
use bucketworks_curves::{Check, Group, PointCodec, reference};
use bucketworks_engine::{self as engine, Backend, Cancel, Cpu, Outcome, Stripe, Task};

use crate::{
    api::{add, msm},
    harness::{BN254, Cluster, Server, Shell, known, wait_until},
};

#[test]
fn bases_and_names_survive_a_restart() {
    let (mut cluster, scalars) = (Cluster::start(""), reference::uniform_scalars(BN254, 1, 10));
    cluster.shell.write("points", known(BN254).points(0..10));
    cluster.shell.write("scalars", &scalars);
    cluster.shell.ok("bases add points --format raw --group bn254-g1 --name key");
    cluster.restart_coordinator();
    let sum = cluster.shell.ok("msm --bases key --scalars scalars --scalar-format le");
    assert_eq!(sum, hex::encode(known(BN254).msm(0, &scalars)));
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_outlive_a_worker_and_wait_for_a_new_one() {
    let (mut cluster, scalars) = (Cluster::start(""), reference::uniform_scalars(BN254, 1, 10));
    let (client, expected) = (cluster.client().await, known(BN254).msm(0, &scalars));
    let id = add(&client, BN254, known(BN254).points(0..10)).await;
    cluster.workers[0].kill();
    assert_eq!(msm(&client, &id, 0, &scalars, Split::Points).await.unwrap().point, expected);

    assert!(cluster.workers[1].terminate().success());
    wait_until("the coordinator is not ready", || cluster.coordinator.get("/readyz").0 == 503);
    assert_eq!(cluster.coordinator.get("/healthz").0, 200);
    let refused = msm(&client, &id, 0, &scalars, Split::Auto).await;
    assert!(
        matches!(refused, Err(Error::Failed(failure)) if failure.reason == Reason::Unavailable)
    );

    let _back = Server::start(&format!("worker --listen {}", cluster.workers[0].address));
    wait_until("the coordinator is ready", || cluster.coordinator.get("/readyz").0 == 200);
    assert_eq!(msm(&client, &id, 0, &scalars, Split::Windows).await.unwrap().point, expected);
}

/// A backend whose sums are not on the curve.
struct Faulty(Cpu);

impl Backend for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn threads(&self) -> usize {
        1
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
    ) -> Result<Vec<u8>, engine::Error> {
        self.0.validate(codec, points, first, check)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, engine::Error> {
        self.0.load(group, raw, check)
    }

    fn save(&self, _: &Stripe) -> Result<Vec<u8>, engine::Error> {
        unreachable!()
    }

    fn multiply(
        &self,
        _: Group,
        _: &[u8],
        _: engine::Column,
        _: &Cancel,
    ) -> Result<Vec<u8>, engine::Error> {
        unreachable!()
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, engine::Error> {
        let mut outcome = self.0.msm(task, cancel)?;
        outcome.partials[0].point[0] ^= 1;
        Ok(outcome)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sum_that_is_off_the_curve_is_computed_again_elsewhere() {
    let backend = Arc::new(Faulty(Cpu::new(&Default::default()).unwrap()));
    let tables = bucketworks_worker::TableConfig {
        memory: 0,
        constraints: Default::default(),
        builder: backend.clone(),
        cache: None,
    };
    let config =
        bucketworks_worker::Config { name: "faulty".to_owned(), backend, base_memory: 0, tables };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (faulty, sound) = (listener.local_addr().unwrap(), Server::start("worker --threads 1"));
    tokio::spawn(
        bucketworks_worker::Worker::new(config, &Default::default())
            .unwrap()
            .run(listener, std::future::pending()),
    );
    let coordinator = Server::start(&format!("coordinator --worker {faulty},{}", sound.address));
    wait_until("both workers have joined", || coordinator.metric("workers", &[]) == 2.0);

    let (client, scalars) = (
        Client::connect(&coordinator.address).await.unwrap(),
        reference::uniform_scalars(BN254, 1, 10),
    );
    let id = add(&client, BN254, known(BN254).points(0..10)).await;
    assert_eq!(
        msm(&client, &id, 0, &scalars, Split::Points).await.unwrap().point,
        known(BN254).msm(0, &scalars)
    );
    assert_eq!(
        ["failed", "\"ok\""].map(|outcome| coordinator.metric("task_attempts_total", &[outcome])),
        [1.0, 2.0]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn dev_is_a_whole_cluster_and_stops_with_a_health_watch_open() {
    let (mut dev, scalars) =
        (Server::start("dev --workers 3"), reference::uniform_scalars(BN254, 1, 2));
    wait_until("it is ready", || dev.get("/readyz").0 == 200);
    let client = Client::connect(&dev.address).await.unwrap();
    let id = add(&client, BN254, known(BN254).points(0..2)).await;
    for (split, shares) in [(Split::Points, 2), (Split::Windows, 3)] {
        let sum = msm(&client, &id, 0, &scalars, split).await.unwrap();
        assert_eq!((sum.point, sum.shares.len()), (known(BN254).msm(0, &scalars), shares));
    }
    assert_eq!(dev.metric("worker_tasks_total", &[]), 5.0);
    assert_eq!(dev.metric("job_duration_seconds_count", &[]), 2.0);

    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", dev.address))
        .unwrap()
        .connect_lazy();
    let _watch = tonic_health::pb::health_client::HealthClient::new(channel)
        .watch(tonic_health::pb::HealthCheckRequest::default())
        .await
        .unwrap();
    assert!(dev.terminate().success());
    assert!(!dev.log().contains("still in progress"), "{}", dev.log());
}

#[test]
fn bad_settings_stop_a_server_with_their_cause() {
    let (shell, taken) = (Shell::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap();
    shell.refuses(&format!("worker --listen {taken}"), &format!("cannot listen on {taken}"));
    shell.refuses("dev --listen 127.0.0.1:0 --store relative/path", "file:///");
    shell.refuses("coordinator --worker http://127.0.0.1:0", "HOST:PORT");
}
