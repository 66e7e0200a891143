//! Seeded faults and mutated input, for a fixed number of rounds or for as long as a variable says.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bucketworks_client::{
    Check, Client, ConnectOptions, Error, Job, Msm, PointEncoding, Points, Priority,
    ScalarEncoding, Scalars, Split, Upload,
};
use bucketworks_curves::reference;
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, bases_service_client::BasesServiceClient, msm_service_client::MsmServiceClient},
    worker::v1::{self as internal, worker_service_client::WorkerServiceClient},
};
use bucketworks_store::Store;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use crate::{
    canary::{Canary, client, coordinator, drained, worker},
    harness::{BN254, Server, Shell, known, wait_until},
    redis::Redis,
};

/// Is true for the first `rounds` calls, and then until the time in `BUCKETWORKS_SOAK_SECONDS` has
/// passed. Without that variable, a seeded test thus does the same on a slow machine as on a fast one.
pub(crate) fn lasting(rounds: usize) -> impl FnMut() -> bool {
    let seconds = std::env::var("BUCKETWORKS_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let mut rounds = 0..rounds;
    move || rounds.next().is_some() || Instant::now() < end
}

/// Brings in one of some sets, by a lease or under a name that it then removes, and checks a sum on it.
async fn upload_and_use(client: &Client, round: usize) -> Result<(), Error> {
    let (first, scalars) = (round % 97, reference::uniform_scalars(BN254, round as u64, 100));
    let raw = known(BN254).points(first..first + 100);
    let (points, mut upload) =
        (Points::from_bytes(BN254, PointEncoding::Raw, raw)?, Upload::default());
    (upload.name, upload.replace) = (Some("passing".to_owned()), true);
    let named = round.is_multiple_of(2);
    let bases = match named {
        true => client.add_bases(&points, &upload).await?.id.into(),
        false => client.lease_points(&points, Check::Subgroup).await?,
    };
    let (mut job, expected) = (Job::default(), known(BN254).msm(first, &scalars));
    let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, scalars)?);
    job.msm(Msm::new(vector, bases));
    assert_eq!(client.compute(job).await?[0].point, expected, "a wrong point");
    if named {
        client.remove_bases("passing").await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn faults_give_no_wrong_point_and_leak_nothing() {
    let (mut redis, shell) = (Redis::start(""), Shell::new());
    let flags = format!("worker --threads 1 --redis {} --name", redis.url());
    let mut workers = [0, 1, 2].map(|index| Server::start(&format!("{flags} {index}")));
    let addresses = workers.each_ref().map(|worker| worker.address.clone());
    let store = format!(
        "--hedge-after 0.3 --audit-rate 1 --lease-time 2 --store file://{}",
        shell.path("store").display()
    );
    let front = |listen: &str| {
        coordinator(&addresses.each_ref().map(String::as_str), &format!("{store} {listen}"))
    };
    let (lasting_front, mut doomed) = (front(""), front(""));
    let addresses_of_fronts = format!("{},{}", doomed.address, lasting_front.address);
    let connect = async |priority| {
        let mut options = ConnectOptions::default();
        options.priority = priority;
        Client::connect_with(&addresses_of_fronts, &options).await.unwrap()
    };
    let client = connect(Priority::Low).await;
    let canaries = [
        Canary::small(connect(Priority::High).await).await,
        Canary::wide(crate::canary::client(&lasting_front.address).await, 3).await,
        Canary::small(client.clone()).await,
    ];

    let (running, ended) = (Arc::new(AtomicBool::new(true)), Arc::<AtomicUsize>::default());
    let callers = (0..4).map(|caller| {
        let (canary, running, ended) =
            (canaries[[0, 1, 2, 1][caller]].clone(), running.clone(), ended.clone());
        tokio::spawn(async move {
            let mut counts = [0, 0];
            for split in [Split::Auto, Split::Points, Split::Windows]
                .into_iter()
                .cycle()
                .take_while(|_| running.load(SeqCst))
            {
                counts[usize::from(canary.run(split).await.is_err())] += 1;
                ended.fetch_add(1, SeqCst);
            }
            counts
        })
    });
    let uploader = tokio::spawn({
        let running = running.clone();
        async move {
            let mut counts = [0, 0];
            for round in (0..).take_while(|_| running.load(SeqCst)) {
                let result = upload_and_use(&client, round).await;
                assert!(matches!(result, Ok(()) | Err(Error::Failed(_))), "{result:?}");
                counts[usize::from(result.is_err())] += 1;
            }
            counts
        }
    });
    let (callers, mut random, mut going) =
        (callers.collect::<Vec<_>>(), StdRng::seed_from_u64(1), lasting(12));
    let mut samples = Vec::new();
    while going() {
        // Worker 0 is frozen at times but never killed, so that its memory can be watched.
        let (victim, pause) =
            (random.random_range(1..3), Duration::from_millis(random.random_range(50..700)));
        match random.random_range(0..7) {
            fault @ (0 | 1) => {
                if fault == 0 {
                    workers[victim].kill()
                } else {
                    assert!(workers[victim].terminate().success())
                }
                workers[victim] =
                    Server::start(&format!("{flags} {victim} --listen {}", addresses[victim]));
            }
            2 => {
                workers[victim - 1].signal(Signal::STOP);
                tokio::time::sleep(pause).await;
                workers[victim - 1].signal(Signal::CONT);
            }
            3 => redis.restart(),
            4 => redis.run("FLUSHALL"),
            5 => {
                doomed.kill();
                doomed = front(&format!("--listen {}", doomed.address));
            }
            _ => drop(tokio::time::timeout(pause / 20, canaries[1].run(Split::Windows)).await),
        }
        // Otherwise the share of failed jobs would depend on the speed of the machine.
        let enough = ended.load(SeqCst) + 20;
        tokio::time::sleep(pause).await;
        wait_until("jobs have run since the fault", || ended.load(SeqCst) >= enough);
        samples.push(
            [&lasting_front, &workers[0]]
                .map(|server| (server.memory("VmRSS") >> 20, server.descriptors())),
        );
    }
    running.store(false, SeqCst);
    let counts: Vec<_> = futures::future::try_join_all(callers).await.unwrap();
    let [right, failed] = [0, 1].map(|kind| counts.iter().map(|counts| counts[kind]).sum::<u32>());
    let [uploads, failed_uploads]: [u32; 2] = uploader.await.unwrap();
    println!("{uploads} uploads with a right sum, {failed_uploads} typed errors");
    assert!(uploads > failed_uploads);
    let (early, late) = (samples[samples.len() / 2], samples[samples.len() - 1]);
    println!(
        "{} faults, {right} right, {failed} typed errors; MiB and descriptors halfway {early:?}, at the end {late:?}",
        samples.len()
    );
    assert!(right > 20 * failed, "{right} right, {failed} failed");
    assert!(
        early
            .iter()
            .zip(late)
            .all(|(early, late)| late.0 <= early.0 + 64 && late.1 <= early.1 + 16),
        "{early:?} {late:?}"
    );
    drained(&lasting_front);
    assert_eq!(lasting_front.metric("workers_ejected_total", &[]), 0.0);
}

/// Changes, inserts, removes or repeats a few bytes, with a liking for the extremes.
pub(crate) fn mutate(mut bytes: Vec<u8>, random: &mut StdRng) -> Vec<u8> {
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        let end = bytes.len().min(at + random.random_range(0..3));
        let new = match random.random_range(0..5) {
            0 => Vec::new(),
            1 => [&[0xff; 9][..random.random_range(0..10)], &[1]].concat(),
            2 => bytes[at..end].repeat(2),
            3 => vec![random.random_range(0..8); end - at],
            _ => vec![random.random(); end - at],
        };
        bytes.splice(at..end, new);
    }
    bytes
}

/// A stream with one message mutated, so that it still decodes.
fn mutant<M: Message + Default + Clone>(
    messages: &[M],
    random: &mut StdRng,
) -> tokio_stream::Iter<std::vec::IntoIter<M>> {
    let (mut messages, index) =
        (messages.to_vec(), random.random_range(0..=messages.len()) % messages.len());
    let bytes = messages[index].encode_to_vec();
    messages[index] = std::iter::repeat_with(|| M::decode(&mutate(bytes.clone(), random)[..]))
        .find_map(Result::ok)
        .unwrap();
    tokio_stream::iter(messages)
}

#[tokio::test(flavor = "multi_thread")]
async fn mutated_requests_get_an_answer_or_a_typed_refusal() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "");
    let canary = Canary::small(client(&front.address).await).await;
    let (raw, scalars) = (
        bytes::Bytes::from(known(BN254).points(0..2)),
        bytes::Bytes::from(reference::uniform_scalars(BN254, 1, 2)),
    );
    let (digest, encoding) =
        (bucketworks_curves::Digest::of(&raw).0.to_vec(), v1::PointEncoding::Raw.into());
    let points = v1::Points { group: BN254.to_string(), encoding, count: 2, trusted: true };
    let msm = |source| v1::Msm {
        source: Some(source),
        output_encoding: encoding,
        length: Some(1),
        scalar_offset: 1,
        base_offset: 1,
        vector: 0,
    };
    let header = v1::ComputeHeader {
        msms: vec![
            msm(v1::msm::Source::Bases(canary.id.clone())),
            msm(v1::msm::Source::OneShotBases(0)),
        ],
        vectors: vec![v1::ScalarVector {
            encoding: v1::ScalarEncoding::Le.into(),
            count: 2,
            reduce: true,
            ..Default::default()
        }],
        one_shot_bases: vec![points.clone()],
        split: v1::Split::Windows.into(),
        priority: v1::Priority::High.into(),
        join_key: vec![7; v1::JOIN_KEY_BYTES].into(),
    };
    let job = {
        use v1::compute_request::Part::*;
        [Header(header), Points(raw.clone()), Scalars(scalars.clone())]
            .map(v1::ComputeRequest::from)
    };
    let header = v1::UploadHeader {
        lease: false,
        points: Some(points),
        name: "key".to_owned(),
        replace: true,
        chunk_digests: digest.clone().into(),
        skipped_chunks: vec![],
    };
    let upload = {
        use v1::upload_bases_request::Part::*;
        [Header(header), Points(raw.clone())].map(v1::UploadBasesRequest::from)
    };
    let spans =
        vec![internal::Span { chunk_digest: digest.into(), chunk_points: 2, offset: 1, length: 1 }];
    let header = internal::TaskHeader {
        group: BN254.to_string(),
        set: "set".into(),
        low_bit: 1,
        high_bit: 254,
        spans,
        tables: true,
        ..Default::default()
    };
    let task = {
        use internal::run_task_request::Part::*;
        [Header(header), Scalars(scalars.slice(..32)), Points(raw)]
            .map(internal::RunTaskRequest::from)
    };

    let (mut random, mut going, mut counts) = (StdRng::seed_from_u64(2), lasting(100), [0, 0]);
    let (channel, mut tasks) = (front.channel(), WorkerServiceClient::new(a.channel()));
    while going() {
        let results = [
            MsmServiceClient::new(channel.clone()).compute(mutant(&job, &mut random)).await.err(),
            BasesServiceClient::new(channel.clone())
                .upload_bases(mutant(&upload, &mut random))
                .await
                .err(),
        ];
        for refusal in results.map(|status| status.map(Failure::from)) {
            counts[usize::from(refusal.is_some())] += 1;
            assert!(
                refusal.as_ref().is_none_or(|failure| !matches!(
                    failure.reason,
                    Reason::Internal | Reason::Unavailable
                )),
                "{refusal:?}"
            );
        }
        if let Ok(replies) = tasks.run_task(mutant(&task, &mut random)).await {
            replies.into_inner().into_stream().count().await;
        }
    }
    println!("{counts:?} mutated requests were accepted and refused");
    assert!(counts[0] > 0 && counts[1] > 0);
    assert!(!(a.log() + &front.log()).contains("panicked"));
    canary.run(Split::Auto).await.unwrap();
    drained(&front);
    wait_until("the worker is idle", || a.metric("worker_active_tasks", &[]) == 0.0);
}

/// Half of the mutants are sealed again, so that they get past the checksum to the readers.
#[tokio::test(flavor = "multi_thread")]
async fn mutated_stored_objects_give_the_right_point_or_an_error() {
    let (shell, a) = (Shell::new(), Server::start("worker --base-memory 0 --table-memory 0"));
    let url = format!("file://{}", shell.path("store").display());
    let (front, store) =
        (coordinator(&[&a.address], &format!("--store {url}")), Store::open(&url).unwrap());
    shell.write("points", known(BN254).points(0..200));
    shell.ok(&format!(
        "bases add points --format raw --group bn254-g1 --name key --server {}",
        front.address
    ));
    let canary =
        Canary { id: "key".to_owned(), ..Canary::small(client(&front.address).await).await };
    let mut objects = Vec::new();
    for folder in ["names", "sets", "chunks"] {
        let key = store.list(folder).await.unwrap().remove(0).key;
        objects.push((store.get(&key).await.unwrap().unwrap(), key));
    }

    let (mut random, mut going, mut counts) = (StdRng::seed_from_u64(3), lasting(90), [0, 0]);
    for (content, key) in objects.iter().cycle().take_while(|_| going()) {
        if random.random() {
            store.put(key, mutate(content.to_vec(), &mut random).into()).await.unwrap();
        } else {
            let file = format!("store/{key}");
            shell.write(&file, mutate(std::fs::read(shell.path(&file)).unwrap(), &mut random));
        }
        counts[usize::from(canary.run(Split::Auto).await.is_err())] += 1;
        canary.client.list_bases().await.ok();
        store.put(key, content.clone()).await.unwrap();
    }
    println!("{counts:?} mutated objects were harmless and refused");
    assert!(counts[1] > 0 && !(a.log() + &front.log()).contains("panicked"));
    canary.run(Split::Auto).await.unwrap();
}
