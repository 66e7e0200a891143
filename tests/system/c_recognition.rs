//! How the C library recognises, on a cluster, bases that are in its caller's memory. The driver
//! passes every array at the same address.

use std::ops::Range;

use bucketworks_client::{BaseSet, blocking};
use bucketworks_curves::reference::KnownBases;

use crate::{
    c_driver::{CDriver, CallOptions, ONCE, assert_fails, code},
    harness::{BN254, Dev, Server, Shell, known, le, wait_until},
};

const MSM: &str = "points bn254-g1 raw le raw";

/// Distinct and not zero, so that every base counts, and short, so that the MSM is quick.
fn scalars(count: usize) -> Vec<u8> {
    le(BN254, (1..=count).map(Into::into))
}

/// A cluster, and a C program that has the default settings for it but no fallback.
struct LinkedProgram {
    driver: CDriver,
    client: blocking::Client,
    dev: Dev,
}

impl LinkedProgram {
    fn start(flags: &str) -> Self {
        let dev = Dev::start(flags);
        let driver = CDriver::open(&format!("server={} fallback=0", dev.server.address));
        Self { driver, client: blocking::Client::connect(&dev.server.address).unwrap(), dev }
    }

    /// Checks an MSM on a range of some known bases, and returns its terms that the cluster did.
    fn check(&mut self, bases: KnownBases, range: Range<usize>) -> usize {
        let (points, scalars) = (bases.points(range.clone()), scalars(range.len()));
        self.check_sum(&points, bases.msm(range.start, &scalars))
    }

    fn check_sum(&mut self, points: &[u8], sum: Vec<u8>) -> usize {
        let before = self.terms_on_the_cluster();
        assert_eq!(self.driver.call(MSM, points, &scalars(points.len() / 64)), Ok(vec![sum]));
        self.terms_on_the_cluster() - before
    }

    fn terms_on_the_cluster(&self) -> usize {
        self.dev.server.metric("points_total", &["bn254-g1"]) as usize
    }

    /// The cluster's sets, smallest first. All must be leased and have no name.
    fn sets(&self) -> Vec<BaseSet> {
        let mut sets = self.client.list_bases().unwrap();
        assert!(sets.iter().all(|set| set.leased && set.names.is_empty()), "{sets:?}");
        sets.sort_by_key(|set| set.count);
        sets
    }

    fn set_sizes(&self) -> Vec<u64> {
        self.sets().iter().map(|set| set.count).collect()
    }
}

#[test]
fn all_slices_of_an_array_use_one_set_even_after_a_prefix() {
    let (mut program, srs) = (LinkedProgram::start(""), known(BN254));
    assert_eq!(program.check(srs, 0..4095), 0);
    assert_eq!(program.check(srs, 0..6000), 6000);
    assert!(program.check(srs, 0..6003) > 5000);
    assert_eq!(program.check(srs, 0..20_000), 20_000);
    assert_eq!(program.set_sizes(), [6000, 20_000]);

    // Had any slice gone to the prefix's set, which is gone, it would be back or the job would fail.
    program.client.remove_bases(&program.sets()[0].id).unwrap();
    let failures = |program: &LinkedProgram| {
        let jobs = |labels| program.dev.server.metric("jobs_total", labels);
        jobs(&[]) - jobs(&["\"ok\""])
    };
    for range in [0..6000, 3..6000, 0..19_999, 7777..17_000, 15_000..20_000] {
        assert!(program.check(srs, range.clone()) > range.len() - 2000, "{range:?}");
    }
    assert_eq!((program.set_sizes(), failures(&program)), (vec![20_000], 0.0));
}

#[test]
fn bases_count_as_they_are_at_the_moment_of_the_call() {
    let (mut program, first, count) = (LinkedProgram::start(""), known(BN254), 8000);
    program.check(first, 0..count);

    // Each change puts infinity in one base's place, which is as if its scalar were zero.
    for index in [0, 4321, count - 1] {
        let (mut points, mut without) = (first.points(0..count), scalars(count));
        points[64 * index..][..64].fill(0);
        without[32 * index..][..32].fill(0);
        let remote = program.check_sum(&points, first.msm(0, &without));
        assert!((6000..count).contains(&remote), "{remote}");
    }
    let mut points = first.points(0..count);
    points[64 * 4321] ^= 1;
    let refused = program.driver.call(MSM, &points, &scalars(count));
    assert_fails(refused, code::INVALID_POINT, "point 4321 is not on the curve");
    assert_eq!(program.set_sizes(), [8000]);

    // The same address and length, with other points, and then with the first ones again.
    assert_eq!(program.check(KnownBases { seed: 2, ..first }, 0..count), count);
    assert_eq!(program.check(first, 0..count), count);
    assert_eq!(program.set_sizes(), [8000, 8000]);
}

#[test]
fn a_set_that_the_cluster_has_lost_is_sent_again() {
    let (mut program, bases) = (LinkedProgram::start(""), known(BN254));
    program.check(bases, 0..9000);
    program.driver.call("register bn254-g1 raw 0", &bases.points(100..5100), &[]).unwrap();
    for set in program.sets() {
        program.client.remove_bases(&set.id).unwrap();
    }
    assert_eq!(program.check(bases, 1000..7000), 6000);
    let sums = program.driver.call("batch le raw 0 0 5000", &[], &scalars(5000));
    assert_eq!(sums, Ok(vec![bases.msm(100, &scalars(5000))]));
    assert_eq!(program.set_sizes(), [5000, 6000]);
}

#[test]
fn a_chunk_that_the_store_has_lost_is_sent_again() {
    let (store, bases) = (tempfile::tempdir().unwrap(), known(BN254));
    let flags = format!("--store file://{}", store.path().display());
    let mut first = LinkedProgram::start(&flags);
    first.check(bases, 0..5000);
    let chunks = store.path().join("chunks").join(&first.sets()[0].id);
    drop(first);
    std::fs::remove_dir_all(chunks).unwrap();
    assert_eq!(LinkedProgram::start(&flags).check(bases, 0..5000), 5000);
}

#[test]
fn sets_go_once_the_program_stops_using_them() {
    let (mut program, bases) = (LinkedProgram::start("--lease-time 3"), known(BN254));
    for _ in 0..2 {
        assert_eq!(program.check(bases, 0..5000), 5000);
        wait_until("the lease has run out", || program.sets().is_empty());
    }
}

/// A `compute` token cannot upload, so the second program shows that nothing is sent again.
#[test]
fn a_key_that_another_program_reads_is_not_uploaded_again() {
    let shell = Shell::new();
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    shell.write("cert", tls.cert.pem());
    shell.write("key", tls.signing_key.serialize_pem());
    shell.write("tokens", "prove prove-0123456789\ncompute compute-0123456789\n");
    shell.write("token", "prove-0123456789\n");
    let [cert, key, tokens, token] =
        ["cert", "key", "tokens", "token"].map(|name| shell.path(name).display().to_string());
    let flags = format!("--tls-cert {cert} --tls-key {key} --tokens {tokens}");
    let dev = Dev::from(Server::start(&format!("dev --workers 1 --listen 127.0.0.1:0 {flags}")));
    let start = |token: (&str, &str)| {
        let server = ("BUCKETWORKS_SERVER", &*dev.server.address);
        let variables = [server, token, ("BUCKETWORKS_CA", &cert), ("BUCKETWORKS_FALLBACK", "0")];
        CDriver::start(|program| program.envs(variables))
    };

    let (points, scalars) = (known(BN254).points(0..5000), scalars(5000));
    let sums = Ok(vec![known(BN254).msm(0, &scalars)]);
    let mut reader = start(("BUCKETWORKS_TOKEN", "compute-0123456789"));
    assert_fails(reader.call(MSM, &points, &scalars), code::DENIED, "token");
    let three = CallOptions { threads: 3, ..ONCE };
    let answers =
        start(("BUCKETWORKS_TOKEN_FILE", &token)).call_with(three, MSM, &points, &scalars);
    assert_eq!(answers, vec![sums.clone(); 3]);
    assert_eq!(reader.call(MSM, &points, &scalars), sums);
    assert_eq!(dev.server.metric("points_total", &[]), 4.0 * 5000.0);
}
