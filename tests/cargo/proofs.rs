//! Linked builds of real provers, checked by stock builds of the same programs.

use crate::{cargo_project, harness::Cluster, project::Project};

/// Each prover, and the fewest MSMs that its proof must send to the library.
const PROVERS: [(&str, usize); 2] = [("halo2", 10), ("groth16", 5)];
const LOG_SIZE: u32 = 7;

/// Each place to compute in, as the library's log names it, with the variables that choose it.
fn places(cluster: &Cluster) -> [(&'static str, String); 2] {
    let server = &cluster.coordinator.address;
    let always = "BUCKETWORKS_FALLBACK=0 BUCKETWORKS_MIN_CLUSTER_TERMS=1";
    [
        ("in process", String::new()),
        ("on the cluster", format!("BUCKETWORKS_SERVER={server} {always}")),
    ]
}

fn check_proofs(project: &Project, cluster: &Cluster) {
    let jobs = || cluster.coordinator.metric("jobs_total", &["outcome=\"ok\""]) as usize;
    for (prover, msms) in PROVERS {
        let [setup, verify] =
            ["setup", "verify"].map(|command| format!("stock/{prover} {command} {LOG_SIZE} keys"));
        let prove = |variables: &str| {
            format!(
                "rm -f keys/proof; echo | {variables} linked/{prover} prove {LOG_SIZE} keys >&2"
            )
        };
        project.ok(&setup);
        let down = "BUCKETWORKS_SERVER=127.0.0.1:0 BUCKETWORKS_RETRIES=0 BUCKETWORKS_FALLBACK=0";
        project.refuses(&prove(down), "\nbucketworks: ");
        assert!(!project.dir.join("keys/proof").exists());

        for (place, variables) in places(cluster) {
            let (before, log) = (jobs(), project.ok(&prove(&variables)).stderr);
            assert!(log.matches(place).count() >= msms, "{prover} {place}: {log}");
            assert_eq!(jobs() - before >= msms, !variables.is_empty(), "{prover} {place}");
            assert_eq!(project.ok(&verify).stderr, "");
        }
        // The verifier can say no: the proof is for the keys that the new ones replace.
        project.refuses(&format!("{setup}; {verify}"), "the proof is wrong");
    }
}

/// Whether the library should compute this case of `sums`.
fn is_ours(curve: &str, case: &str) -> bool {
    let known = !curve.ends_with("secp256k1") && curve != "axiom/bls12-381-g1";
    let truncates = curve.starts_with("ark") && case.starts_with("fewer");
    // On BN254, that version itself has two zeros stand for infinity.
    let infinite = curve.starts_with("ark-0.6") && case == "two-zeros";
    known && (truncates || infinite || ["infinity", "cancelling"].contains(&case))
}

fn check_sums(project: &Project, cluster: &Cluster) {
    let stock = project.ok("stock/sums");
    assert!(!stock.stderr.contains("bucketworks: "), "{}", stock.stderr);
    for (place, variables) in places(cluster) {
        let linked = project.ok(&format!("{variables} linked/sums"));
        assert_eq!(linked.stdout, stock.stdout);
        let cases: Vec<_> = linked.stderr.split("case ").skip(1).collect();
        assert_eq!(cases.len(), 13 + 4 * 4 + 2 * 4);
        for log in cases {
            let (curve, case) = log.lines().next().unwrap().split_once(' ').unwrap();
            let group = curve.split_once('/').unwrap().1;
            let computed = log.contains(&format!("{group} MSM of")) && log.contains(place);
            assert_eq!(computed, is_ours(curve, case), "{place}: {log}");
        }
    }
}

#[test]
fn linked_provers_give_what_stock_builds_accept() {
    let (project, _turn) = cargo_project("bench/rust-provers", "provers");
    let build = |folder| {
        let programs = r#""$built/halo2" "$built/groth16" "$built/sums""#;
        format!("cargo build --workspace --locked; mkdir {folder}; cp {programs} {folder}")
    };
    project.ok(&build("stock"));
    project.ok(&format!("link halo2; link arkworks; {}", build("linked")));
    let cluster = Cluster::start("");
    check_sums(&project, &cluster);
    check_proofs(&project, &cluster);
}
