//! Interleaved timing. A machine's speed drifts, so ratios are taken turn by turn.

use std::{fmt, time::Instant};

use anyhow::{Result, ensure};

/// Short MSMs repeat within a turn until it lasts this many seconds.
const TURN: f64 = 0.05;

/// Something that computes an MSM, and the point that it must return.
pub(crate) struct Contestant<'a> {
    pub(crate) name: String,
    pub(crate) run: Box<dyn Fn() -> Result<Vec<u8>> + 'a>,
    pub(crate) expected: &'a [u8],
}

/// One contestant's seconds per MSM, turn by turn.
pub(crate) struct Times {
    pub(crate) name: String,
    seconds: Vec<f64>,
}

/// A median, with the least and the greatest value.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    least: f64,
    greatest: f64,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            median: f64::midpoint(values[last / 2], values[last.div_ceil(2)]),
            least: values[0],
            greatest: values[last],
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, least, greatest }, digits) = (self, formatter.precision().unwrap_or(2));
        write!(formatter, "{median:.digits$} ({least:.digits$} to {greatest:.digits$})")
    }
}

/// Milliseconds, to three digits or the nearest one.
pub(crate) fn millis(seconds: f64) -> String {
    let decimals = (2.0 - (1e3 * seconds).log10().floor()).clamp(0.0, 4.0);
    format!("{:.*}", decimals as usize, 1e3 * seconds)
}

impl Times {
    pub(crate) fn median(&self) -> f64 {
        Spread::of(self.seconds.iter().copied()).median
    }

    /// The same times, with any that is shorter raised to this many seconds.
    pub(crate) fn at_least(&self, floor: f64) -> Self {
        let seconds = self.seconds.iter().map(|time| time.max(floor)).collect();
        Self { name: self.name.clone(), seconds }
    }

    /// How many times as long this took as `other`.
    pub(crate) fn over(&self, other: &Self) -> Spread {
        Spread::of(self.seconds.iter().zip(&other.seconds).map(|(this, other)| this / other))
    }

    /// How many milliseconds longer this took than `other`.
    pub(crate) fn millis_more(&self, other: &Self) -> Spread {
        Spread::of(
            self.seconds.iter().zip(&other.seconds).map(|(this, other)| 1e3 * (this - other)),
        )
    }

    /// The mean and its standard error, in milliseconds.
    pub(crate) fn mean_and_error(&self) -> String {
        let count = self.seconds.len() as f64;
        let mean = self.seconds.iter().sum::<f64>() / count;
        let variance =
            self.seconds.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let text = millis(mean);
        let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        format!("{text} ± {:.decimals$}", 1e3 * (variance / count).sqrt())
    }
}

impl Contestant<'_> {
    fn turn(&self, runs: usize) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..runs {
            ensure!((self.run)()? == self.expected, "{} returned a wrong point", self.name);
        }
        Ok(start.elapsed().as_secs_f64() / runs as f64)
    }
}

pub(crate) fn race(contestants: &[Contestant<'_>], repeats: usize) -> Result<Vec<Times>> {
    let runs =
        contestants.iter().map(|contestant| Ok((TURN / contestant.turn(1)?).ceil() as usize));
    let runs: Vec<usize> = runs.collect::<Result<_>>()?;
    let mut times: Vec<_> = contestants
        .iter()
        .map(|contestant| Times { name: contestant.name.clone(), seconds: Vec::new() })
        .collect();
    for _ in 0..repeats {
        for ((contestant, &runs), times) in contestants.iter().zip(&runs).zip(&mut times) {
            times.seconds.push(contestant.turn(runs)?);
        }
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_taken_turn_by_turn() {
        let times = |seconds: &[f64]| Times { name: String::new(), seconds: seconds.to_vec() };
        assert_eq!(
            times(&[2.0, 9.0, 40.0]).over(&times(&[1.0, 1.0, 10.0])).to_string(),
            "4.00 (2.00 to 9.00)"
        );
        assert_eq!(times(&[0.010, 0.014]).mean_and_error(), "12.0 ± 2.0");
    }

    #[test]
    fn a_wrong_point_ends_the_race() {
        let wrong =
            Contestant { name: "it".to_owned(), run: Box::new(|| Ok(vec![1])), expected: &[2] };
        assert_eq!(race(&[wrong], 1).err().unwrap().to_string(), "it returned a wrong point");
    }
}
