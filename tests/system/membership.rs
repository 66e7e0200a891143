//! Workers that come, go and change address, behind a resolver that the test controls.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bucketworks_client::{Client, Split, WorkerState};
use bucketworks_coordinator::{Config, Coordinator, Discovery, Limits};
use bucketworks_curves::Group;
use bucketworks_store::Store;
use futures::FutureExt;
use tokio::{runtime::Handle, task::block_in_place};

use crate::{
    canary::{Canary, client, points, worker},
    doubles::{FakeBackend, FakeWorker},
    harness::{Server, wait_until},
};

/// A coordinator in this process, and what its resolver answers: `None` is an error.
struct InProcessCoordinator {
    coordinator: Coordinator,
    registry: prometheus::Registry,
    client: Client,
    answer: Arc<Mutex<(Option<Vec<SocketAddr>>, u32)>>,
}

impl InProcessCoordinator {
    async fn start() -> Self {
        Self::with_host("workers.invalid:1").await
    }

    async fn with_host(host: &str) -> Self {
        let answer = Arc::<Mutex<(Option<Vec<_>>, u32)>>::default();
        let shared = answer.clone();
        let resolver = Box::new(move |_| {
            let mut answer = shared.lock().unwrap();
            answer.1 += 1;
            std::future::ready(answer.0.clone().ok_or(io::ErrorKind::NotFound.into())).boxed()
        });
        let config = Config {
            discovery: Discovery { resolver, ..Discovery::new(vec![host.to_owned()]) },
            store: Store::open("memory:").unwrap(),
            limits: Limits {
                points: 1 << 28,
                msms: 1,
                jobs: 99,
                scalar_memory: 1 << 30,
                one_shot_memory: 0,
                chunk_memory: 1 << 30,
                max_wait: Duration::from_secs(600),
                min_rate: 0,
                leased_bytes: 0,
            },
            audit_rate: 0.0,
            hedge_after: Duration::from_secs(600),
            lease_time: Duration::from_secs(600),
            tls: None,
            tokens: None,
        };
        let registry = prometheus::Registry::new();
        let coordinator = Coordinator::new(config, &registry).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(coordinator.clone().run(listener, std::future::pending()));
        Self { coordinator, registry, client: client(&address).await, answer }
    }

    /// Returns once the coordinator has acted on the answer, and has this many workers.
    fn resolve(&self, addresses: Option<Vec<&str>>, workers: usize) {
        let addresses = addresses.map(|all| all.iter().map(|one| one.parse().unwrap()).collect());
        *self.answer.lock().unwrap() = (addresses, 0);
        wait_until("it has looked twice", || self.answer.lock().unwrap().1 >= 2);
        wait_until("the fleet has its size", || self.coordinator.workers() == workers);
    }

    fn list<'a>(&self, addresses: impl IntoIterator<Item = &'a String>) {
        let addresses: Vec<_> = addresses.into_iter().map(String::as_str).collect();
        self.resolve(Some(addresses.clone()), addresses.len());
    }
}

/// A worker whose share does not depend on how long its tasks happen to take.
struct SteadyWorker {
    address: String,
    loads: Arc<AtomicUsize>,
}

impl SteadyWorker {
    async fn start(name: &str) -> Self {
        let backend = FakeBackend::unmeasured();
        Self { loads: backend.loads.clone(), address: backend.serve(name).await }
    }

    fn loaded(&self) -> usize {
        self.loads.load(SeqCst)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_fails_no_job() {
    let (front, mut workers) = (InProcessCoordinator::start().await, ["a", "b", "c"].map(worker));
    front.list(workers.iter().map(|worker| &worker.address));
    let canary = Canary::wide(front.client.clone(), 12).await;
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        let job = canary.spawn(Split::Points);
        assert!(workers[index].terminate().success());
        job.await.unwrap().unwrap();
        workers[index] = worker(name);
        front.list(workers.iter().map(|worker| &worker.address));
    }
    canary.run(Split::Points).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restarted_worker_gets_its_chunks_back_and_a_new_one_takes_a_quarter() {
    let front = InProcessCoordinator::start().await;
    let mut workers = futures::future::join_all(["a", "b", "c"].map(SteadyWorker::start)).await;
    let loaded =
        |workers: &[SteadyWorker]| workers.iter().map(SteadyWorker::loaded).collect::<Vec<_>>();
    front.list(workers.iter().map(|worker| &worker.address));
    let canary = Canary::wide(front.client.clone(), 12).await;
    canary.run(Split::Points).await.unwrap();
    let placed = loaded(&workers);
    workers[2] = SteadyWorker::start("c").await;
    front.list(workers.iter().map(|worker| &worker.address));
    canary.run(Split::Points).await.unwrap();
    assert_eq!(loaded(&workers), placed);

    workers.push(SteadyWorker::start("d").await);
    front.list(workers.iter().map(|worker| &worker.address));
    assert_eq!(points(&canary.run(Split::Points).await.unwrap(), "d"), 3 << 14);
    let moved = loaded(&workers).iter().sum::<usize>() - placed.iter().sum::<usize>();
    assert!((3..=6).contains(&moved), "{moved} of 12 chunks moved");
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_shuffled_and_long_answers_move_nothing() {
    let (front, a, b) = tokio::join!(
        InProcessCoordinator::start(),
        SteadyWorker::start("a"),
        SteadyWorker::start("b")
    );
    front.list([&a.address, &b.address]);
    let canary = Canary::wide(front.client.clone(), 4).await;
    canary.run(Split::Points).await.unwrap();
    // Nothing can listen on port 0.
    let dead: Vec<_> = (1..=62).map(|host| format!("127.0.0.{host}:0")).collect();
    let long = dead.iter().chain([&b.address, &a.address]).map(String::as_str).collect();
    let failed_lookups = || {
        let mut families = front.registry.gather().into_iter();
        let family = families.find(|family| family.name() == "bucketworks_dns_failures_total");
        family.unwrap().get_metric()[0].get_counter().get_value()
    };
    let before = failed_lookups();
    for answer in [None, Some(vec![]), Some(vec![&b.address[..], &a.address]), Some(long)] {
        front.resolve(answer, 2);
        canary.run(Split::Points).await.unwrap();
        assert_eq!(a.loaded() + b.loaded(), 4);
    }
    assert!(failed_lookups() >= before + 4.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_that_keeps_failing_is_one_warning_for_each_cause() {
    // A process has one log, which other tests' coordinators write to as well.
    let log = tempfile::NamedTempFile::new().unwrap();
    let writer = Mutex::new(log.reopen().unwrap());
    tracing_subscriber::fmt().with_env_filter("warn").with_writer(writer).init();
    let front = InProcessCoordinator::with_host("lost.invalid:1").await;
    front.resolve(None, 0);
    front.resolve(Some(vec![]), 0);
    let log = std::fs::read_to_string(log).unwrap();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("lost.invalid")).collect();
    let [error, empty] = lines[..] else { panic!("{lines:?}") };
    assert!(error.contains("cannot look up the workers") && error.contains("not found"), "{error}");
    assert!(empty.contains("it has no address"), "{empty}");
    let [down] = &front.client.status().await.unwrap().down_workers[..] else { panic!() };
    assert_eq!((&down.host[..], &down.address), ("lost.invalid:1", &None));
    assert_eq!(down.cause, "the lookup failed: it has no address");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reused_address_is_a_new_worker() {
    let (front, [a, mut b]) = (InProcessCoordinator::start().await, ["a", "b"].map(worker));
    front.list([&a.address, &b.address]);
    let canary = Canary::wide(front.client.clone(), 4).await;
    canary.run(Split::Points).await.unwrap();
    b.kill();
    let _c = Server::start(&format!("worker --threads 1 --name c --listen {}", b.address));
    let status = || block_in_place(|| Handle::current().block_on(front.client.status())).unwrap();
    wait_until("it has joined", || {
        status()
            .workers
            .iter()
            .any(|worker| worker.name == "c" && worker.state == WorkerState::Ready)
    });
    front.list([&a.address, &b.address]);
    assert_eq!(points(&canary.run(Split::Points).await.unwrap(), "c"), 2 << 14);
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_with_another_protocol_or_without_the_group_are_skipped() {
    let (front, sound, mut narrow) =
        (InProcessCoordinator::start().await, worker("sound"), FakeBackend::paced(0));
    narrow.groups = &[Group::Pallas];
    let old = bucketworks_worker::Config::new("old", Arc::new(FakeBackend::paced(0)));
    let (old, narrow) = (FakeWorker::serve(old, 0, 0).await, narrow.serve("narrow").await);
    front.resolve(Some(vec![&old, &narrow, &sound.address]), 2);
    let sum = Canary::small(front.client.clone()).await.run(Split::Points).await.unwrap();
    assert_eq!(points(&sum, "sound"), 200);
}
