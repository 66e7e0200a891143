//! The times that `bucketworks plan` predicts for this machine, beside those of real jobs.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use bucketworks_backend::Runner;
use bucketworks_curves::Group;

use crate::{
    cluster,
    input::{Input, Shape},
    race::{millis, race},
    report::{Target, head},
};

/// Small and large jobs, and one group for each size and degree that provers use most.
const CASES: [(Group, u32); 8] = [
    (Group::Bn254G1, 12),
    (Group::Bn254G1, 16),
    (Group::Bn254G1, 20),
    (Group::Bn254G1, 22),
    (Group::Bls12_381G1, 20),
    (Group::Bn254G2, 18),
    (Group::Bls12_381G2, 16),
    (Group::Bw6_761G1, 16),
];
/// A prediction may be off by this factor, in either direction.
const TOLERANCE: f64 = 1.5;

/// For one worker with every core. Loopback stands in for the fastest link.
fn predicted(group: Group, log_size: u32) -> Result<f64> {
    let backend = Runner::cpu(&crate::options())?.backend();
    let flags = format!("--backend {backend} --group {group} --log-size {log_size} --link 100");
    let output = Command::new(cluster::binary()?)
        .args(["plan", "--json"])
        .args(flags.split(' '))
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let plan: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    plan["seconds"].as_f64().context("the plan has no time")
}

pub(crate) fn run(repeats: usize) -> Result<()> {
    head(&["Group", "Size", "Predicted, ms", "Measured, ms", "Predicted / measured", "Off by"]);
    for (group, log_size) in CASES {
        let input = Input::new(group, log_size, Shape::Uniform)?;
        let measured = race(&[cluster::contestant(&input, "gRPC")?], repeats)?[0].median();
        let predicted = predicted(group, log_size)?;
        let ratio = predicted / measured;
        let verdict = Target::AtMost(TOLERANCE).verdict(ratio.max(ratio.recip()));
        let [predicted, measured] = [predicted, measured].map(millis);
        println!("| {group} | 2^{log_size} | {predicted} | {measured} | {ratio:.2} | {verdict} |");
    }
    Ok(())
}
