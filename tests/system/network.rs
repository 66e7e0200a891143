//! Frozen addresses, stalled handshakes and slow links, on loopback.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    sync::atomic::Ordering::SeqCst,
};

use bucketworks_client::Split;
use rustix::process::Signal;

use crate::{
    canary::{Canary, client, coordinator, worker},
    doubles::Proxy,
    harness::{Dev, wait_until},
    security::{certificates, start},
};

const TLS: &str = "--tls-cert @good --tls-key @good.key";

/// With no retries, a call that went to the frozen coordinator would fail.
#[test]
fn a_frozen_coordinator_gets_no_call_and_the_timeout_covers_connecting() {
    let shell = certificates(&["127.0.0.1"]);
    for (server_flags, flags) in [("", "--retries 0"), (TLS, "--retries 0 --ca ca")] {
        let [frozen, sound] = [(); 2].map(|()| start(&shell, &format!("dev {server_flags}")));
        frozen.signal(Signal::STOP);
        let status = format!("status {flags} --server {}", frozen.address);
        shell.ok(&format!("{status},{}", sound.address));
        shell.refuses(&format!("{status} --timeout 0.2"), "answered within the timeout");
    }
}

#[test]
fn a_client_reaches_a_proxy_on_a_unix_socket() {
    let (dev, runtime) = (Dev::start(""), tokio::runtime::Runtime::new().unwrap());
    let (path, address) = (dev.shell.path("socket"), dev.server.address.clone());
    let listener = runtime.block_on(async { tokio::net::UnixListener::bind(&path).unwrap() });
    runtime.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = tokio::net::TcpStream::connect(&address).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    dev.add("key", 0..8);
    let listed = dev.shell.ok(&format!("bases list --server unix://{}", path.display()));
    assert!(listed.contains("key"), "{listed}");
}

/// Each side takes 10 s, so they run side by side.
#[test]
fn clients_and_servers_give_a_stalled_handshake_up() {
    let shell = certificates(&["127.0.0.1"]);
    let (dev, frozen) = (start(&shell, &format!("dev {TLS}")), TcpListener::bind("127.0.0.1:0"));
    let frozen = frozen.unwrap();
    let status = |address| format!("status --retries 0 --ca ca --server {address}");
    std::thread::scope(|scope| {
        let address = frozen.local_addr().unwrap().to_string();
        scope.spawn(|| shell.refuses(&status(address), "TLS handshake timeout"));

        // It announces a record of 16 KiB and sends it slowly, so the connection is never silent.
        let mut stalled = TcpStream::connect(&dev.address).unwrap();
        stalled.write_all(&[22, 3, 1, 0x40, 0]).unwrap();
        shell.ok(&status(dev.address.clone()));
        wait_until("the server hangs up", || stalled.write_all(&[0]).is_err());
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_handshake_does_not_keep_a_worker_out() {
    let shell = certificates(&["127.0.0.1"]);
    let worker = start(&shell, &format!("worker {TLS}"));
    let frozen = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start(&frozen.local_addr().unwrap().to_string()).await;
    let front = start(&shell, &format!("coordinator --worker {} --worker-ca @ca", proxy.address));
    let _stalled = frozen.accept().await.unwrap();
    proxy.target.lock().unwrap().clone_from(&worker.address);
    wait_until("the worker has joined", || front.metric("workers", &[]) == 1.0);
}

/// A ping waits 17 s behind the 4 MiB that one upload has in flight, and the coordinator has several
/// calls in flight to its worker. The two legs run side by side.
#[tokio::test(flavor = "multi_thread")]
async fn uploads_cross_a_link_of_two_megabits_on_either_leg() {
    let (dev, worker) = (Dev::start(""), worker("far"));
    let links = [Proxy::start(&dev.server.address).await, Proxy::start(&worker.address).await];
    let front = coordinator(&[&links[1].address.to_string()], "");
    links.iter().for_each(|link| link.bytes_per_second.store(250_000, SeqCst));
    let upload = async |address: String| Canary::wide(client(&address).await, 5).await;
    let canaries =
        tokio::join!(upload(links[0].address.to_string()), upload(front.address.clone()));
    for trouble in ["a call failed", "worker left"] {
        assert!(!front.log().contains(trouble));
    }

    links.iter().for_each(|link| link.bytes_per_second.store(0, SeqCst));
    for canary in <[_; 2]>::from(canaries) {
        canary.run(Split::Auto).await.unwrap();
    }
}
