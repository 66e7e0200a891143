//! Workers that fail on a task, or answer it wrongly.

use std::sync::Arc;

use bucketworks_backend::{Error, Outcome};
use bucketworks_client::{Reason, Split, WorkerState};
use bucketworks_curves::Partial;
use bucketworks_proto::worker::v1::PROTOCOL;
use bucketworks_store::Cache;
use bucketworks_worker::Config;

use crate::{
    canary::{Canary, attempts, client, coordinator, drained, points, worker},
    doubles::{FakeBackend, FakeWorker},
    harness::{BN254, Server, known, wait_until},
    redis::Redis,
};

/// Its sums are valid points, and wrong.
fn liar() -> FakeBackend {
    FakeBackend::new(|mut outcome: Outcome, _| {
        outcome.partials.push(Partial { shift: 0, point: BN254.generator() });
        Ok(outcome)
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_poison_task_gets_three_attempts_and_the_fleet_survives() {
    let mut workers = Vec::new();
    for index in 0..4 {
        let backend =
            FakeBackend::new(move |outcome, _| match (outcome.additions > 100, index % 2) {
                (false, _) => Ok(outcome),
                (true, 0) => panic!("a poison task"),
                (true, _) => Err(Error::Invalid("out of device memory")),
            });
        workers.push(backend.serve(&index.to_string()).await);
    }
    let front = coordinator(&workers.iter().map(String::as_str).collect::<Vec<_>>(), "");
    let canary = Canary::small(client(&front.address).await).await;
    let scalars = canary.scalars.slice(..32 * 8);
    assert_eq!(
        Canary { scalars, ..canary.clone() }.run(Split::Auto).await.err(),
        Some(Reason::Internal)
    );
    assert_eq!(attempts(&front, "failed"), 3.0);
    let harmless = Canary { scalars: vec![0; 6400].into(), expected: vec![0; 64], ..canary };
    harmless.run(Split::Points).await.unwrap();
    assert_eq!(front.metric("workers", &[]), 4.0);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn sums_off_the_curve_or_for_another_task_are_computed_again() {
    let off_curve = FakeBackend::new(|mut outcome: Outcome, _| {
        outcome.partials[0].point[0] ^= 1;
        Ok(outcome)
    });
    let muddled =
        FakeWorker::serve(Config::new("faulty", Arc::new(FakeBackend::paced(0))), PROTOCOL, 1)
            .await;
    for (faulty, cause) in
        [(off_curve.serve("faulty").await, "not on the curve"), (muddled, "not for this task")]
    {
        let sound = worker("sound");
        let front = coordinator(&[&faulty, &sound.address], "");
        let sum =
            Canary::small(client(&front.address).await).await.run(Split::Points).await.unwrap();
        assert_eq!((points(&sum, "sound"), attempts(&front, "failed")), (200, 1.0));
        front.wait_for_log(cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_ejects_the_worker_that_two_others_contradict() {
    let (a, b, wrong) = (worker("a"), worker("b"), liar().serve("wrong").await);
    let front = coordinator(&[&a.address, &b.address, &wrong], "--audit-rate 1");
    let canary = Canary::small(client(&front.address).await).await;
    canary.run(Split::Points).await.unwrap();
    assert_eq!(
        ["workers_ejected_total", "workers"].map(|name| front.metric(name, &[])),
        [1.0, 2.0]
    );
    let states: Vec<_> =
        canary.client.status().await.unwrap().workers.iter().map(|one| one.state).collect();
    assert_eq!(states, [WorkerState::Ready, WorkerState::Ready, WorkerState::Ejected]);
    let agreed = front.metric("audits_total", &["agreed"]);
    canary.run(Split::Points).await.unwrap();
    assert_eq!(front.metric("audits_total", &["agreed"]), agreed + 2.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mismatch_that_nobody_can_settle_fails_the_job() {
    let (a, wrong) = (worker("a"), liar().serve("wrong").await);
    let front = coordinator(&[&a.address, &wrong], "--audit-rate 1");
    let canary = Canary::small(client(&front.address).await).await;
    assert_eq!(canary.run(Split::Auto).await.err(), Some(Reason::Internal));
    assert!(front.metric("audits_total", &["unsettled"]) > 0.0);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_left_alone_does_not_audit_itself() {
    let (mut honest, wrong) = (worker("honest"), liar().serve("wrong").await);
    let front = coordinator(&[&honest.address, &wrong], "--audit-rate 1");
    let canary = Canary::small(client(&front.address).await).await;
    honest.kill();
    wait_until("the honest worker is missed", || front.metric("workers", &[]) == 1.0);
    assert_eq!(canary.run(Split::Auto).await.err(), Some(Reason::Unavailable));
    assert_eq!(front.metric("audits_total", &["unsettled"]), 0.0);
}

/// A liar that could write to the table cache would otherwise choose an honest worker's answer.
#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_is_repeated_whole_uses_no_column_when_all_are_audited() {
    let redis = Redis::start("");
    let flags =
        format!("dev --redis {} --table-copies 4 --table-multipliers 1 --audit-rate", redis.url());
    let warm = async |rate: u32| {
        let dev = Server::start(&format!("{flags} {rate} --workers 1"));
        wait_until("it is ready", || dev.get("/readyz").0 == 200);
        let canary = Canary::small(client(&dev.address).await).await;
        canary.client.prepare_bases(&canary.id).await.unwrap();
        (dev, canary)
    };
    drop(warm(0).await);
    for key in redis.keys("*") {
        let key = key.strip_prefix("bucketworks:tables:v1:").unwrap().strip_suffix(":0").unwrap();
        let wrong = known(BN254).points(1..201);
        Cache::open(&redis.url()).unwrap().put(key, wrong.into()).await.unwrap();
    }
    let (dev, canary) = warm(1).await;
    canary.run(Split::Auto).await.unwrap();
    assert_eq!(dev.metric("short_audits_total", &[]), 0.0);
}
