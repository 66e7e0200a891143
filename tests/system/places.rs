//! A coordinator's places, and its turns at a worker: who takes one, and who must give one up.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use bucketworks_client::{
    Check, Group, Job, Msm, PointEncoding, Points, Priority, Reason, ScalarEncoding, Scalars,
};
use bucketworks_curves::CHUNK_POINTS;
use bucketworks_proto::{
    Failure,
    v1::{self, bases_service_client::BasesServiceClient, upload_bases_request::Part},
    worker::v1::PROTOCOL,
};
use bucketworks_worker::Config;
use futures::{FutureExt, StreamExt, future::try_join_all, stream};
use rustix::process::Signal;
use tokio::task::JoinHandle;

use crate::{
    canary::{attempts, client, coordinator},
    doubles::{FakeBackend, FakeWorker},
    harness::{BN254, Server, wait_until},
    redis::Redis,
    stub::{StubState, one_shot_zeros, submit, zeros},
};

/// Announces `count` points at infinity, in the background. Without `send`, they never come.
fn upload(front: &Server, count: usize, send: bool) -> JoinHandle<Result<(), Reason>> {
    let points = Some(v1::Points::new(BN254, PointEncoding::Raw, count as u64, Check::Curve));
    let header = stream::iter([Part::Header(v1::UploadHeader { points, ..Default::default() })]);
    let chunk = Part::Points(vec![0; 64 * CHUNK_POINTS].into());
    let data = match send {
        true => stream::repeat(chunk).take(count / CHUNK_POINTS).boxed(),
        false => stream::pending().boxed(),
    };
    let parts = header.chain(data).map(v1::UploadBasesRequest::from).boxed();
    let mut service = BasesServiceClient::new(front.channel());
    tokio::spawn(async move {
        let answer = service.upload_bases(parts).boxed().await;
        answer.map(drop).map_err(|status| Failure::from(status).reason)
    })
}

/// Asks for the set of one point that has a digest of all zeros.
pub(crate) async fn recognise(front: &Server) -> Result<(), Reason> {
    let request = v1::RecogniseBasesRequest {
        points: Some(v1::Points::new(BN254, PointEncoding::GnarkCompressed, 1, Check::Curve)),
        encoded_digests: vec![0; 32].into(),
        ..Default::default()
    };
    let answer = BasesServiceClient::new(front.channel()).recognise_bases(request).await;
    answer.map(drop).map_err(|status| Failure::from(status).reason)
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_bad_header_nor_a_search_for_points_displaces_a_job() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "--max-jobs 2");
    let client = client(&front.address).await;
    recognise(&front).await.unwrap();
    worker.hold(&[v1::Priority::Low]);
    let low = [(); 2].map(|()| submit(&client, one_shot_zeros(1).priority(Priority::Low)));
    worker.wait_for_held(2);

    assert_eq!(submit(&client, &zeros("typo", 1)).await.unwrap(), Err(Reason::UnknownBases));
    assert_eq!(upload(&front, 0, true).await.unwrap(), Err(Reason::InvalidRequest));
    assert_eq!(recognise(&front).await, Err(Reason::Overloaded));
    worker.release_all();
    assert_eq!(try_join_all(low).await.unwrap(), [Ok(()); 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_displaced_upload_stops_even_if_its_next_chunk_is_always_ready() {
    let (worker, redis) = (StubState::serve("a").await, Redis::start(""));
    let front = coordinator(&[&worker.address], &format!("--max-jobs 2 --store {}", redis.url()));
    let client = client(&front.address).await;
    let _oldest = upload(&front, 1, false);
    wait_until("it has a place", || front.metric("active_jobs", &[]) == 1.0);
    redis.signal(Signal::STOP);
    let youngest = upload(&front, 2 * CHUNK_POINTS, true);
    wait_until("both its chunks are validated", || attempts(&front, "ok") == 2.0);

    client.compute(one_shot_zeros(1)).await.unwrap();
    redis.signal(Signal::CONT);
    assert_eq!(youngest.await.unwrap(), Err(Reason::Overloaded));
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_that_wait_for_their_kernels_leave_the_turns_to_other_groups() {
    let compiled = Arc::new(AtomicBool::new(false));
    // It is so slow on paper that every task is large.
    let mut config =
        Config { speed: 1e-5, ..Config::new("card", Arc::new(FakeBackend::unmeasured())) };
    let done = compiled.clone();
    config.compile = Some(Arc::new(move |group, _| {
        wait_until("the test lets it end", || group == BN254 || done.load(SeqCst));
    }));
    let front = coordinator(&[&FakeWorker::serve(config, PROTOCOL, 0).await], "");
    let (client, group, mut job) = (client(&front.address).await, Group::Pallas, Job::default());
    let points = Points::from_bytes(group, PointEncoding::Raw, group.generator()).unwrap();
    let id = client.add_bases(&points, &Default::default()).await.unwrap().id;
    let vector = job.vector(Scalars::new(group, ScalarEncoding::Le, vec![1; 32]).unwrap());
    job.msm(Msm::new(vector, id));
    let waiting = [(); 3].map(|()| submit(&client, &job));
    let received = || front.metric("job_phase_duration_seconds_count", &["receive"]);
    wait_until("their tasks have started", || received() == 3.0);

    client.compute(one_shot_zeros(1)).await.unwrap();
    assert!(!waiting.iter().any(JoinHandle::is_finished));
    compiled.store(true, SeqCst);
    assert_eq!(try_join_all(waiting).await.unwrap(), [Ok(()); 3]);
}
