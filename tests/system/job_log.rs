//! The line that a coordinator logs for every job, and what else explains a job that went wrong.

use std::{sync::Arc, time::Duration};

use bucketworks_client::{Client, ConnectOptions, Error, Reason, Split, Upload};
use bucketworks_proto::v1::{
    self, Priority, compute_request::Part, msm::Source, msm_service_client::MsmServiceClient,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tonic_types::StatusExt;

use crate::{
    canary::{Canary, attempts, client, coordinator, worker},
    harness::{Dev, Server, own_host, wait_until},
    security::{certificates, start},
    stub::{StubState, repeated_points, submit, zeros},
};

/// The lines of a JSON log that have this message.
fn lines(server: &Server, message: &str) -> Vec<Value> {
    let log = server.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["message"] == message).collect()
}

fn only_line(server: &Server, message: &str) -> Value {
    server.wait_for_log(message);
    let [line] = lines(server, message).try_into().unwrap();
    line
}

fn fields(line: &Value, names: &str) -> Value {
    names.split(' ').map(|name| line[name].clone()).collect()
}

/// A coordinator with a JSON log, the set `key` of nine points, and workers that do no arithmetic.
async fn stubbed(names: &[&str], flags: &str) -> (Server, Vec<Arc<StubState>>, Client) {
    let workers = futures::future::join_all(names.iter().map(|name| StubState::serve(name))).await;
    let addresses: Vec<_> = workers.iter().map(|worker| &worker.address[..]).collect();
    let front = coordinator(&addresses, &format!("--log-json {flags}"));
    let (client, mut upload) = (client(&front.address).await, Upload::default());
    upload.name = Some("key".to_owned());
    client.add_bases(&repeated_points(0, 9), &upload).await.unwrap();
    (front, workers, client)
}

#[test]
fn a_job_that_succeeds_has_its_sets_and_phases_in_one_line() {
    let dev = Dev::start("--log-json");
    let id = dev.add("key", 0..9);
    dev.check("key", 0..9);
    let line = only_line(&dev.server, "job done");
    assert_eq!(fields(&line["span"], "label priority"), json!(["default", "normal"]));
    assert_eq!(
        fields(&line, "sets set_ids group msms points attempts hedges retries chunks_fetched"),
        json!([id, null, "bn254-g1", 1, 9, 1, 0, 0, 1])
    );
    let seconds = |name: &str| line[name].as_f64().unwrap();
    let phases = ["admit", "receive", "compute", "combine"];
    let phases: f64 = phases.map(|phase| seconds(&format!("{phase}_seconds"))).iter().sum();
    assert!(0.0 < phases && phases <= seconds("seconds") + 1e-5, "{line}");
    assert!(seconds("worker_seconds") > 0.0, "{line}");
}

#[test]
fn the_error_of_a_refused_job_names_its_line() {
    let dev = Dev::start("--log-json --max-msms 0");
    let id = dev.add("key", 0..9);
    let error = dev.msm("key", 0..9).unwrap_err();
    let line = only_line(&dev.server, "job refused");
    assert_eq!(fields(&line, "reason sets receive_seconds"), json!(["LIMIT_EXCEEDED", id, null]));
    let job = line["span"]["job"].as_str().unwrap();
    assert!(error.ends_with(&format!("{} (job {job})", line["failure"].as_str().unwrap())));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callers_text_stays_text_and_is_cut_short() {
    let (traceparent, forged) =
        ("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "\" hedges=7 \\");
    let name = format!("a\n\u{1b}[2Jjob done{}", "x".repeat(100_000));
    for flags in ["", "--log-json"] {
        let front = Server::start(&format!("coordinator --worker 127.0.0.1:0 {flags}"));
        let msm = v1::Msm { source: Some(Source::Bases(name.clone())), ..Default::default() };
        let header = v1::ComputeHeader { msms: vec![msm], ..Default::default() };
        let message = v1::ComputeRequest::from(Part::Header(header));
        let mut request = tonic::Request::new(tokio_stream::iter([message]));
        let long = format!("{forged}{}", "y".repeat(2000));
        for (key, value) in [("traceparent", traceparent), ("x-request-id", &long)] {
            request.metadata_mut().insert(key, value.parse().unwrap());
        }
        MsmServiceClient::new(front.channel()).compute(request).await.unwrap_err();
        front.wait_for_log("job refused");
        let log = front.log();
        let line = log.lines().find(|line| line.contains("job refused")).unwrap();
        assert!(line.len() < 2500 && !log.contains('\u{1b}'), "{log}");
        for text in [traceparent, &format!("{}...", &long[..128])] {
            assert!(line.contains(&format!("{text:?}")), "{line}");
        }
        assert_eq!(log.lines().filter(|line| line.contains("job done")).count(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_with_no_header_is_a_job_too_and_its_status_has_the_id() {
    let front = Server::start("coordinator --worker 127.0.0.1:0 --log-json");
    let empty = tokio_stream::empty::<v1::ComputeRequest>();
    let status = MsmServiceClient::new(front.channel()).compute(empty).await.unwrap_err();
    let job = &status.get_details_error_info().unwrap().metadata["job"];
    assert_eq!(only_line(&front, "job refused")["span"]["job"], **job);
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_that_are_cancelled_turned_away_or_timed_out_are_told_apart() {
    let (front, workers, client) = stubbed(&["a"], "--max-jobs 1").await;
    workers[0].hold(&[Priority::Normal]);
    let held = submit(&client, &zeros("key", 9));
    workers[0].wait_for_held(1);
    let Err(Error::Failed(failure)) = client.compute(zeros("key", 9)).await else { panic!() };
    let line = only_line(&front, "job overloaded");
    assert_eq!((&line["span"]["job"], &line["sets"]), (&json!(failure.job), &json!("key")));

    held.abort();
    let line = only_line(&front, "job cancelled");
    assert!(line["compute_seconds"].is_f64() && line["combine_seconds"].is_null(), "{line}");
    let id = client.get_bases("key").await.unwrap().id;
    assert_eq!(fields(&line, "sets set_ids"), json!(["key", id]));

    // On a slow machine a job may arrive too late, or not at all, so there may be several.
    let mut options = ConnectOptions::default();
    options.timeout = Some(Duration::from_secs(1));
    let mut errors = Vec::new();
    while lines(&front, "job timed out").is_empty() {
        assert!(errors.len() < 60, "{errors:?}");
        let job = async {
            Client::connect_with(&front.address, &options).await?.compute(zeros("key", 9)).await
        };
        errors.push(job.await.unwrap_err().to_string());
    }
    let request = format!("(request {})", lines(&front, "job timed out")[0]["request_id"]);
    assert!(errors.iter().any(|error| error.ends_with(&request.replace('"', ""))), "{errors:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_that_never_ended_is_in_the_line() {
    let (front, workers, client) = stubbed(&["a"], "").await;
    workers[0].about.lock().unwrap().speed = 1.0;
    workers[0].wait_for_checks(2);
    workers[0].hold(&[Priority::Normal]);
    let _ahead = [(); 2].map(|()| submit(&client, &zeros("key", 9)));
    workers[0].wait_for_held(2);
    let backlog = async || client.status().await.unwrap().workers[0].backlog;
    let (before, third) = (backlog().await, submit(&client, &zeros("key", 9)));
    while backlog().await <= before {}
    // The third task is in its worker's load, and so is about to wait for its turn.
    workers[0].wait_for_checks(1);
    third.abort();
    let line = only_line(&front, "job cancelled");
    assert!(line["worker_wait_seconds"].as_f64().unwrap() > 0.0, "{line}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hedge_is_counted() {
    let (front, workers, client) = stubbed(&["a", "b"], "--hedge-after 0.05").await;
    workers.iter().for_each(|worker| worker.hold(&[Priority::Normal]));
    let mut job = zeros("key", 1);
    job.split(Split::Points);
    let job = submit(&client, &job);
    workers.iter().for_each(|worker| worker.wait_for_held(1));
    workers[0].release_all();
    job.await.unwrap().unwrap();
    assert_eq!(fields(&only_line(&front, "job done"), "attempts hedges retries"), json!([2, 1, 0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_is_counted_and_status_says_who_is_down_and_why() {
    let (mut a, b, nobody) = (worker("a"), worker("b"), format!("{}:0", own_host()));
    let workers = format!("{},{},{nobody}", a.address, b.address);
    let front =
        Server::start(&format!("coordinator --log-json --hedge-after 600 --worker {workers}"));
    wait_until("both have joined", || front.metric("workers", &[]) == 2.0);
    let canary = Canary::small(client(&front.address).await).await;
    let before = attempts(&front, "ok");
    a.signal(Signal::STOP);
    let job = canary.spawn(Split::Points);
    wait_until("the other half is done", || attempts(&front, "ok") == before + 1.0);
    a.kill();
    job.await.unwrap().unwrap();
    assert_eq!(fields(&only_line(&front, "job done"), "attempts hedges retries"), json!([3, 0, 1]));

    let Dev { shell, server: _front } = Dev::from(front);
    let down = |address: &str| {
        let all = shell.json("status")["down_workers"].take();
        all.as_array().unwrap().iter().find(|worker| worker["address"] == address).cloned()
    };
    for (address, name) in [(&a.address, json!("a")), (&nobody, json!(null))] {
        let refused = |worker: Value| worker["cause"].as_str().unwrap().contains("refused");
        wait_until("the cause is known", || down(address).is_some_and(refused));
        assert_eq!(fields(&down(address).unwrap(), "name host"), json!([name, address]));
    }
    let text = shell.ok("status");
    assert!(text.lines().any(|line| line.starts_with("a ") && line.contains("refused")), "{text}");
    assert_eq!(shell.json("status")["workers"].as_array().unwrap().len(), 1);
    let _back = Server::start(&format!("worker --listen {}", a.address));
    wait_until("it is no longer down", || down(&a.address).is_none());
}

#[test]
fn refused_tokens_are_counted_and_logged() {
    let shell = certificates(&[]);
    let dev = start(&shell, "dev --workers 1 --log-json --tokens @tokens");
    let run = |command: &str| shell.run(&format!("{command} --server {}", dev.address));
    run("bases add points --format raw --group bn254-g1 --name key --token-file manage").unwrap();
    for (flag, cause) in
        [("", "missing"), ("--token-file wrong", "unknown"), ("--token-file manage", "role")]
    {
        assert_eq!(dev.metric("tokens_refused_total", &[cause]), 0.0);
        run(&format!("msm --bases key --scalars scalars --scalar-format le {flag}")).unwrap_err();
        assert_eq!(dev.metric("tokens_refused_total", &[cause]), 1.0);
    }
    assert_eq!(only_line(&dev, "job refused")["reason"], <&str>::from(Reason::PermissionDenied));
    let causes = lines(&dev, "token refused").into_iter().map(|line| line["cause"].clone());
    assert_eq!(causes.collect::<Vec<_>>(), ["missing", "unknown"]);
}
