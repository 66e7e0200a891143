//! Servers starting, stopping and failing.

use std::os::unix::process::ExitStatusExt;

use bucketworks_client::{Client, Error, Reason, Split};
use bucketworks_curves::reference;
use bucketworks_proto::{transport, v1::DESCRIPTORS};
use rustix::process::Signal;

use crate::{
    api::{add, msm},
    harness::{BN254, Cluster, Server, Shell, known, wait_until},
};

#[test]
fn bases_and_names_survive_a_restart() {
    let (mut cluster, scalars) = (Cluster::start(""), reference::uniform_scalars(BN254, 1, 10));
    cluster.shell.write("points", known(BN254).points(0..10));
    cluster.shell.write("scalars", &scalars);
    cluster.shell.ok("bases add points --format raw --group bn254-g1 --name key");
    cluster.restart_coordinator();
    let sum = cluster.shell.ok("msm --bases key --scalars scalars --scalar-format le");
    assert_eq!(sum, hex::encode(known(BN254).msm(0, &scalars)));
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_outlive_a_worker_and_wait_for_a_new_one() {
    let (mut cluster, scalars) = (Cluster::start(""), reference::uniform_scalars(BN254, 1, 10));
    let (client, expected) =
        (crate::canary::client(&cluster.coordinator.address).await, known(BN254).msm(0, &scalars));
    let id = add(&client, BN254, known(BN254).points(0..10)).await;
    cluster.workers[0].kill();
    assert_eq!(msm(&client, &id, 0, &scalars, Split::Points).await.unwrap().point, expected);

    assert!(cluster.workers[1].terminate().success());
    wait_until("the coordinator is not ready", || cluster.coordinator.get("/readyz").0 == 503);
    assert_eq!(cluster.coordinator.get("/healthz").0, 200);
    let refused = msm(&client, &id, 0, &scalars, Split::Auto).await;
    assert!(
        matches!(refused, Err(Error::Failed(failure)) if failure.reason == Reason::Unavailable)
    );

    let _back = Server::start(&format!("worker --listen {}", cluster.workers[0].address));
    wait_until("the coordinator is ready", || cluster.coordinator.get("/readyz").0 == 200);
    assert_eq!(msm(&client, &id, 0, &scalars, Split::Windows).await.unwrap().point, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn dev_is_a_whole_cluster_and_stops_with_a_health_watch_open() {
    let (mut dev, scalars) =
        (Server::start("dev --workers 3"), reference::uniform_scalars(BN254, 1, 2));
    wait_until("it is ready", || dev.get("/readyz").0 == 200);
    let client = Client::connect(&dev.address).await.unwrap();
    let id = add(&client, BN254, known(BN254).points(0..2)).await;
    for (split, shares) in [(Split::Points, 2), (Split::Windows, 3)] {
        let sum = msm(&client, &id, 0, &scalars, split).await.unwrap();
        assert_eq!((sum.point, sum.shares.len()), (known(BN254).msm(0, &scalars), shares));
    }
    assert_eq!(dev.metric("worker_tasks_total", &[]), 5.0);
    assert_eq!(dev.metric("job_duration_seconds_count", &[]), 2.0);

    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", dev.address))
        .unwrap()
        .connect_lazy();
    let _watch = tonic_health::pb::health_client::HealthClient::new(channel)
        .watch(tonic_health::pb::HealthCheckRequest::default())
        .await
        .unwrap();
    assert!(dev.terminate().success());
    assert!(!dev.log().contains("still in progress"), "{}", dev.log());
}

#[test]
fn a_server_that_crashes_dumps_no_core() {
    // Looking for a GPU may load LLVM, which catches the first such signal.
    let commands = ["worker --backend portable", "dev --backend portable"];
    for command in commands.into_iter().chain(["coordinator --worker 127.0.0.1:0"]) {
        let mut server = Server::start(command);
        assert_eq!(server.core_limits(), ["0", "0"], "{command}");
        server.signal(Signal::ABORT);
        let status = server.wait();
        assert_eq!((status.signal(), status.core_dumped()), (Some(Signal::ABORT.as_raw()), false));
    }
}

#[test]
fn bad_settings_stop_a_server_with_their_cause() {
    let (shell, taken) = (Shell::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap();
    shell.refuses(&format!("worker --listen {taken}"), &format!("cannot listen on {taken}"));
    shell.refuses("dev --listen 127.0.0.1:0 --store relative/path", "file:///");
    shell.refuses("coordinator --worker http://127.0.0.1:0", "HOST:PORT");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_waits_for_a_server_that_is_just_starting() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let listen = async {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        let (listener, never) = (socket.listen(1).unwrap(), std::future::pending());
        tokio::spawn(transport::serve(listener, None, Default::default(), DESCRIPTORS, never));
    };
    let (client, ()) = tokio::join!(Client::connect(&address), listen);
    assert!(client.is_ok());
}
