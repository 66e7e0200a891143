//! Our speed over the fastest peer's at every size, as a table and a plot.

use std::path::Path;

use anyhow::Result;
use bucketworks_engine::Group;
use plotters::prelude::*;

use crate::{
    input::{Input, Shape},
    race::millis,
    report::head,
    targets::against_the_fastest,
};

const GROUPS: [(Group, RGBColor); 2] =
    [(Group::Bn254G1, RGBColor(0, 114, 178)), (Group::Bls12_381G1, RGBColor(213, 94, 0))];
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
        for ((group, _), curve) in GROUPS.into_iter().zip(&mut curves) {
            let (ours, peer) =
                against_the_fastest(&Input::new(group, log_size, Shape::Uniform)?, repeats)?;
            print!(
                " {} | {} {} | {} |",
                millis(ours.median()),
                peer.name,
                millis(peer.median()),
                peer.over(&ours)
            );
            curve.push((log_size, peer.over(&ours).median));
        }
        println!();
    }

    let top = curves.iter().flatten().map(|&(_, ratio)| ratio).fold(1.0, f64::max).ceil();
    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("Speed over the fastest peer", ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(44)
        .build_cartesian_2d(*LOG_SIZES.start()..*LOG_SIZES.end(), 0.0..top)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 15))
        .x_desc("points")
        .x_label_formatter(&|log_size| format!("2^{log_size}"))
        .y_label_formatter(&|ratio| format!("{ratio:.1}x"))
        .draw()?;
    chart.draw_series(LineSeries::new(LOG_SIZES.map(|log_size| (log_size, 1.0)), BLACK))?;
    for ((group, colour), curve) in GROUPS.into_iter().zip(curves) {
        let style = colour.stroke_width(2);
        let series = chart.draw_series(LineSeries::new(curve, style.filled()).point_size(3))?;
        series
            .label(group.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
