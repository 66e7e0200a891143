//! Too much work, work of mixed sizes, and clients that stall or leave.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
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
    doubles::{Disguise, Gate, Twisted},
    harness::{BN254, Server, Shell, known, wait_until},
    probe::{Probe, client, coordinator, drained, worker},
};

const PIECE: usize = 1 << 20;

/// Sends a probe's header, and leaves the scalars to the caller.
async fn open(
    front: &Server,
    probe: &Probe,
) -> (mpsc::Sender<v1::ComputeRequest>, JoinHandle<Result<Vec<u8>, Reason>>) {
    let (count, raw) = (probe.scalars.len() as u64 / 32, v1::PointEncoding::Raw.into());
    let header = v1::ComputeHeader {
        msms: vec![v1::Msm {
            source: Some(Source::Bases(probe.id.clone())),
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

/// The large job takes minutes in this build, so it is still running at every step.
#[tokio::test(flavor = "multi_thread")]
async fn small_jobs_and_health_checks_pass_a_large_job_until_its_deadline_stops_it() {
    let (busy, group, count) = (worker("busy"), Group::Mnt6_753G2, 1 << 14);
    let front = coordinator(&[&busy.address], "");
    let probe = Probe::small(client(&front.address).await).await;
    let points = bucketworks_client::Points::from_bytes(
        group,
        bucketworks_client::PointEncoding::Raw,
        known(group).points(0..64).repeat(count / 64),
    );
    let mut upload = bucketworks_client::Upload::default();
    upload.check = bucketworks_client::Check::Curve;
    let id = probe.client.add_bases(&points.unwrap(), &upload).await.unwrap().id;

    let mut options = ConnectOptions::default();
    options.timeout = Some(Duration::from_secs(6));
    let (hurried, mut job) =
        (Client::connect_with(&front.address, &options).await.unwrap(), Job::default());
    let vector =
        job.vector(Scalars::new(group, Le, reference::uniform_scalars(group, 1, count)).unwrap());
    (0..6).for_each(|_| _ = job.msm(Msm::new(vector, &id)));
    let large = tokio::spawn(async move { hurried.compute(job).await });
    wait_until("one task computes and one waits", || {
        busy.metric("worker_active_tasks", &[]) == 2.0
    });
    for _ in 0..5 {
        probe.run(Split::Auto).await.unwrap();
        HealthClient::new(busy.channel()).check(HealthCheckRequest::default()).await.unwrap();
    }
    assert!(!large.is_finished());

    let late = large.await.unwrap();
    assert!(
        matches!(late, Err(Error::Failed(failure)) if failure.reason == Reason::DeadlineExceeded)
    );
    wait_until("the kernel has stopped", || busy.metric("worker_active_tasks", &[]) == 0.0);
    assert_eq!(
        [busy.metric("worker_tasks_total", &["cancelled"]), front.metric("workers", &[])],
        [1.0; 2]
    );
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_client_times_out_and_holds_nobody_up() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "--scalar-memory 1MiB");
    let probe = Probe::wide(client(&front.address).await, 6).await;
    let (sender, stalled) = open(&front, &probe).await;
    sender.send(Part::Scalars(probe.scalars.slice(..2 * PIECE)).into()).await.unwrap();
    wait_until("what it sent is computed while the rest is due", || {
        a.metric("worker_tasks_total", &[]) > 0.0
    });
    probe.run(Split::Auto).await.unwrap();
    assert!(!stalled.is_finished());
    assert_eq!(stalled.await.unwrap(), Err(Reason::Stalled));
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_half_sent_jobs_do_not_deadlock_a_budget_for_two() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "--scalar-memory 8MiB");
    let probe = Probe::wide(client(&front.address).await, 8).await;
    let jobs = futures::future::join_all((0..8).map(|_| open(&front, &probe))).await;
    for piece in probe.scalars.chunks(PIECE) {
        for (sender, _) in &jobs {
            sender.send(Part::Scalars(probe.scalars.slice_ref(piece)).into()).await.unwrap();
        }
    }
    for (sender, call) in jobs {
        drop(sender);
        assert_eq!(call.await.unwrap(), Ok(probe.expected.clone()));
    }
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_of_eight_times_the_budget_stays_near_it() {
    let front = coordinator(&[&Twisted::paced(10).serve("a").await], "--scalar-memory 64MiB");
    let probe = Probe::wide(client(&front.address).await, 4).await;
    let mut job = Job::default();
    for _ in 0..256 {
        let vector = job.vector(Scalars::new(BN254, Le, probe.scalars.clone()).unwrap());
        job.msm(Msm::new(vector, &probe.id));
    }
    assert!(probe.client.compute(job).await.unwrap().iter().all(|sum| sum.point == probe.expected));
    assert!(front.memory("VmHWM") < (64 + 100) << 20, "{} bytes", front.memory("VmHWM"));
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_survives_two_hundred_being_cancelled_beside_it() {
    let gate = Arc::<Gate>::default();
    let front = coordinator(&[&gate.backend().serve("a").await], "");
    let probe = Probe::small(client(&front.address).await).await;
    let live = probe.spawn(Split::Auto);
    wait_until("it computes", || gate.entered.load(SeqCst) == 1);
    let doomed: Vec<_> = (0..200).map(|_| probe.spawn(Split::Auto)).collect();
    wait_until("all are in", || front.metric("active_jobs", &[]) == 201.0);
    doomed.iter().for_each(JoinHandle::abort);
    wait_until("they have gone", || front.metric("active_jobs", &[]) == 1.0);
    gate.open.store(true, SeqCst);
    live.await.unwrap().unwrap();
    assert_eq!(gate.entered.load(SeqCst), 1);
    drained(&front);
}

/// The worker takes 100 ms a task whatever the machine, and holds eight of the twelve jobs let in.
#[tokio::test(flavor = "multi_thread")]
async fn overload_is_turned_away_with_a_hint_and_the_worker_stays_fed() {
    let config = bucketworks_worker::Config::new("a", Arc::new(Twisted::paced(100)));
    let address = Disguise::serve(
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

    let goodput = async |callers: usize| {
        let start = Instant::now();
        let calls = clients.iter().cycle().take(callers).map(async |client| {
            let mut done = 0.0;
            while start.elapsed() < Duration::from_secs(3) {
                match msm(client, &id, 0, &scalars, Split::Auto).await {
                    Ok(sum) => {
                        (done, ()) =
                            (done + 1.0, assert_eq!(sum.point, known(BN254).msm(0, &scalars)))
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
        });
        futures::future::join_all(calls).await.iter().sum::<f64>() / start.elapsed().as_secs_f64()
    };
    let (peak, overloaded) = (goodput(6).await, goodput(30).await);
    assert!(overloaded >= 0.8 * peak, "{overloaded} against {peak}");
    let total = |name, label| fronts.iter().map(|front| front.metric(name, &[label])).sum::<f64>();
    assert!(
        total("jobs_total", "overloaded") > 0.0 && total("task_attempts_total", "overloaded") > 0.0
    );
    fronts.iter().for_each(drained);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_agree_and_a_job_keeps_its_id() {
    let gate = Arc::<Gate>::default();
    let front = coordinator(&[&gate.backend().serve("a").await], "");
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

    let probe = Probe { id: "key".to_owned(), ..Probe::small(client.clone()).await };
    let job = probe.spawn(Split::Auto);
    wait_until("it computes", || gate.entered.load(SeqCst) == 1);
    store(1).await;
    assert!(client.remove_bases(&ids[0]).await.unwrap().points_removed);
    gate.open.store(true, SeqCst);
    job.await.unwrap().unwrap();
    assert_eq!(probe.run(Split::Auto).await.err(), Some(Reason::PastTheEnd));
}
