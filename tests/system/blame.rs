//! Faults that a coordinator must notice, and must lay on the party whose they are.

use std::{
    process::Command,
    sync::atomic::Ordering::SeqCst,
    time::{Duration, Instant},
};

use bucketworks_client::{Reason, Split, Upload};
use bucketworks_proto::{
    Failure,
    v1::{self, Warmth},
};
use bytes::Bytes;
use rustix::process::Signal;
use tonic::{Code, codegen::http::uri::PathAndQuery};

use crate::{
    canary::{attempts, client, coordinator, drained, points},
    harness::{Server, Shell, wait_until},
    places::recognise,
    redis::Redis,
    stub::{StubState, reason, repeated_points, submit, zeros},
};

#[tokio::test(flavor = "multi_thread")]
async fn preparing_fails_if_a_worker_restarts_meanwhile() {
    // A worker may also be back in time for some of its chunks, and then it has points.
    for points in [0, 5] {
        let worker = StubState::serve("a").await;
        let front = coordinator(&[&worker.address], "");
        let client = client(&front.address).await;
        let id = client.add_bases(&repeated_points(0, 9), &Upload::default()).await.unwrap().id;
        *worker.warmth.lock().unwrap() = Warmth { points: 9, busy: true, ..Default::default() };
        let prepare = tokio::spawn(async move { client.prepare_bases(&id).await });
        wait_until("it is asked how far it is", || worker.warmth_calls.load(SeqCst) > 0);
        worker.about.lock().unwrap().instance = "another".to_owned();
        *worker.warmth.lock().unwrap() = Warmth { points, ..Default::default() };
        assert_eq!(prepare.await.unwrap().map_err(reason), Err(Reason::Unavailable));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_address_changes_nothing_for_a_worker_whose_speed_is_read_anew() {
    let (worker, start) = (StubState::serve("a").await, Instant::now());
    // Nothing can listen on port 0.
    let front = Server::start(&format!("coordinator --worker {},127.0.0.1:0", worker.address));
    front.wait_for_log("worker joined");
    worker.about.lock().unwrap().speed = 7.0;
    worker.wait_for_checks(2);
    let checks = worker.describes.load(SeqCst) as u64;
    assert!(
        checks <= 1 + start.elapsed().as_secs() / 2,
        "{checks} checks in {:?}",
        start.elapsed()
    );
    assert_eq!(client(&front.address).await.status().await.unwrap().workers[0].speed, 7.0);
    assert_eq!(front.log().matches("no usable worker").count(), 1);
}

/// They state the same speed, so only the times that they report tell them apart.
#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_thirty_times_as_slow_delays_only_the_first_job() {
    let [fast, slow] = [StubState::serve("fast").await, StubState::serve("slow").await];
    *fast.pace.lock().unwrap() = Some(1e-4);
    *slow.pace.lock().unwrap() = Some(30e-4);
    let front = coordinator(&[&fast.address, &slow.address], "");
    let (client, count) = (client(&front.address).await, 1 << 16);
    let id = client.add_bases(&repeated_points(0, count), &Upload::default()).await.unwrap().id;
    let mut job = zeros(id, count);
    job.split(Split::Points);
    // As a multiple of the time that the fast worker would take alone.
    let time = async || {
        let sums = client.compute(job.clone()).await.unwrap();
        30.0 * points(&sums[0], "slow") as f64 / count as f64
    };
    assert_eq!(time().await, 15.0);
    let second = time().await;
    assert!(second <= 1.1, "{second}");
}

#[tokio::test(flavor = "multi_thread")]
async fn invalid_protobuf_is_the_callers_fault() {
    /// A `ComputeRequest`, but with any bytes where the header should be.
    #[derive(Clone, PartialEq, prost::Message)]
    struct LooseRequest {
        #[prost(bytes = "bytes", tag = 1)]
        header: Bytes,
    }
    let front = coordinator(&[&StubState::serve("a").await.address], "");
    let id =
        client(&front.address).await.add_bases(&repeated_points(0, 1), &Upload::default()).await;
    let header = prost::Message::encode_to_vec(&crate::api::header(&id.unwrap().id, 1));
    let [sound, broken] = [header, vec![0xff]].map(|bytes| LooseRequest { header: bytes.into() });
    for messages in [vec![broken.clone()], vec![sound, broken]] {
        let mut grpc = tonic::client::Grpc::new(front.channel());
        grpc.ready().await.unwrap();
        let path = PathAndQuery::from_static("/bucketworks.v1.MsmService/Compute");
        let codec = tonic_prost::ProstCodec::<_, v1::ComputeResponse>::default();
        let request = tonic::Request::new(futures::stream::iter(messages));
        let status = grpc.client_streaming(request, path, codec).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
        assert_eq!(Failure::from(status).reason, Reason::InvalidRequest);
    }
    let jobs = |outcome| front.metric("jobs_total", &[outcome]);
    assert_eq!([jobs("refused"), jobs("failed")], [1.0, 0.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_by_name_does_not_wait_for_a_frozen_store_to_time_out() {
    let (worker, redis) = (StubState::serve("a").await, Redis::start(""));
    let front = coordinator(&[&worker.address], &format!("--store {}", redis.url()));
    let (client, mut upload) = (client(&front.address).await, Upload::default());
    upload.name = Some("key".to_owned());
    client.add_bases(&repeated_points(0, 1), &upload).await.unwrap();
    redis.signal(Signal::STOP);
    for _ in 0..9 {
        // Had it waited for Redis's own timeout, the message would be that of Redis.
        let error = client.compute(zeros("key", 1)).await.unwrap_err();
        assert!(error.to_string().starts_with("the store does not answer (job "), "{error}");
        assert_eq!(reason(error), Reason::StoreUnavailable);
    }
    redis.signal(Signal::CONT);
    while client.compute(zeros("key", 1)).await.is_err() {
        assert!(front.metric("jobs_total", &["failed"]) < 300.0, "it does not recover");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_hangs_on_a_chunk_is_blamed_and_not_the_client_or_the_worker() {
    let (worker, shell) = (StubState::serve("a").await, Shell::new());
    let store = shell.path("store");
    let front = coordinator(&[&worker.address], &format!("--store file://{}", store.display()));
    let client = client(&front.address).await;
    let id = client.add_bases(&repeated_points(0, 1), &Upload::default()).await.unwrap().id;
    // Opening a pipe waits for a writer.
    let chunk = store.join(format!("chunks/{id}/0.subgroup"));
    std::fs::remove_file(&chunk).unwrap();
    assert!(Command::new("mkfifo").arg(chunk).status().unwrap().success());
    worker.cold.store(true, SeqCst);
    let job = submit(&client, &zeros(id, 1));
    assert_eq!(recognise(&front).await, Err(Reason::StoreUnavailable));
    assert_eq!(job.await.unwrap(), Err(Reason::StoreUnavailable));
    drained(&front);
    assert_eq!(attempts(&front, "failed"), 1.0);
    assert!(!front.log().contains("a call failed"));
}
