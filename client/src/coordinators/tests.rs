//! Real servers on loopback, behind a name whose addresses the test controls.

use std::{collections::BTreeSet, sync::Mutex};

use bucketworks_proto::{transport, v1::DESCRIPTORS};
use tokio::{
    io::{AsyncReadExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::*;

async fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A server that has only gRPC's own services.
async fn server() -> SocketAddr {
    let ((listener, address), never) = (listener().await, std::future::pending());
    tokio::spawn(transport::serve(listener, None, Default::default(), DESCRIPTORS, never));
    address
}

/// The coordinators of one name, and its addresses. With none, a lookup fails.
fn named(addresses: &[SocketAddr]) -> (Coordinators, Arc<Mutex<Vec<SocketAddr>>>) {
    let answer = Arc::new(Mutex::new(addresses.to_vec()));
    let shared = answer.clone();
    let resolver = move |host| {
        assert_eq!(host, "cluster.invalid:7400");
        let found = Some(shared.lock().unwrap().clone()).filter(|found| !found.is_empty());
        std::future::ready(found.ok_or(io::Error::other("no such name")))
    };
    let destinations = destinations("cluster.invalid:7400", &Default::default()).unwrap();
    (Coordinators::new(destinations, Headers::default(), resolver), answer)
}

async fn wait_for_alive(coordinators: &Coordinators, addresses: &[SocketAddr]) {
    let wanted: BTreeSet<_> = addresses.iter().copied().collect();
    let alive = |roster: &Roster<_>| roster.alive().iter().map(|id| id.address).collect();
    let done = coordinators.until(|roster| wanted == alive(roster));
    timeout(Duration::from_secs(60), done).await.unwrap();
}

/// Nothing can listen on port 0.
fn refused() -> SocketAddr {
    "127.0.0.1:0".parse().unwrap()
}

#[tokio::test]
async fn frozen_and_refused_addresses_are_not_waited_for_and_get_no_turn() {
    let ((_frozen, frozen), live) = (listener().await, [server().await, server().await]);
    let (coordinators, _) = named(&[frozen, refused(), live[0], live[1]]);
    assert!(coordinators.first_answer(std::iter::empty()).await);
    coordinators.wait_for_stragglers().await;
    assert!(!coordinators.shared.roster.borrow().is_settled(), "it waited for the frozen one");
    wait_for_alive(&coordinators, &live).await;
    let used: BTreeSet<_> = (0..4).map(|turn| coordinators.route(turn, None).0.address).collect();
    assert_eq!(used, live.into());
}

#[tokio::test]
async fn a_name_is_followed_as_it_moves_and_outlasts_a_failed_lookup() {
    let [old, new, added] = [server().await, server().await, server().await];
    let (coordinators, answer) = named(&[old]);
    wait_for_alive(&coordinators, &[old]).await;

    *answer.lock().unwrap() = vec![new];
    coordinators.report_failure(coordinators.route(0, None).0, 0, Reason::Unavailable);
    wait_for_alive(&coordinators, &[new]).await;

    answer.lock().unwrap().clear();
    coordinators.shared.hurry.send_replace(());
    coordinators.until(|roster| roster.causes() == ["no such name"]).await;
    assert_eq!(coordinators.alive(), 1);

    // Nothing fails this time, so only the regular lookup can find it.
    *answer.lock().unwrap() = vec![added, new];
    wait_for_alive(&coordinators, &[added, new]).await;
}

#[tokio::test]
async fn when_nothing_answers_each_cause_is_told_once() {
    let (coordinators, _) = named(&[refused(), "127.0.0.2:0".parse().unwrap()]);
    assert!(!coordinators.first_answer([LEAST_PAUSE].into_iter()).await);
    assert_eq!(coordinators.causes().unwrap().matches("refused").count(), 1);
}

#[tokio::test]
async fn each_turn_has_a_tcp_connection_of_its_own_up_to_a_limit() {
    let ((listener, address), server) = (listener().await, server().await);
    let (count, accepted) = watch::channel(0);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            count.send_modify(|count| *count += 1);
            let mut far = TcpStream::connect(server).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let (coordinators, _) = named(&[address]);
    wait_for_alive(&coordinators, &[address]).await;
    for turn in 0..20 {
        call_health(Headers::default().link(coordinators.route(turn, None).1, None)).await.unwrap();
        assert_eq!(*accepted.borrow(), roster::CONNECTIONS.min(turn + 1));
    }
}

#[tokio::test]
async fn dropping_the_client_closes_its_connections() {
    let (listener, address) = listener().await;
    let (coordinators, _) = named(&[address]);
    let (mut socket, _) = listener.accept().await.unwrap();
    let shared = Arc::downgrade(&coordinators.shared);
    drop(coordinators);
    socket.read_to_end(&mut Vec::new()).await.unwrap();
    assert_eq!(shared.strong_count(), 0);
}
