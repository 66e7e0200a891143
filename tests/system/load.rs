//! Too much work, work of mixed sizes, and clients that stall or leave.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use bucketworks_client::{
    Client, ConnectOptions, Error, Job, Msm, Reason, ScalarEncoding::Le, Scalars, Split,
};
use bucketworks_curves::{Group, reference};
use bucketworks_proto::{
    Failure,
    v1::{self, compute_request::Part, msm::Source, msm_service_client::MsmServiceClient},
};
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_stream::wrappers::ReceiverStream;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    api::{add, msm},
    canary::{Canary, client, coordinator, drained, worker},
    doubles::{FakeBackend, FakeWorker, Latch, wait_for_tasks},
    harness::{BN254, Server, Shell, known, wait_until},
};

const PIECE: usize = 1 << 20;

/// Sends a canary's header, and leaves the scalars to the caller.
async fn open(
    front: &Server,
    canary: &Canary,
) -> (mpsc::Sender<v1::ComputeRequest>, JoinHandle<Result<Vec<u8>, Reason>>) {
    let (count, raw) = (canary.scalars.len() as u64 / 32, v1::PointEncoding::Raw.into());
    let header = v1::ComputeHeader {
        msms: vec![v1::Msm {
            source: Some(Source::Bases(canary.id.clone())),
            output_encoding: raw,
            ..Default::default()
        }],
        vectors: vec![v1::ScalarVector {
            encoding: v1::ScalarEncoding::Le.into(),
            count,
            reduce: false,
            ..Default::default()
        }],
        ..Default::default()
    };
    let (mut service, (sender, messages)) =
        (MsmServiceClient::new(front.channel()), mpsc::channel(1));
    sender.send(Part::Header(header).into()).await.unwrap();
    let call = tokio::spawn(async move {
        let response = service.compute(ReceiverStream::new(messages)).await;
        Ok(response.map_err(|status| Failure::from(status).reason)?.get_ref().results[0]
            .point
            .to_vec())
    });
    (sender, call)
}

/// A large job is thousands of times the work of a small one, so on any machine it is still
/// running at every step. Its scalars fit in one message, and so it is one task.
#[tokio::test(flavor = "multi_thread")]
async fn small_jobs_and_health_checks_pass_a_large_job_until_it_is_cancelled() {
    let (busy, group, count) = (worker("busy"), Group::Mnt6_753G2, 10_240);
    let front = coordinator(&[&busy.address], "");
    let canary = Canary::small(client(&front.address).await).await;
    let points = bucketworks_client::Points::from_bytes(
        group,
        bucketworks_client::PointEncoding::Raw,
        known(group).points(0..64).repeat(count / 64),
    );
    let mut upload = bucketworks_client::Upload::default();
    upload.check = bucketworks_client::Check::Curve;
    let id = canary.client.add_bases(&points.unwrap(), &upload).await.unwrap().id;

    let scalars = reference::uniform_scalars(group, 1, count);
    let large = || {
        let (client, id, scalars) = (canary.client.clone(), id.clone(), scalars.clone());
        tokio::spawn(async move { msm(&client, &id, 0, &scalars, Split::Auto).await })
    };
    let running = large();
    wait_until("it is in the kernel", || busy.metric("table_lookups_total", &[]) == 1.0);
    let queued = large();
    wait_for_tasks(&busy.address, 2);
    for _ in 0..5 {
        canary.run(Split::Auto).await.unwrap();
        HealthClient::new(busy.channel()).check(HealthCheckRequest::default()).await.unwrap();
    }
    assert_eq!(busy.metric("worker_points_total", &[]), 5.0 * 200.0, "only small jobs are done");

    // In the other order, the queued task might start before it is cancelled too.
    for (job, left, cancelled) in [(queued, 1, 0.0), (running, 0, 1.0)] {
        job.abort();
        wait_for_tasks(&busy.address, left);
        assert_eq!(busy.metric("worker_tasks_total", &["cancelled"]), cancelled);
    }
    assert_eq!(front.metric("workers", &[]), 1.0);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadline_stops_a_job_on_its_worker() {
    let latch = Arc::<Latch>::default();
    let address = latch.backend().serve("a").await;
    let front = coordinator(&[&address], "");
    let mut canary = Canary::small(client(&front.address).await).await;
    // On a slow machine, a short deadline passes before the task has started.
    for seconds in [1, 4, 16, 64] {
        let mut options = ConnectOptions::default();
        options.timeout = Some(Duration::from_secs(seconds));
        canary.client = Client::connect_with(&front.address, &options).await.unwrap();
        assert_eq!(canary.run(Split::Auto).await.err(), Some(Reason::DeadlineExceeded));
        drained(&front);
        wait_for_tasks(&address, 0);
        if latch.entered.load(SeqCst) > 0 {
            break;
        }
    }
    assert_eq!((latch.cancelled.load(SeqCst), front.metric("workers", &[])), (1, 1.0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_client_times_out_and_holds_nobody_up() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "--scalar-memory 1MiB");
    let canary = Canary::wide(client(&front.address).await, 6).await;
    let (sender, stalled) = open(&front, &canary).await;
    sender.send(Part::Scalars(canary.scalars.slice(..2 * PIECE)).into()).await.unwrap();
    wait_until("what it sent is computed while the rest is due", || {
        a.metric("worker_tasks_total", &[]) > 0.0
    });
    canary.run(Split::Auto).await.unwrap();
    assert!(!stalled.is_finished());
    assert_eq!(stalled.await.unwrap(), Err(Reason::Stalled));
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_half_sent_jobs_do_not_deadlock_a_budget_for_two() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "--scalar-memory 8MiB");
    let canary = Canary::wide(client(&front.address).await, 8).await;
    let jobs = futures::future::join_all((0..8).map(|_| open(&front, &canary))).await;
    for piece in canary.scalars.chunks(PIECE) {
        for (sender, _) in &jobs {
            sender.send(Part::Scalars(canary.scalars.slice_ref(piece)).into()).await.unwrap();
        }
    }
    for (sender, call) in jobs {
        drop(sender);
        assert_eq!(call.await.unwrap(), Ok(canary.expected.clone()));
    }
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_of_eight_times_the_budget_stays_near_it() {
    let worker = FakeBackend::paced(10).serve("a").await;
    // The allocator keeps memory for each thread, and there would be one for each core.
    let front = Server::start_with(
        &format!("coordinator --worker {worker} --hedge-after 600 --scalar-memory 64MiB"),
        &[("TOKIO_WORKER_THREADS", "2")],
    );
    wait_until("the worker has joined", || front.metric("workers", &[]) == 1.0);
    let canary = Canary::wide(client(&front.address).await, 4).await;
    let mut job = Job::default();
    for _ in 0..256 {
        let vector = job.vector(Scalars::new(BN254, Le, canary.scalars.clone()).unwrap());
        job.msm(Msm::new(vector, &canary.id));
    }
    assert!(
        canary.client.compute(job).await.unwrap().iter().all(|sum| sum.point == canary.expected)
    );
    assert!(front.memory("VmHWM") < (64 + 100) << 20, "{} bytes", front.memory("VmHWM"));
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_survives_two_hundred_being_cancelled_beside_it() {
    let latch = Arc::<Latch>::default();
    let address = latch.backend().serve("a").await;
    let front = coordinator(&[&address], "");
    let canary = Canary::small(client(&front.address).await).await;
    let live = canary.spawn(Split::Auto);
    wait_until("it computes", || latch.entered.load(SeqCst) == 1);
    let doomed: Vec<_> = (0..200).map(|_| canary.spawn(Split::Auto)).collect();
    wait_until("all are in", || front.metric("active_jobs", &[]) == 201.0);
    wait_for_tasks(&address, 8);
    doomed.iter().for_each(JoinHandle::abort);
    wait_until("they have gone", || front.metric("active_jobs", &[]) == 1.0);
    wait_for_tasks(&address, 1);
    latch.open.store(true, SeqCst);
    live.await.unwrap().unwrap();
    assert_eq!(latch.entered.load(SeqCst), 1);
    drained(&front);
}

/// Thirty callers compete for twelve places on the coordinators, and eight on the worker. The worker
/// finishes a task only when the test says so.
#[tokio::test(flavor = "multi_thread")]
async fn overload_is_turned_away_with_a_hint_and_the_worker_stays_fed() {
    let latch = Arc::<Latch>::default();
    let config = bucketworks_worker::Config::new("a", Arc::new(latch.backend()));
    let address = FakeWorker::serve(
        bucketworks_worker::Config { queue: 1, ..config },
        bucketworks_proto::worker::v1::PROTOCOL,
        0,
    )
    .await;
    let (shell, scalars) = (Shell::new(), reference::uniform_scalars(BN254, 1, 1));
    let flags = format!("--max-jobs 4 --store file://{}", shell.path("store").display());
    let fronts = [(); 3].map(|()| coordinator(&[&address], &flags));
    let clients =
        futures::future::join_all(fronts.iter().map(|front| client(&front.address))).await;
    let id = add(&clients[0], BN254, known(BN254).points(0..1)).await;

    let calling = Arc::new(AtomicBool::new(true));
    let callers = clients.iter().cycle().take(30).cloned().map(|client| {
        let (calling, id, scalars) = (calling.clone(), id.clone(), scalars.clone());
        tokio::spawn(async move {
            let mut done = 0;
            while calling.load(SeqCst) {
                match msm(&client, &id, 0, &scalars, Split::Auto).await {
                    Ok(sum) => {
                        assert_eq!(sum.point, known(BN254).msm(0, &scalars));
                        done += 1;
                    }
                    Err(Error::Failed(Failure {
                        reason: Reason::Overloaded,
                        retry_after: Some(pause),
                        ..
                    })) => tokio::time::sleep(4 * pause).await,
                    Err(error) => panic!("{error}"),
                }
            }
            done
        })
    });
    let callers: Vec<_> = callers.collect();
    let total = |name, label| fronts.iter().map(|front| front.metric(name, &[label])).sum::<f64>();
    wait_until("jobs and tasks have been turned away", || {
        total("jobs_total", "overloaded") > 0.0 && total("task_attempts_total", "overloaded") > 0.0
    });
    // This is more tasks than were let in at first, so callers that were turned away must be back.
    for finished in 0..30 {
        latch.passes.store(finished, SeqCst);
        wait_until("the next task computes", || latch.entered.load(SeqCst) == finished + 1);
        wait_for_tasks(&address, 8);
    }
    calling.store(false, SeqCst);
    latch.open.store(true, SeqCst);
    let done: usize = futures::future::try_join_all(callers).await.unwrap().iter().sum();
    assert_eq!(done, latch.entered.load(SeqCst), "no task was computed in vain");
    fronts.iter().for_each(drained);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_agree_and_a_job_keeps_its_id() {
    let latch = Arc::<Latch>::default();
    let front = coordinator(&[&latch.backend().serve("a").await], "");
    let (client, mut upload) =
        (client(&front.address).await, bucketworks_client::Upload::default());
    (upload.name, upload.replace) = (Some("key".to_owned()), true);
    let store = async |first: usize| {
        let points = bucketworks_client::Points::from_bytes(
            BN254,
            bucketworks_client::PointEncoding::Raw,
            known(BN254).points(first..200),
        );
        client.add_bases(&points.unwrap(), &upload).await.unwrap().id
    };
    let ids = futures::future::join_all([0; 4].map(&store)).await;
    assert!(ids.iter().all(|id| *id == ids[0]) && client.list_bases().await.unwrap().len() == 1);

    let canary = Canary { id: "key".to_owned(), ..Canary::small(client.clone()).await };
    let job = canary.spawn(Split::Auto);
    wait_until("it computes", || latch.entered.load(SeqCst) == 1);
    store(1).await;
    assert!(client.remove_bases(&ids[0]).await.unwrap().points_removed);
    latch.open.store(true, SeqCst);
    job.await.unwrap().unwrap();
    assert_eq!(canary.run(Split::Auto).await.err(), Some(Reason::PastTheEnd));
}
