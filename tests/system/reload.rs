//! Tokens and certificates that change under a running server.

use std::{
    fs,
    os::unix::fs::symlink,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bucketworks_client::{Client, ConnectOptions, Upload};
use bucketworks_proto::v1::Priority;
use rcgen::{CertificateParams, KeyPair};
use rustix::process::Signal;

use crate::{
    canary::coordinator,
    harness::{Server, Shell, wait_until},
    security::{certificates, start},
    stub::{StubState, repeated_points, submit, zeros},
};

const EXPIRY: &str = "certificate_expiry_timestamp_seconds";
/// The start of the year 2999, when the good certificates end.
const FAR: f64 = 32_472_144_000.0;

/// Makes `secret` a link to a new directory with copies of these files, as Kubernetes does. Each pair
/// is a name there, and the file to copy.
pub(crate) fn mount(shell: &Shell, files: &[(&str, &str)]) {
    let directory = tempfile::tempdir_in(shell.path("")).unwrap().keep();
    for (name, source) in files {
        fs::copy(shell.path(source), directory.join(name)).unwrap();
    }
    symlink(directory, shell.path("next")).unwrap();
    fs::rename(shell.path("next"), shell.path("secret")).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_and_their_labels_change_under_a_running_job() {
    let (worker, shell) = (StubState::serve("a").await, Shell::new());
    shell.write("tokens", "prove old-0123456789abcdef label=old\nmanage old-0123456789abcdef");
    let front = coordinator(&[&worker.address], &shell.with_paths("--tokens @tokens"));
    let connect = async |name: &str| {
        let mut options = ConnectOptions::default();
        options.token = Some(format!("{name}-0123456789abcdef"));
        Client::connect_with(&front.address, &options).await.unwrap()
    };
    let old = connect("old").await;
    let id = old.add_bases(&repeated_points(0, 9), &Upload::default()).await.unwrap().id;
    worker.hold(&[Priority::Normal]);
    let running = submit(&old, &zeros(&id, 9));
    worker.wait_for_held(1);

    shell.write("tokens", "compute new-0123456789abcdef label=new\ncompute any-0123456789abcdef");
    wait_until("the new label is known", || front.get("/metrics").1.contains("label=\"new\""));
    while old.status().await.is_ok() {}
    worker.release_all();
    running.await.unwrap().unwrap();
    let new = connect("new").await;
    new.compute(zeros(&id, 9)).await.unwrap();
    let done = |label: &str| front.metric("label_jobs_total", &["\"ok\"", &format!("=\"{label}")]);
    assert_eq!(["old", "new", "default"].map(done), [1.0, 1.0, 0.0]);
    let status = new.status().await.unwrap();
    let labels: Vec<_> = status.labels.iter().map(|one| &one.label[..]).collect();
    assert_eq!((labels, &status.label[..]), (vec!["default", "new"], "new"));

    shell.write("tokens", "compute secret");
    front.signal(Signal::HUP);
    front.wait_for_log("line 1: a token needs at least 16");
    fs::remove_file(shell.path("tokens")).unwrap();
    front.wait_for_log("No such file");
    assert_eq!(front.metric("reload_failing", &["tokens"]), 1.0);
    new.compute(zeros(&id, 9)).await.unwrap();
    assert!(front.log().contains("keeping the old ones") && !front.log().contains("secret"));
}

#[test]
fn sighup_ends_no_server_and_tokens_from_a_pipe_stay() {
    let shell = certificates(&[]);
    let mut piped = std::process::Command::new("bash");
    let script = "exec $0 dev --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --tokens <(cat $1)";
    piped.args(["-c", script, crate::harness::BINARY]).arg(shell.path("tokens"));
    let dev = Server::spawn(piped);
    let others = ["worker", "coordinator --worker 127.0.0.1:0"].map(Server::start);
    dev.signal(Signal::HUP);
    dev.wait_for_log("reloaded");
    shell.ok(&format!("status --token-file compute --server {}", dev.address));
    for mut server in others {
        server.signal(Signal::HUP);
        server.wait_for_log("SIGHUP");
        assert!(server.terminate().success());
    }
}

#[test]
fn a_coordinator_shows_its_new_certificate_unless_that_is_bad() {
    let shell = certificates(&["127.0.0.1"]);
    mount(&shell, &[("cert", "good"), ("key", "good.key")]);
    let dev = start(&shell, "dev --workers 1 --tls-cert @secret/cert --tls-key @secret/key");
    let trusts = |ca: &str| shell.run(&format!("status --server {} --ca {ca}", dev.address));
    shell.write("cut", &fs::read(shell.path("foreign")).unwrap()[..200]);
    // The parser's own error would quote this file's one line.
    shell.write(
        "flat.key",
        fs::read_to_string(shell.path("foreign.key")).unwrap().replace('\n', " "),
    );
    for (chain, key, cause) in [
        ("foreign", "good.key", "cannot set TLS up with"),
        ("expired", "expired.key", "the certificate expired on"),
        ("tokens", "good.key", "no PEM CERTIFICATE"),
        ("cut", "foreign.key", "cert: it is not well-formed PEM"),
        ("foreign", "flat.key", "key: it is not well-formed PEM"),
    ] {
        mount(&shell, &[("cert", chain), ("key", key)]);
        dev.signal(Signal::HUP);
        dev.wait_for_log(cause);
        assert!(!trusts("ca").unwrap().contains("WARNING"));
        assert_eq!((dev.metric("reload_failing", &[]), dev.metric(EXPIRY, &[])), (1.0, FAR));
    }
    mount(&shell, &[("cert", "foreign"), ("key", "foreign.key")]);
    dev.wait_for_log("reloaded");
    trusts("other-ca").unwrap();
    assert!(trusts("ca").unwrap_err().contains("UnknownIssuer"));
    assert_eq!([dev.metric("reload_failing", &[]), dev.metric("plaintext_workers", &[])], [0.0; 2]);
}

/// Each step leaves the link unusable for the reason that the next one removes.
#[test]
fn both_ends_of_a_workers_link_take_new_certificates_and_authorities() {
    let shell = certificates(&["127.0.0.1"]);
    let files = |own: &str, worker_ca: &str, client_ca: &str| {
        let key = format!("{own}.key");
        let cas = [("worker-ca", worker_ca), ("client-ca", client_ca)];
        mount(&shell, &[("cert", own), ("key", &key), cas[0], cas[1]]);
    };
    files("expired", "other-ca", "other-ca");
    let worker =
        start(&shell, "worker --tls-cert @good --tls-key @good.key --client-ca @secret/client-ca");
    let link = "--worker-ca @secret/worker-ca --client-cert @secret/cert --client-key @secret/key";
    let front = start(&shell, &format!("coordinator --worker {} {link}", worker.address));
    front.wait_for_log("invalid peer certificate: UnknownIssuer");
    assert_eq!(front.metric(EXPIRY, &["client-cert"]), 978_307_200.0);

    files("good", "ca", "other-ca");
    front.wait_for_log("reloaded");
    assert_eq!((front.metric(EXPIRY, &["client-cert"]), front.metric("workers", &[])), (FAR, 0.0));
    files("good", "ca", "ca");
    wait_until("the worker has joined", || front.metric("workers", &[]) == 1.0);
    let add = "bases add points --format raw --group bn254-g1";
    shell.ok(&format!("{add} --server {}", front.address));
}

/// If the machine is so slow that the coordinator connects only after the end, its handshake fails.
#[test]
fn a_worker_is_not_ready_from_its_certificates_end_until_it_has_another() {
    let shell = Shell::new();
    let issue = |seconds: u64| {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.not_after = (SystemTime::now() + Duration::from_secs(seconds)).into();
        shell.write("cert", params.self_signed(&key).unwrap().pem());
        shell.write("key", key.serialize_pem());
        mount(&shell, &[("cert", "cert"), ("key", "key")]);
    };
    issue(3);
    let worker = start(&shell, "worker --tls-cert @secret/cert --tls-key @secret/key");
    let flags = format!("coordinator --worker {} --worker-ca @secret/cert", worker.address);
    let front = start(&shell, &flags);
    wait_until("it is not ready", || worker.get("/readyz").0 == 503);
    assert!(worker.metric(EXPIRY, &["tls-cert"]) <= UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    let status = || shell.json(&format!("status --server {}", front.address));
    wait_until("it is down", || status()["down_workers"].to_string().contains("expired"));
    wait_until("it has left", || front.metric("workers", &[]) == 0.0);

    issue(3600);
    wait_until("it is ready", || worker.get("/readyz").0 == 200);
    wait_until("it has joined", || front.metric("workers", &[]) == 1.0);
}
