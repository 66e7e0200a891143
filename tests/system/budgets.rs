//! A coordinator's memory: what it is held for, how long it is waited for, and its peak.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use bucketworks_client::{
    Client, PointEncoding::GnarkCompressed, Points, Priority, Reason, Upload,
};
use bucketworks_curves::PointCodec;
use bucketworks_proto::{
    Failure,
    v1::{
        self, Priority as Sent, compute_request::Part, msm::Source,
        msm_service_client::MsmServiceClient,
    },
};
use futures::{
    FutureExt, StreamExt,
    future::{join_all, try_join_all},
    stream,
};

use crate::{
    canary::{attempts, client, coordinator, drained},
    harness::{BN254, Server, Shell, wait_until},
    stub::{StubState, one_shot_zeros, repeated_points, submit, zeros},
};

const MIB: u64 = 1 << 20;
/// The points in a MiB.
const CHUNK: usize = 1 << 14;

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_declares_all_the_memory_and_trickles_holds_what_it_sent_until_it_is_cut_off()
{
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "");
    let (count, raw) = (1 << 24, v1::PointEncoding::Raw.into());
    let source = Some(Source::OneShotBases(0));
    let encoding = v1::ScalarEncoding::Le.into();
    let header = v1::ComputeHeader {
        msms: vec![v1::Msm { source, output_encoding: raw, ..Default::default() }],
        vectors: vec![v1::ScalarVector { encoding, count, ..Default::default() }],
        one_shot_bases: vec![v1::Points {
            group: BN254.to_string(),
            encoding: raw,
            count,
            trusted: true,
        }],
        ..Default::default()
    };
    let start = [Part::Header(header), Part::Points(vec![0; 2 * MIB as usize].into())];
    let trickle = stream::repeat(()).then(|()| async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Part::Points(vec![0].into())
    });
    let parts = stream::iter(start).chain(trickle).map(v1::ComputeRequest::from).boxed();
    let mut service = MsmServiceClient::new(front.channel());
    let slow = tokio::spawn(async move {
        service.compute(parts).boxed().await.map(drop).map_err(Failure::from)
    });
    let held = || front.metric("buffered_bytes", &[]) as u64;
    wait_until("its two chunks are validated", || {
        front.metric("task_attempts_total", &["\"ok\""]) == 2.0 && held() == 2 * MIB
    });

    client(&front.address).await.compute(one_shot_zeros(4 * CHUNK)).await.unwrap();
    assert!(!slow.is_finished());
    let failure = slow.await.unwrap().unwrap_err();
    assert_eq!(failure.reason, Reason::Stalled);
    assert!(failure.message.contains("less than 32768 bytes a second"), "{failure}");
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_for_memory_ends_and_a_small_job_does_not_wait() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "--one-shot-memory 2MiB --max-wait 0.2");
    let (client, mut large) = (client(&front.address).await, one_shot_zeros(2 * CHUNK));
    worker.hold(&[Sent::Low]);
    let holder = submit(&client, large.clone().priority(Priority::Low));
    worker.wait_for_held(2);
    let waiter = submit(&client, large.priority(Priority::Normal));
    assert_eq!(waiter.await.unwrap(), Err(Reason::Overloaded));
    front.wait_for_log("one shot memory stayed full");
    client.compute(one_shot_zeros(200)).await.unwrap();
    worker.release_all();
    holder.await.unwrap().unwrap();
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_that_each_need_all_the_memory_take_turns() {
    let worker = StubState::serve("a").await;
    worker.cold.store(true, SeqCst);
    let flags = "--one-shot-memory 3MiB --chunk-memory 1MiB --scalar-memory 1MiB --max-wait 600";
    let front = coordinator(&[&worker.address], flags);
    let (client, job) = (client(&front.address).await, one_shot_zeros(3 * CHUNK));
    let jobs: Vec<_> = (0..8).map(|_| submit(&client, &job)).collect();
    let id = client.add_bases(&repeated_points(0, 3 * CHUNK), &Upload::default()).await.unwrap().id;
    client.compute(zeros(id, 3 * CHUNK)).await.unwrap();
    assert_eq!(try_join_all(jobs).await.unwrap(), [Ok(()); 8]);
    assert_eq!(attempts(&front, "overloaded"), 0.0, "a wait ended only by its timeout");
    drained(&front);
}

/// The validation has all the memory that it can get, and the tasks have the calls that it waits for.
#[tokio::test(flavor = "multi_thread")]
async fn cold_tasks_get_their_chunks_while_a_validation_waits_behind_them() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "--chunk-memory 1MiB");
    let client = client(&front.address).await;
    let id = client.add_bases(&repeated_points(0, CHUNK), &Upload::default()).await.unwrap().id;
    worker.hold(&[Sent::Normal]);
    let mut jobs: Vec<_> = (0..4).map(|_| submit(&client, &zeros(&id, CHUNK))).collect();
    worker.wait_for_held(2);
    let count = |name, label| front.metric(&format!("{name}_duration_seconds_count"), &[label]);
    wait_until("two more are queued", || count("job_phase", "receive") == 4.0);
    let before = count("wait", "chunk_memory");
    jobs.push(submit(&client, &one_shot_zeros(CHUNK)));
    wait_until("the validation has its memory", || count("wait", "chunk_memory") > before);

    worker.cold.store(true, SeqCst);
    worker.release_all();
    assert_eq!(try_join_all(jobs).await.unwrap(), [Ok(()); 5]);
    assert_eq!(attempts(&front, "overloaded"), 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn small_one_shot_bases_do_not_wait_for_the_memory_of_chunks() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "--chunk-memory 1MiB --max-wait 0.2");
    let client = client(&front.address).await;
    worker.hold(&[Sent::Low]);
    let _holder = submit(&client, one_shot_zeros(CHUNK).priority(Priority::Low));
    worker.wait_for_held(1);
    for (count, outcome) in [(CHUNK / 4, Ok(())), (CHUNK / 4 + 1, Err(Reason::Overloaded))] {
        assert_eq!(submit(&client, &one_shot_zeros(count)).await.unwrap(), outcome);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn compressed_points_are_registered_again_when_there_is_no_memory_to_look_for_them() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "--chunk-memory 1MiB --max-wait 0.2");
    // This client would retry.
    let (patient, raw) =
        (Client::connect(&front.address).await.unwrap(), repeated_points(0, CHUNK + 1));
    let id = patient.add_bases(&raw, &Upload::default()).await.unwrap().id;
    worker.hold(&[Sent::Normal]);
    let _holder = submit(&patient, &one_shot_zeros(CHUNK));
    worker.wait_for_held(1);

    let waits = || front.metric("wait_duration_seconds_count", &["chunk_memory", "upload"]);
    let (before, codec) = (waits(), PointCodec::new(BN254, GnarkCompressed).unwrap());
    let compressed = codec.encode(&raw.read(0..raw.count()).unwrap());
    let points = Points::from_bytes(BN254, GnarkCompressed, compressed).unwrap();
    let registered = patient.register_points(&points, Default::default()).await.unwrap();
    assert_eq!((registered.id(), waits()), (Some(&*id), before + 1.0));

    // An add also reads the stored chunks, and must not pass for having checked them.
    let refusal = client(&front.address).await.add_bases(&raw, &Upload::default()).await;
    assert!(refusal.unwrap_err().to_string().contains("chunk memory stayed full"));
}

#[tokio::test(flavor = "multi_thread")]
async fn validation_stops_on_the_worker_when_its_client_leaves() {
    let worker = StubState::serve("a").await;
    let front = coordinator(&[&worker.address], "");
    let client = client(&front.address).await;
    worker.hold(&[Sent::Normal, Sent::Unspecified]);
    let job = submit(&client, &one_shot_zeros(8 * CHUNK));
    let upload = tokio::spawn(async move {
        client.add_bases(&repeated_points(0, 8 * CHUNK), &Upload::default()).await
    });
    worker.wait_for_held(4);
    job.abort();
    worker.wait_for_held(2);
    upload.abort();
    worker.wait_for_held(0);
    drained(&front);
    assert_eq!(front.metric("jobs_total", &["cancelled"]), 1.0);
}

/// The manual's bound: the three budgets, and so much for each job and for the process.
#[tokio::test(flavor = "multi_thread")]
async fn the_peak_under_jobs_and_uploads_is_within_the_flags_and_the_stated_overhead() {
    const JOB_OVERHEAD: u64 = 12 * MIB;
    const PROCESS_OVERHEAD: u64 = 64 * MIB;
    let (worker, shell, count) = (StubState::serve("a").await, Shell::new(), 32 * CHUNK);
    worker.cold.store(true, SeqCst);
    let flags = format!(
        "coordinator --worker {} --store file://{} --hedge-after 600 --max-wait 600 --max-jobs 18 \
         --scalar-memory 16MiB --one-shot-memory 32MiB --chunk-memory 16MiB",
        worker.address,
        shell.path("store").display()
    );
    // The allocator keeps memory for each thread, and there would be one for each core.
    let front = Server::start_with(&flags, &[("TOKIO_WORKER_THREADS", "2")]);
    wait_until("the worker has joined", || front.metric("workers", &[]) == 1.0);
    let (idle, bound) = (front.memory("VmRSS"), 64 * MIB + 18 * JOB_OVERHEAD + PROCESS_OVERHEAD);
    // The limit also counts what is mapped and never touched, such as 2 MiB for each thread's stack.
    front.limit_memory(front.memory("VmData") + bound + 64 * MIB);
    let client = client(&front.address).await;
    let add =
        async |which| client.add_bases(&repeated_points(which, count), &Upload::default()).await;
    let (mut stored, one_shot) = (zeros(add(0).await.unwrap().id, count), one_shot_zeros(count));
    stored.priority(Priority::Low);

    // Together they send 576 MiB, and nothing ends until all of them have had time to pile up.
    worker.hold(&[Sent::Normal, Sent::Low, Sent::Unspecified]);
    let jobs: Vec<_> =
        [&stored, &one_shot].repeat(6).into_iter().map(|job| submit(&client, job)).collect();
    let release = tokio::task::spawn_blocking({
        let worker = worker.clone();
        move || {
            wait_until("every kind has reached the worker", || worker.holding.load(SeqCst) >= 4);
            worker.wait_for_checks(2);
            worker.release_all();
        }
    });
    assert!(join_all((1..=6).map(&add)).await.iter().all(Result::is_ok));
    assert_eq!(try_join_all(jobs).await.unwrap(), [Ok(()); 12]);
    release.await.unwrap();
    let peak = front.memory("VmHWM");
    eprintln!("idle {} MiB, peak {} MiB", idle / MIB, peak / MIB);
    assert!(peak <= bound, "{} MiB", peak / MIB);
    drained(&front);
}
