//! Workers and coordinators that die, freeze, straggle or drain in the middle of a job.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use bucketworks_client::{Client, Reason, Split};
use rustix::process::Signal;

use crate::{
    canary::{Canary, attempts, client, coordinator, drained, points, worker},
    doubles::{FakeBackend, Latch, Proxy},
    harness::{Server, Shell, wait_until},
};

#[tokio::test(flavor = "multi_thread")]
async fn only_the_tasks_of_a_worker_that_dies_run_again() {
    let (mut a, b) = (worker("a"), worker("b"));
    let front = coordinator(&[&a.address, &b.address], "");
    let canary = Canary::small(client(&front.address).await).await;
    let before = attempts(&front, "ok");
    a.signal(Signal::STOP);
    let job = canary.spawn(Split::Points);
    wait_until("the other half is done", || attempts(&front, "ok") == before + 1.0);
    a.kill();
    assert_eq!(points(&job.await.unwrap().unwrap(), "b"), 200);
    assert_eq!([attempts(&front, "ok") - before, attempts(&front, "failed")], [2.0, 1.0]);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn frozen_and_black_holed_workers_are_noticed_and_rejoin() {
    let [frozen, hidden, sound] = ["frozen", "hidden", "sound"].map(worker);
    let proxy = Proxy::start(&hidden.address).await;
    let front = coordinator(&[&frozen.address, &proxy.address.to_string(), &sound.address], "");
    let canary = Canary::small(client(&front.address).await).await;
    frozen.signal(Signal::STOP);
    proxy.frozen.store(true, SeqCst);
    assert_eq!(points(&canary.run(Split::Points).await.unwrap(), "sound"), 200);
    assert_eq!(front.metric("workers", &[]), 1.0);

    frozen.signal(Signal::CONT);
    proxy.frozen.store(false, SeqCst);
    wait_until("they have rejoined", || front.metric("workers", &[]) == 3.0);
    assert_eq!(canary.run(Split::Points).await.unwrap().shares.len(), 3);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_straggler_is_overtaken_and_then_gets_less() {
    let (fast, slow) = (
        FakeBackend::paced(100).serve("fast").await,
        FakeBackend::paced(60_000).serve("slow").await,
    );
    let front = coordinator(&[&fast, &slow], "--hedge-after 2");
    let canary = Canary::small(client(&front.address).await).await;
    assert_eq!(points(&canary.run(Split::Points).await.unwrap(), "fast"), 200);
    assert_eq!(attempts(&front, "overtaken"), 1.0);
    let workers = canary.client.status().await.unwrap().workers;
    assert!(workers[0].speed >= 2.0 * workers[1].speed, "{workers:?}");
    assert_eq!(points(&canary.run(Split::Auto).await.unwrap(), "slow"), 0);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn work_is_in_proportion_to_speed() {
    let (fast, slow) = (Server::start("worker --threads 1 --name fast --speed 30"), worker("slow"));
    let front = coordinator(&[&fast.address, &slow.address], "");
    let sum = Canary::wide(client(&front.address).await, 2).await.run(Split::Points).await.unwrap();
    assert!(points(&sum, "slow").abs_diff(32_768 / 31) <= 1, "{:?}", sum.shares);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_drains_under_load_and_no_job_fails() {
    let (mut a, b) = (worker("a"), worker("b"));
    let front = coordinator(&[&a.address, &b.address], "");
    let canary = Canary::small(client(&front.address).await).await;
    let jobs: Vec<_> = (0..100).map(|_| canary.spawn(Split::Points)).collect();
    wait_until("it has work", || a.metric("worker_tasks_total", &[]) > 0.0);
    assert!(a.terminate().success());
    assert!(!a.log().contains("still in progress"), "{}", a.log());
    for job in jobs {
        job.await.unwrap().unwrap();
    }
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_coordinator_drains_its_jobs_but_not_for_ever() {
    for finishes in [true, false] {
        let latch = Arc::<Latch>::default();
        let drain = if finishes { "--drain 60" } else { "--drain 0.2" };
        let mut front = coordinator(&[&latch.backend().serve("a").await], drain);
        let job = Canary::small(client(&front.address).await).await.spawn(Split::Auto);
        wait_until("the job computes", || latch.entered.load(SeqCst) == 1);
        front.signal(Signal::TERM);
        front.wait_for_log("draining");
        latch.open.store(finishes, SeqCst);
        assert_eq!(job.await.unwrap().err(), (!finishes).then_some(Reason::Unavailable));
        assert!(front.wait().success());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sdk_resubmits_when_its_coordinator_dies() {
    let (latch, shell) = (Arc::<Latch>::default(), Shell::new());
    let (address, store) = (latch.backend().serve("a").await, shell.path("store"));
    let [mut first, second] =
        [(); 2].map(|()| coordinator(&[&address], &format!("--store file://{}", store.display())));
    let both = format!("{},{}", first.address, second.address);
    let job = Canary::small(Client::connect(&both).await.unwrap()).await.spawn(Split::Auto);
    wait_until("the job computes", || latch.entered.load(SeqCst) == 1);
    first.kill();
    wait_until("the orphan is dropped", || latch.cancelled.load(SeqCst) == 1);
    latch.open.store(true, SeqCst);
    job.await.unwrap().unwrap();
    assert_eq!(second.metric("jobs_total", &["\"ok\""]), 1.0);
    assert_eq!(Client::connect(&both).await.unwrap().list_bases().await.unwrap().len(), 1);
}
