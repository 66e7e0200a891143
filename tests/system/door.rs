//! How one worker ranks, pauses, cuts and cancels its work. Most tests call it as a coordinator would.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bucketworks_backend::{Error, Pause};
use bucketworks_curves::{CHUNK_POINTS, Digest, Group, reference};
use bucketworks_proto::{
    Failure, Reason, pieces, transport,
    v1::{self, Priority},
    worker::v1::{
        CheckPointsRequest, DescribeRequest, PROTOCOL, RunTaskRequest, Span, Sum, TaskHeader,
        run_task_request::Part, run_task_response::Part as Reply,
        worker_service_client::WorkerServiceClient,
    },
};
use bucketworks_worker::{Config, Worker};
use bytes::Bytes;
use futures::future::join_all;
use tokio::{net::TcpListener, sync::mpsc, task::JoinHandle};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;

use crate::{
    canary::worker,
    doubles::{FakeBackend, FakeWorker, Latch, wait_for_tasks},
    harness::{BN254, Server, known, wait_until},
};

fn connect(address: &str) -> WorkerServiceClient<Channel> {
    let endpoint = transport::endpoint(format!("http://{address}")).unwrap();
    WorkerServiceClient::new(endpoint.connect_lazy())
}

/// A task whose spans are whole chunks.
#[derive(Clone)]
struct Task {
    group: Group,
    header: TaskHeader,
    chunks: Vec<Bytes>,
    scalars: Bytes,
    expected: Vec<u8>,
}

impl Task {
    /// Chunk k has `length` copies of the known base k. Every scalar of a chunk is the same, and has
    /// `bits` bits, so that the task is as quick as need be.
    fn new(group: Group, chunks: Range<usize>, length: usize, bits: u32) -> Self {
        let (size, points) = (group.scalar_bytes(), known(group).points(chunks.clone()));
        let mut factors = reference::uniform_scalars(group, 1, chunks.len());
        factors.chunks_mut(size).for_each(|factor| factor[bits as usize / 8..].fill(0));
        let totals = factors.chunks(size).map(|factor| {
            num_bigint::BigUint::from_bytes_le(factor) * length % &group.parameters().order
        });
        let expected = known(group).msm(chunks.start, &crate::harness::le(group, totals));
        let chunks = points.chunks(group.point_bytes()).map(|point| point.repeat(length).into());
        let chunks: Vec<Bytes> = chunks.collect();
        let spans = chunks.iter().map(|chunk| Span {
            chunk_digest: Digest::of(chunk).0.to_vec().into(),
            chunk_points: length as u32,
            offset: 0,
            length: length as u32,
        });
        let header = TaskHeader {
            group: group.to_string(),
            subgroup_checked: true,
            set: "set".into(),
            high_bit: group.scalar_bits(),
            spans: spans.collect(),
            ..TaskHeader::default()
        };
        let scalars: Vec<_> = factors.chunks(size).map(|factor| factor.repeat(length)).collect();
        Self { group, header, chunks, scalars: scalars.concat().into(), expected }
    }

    fn tiny(priority: Priority) -> Self {
        Self::new(BN254, 0..1, 8, 64).with(priority)
    }

    fn with(mut self, priority: Priority) -> Self {
        self.header.priority = priority.into();
        self
    }

    fn small(mut self) -> Self {
        self.header.small = true;
        self
    }

    /// The right sum, or the failure.
    async fn run(&self, address: &str) -> Result<Sum, Failure> {
        let (sender, parts) = mpsc::unbounded_channel::<RunTaskRequest>();
        let send = |part: Part| drop(sender.send(part.into()));
        send(Part::Header(self.header.clone()));
        pieces(self.scalars.clone(), self.group.scalar_bytes()).map(Part::Scalars).for_each(send);
        let replies = connect(address).run_task(UnboundedReceiverStream::new(parts)).await;
        let mut replies = replies?.into_inner();
        loop {
            match replies.message().await?.unwrap().part.unwrap() {
                Reply::Missing(missing) => {
                    let chunks =
                        missing.spans.iter().map(|&span| self.chunks[span as usize].clone());
                    let points = chunks.flat_map(|chunk| pieces(chunk, self.group.point_bytes()));
                    points.map(Part::Points).for_each(send);
                }
                Reply::Sum(sum) => {
                    assert_eq!(sum.point, self.expected, "a wrong point");
                    return Ok(sum);
                }
            }
        }
    }

    fn spawn(self, address: &str) -> JoinHandle<Result<Sum, Failure>> {
        let address = address.to_owned();
        tokio::spawn(async move { self.run(&address).await })
    }

    /// A call that validates its first chunk.
    fn validation(&self) -> CheckPointsRequest {
        let points = v1::Points {
            group: self.group.to_string(),
            encoding: v1::PointEncoding::Raw.into(),
            count: self.header.spans[0].chunk_points.into(),
            ..Default::default()
        };
        CheckPointsRequest {
            points: Some(points),
            data: self.chunks[0].clone(),
            priority: self.header.priority,
            small: self.header.small,
            ..Default::default()
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_task_is_paused_for_a_more_urgent_one_and_does_not_count_the_pause() {
    let (entered, paused) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let count = entered.clone();
    // The first task ends only once it has been paused, and the second only once it has seen that.
    let backend = FakeBackend::new(move |outcome, cancel| {
        if count.fetch_add(1, SeqCst) == 0 {
            wait_until("it is paused", || Pause(cancel).poll().unwrap());
            paused.store(true, SeqCst);
        } else {
            wait_until("the other is paused", || paused.load(SeqCst));
            std::thread::sleep(Duration::from_millis(200));
        }
        cancel.check().map(|()| outcome)
    });
    let (address, start) = (backend.serve("a").await, Instant::now());
    let low = Task::tiny(Priority::Low).spawn(&address);
    wait_until("it computes", || entered.load(SeqCst) == 1);
    let high = Task::tiny(Priority::High).run(&address).await.unwrap();
    let low = low.await.unwrap().unwrap();
    assert!(high.seconds > 0.15, "{}", high.seconds);
    assert!(low.seconds + high.seconds < start.elapsed().as_secs_f64());
}

#[tokio::test(flavor = "multi_thread")]
async fn less_urgent_work_ends_beside_a_task_that_never_does() {
    let (entered, open) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, opened) = (entered.clone(), open.clone());
    let backend = FakeBackend::new(move |outcome, _| {
        if count.fetch_add(1, SeqCst) == 0 {
            wait_until("the others are done", || opened.load(SeqCst));
        }
        Ok(outcome)
    });
    let address = backend.serve("a").await;
    let high = Task::tiny(Priority::High).spawn(&address);
    wait_until("it computes", || entered.load(SeqCst) == 1);
    for priority in [Priority::Normal, Priority::Low] {
        Task::tiny(priority).run(&address).await.unwrap();
    }
    let upload = CheckPointsRequest { upload: true, ..Task::tiny(Priority::High).validation() };
    connect(&address).check_points(upload).await.unwrap();
    assert!(!high.is_finished());
    open.store(true, SeqCst);
    high.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_refuses_only_work_of_its_own_class_and_size() {
    let latch = Arc::<Latch>::default();
    let config = Config { queue: 1, ..Config::new("a", Arc::new(latch.backend())) };
    let (address, low) = (FakeWorker::serve(config, PROTOCOL, 0).await, Task::tiny(Priority::Low));
    let mut held = vec![low.clone().spawn(&address)];
    wait_for_tasks(&address, 1);
    assert_eq!(low.run(&address).await.unwrap_err().reason, Reason::Overloaded);
    let refusal = connect(&address).check_points(low.validation()).await.unwrap_err();
    assert_eq!(Failure::from(refusal).reason, Reason::Overloaded);

    let upload = CheckPointsRequest { upload: true, ..low.validation() };
    for request in [upload, low.clone().small().validation()] {
        connect(&address).check_points(request).await.unwrap();
    }
    held.extend([low.small(), Task::tiny(Priority::High)].map(|task| task.spawn(&address)));
    wait_until("all three compute", || latch.entered.load(SeqCst) == 3);
    latch.open.store(true, SeqCst);
    assert!(join_all(held).await.into_iter().all(|sum| sum.unwrap().is_ok()));
}

/// The large task takes minutes on any machine.
#[tokio::test(flavor = "multi_thread")]
async fn small_cold_and_one_shot_work_passes_a_large_task_and_a_paused_one_can_be_cancelled() {
    let (busy, group) = (worker("busy"), Group::Mnt6_753G2);
    let large = Task::new(group, 0..8, CHUNK_POINTS, 744);
    let work = |labels: &[&str]| busy.metric("worker_work_total", labels);
    let [low, normal] = [Priority::Low, Priority::Normal].map(|priority| {
        let mut large = large.clone().with(priority);
        large.header.tables = true;
        let looked_up = busy.metric("table_lookups_total", &[]);
        let running = large.spawn(&busy.address);
        wait_until("it is in the kernel", || busy.metric("table_lookups_total", &[]) > looked_up);
        running
    });

    let mut small = Task::tiny(Priority::Normal).small();
    small.run(&busy.address).await.unwrap();
    connect(&busy.address).check_points(small.validation()).await.unwrap();
    small.header.set.clear();
    small.run(&busy.address).await.unwrap();
    assert_eq!([work(&["sum", "ok"]), work(&["validate", "ok"])], [2.0, 1.0]);

    for (task, left) in [(low, 1), (normal, 0)] {
        task.abort();
        wait_for_tasks(&busy.address, left);
        assert_eq!(work(&["sum", "cancelled"]), f64::from(2 - left));
    }
    assert!(busy.metric("worker_waiting_seconds_total", &["low"]) > 0.0);
    assert_eq!(busy.metric("worker_task_bytes", &[]), 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_does_not_fit_is_cut_whichever_chunks_the_worker_has() {
    // The cache has room for three of these chunks or four, and a task for no more than one.
    let tight = Server::start("worker --threads 1 --base-memory 30kB --task-memory 100kB");
    let sums = || tight.metric("worker_work_total", &["sum"]);
    for (round, chunks) in [0..9, 0..9, 4..20, 0..2].into_iter().enumerate() {
        let (before, task) = (sums(), Task::new(BN254, chunks.clone(), 100, 248));
        task.run(&tight.address).await.unwrap();
        assert_eq!(sums() - before, chunks.len() as f64);
        assert_eq!(tight.metric("worker_tasks_total", &["ok"]), round as f64 + 1.0);
        assert_eq!(tight.metric("worker_cut_tasks_total", &[]), round as f64 + 1.0);
        assert!(tight.metric("worker_base_bytes", &[]) <= 30_000.0);
    }
    assert!(tight.metric("worker_chunks_loaded_total", &[]) < 36.0, "none was ever found cached");

    let mut wrong = Task::new(BN254, 0..9, 100, 248);
    let mut scalars = wrong.scalars.to_vec();
    scalars[32 * 765..][..32].fill(0xff);
    wrong.scalars = scalars.into();
    let refusal = wrong.run(&tight.address).await.unwrap_err();
    assert_eq!((refusal.reason, refusal.index), (Reason::ScalarOutOfRange, Some(765)));
}

/// The scalars of each are more than its queue's memory, and must be held until its points come.
#[tokio::test(flavor = "multi_thread")]
async fn a_cold_task_that_does_not_fit_waits_for_none_of_another_priority() {
    let latch = Arc::<Latch>::default();
    let config = Config { task_memory: 100_000, ..Config::new("a", Arc::new(latch.backend())) };
    let (address, mut tasks) = (FakeWorker::serve(config, PROTOCOL, 0).await, Vec::new());
    for (priority, chunks) in [(Priority::Low, 0..9), (Priority::High, 9..18)] {
        tasks.push(Task::new(BN254, chunks, 100, 64).with(priority).spawn(&address));
        wait_until("it computes", || latch.entered.load(SeqCst) == tasks.len());
    }
    latch.open.store(true, SeqCst);
    assert!(join_all(tasks).await.into_iter().all(|sum| sum.unwrap().is_ok()));
}

/// Each task's bases take 100 MiB or more once they are loaded, and its scalars 16 MiB.
#[tokio::test(flavor = "multi_thread")]
async fn large_tasks_of_every_priority_and_an_upload_run_within_a_limit_on_memory() {
    const MIB: u64 = 1 << 20;
    let flags = "worker --threads 2 --base-memory 16MiB --table-memory 0 --task-memory 144MiB";
    let limited = Server::start_with(flags, &[("TOKIO_WORKER_THREADS", "2")]);
    let group = Group::Bls12_381G2;
    Task::new(group, 0..1, 8, 8).run(&limited.address).await.unwrap();
    let (idle, flags) = (limited.memory("VmRSS"), (16 + 144) * MIB);
    // The limit also counts what is mapped and never touched, such as 2 MiB for each thread's stack.
    limited.limit_memory(limited.memory("VmData") + flags + 128 * MIB);

    let task = Task::new(group, 0..32, CHUNK_POINTS, 8);
    let priorities = [Priority::Low, Priority::Normal, Priority::Normal, Priority::High];
    let tasks = priorities.map(|priority| task.clone().with(priority).spawn(&limited.address));
    let mut upload = CheckPointsRequest { upload: true, ..task.validation() };
    upload.points.as_mut().unwrap().trusted = true;
    connect(&limited.address).check_points(upload).await.unwrap();
    for task in tasks {
        task.await.unwrap().unwrap();
    }
    let peak = limited.memory("VmHWM") - idle;
    assert!(peak <= flags + 64 * MIB, "{} MiB over idle", peak / MIB);
    assert_eq!(limited.metric("worker_cut_tasks_total", &[]), 4.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn small_tasks_go_on_while_another_group_compiles() {
    let (compiled, open) = (Arc::<Mutex<Vec<Group>>>::default(), Arc::new(AtomicBool::new(false)));
    let mut config = Config::new("card", Arc::new(FakeBackend::paced(0)));
    let (diary, opened) = (compiled.clone(), open.clone());
    config.compile = Some(Arc::new(move |group, _| {
        diary.lock().unwrap().push(group);
        wait_until("the test lets it end", || group == BN254 || opened.load(SeqCst));
    }));
    let address = FakeWorker::serve(config, PROTOCOL, 0).await;
    let new = [(); 2].map(|()| Task::new(Group::Pallas, 0..1, 8, 64).small().spawn(&address));
    wait_for_tasks(&address, 2);
    Task::tiny(Priority::Normal).small().run(&address).await.unwrap();
    open.store(true, SeqCst);
    assert!(join_all(new).await.into_iter().all(|sum| sum.unwrap().is_ok()));
    assert_eq!(compiled.lock().unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_outlives_the_failure_of_a_group_that_its_device_has_given_up() {
    let failed = AtomicBool::new(false);
    let mut backend = FakeBackend::new(move |outcome, _| match failed.swap(true, SeqCst) {
        false => Err(Error::Device("no room for its stacks".to_owned())),
        true => Ok(outcome),
    });
    backend.groups = &[BN254];
    let worker = Worker::new(Config::new("card", Arc::new(backend)), &Default::default()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let running = tokio::spawn(worker.run(listener, std::future::pending()));
    let refusal = Task::new(Group::Pallas, 0..1, 8, 64).run(&address).await.unwrap_err();
    assert!(refusal.to_string().ends_with("no room for its stacks"), "{refusal}");
    Task::tiny(Priority::Normal).run(&address).await.unwrap();
    let about = connect(&address).describe(DescribeRequest {}).await.unwrap().into_inner();
    assert_eq!((about.groups, running.is_finished()), (vec![BN254.to_string()], false));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_whose_cpu_has_taken_over_says_so_and_drops_the_bases_of_its_card() {
    let backend = FakeBackend::paced(0);
    let (name, task) = (backend.name.clone(), Task::tiny(Priority::Normal));
    let address = backend.serve("card").await;
    for (backend, keeps_bases) in [("fake", true), ("cpu", false), ("cpu", true)] {
        *name.lock().unwrap() = backend;
        task.run(&address).await.unwrap();
        let about = connect(&address).describe(DescribeRequest {}).await.unwrap().into_inner();
        assert_eq!((&*about.backend, about.base_bytes > 0), (backend, keeps_bases));
    }
}
