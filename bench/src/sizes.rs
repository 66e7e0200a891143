//! Our speed over the fastest peer's at every size, as a table and a plot.

use std::path::Path;

use anyhow::Result;
use bucketworks_backend::Group;
use plotters::chart::SeriesLabelPosition;

use crate::{
    chart::Chart,
    input::{Input, Shape},
    race::millis,
    report::head,
    targets::against_the_fastest,
};

const GROUPS: [Group; 2] = [Group::Bn254G1, Group::Bls12_381G1];
const LOG_SIZES: std::ops::RangeInclusive<u32> = 4..=20;

pub(crate) fn run(path: &Path, repeats: usize) -> Result<()> {
    head(&[
        "Size",
        "bn254-g1, ms",
        "Fastest peer",
        "Peer / ours",
        "bls12-381-g1, ms",
        "Fastest peer",
        "Peer / ours",
    ]);
    let mut curves = [Vec::new(), Vec::new()];
    for log_size in LOG_SIZES {
        print!("| 2^{log_size} |");
        for (group, curve) in GROUPS.into_iter().zip(&mut curves) {
            let (ours, peer) =
                against_the_fastest(&Input::new(group, log_size, Shape::Uniform)?, repeats)?;
            print!(
                " {} | {} {} | {} |",
                millis(ours.median()),
                peer.name,
                millis(peer.median()),
                peer.over(&ours)
            );
            curve.push(peer.over(&ours).median);
        }
        println!();
    }

    let chart = Chart {
        caption: "Speed over the fastest peer",
        across: ("points", |log_size| format!("2^{log_size}")),
        first: *LOG_SIZES.start(),
        unit: "x",
        legend: SeriesLabelPosition::LowerRight,
    };
    chart.draw(path, GROUPS.map(|group| group.to_string()).into_iter().zip(curves).collect())
}
