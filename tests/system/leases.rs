//! Leased sets: their limit, their time, and what a `prove` token may do.

use std::{
    fs::File,
    ops::Range,
    time::{Duration, SystemTime},
};

use bucketworks_client::{
    BaseSet, Bases, Check, ConnectOptions, Error, Group, Job, Msm, PointEncoding, Points, Provider,
    Reason, ScalarEncoding, Scalars, Upload, blocking::Client,
};
use bucketworks_curves::{Digest, reference};
use bucketworks_proto::{
    Failure,
    v1::{self, bases_service_client::BasesServiceClient, upload_bases_request::Part},
};
use serde_json::Value;

use crate::{
    harness::{BN254, Cluster, Dev, Server, Shell, known, wait_until},
    redis::Redis,
    synthetic::Ceremony,
};

fn points(bases: Range<usize>) -> Points {
    Points::from_bytes(BN254, PointEncoding::Raw, known(BN254).points(bases)).unwrap()
}

/// Runs a job on bases that are these of the known ones.
#[track_caller]
fn check_job(client: &Client, bases: &Bases, range: Range<usize>) {
    let (scalars, mut job) = (reference::uniform_scalars(BN254, 1, range.len()), Job::default());
    let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, scalars.clone()).unwrap());
    job.msm(Msm::new(vector, bases.clone()));
    assert_eq!(client.compute(job).unwrap()[0].point, known(BN254).msm(range.start, &scalars));
}

/// Each set's number of points and whether it is leased, smallest first.
fn sets(client: &Client) -> Vec<(u64, bool)> {
    let listed = client.list_bases().unwrap();
    let mut sets: Vec<_> = listed.iter().map(|set| (set.count, set.leased)).collect();
    sets.sort();
    sets
}

#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> Reason {
    match result.err() {
        Some(Error::Failed(failure)) => failure.reason,
        other => panic!("expected a refusal, not {other:?}"),
    }
}

/// A cluster with a token for each role. Its shell has each in a file of the role's name, and
/// `both` has the roles `compute` and `manage`.
fn with_tokens(flags: &str) -> Dev {
    let setup = Shell::new();
    let line = |role, name| format!("{role} {name}-0123456789abcdef\n");
    let own = ["compute", "prove", "manage"].map(|role| line(role, role)).concat();
    setup.write("tokens", own + &line("compute", "both") + &line("manage", "both"));
    let dev = Dev::start(&format!("--tokens {} {flags}", setup.path("tokens").display()));
    for name in ["compute", "prove", "manage", "both"] {
        dev.shell.write(name, format!("{name}-0123456789abcdef"));
    }
    dev
}

fn client_as(role: &str, server: &Server) -> Client {
    let mut options = ConnectOptions::default();
    options.token = Some(format!("{role}-0123456789abcdef"));
    Client::connect_with(&format!("http://{}", server.address), &options).unwrap()
}

/// Uploads in plain gRPC, which can ask for what the SDK never would.
fn upload_as(
    role: &str,
    server: &Server,
    header: v1::UploadHeader,
    raw: &[u8],
) -> Result<(), Reason> {
    let parts = [Part::Header(header), Part::Points(raw.to_vec().into())];
    let mut request = tonic::Request::new(tokio_stream::iter(parts.map(Into::into)));
    let bearer = format!("Bearer {role}-0123456789abcdef").parse().unwrap();
    request.metadata_mut().insert("authorization", bearer);
    let call = async { BasesServiceClient::new(server.channel()).upload_bases(request).await };
    let answer = tokio::runtime::Runtime::new().unwrap().block_on(call);
    answer.map(drop).map_err(|status| Failure::from(status).reason)
}

#[test]
fn any_coordinator_collects_only_leased_sets_and_a_job_sends_them_again() {
    let (redis, shell) = (Redis::start(""), Shell::new());
    for store in [redis.url(), format!("file://{}", shell.path("store").display())] {
        let dev = with_tokens(&format!("--store {store} --table-memory 0"));
        let [prover, manager] = ["prove", "manage"].map(|role| client_as(role, &dev.server));
        let leased = prover.lease_points(&points(0..1), Check::Subgroup).unwrap();
        let registered = prover.register_points(&points(0..2), Check::Subgroup).unwrap();
        for count in [3, 4] {
            prover.lease_points(&points(0..count), Check::Subgroup).unwrap();
        }
        manager.add_bases(&points(0..3), &Upload::default()).unwrap();
        manager.register_points(&points(0..4), Check::Subgroup).unwrap();
        // The lease has to upload, since it asks for the stronger check.
        manager.register_points(&points(0..5), Check::Curve).unwrap();
        prover.lease_points(&points(0..5), Check::Subgroup).unwrap();
        let all = [(1, true), (2, true), (3, false), (4, false), (5, false)];
        assert_eq!(sets(&prover), all);

        let collector = Dev::start(&format!("--store {store} --lease-time 1"));
        wait_until("both leased sets are collected", || {
            collector.server.metric("leases_collected_total", &[]) == 2.0
        });
        drop(collector);
        assert_eq!(sets(&prover), all[2..]);
        check_job(&prover, &leased, 0..1);
        check_job(&prover, &registered, 0..2);
        assert_eq!(sets(&prover), all);
    }
}

#[test]
fn a_job_renews_the_lease_of_its_set() {
    let mut cluster = Cluster::start("--lease-time 86400");
    let client = Client::connect(&cluster.coordinator.address).unwrap();
    let [used, _] = [1, 2].map(|count| client.lease_points(&points(0..count), Check::Subgroup));
    let mut leases = cluster.stored();
    leases.retain(|file| file.parent().unwrap().ends_with("leases"));
    let hours_ago = |hours: u64| SystemTime::now() - Duration::from_secs(3600 * hours);
    let written = |file| File::open(file).unwrap().metadata().unwrap().modified().unwrap();
    for file in &leases {
        File::open(file).unwrap().set_modified(hours_ago(20)).unwrap();
    }
    check_job(&client, &used.unwrap(), 0..1);
    wait_until("the use is noted", || {
        leases.iter().any(|file| written(file) > hours_ago(1))
            && cluster.stored().iter().any(|file| {
                file.parent().unwrap().ends_with("used") && !file.to_string_lossy().contains('#')
            })
            && cluster.shell.path("store/marks").read_dir().unwrap().next().is_none()
    });

    // Ten hours pass. A coordinator collects when it starts.
    cluster.coordinator.kill();
    for file in &leases {
        let earlier = written(file) - Duration::from_secs(36_000);
        File::open(file).unwrap().set_modified(earlier).unwrap();
    }
    cluster.restart_coordinator();
    let metric = |name| cluster.coordinator.metric(name, &[]);
    wait_until("one set is left", || metric("leased_bytes") == f64::from(1 << 20));
    assert_eq!([metric("leased_sets"), metric("leases_collected_total")], [1.0, 1.0]);
    assert_eq!(sets(&Client::connect(&cluster.coordinator.address).unwrap()), [(1, true)]);
    assert_eq!(cluster.stored().len(), 4, "a chunk, a manifest, a lease and a time of use");
}

#[test]
fn many_jobs_write_to_the_store_once() {
    let redis = Redis::start("");
    let dev = Dev::start(&format!("--store {} --lease-time 86400", redis.url()));
    let client = Client::connect(&dev.server.address).unwrap();
    let bases = client.lease_points(&points(0..3), Check::Subgroup).unwrap();
    let writes = || {
        let report: String = redis.run("INFO persistence");
        let count =
            report.lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = writes();
    check_job(&client, &bases, 0..3);
    wait_until("the use is noted, and the lease locked, renewed and unlocked", || {
        writes() == before + 4
    });
    (0..20).for_each(|_| check_job(&client, &bases, 0..3));
    assert_eq!(writes(), before + 4);
}

#[test]
fn leases_are_refused_at_the_limit_until_one_ends() {
    let dev = Dev::start("--lease-limit 2MiB");
    assert_eq!(dev.server.metric("lease_limit_bytes", &[]), f64::from(2 << 20));
    let client = Client::connect(&dev.server.address).unwrap();
    let lease = |count| client.lease_points(&points(0..count), Check::Subgroup);
    let id = |count| {
        let found = client.list_bases().unwrap().into_iter().find(|set| set.count == count);
        found.map(|BaseSet { id, .. }| id).unwrap()
    };
    for count in [1, 2, 1] {
        lease(count).unwrap();
    }
    assert_eq!(refusal(lease(3)), Reason::LimitExceeded);
    assert!(dev.shell.ok("bases list --long").lines().all(|line| line.ends_with("(leased)")));

    dev.add("key", 0..1);
    lease(3).unwrap();
    assert_eq!(refusal(lease(4)), Reason::LimitExceeded);
    client.remove_bases(&id(2)).unwrap();
    lease(4).unwrap();
    assert_eq!(sets(&client), [(1, false), (3, true), (4, true)]);
    dev.shell.refuses("dev --lease-time 0", "--lease-time");
}

#[test]
fn prove_leases_with_a_prove_token_and_stores_for_good_with_a_manage_token() {
    let Dev { shell, server: _server } = &with_tokens("");
    Ceremony::bn254().write_groth16(shell);
    let prove = |role| format!("prove circuit.zkey witness.wtns proof public --token-file {role}");
    shell.refuses(&prove("compute"), "needs a `manage` token or a `prove` token");
    for (role, leased) in [("prove", true), ("compute", true), ("both", false), ("prove", false)] {
        shell.ok(&prove(role));
        let listed = shell.json("bases list --token-file prove");
        let states: Vec<_> = listed.as_array().unwrap().iter().map(|set| &set["leased"]).collect();
        assert_eq!(states, [&Value::from(leased); 5], "after {role}");
    }
}

#[test]
fn a_key_that_was_stored_as_trusted_is_named_as_the_cause() {
    let Dev { shell, server: _server } = &with_tokens("");
    Ceremony::bn254().write_groth16(shell);
    let prove = |rest| format!("prove circuit.zkey witness.wtns proof public --token-file {rest}");
    shell.ok(&prove("both --trusted"));
    shell.ok(&prove("compute --trusted"));
    shell.refuses(&prove("compute"), "the cluster has these points only as trusted ones");
    shell.ok(&prove("prove"));
    shell.ok(&prove("compute"));
}

#[test]
fn a_prove_token_can_neither_name_nor_keep_nor_remove() {
    let dev = with_tokens("");
    let (prover, raw) = (client_as("prove", &dev.server), known(BN254).points(0..2));
    prover.lease_points(&points(0..2), Check::Subgroup).unwrap();
    let id = prover.list_bases().unwrap().remove(0).id;
    assert_eq!(refusal(prover.remove_bases(&id)), Reason::PermissionDenied);
    assert_eq!(refusal(prover.prepare_bases(&id)), Reason::PermissionDenied);

    let digest = Digest::of(&raw).0;
    for (role, lease, name, digests, expected) in [
        ("prove", false, "", &digest[..], Reason::PermissionDenied),
        ("prove", true, "key", &digest, Reason::PermissionDenied),
        ("prove", true, "", &[], Reason::InvalidRequest),
        ("compute", true, "", &digest, Reason::PermissionDenied),
        ("manage", true, "key", &digest, Reason::InvalidRequest),
    ] {
        let header = v1::UploadHeader {
            points: Some(v1::Points::new(BN254, PointEncoding::Raw, 2, Check::Subgroup)),
            name: name.to_owned(),
            chunk_digests: digests.to_vec().into(),
            lease,
            ..Default::default()
        };
        assert_eq!(upload_as(role, &dev.server, header, &raw), Err(expected), "{role} {name}");
    }
    assert_eq!(sets(&prover), [(2, true)]);
    assert_eq!(prover.get_bases(&id).unwrap().names, [""; 0]);
}

#[test]
fn unchecked_leases_neither_lower_a_check_nor_pass_for_one() {
    let (dev, group) = (with_tokens(""), Group::Bls12_381G1);
    let [prover, manager] = ["prove", "manage"].map(|role| client_as(role, &dev.server));
    let [good, stray] = [known(group).points(0..2), reference::curve_point(group, 1)];
    let points = |raw: &[u8]| Points::from_bytes(group, PointEncoding::Raw, raw.to_vec()).unwrap();

    prover.lease_points(&points(&stray), Check::Curve).unwrap();
    assert_eq!(
        refusal(manager.add_bases(&points(&stray), &Upload::default())),
        Reason::PointOffSubgroup
    );
    assert_eq!(
        refusal(prover.lease_points(&points(&stray), Check::Subgroup)),
        Reason::PointOffSubgroup
    );

    let stored = manager.add_bases(&points(&good), &Upload::default()).unwrap();
    let header = v1::UploadHeader {
        points: Some(v1::Points::new(group, PointEncoding::Raw, 2, Check::Curve)),
        chunk_digests: Digest::of(&good).0.to_vec().into(),
        lease: true,
        ..Default::default()
    };
    for (raw, expected) in [(good, Ok(())), (stray.repeat(2), Err(Reason::InvalidRequest))] {
        assert_eq!(upload_as("prove", &dev.server, header.clone(), &raw), expected);
        assert_eq!(manager.get_bases(&stored.id).unwrap(), stored);
    }
    let (scalars, mut job) = (reference::uniform_scalars(group, 1, 2), Job::default());
    let vector = job.vector(Scalars::new(group, ScalarEncoding::Le, scalars.clone()).unwrap());
    job.msm(Msm::new(vector, stored.id));
    assert_eq!(prover.compute(job).unwrap()[0].point, known(group).msm(0, &scalars));
}

#[test]
fn bench_removes_its_own_set_or_leaves_it_leased() {
    let dev = with_tokens("--lease-limit 1MiB");
    let manager = client_as("manage", &dev.server);
    let bench = |role, size| {
        dev.shell.ok(&format!("bench --log-size {size} --duration 0.1 --token-file {role}"));
    };
    // These are the points that a run takes if it may not remove them.
    manager.add_bases(&points(0..4), &Upload::default()).unwrap();
    for role in ["both", "prove", "compute"] {
        bench(role, 2);
        assert_eq!(sets(&manager), [(4, false)], "after {role}");
    }
    // The last of these runs finds no room for a lease.
    for role in ["prove", "prove", "both"] {
        bench(role, 3);
        assert_eq!(sets(&manager), [(4, false), (8, true)], "after {role}");
    }
}

#[test]
fn a_mistyped_name_beside_registered_bases_is_unknown_and_needs_no_other_token() {
    let dev = with_tokens("");
    client_as("manage", &dev.server).register_points(&points(0..9), Check::Subgroup).unwrap();
    let client = client_as("compute", &dev.server);
    let registered = client.register_points(&points(0..9), Check::Subgroup).unwrap();
    let mut job = Job::default();
    let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, vec![0; 32]).unwrap());
    job.msm(Msm::new(vector, registered)).msm(Msm::new(vector, "mistyped"));
    assert_eq!(refusal(client.compute(job)), Reason::UnknownBases);
}
