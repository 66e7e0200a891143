//! A program that uses the SDK links nothing that only the servers need.

use std::process::Command;

const SERVERS_ONLY: [&str; 4] = ["axum", "prometheus", "tonic-health", "tonic-reflection"];

/// Those of them that a package links, with all its features on. Asking for one package leaves out
/// the features that the rest of the workspace turns on.
fn linked_by(package: &str) -> Vec<&'static str> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--all-features", "--edges", "normal", "--prefix", "none"]);
    let output = tree.args(["--package", package]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let linked = |name: &&str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    SERVERS_ONLY.into_iter().filter(linked).collect()
}

#[test]
fn only_the_servers_link_metrics_health_and_reflection() {
    assert_eq!(linked_by("bucketworks-coordinator"), SERVERS_ONLY);
    for package in ["bucketworks-client", "bucketworks-engine", "bucketworks-provers"] {
        assert_eq!(linked_by(package), [""; 0], "{package}");
    }
}
