//! A linked build of a real prover, checked by a stock build of the same program.

use crate::{
    harness::{Cluster, say_skipped},
    project::{GoProject, LINK},
};

const CURVES: [&str; 4] = ["bn254", "bls12-381", "bls12-377", "bw6-761"];
/// Each system and curve, and the fewest MSMs that its proof must send to the library.
const PROOFS: [(&str, usize); 5] = [
    ("groth16 bn254", 5),
    ("groth16-commit bn254", 7),
    ("plonk bn254", 9),
    ("plonk bls12_377", 9),
    ("kzg bn254", 2),
];
/// Half of this size is still enough for a cluster to get most of an MSM's terms.
const LOG_SIZE: u32 = 12;

/// The variables that send a linked program's MSMs to the cluster, or else make them fail.
fn through(cluster: &Cluster) -> String {
    let server = &cluster.coordinator.address;
    format!("BUCKETWORKS_SERVER={server} BUCKETWORKS_FALLBACK=0 BUCKETWORKS_MIN_CLUSTER_TERMS=1000")
}

fn hooks_ffts() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("avx512ifma")
}

fn check_proofs(project: &GoProject, cluster: &Cluster) {
    let jobs = || cluster.coordinator.metric("jobs_total", &["outcome=\"ok\""]) as usize;
    for (system, msms) in PROOFS {
        let arguments = format!("{system} {LOG_SIZE} keys");
        project.ok(&format!("mkdir -p keys; ./stock setup {arguments}"));
        let verified = format!("{} BUCKETWORKS_VERIFY=1", through(cluster));
        let remote = [through(cluster), verified];
        let remote = remote.iter().map(|variables| (&**variables, "on the cluster"));
        for (variables, place) in [("", "in process")].into_iter().chain(remote) {
            let before = jobs();
            let prove = format!("rm -f keys/proof; echo | {variables} ./linked prove {arguments}");
            let log = project.ok(&prove).stderr;
            assert!(log.matches(place).count() >= msms, "{system} {place}: {log}");
            // The verifier would refuse a proof that was made with a wrong one.
            let ffts = log.matches("NTT of").count();
            assert!(ffts >= 7 || system.starts_with("kzg") || !hooks_ffts(), "{system}: {log}");
            assert_eq!(jobs() - before >= msms, !variables.is_empty(), "{system} {place}");
            project.ok(&format!("./stock verify {arguments}"));
        }
        // The verifier can say no: this proof is for the keys that the new ones replace.
        if system == "groth16 bn254" {
            project.refuses(
                &format!("./stock setup {arguments}; ./stock verify {arguments}"),
                "pairing",
            );
        }
    }
}

fn check_sums(project: &GoProject, cluster: &Cluster) {
    let stock = project.ok("./stock sums 2000");
    assert_eq!((stock.stdout.lines().count(), &*stock.stderr), (8 * 7 + 2, ""));
    for (variables, place) in [("", "in process"), (&through(cluster), "on the cluster")] {
        let linked = project.ok(&format!("{variables} ./linked sums 2000"));
        assert_eq!(linked.stdout, stock.stdout);
        for (curve, group) in CURVES.iter().flat_map(|curve| [(curve, 1), (curve, 2)]) {
            let evidence = format!("{curve}-g{group} MSM of 2000 terms {place}");
            assert!(linked.stderr.contains(&evidence), "no {evidence} in {}", linked.stderr);
        }
    }
}

/// An error of the library stops even a caller that would ignore it, and no proof is written.
fn check_failure(project: &GoProject) {
    let variables = "BUCKETWORKS_SERVER=127.0.0.1:0 BUCKETWORKS_RETRIES=0 BUCKETWORKS_FALLBACK=0";
    let prove =
        format!("rm keys/proof; echo | {variables} ./linked prove kzg bn254 {LOG_SIZE} keys");
    project.refuses(&prove, "panic: bucketworks: ");
    assert!(!project.dir.join("keys/proof").exists());
}

fn check_own_tests(project: &GoProject) {
    let module = "github.com/consensys/gnark-crypto";
    let packages = CURVES.map(|curve| format!("{module}/ecc/{curve}")).join(" ");
    let tests = format!("go test -count=1 -vet=off -short -v -run '^TestMultiExp' {packages}");
    // Under -trimpath, vet would look for a cached cgo file in the project that first compiled it.
    let log = project
        .ok(&format!("{LINK}; go vet -trimpath=false {module}/internal/bucketworks; {tests}"))
        .stdout;
    assert_eq!(log.matches("--- PASS: TestMultiExpG").count(), 8, "{log}");
    assert_eq!(log.matches("MSM of 30 terms in process").count(), 8 * 3, "{log}");
}

fn check_version(choose: &str, version: &str) {
    let Some(project) = GoProject::copy("bench/gnark-prover", "prover") else { return };
    let log =
        project.ok(&format!("{choose}; go build -o stock; {LINK}; go build -o linked")).stderr;
    assert!(log.contains(&format!("gnark-crypto@{version}")), "{log}");
    if !hooks_ffts() {
        say_skipped("its FFTs: only a CPU with IFMA gives them to the library");
    }
    let cluster = Cluster::start("");
    check_sums(&project, &cluster);
    check_proofs(&project, &cluster);
    check_failure(&project);
    check_own_tests(&project);
}

#[test]
fn the_newest_gnark_crypto_gives_what_a_stock_build_accepts() {
    check_version("true", "v0.22.0");
}

#[test]
fn the_oldest_gnark_crypto_gives_what_a_stock_build_accepts() {
    check_version("mv oldest.mod go.mod; mv oldest.sum go.sum", "v0.14.0");
}
