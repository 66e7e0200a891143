//! Several teams on one coordinator: the labels of their tokens, priorities, and fair shares.

use std::sync::Arc;

use bucketworks_client::{Client, ConnectOptions, Priority, Reason, Upload};
use bucketworks_proto::v1::Priority as Sent;
use futures::future::try_join_all;

use crate::{
    c_driver::CDriver,
    canary::{attempts, client, coordinator, drained},
    harness::{BN254, Dev, Server, Shell, wait_until},
    stub::{StubState, repeated_points, submit, zeros},
};

const TOKENS: &str = "
    compute api-0123456789abcdef   label=api max-priority=high
    compute batch-0123456789abcdef label=batch
    compute night-0123456789abcdef label=batch max-priority=low
    manage  admin-0123456789abcdef";
/// Four pieces of scalars.
const COUNT: usize = 1 << 17;

/// A coordinator with [`TOKENS`] and one worker, and a set of [`COUNT`] points.
struct SharedCluster {
    worker: Arc<StubState>,
    front: Server,
    id: String,
}

impl SharedCluster {
    async fn start(flags: &str) -> Self {
        let (worker, shell) = (StubState::serve("a").await, Shell::new());
        shell.write("tokens", TOKENS);
        let flags = format!("--tokens {} {flags}", shell.path("tokens").display());
        let front = coordinator(&[&worker.address], &flags);
        let mut cluster = Self { worker, front, id: String::new() };
        let admin = cluster.client("admin", Priority::Normal).await;
        cluster.id =
            admin.add_bases(&repeated_points(0, COUNT), &Upload::default()).await.unwrap().id;
        cluster
    }

    async fn client(&self, name: &str, priority: Priority) -> Client {
        let mut options = ConnectOptions::default();
        (options.retries, options.priority) = (0, priority);
        options.token = Some(format!("{name}-0123456789abcdef"));
        Client::connect_with(&self.front.address, &options).await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_has_its_own_or_its_connections_priority_up_to_its_tokens_ceiling() {
    let cluster = SharedCluster::start("").await;
    for (name, connection, own, sent) in [
        ("api", Priority::High, None, Sent::High),
        ("api", Priority::High, Some(Priority::Low), Sent::Low),
        ("api", Priority::Normal, None, Sent::Normal),
        ("batch", Priority::Low, Some(Priority::High), Sent::Normal),
        ("night", Priority::Normal, None, Sent::Low),
    ] {
        let mut job = zeros(&cluster.id, 1);
        if let Some(own) = own {
            job.priority(own);
        }
        cluster.client(name, connection).await.compute(job).await.unwrap();
        assert_eq!(cluster.worker.tasks.lock().unwrap().pop(), Some((sent, 1)), "{name}");
    }

    let front = &cluster.front;
    front.wait_for_log("label=\"batch\" priority=\"low\"");
    let jobs = |labels: &[&str]| front.metric("label_jobs_total", labels);
    assert_eq!([jobs(&["\"api\""]), jobs(&["\"batch\"", "\"low\"", "\"ok\""])], [3.0, 1.0]);
    assert!(!(front.log() + &front.get("/metrics").1).contains("0123456789abcdef"));

    let shell = Shell::new();
    shell.write("token", "night-0123456789abcdef");
    let command = format!("status --server {} --token-file token", front.address);
    assert!(shell.ok(&command).ends_with("the label batch, and priorities up to low"));
    let labels = &shell.json(&command)["labels"];
    let shown = |index: usize| {
        let millis = 1e3 * labels[index]["worker_seconds"].as_f64().unwrap();
        (labels[index]["label"].as_str().unwrap(), millis.round())
    };
    assert_eq!([0, 1, 2].map(shown), [("api", 3.0), ("batch", 2.0), ("default", 0.0)]);
}

/// The worker finishes no low task until the end, so the high job can have waited for none.
#[tokio::test(flavor = "multi_thread")]
async fn a_high_job_passes_low_ones_that_have_all_the_places_memory_and_calls_they_can_get() {
    let cluster = SharedCluster::start("--max-jobs 8 --scalar-memory 16MiB").await;
    let (front, job) = (&cluster.front, zeros(&cluster.id, COUNT));
    cluster.worker.hold(&[Sent::Low]);
    let night = cluster.client("night", Priority::Low).await;
    let low: Vec<_> = (0..32).map(|_| submit(&night, &job)).collect();
    wait_until("most are turned away", || front.metric("jobs_total", &["overloaded"]) == 24.0);
    let ceiling = f64::from(16 << 20) * 0.75 * 0.75;
    wait_until("they are at their ceiling", || front.metric("buffered_bytes", &[]) == ceiling);
    cluster.worker.wait_for_held(2);

    cluster.client("api", Priority::High).await.compute(job).await.unwrap();
    cluster.worker.release_all();
    let outcomes = try_join_all(low).await.unwrap();
    let count = |outcome| outcomes.iter().filter(|&&one| one == outcome).count();
    assert_eq!([count(Ok(())), count(Err(Reason::Overloaded))], [7, 25]);
    assert_eq!(front.metric("label_displaced_total", &["\"batch\""]), 1.0);
    drained(front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_with_an_eighth_of_the_jobs_gets_half_of_the_calls() {
    let cluster = SharedCluster::start("").await;
    let worker = &cluster.worker;
    worker.hold(&[Sent::Normal]);
    let mut jobs = Vec::new();
    // The worker tells their tasks apart by length.
    for (name, count, terms) in [("batch", 80, 1000), ("api", 10, 1001)] {
        let (client, job) =
            (cluster.client(name, Priority::Normal).await, zeros(&cluster.id, terms));
        jobs.extend((0..count).map(|_| submit(&client, &job)));
        let received = || cluster.front.metric("job_phase_duration_seconds_count", &["receive"]);
        wait_until("they are queued", || received() == jobs.len() as f64);
    }
    for sent in 2..=20 {
        wait_until("the next task comes", || worker.tasks.lock().unwrap().len() >= sent);
        worker.releases.add_permits(1);
    }
    let tasks = worker.tasks.lock().unwrap()[..20].to_vec();
    let second = tasks.iter().filter(|&&(_, terms)| terms == 1001).count();
    assert!((9..=11).contains(&second), "{tasks:?}");
    worker.release_all();
    assert!(try_join_all(jobs).await.unwrap().iter().all(Result::is_ok));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_low_task_is_not_hedged_while_its_worker_has_urgent_work() {
    let [busy, idle] = [StubState::serve("busy").await, StubState::serve("idle").await];
    // The second knows no group at first, so that both jobs go to the first.
    let groups = std::mem::take(&mut idle.about.lock().unwrap().groups);
    let front = coordinator(&[&busy.address, &idle.address], "--hedge-after 0.1");
    let client = client(&front.address).await;
    let id = client.add_bases(&repeated_points(0, 1 << 15), &Upload::default()).await.unwrap().id;
    busy.hold(&[Sent::High, Sent::Low]);
    let low = submit(&client, zeros(&id, 1).priority(Priority::Low));
    busy.wait_for_held(1);
    // On paper this takes minutes, so it is not late itself.
    busy.about.lock().unwrap().speed = 1e3;
    busy.wait_for_checks(2);
    let high = submit(&client, zeros(&id, 1 << 15).priority(Priority::High));
    busy.wait_for_held(2);

    idle.about.lock().unwrap().groups = groups;
    idle.wait_for_checks(2);
    assert_eq!((idle.tasks.lock().unwrap().len(), attempts(&front, "overtaken")), (0, 0.0));
    high.abort();
    low.await.unwrap().unwrap();
    assert_eq!(idle.tasks.lock().unwrap()[..], [(Sent::Low, 1)], "it is hedged once it is late");
}

#[test]
fn the_c_library_takes_its_priority_from_its_settings() {
    let dev = Dev::start("");
    let settings = format!("server={} fallback=0 min_cluster_terms=1", dev.server.address);
    let mut driver = CDriver::open(&format!("{settings} priority=Low"));
    driver.call("points bn254-g1 raw le raw", &BN254.generator(), &[0; 32]).unwrap();
    assert_eq!(dev.server.metric("label_jobs_total", &["\"low\"", "\"ok\""]), 1.0);
}

#[test]
fn commands_take_their_priority_from_a_flag() {
    let dev = Dev::start("");
    dev.add("key", 0..9);
    dev.check("key --priority high", 0..9);
    dev.shell.ok("bench --log-size 4 --duration 0.1 --priority low");
    let jobs = |priority| dev.server.metric("label_jobs_total", &[priority]);
    assert_eq!([jobs("\"high\""), jobs("\"normal\"")], [1.0, 0.0]);
    assert!(dev.msm("key --priority urgent", 0..9).unwrap_err().contains("high, normal, low"));
}
