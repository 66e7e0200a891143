//! Line charts in SVG, over powers of two.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

/// They differ to people who are colour-blind too.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const FONT: (&str, u32) = ("sans-serif", 15);

pub(crate) struct Chart<'a> {
    pub(crate) caption: &'a str,
    /// What the horizontal axis counts, and its label for a base-2 logarithm.
    pub(crate) across: (&'a str, fn(&u32) -> String),
    /// The logarithm at which every curve starts.
    pub(crate) first: u32,
    /// Follows each number on the vertical axis.
    pub(crate) unit: &'a str,
    pub(crate) legend: SeriesLabelPosition,
}

impl Chart<'_> {
    /// Draws named curves, each with a value for one power after another.
    pub(crate) fn draw(self, path: &Path, curves: Vec<(String, Vec<f64>)>) -> Result<()> {
        let values = || curves.iter().map(|(_, values)| values);
        let last = self.first + values().map(Vec::len).fold(1, usize::max) as u32 - 1;
        let top = values().flatten().copied().fold(1.0, f64::max).ceil();
        let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.caption, (FONT.0, 20))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(52)
            .build_cartesian_2d(self.first..last, 0.0..top)?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(FONT)
            .x_desc(self.across.0)
            .x_label_formatter(&self.across.1)
            .y_label_formatter(&|value| format!("{value:.1}{}", self.unit))
            .draw()?;
        for ((name, values), colour) in curves.into_iter().zip(COLOURS.iter().cycle()) {
            let style = colour.stroke_width(2);
            let line = LineSeries::new((self.first..).zip(values), style.filled()).point_size(3);
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
            chart.draw_series(line)?.label(name).legend(key);
        }
        let mut legend = chart.configure_series_labels();
        legend.position(self.legend).label_font(FONT).background_style(WHITE).draw()?;
        Ok(area.present()?)
    }
}
