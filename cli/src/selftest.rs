//! `bucketworks selftest`: all that can be learnt about a GPU with the binary alone.

use std::{fmt::Write, time::Instant};

use anyhow::{Result, ensure};
use bucketworks_backend::{Backend, Cancel, Span, Task};
use bucketworks_curves::{
    CHUNK_POINTS, Check, Group,
    reference::{self, KnownBases},
};
use bucketworks_gpu::{Gpu, STAGES};
use serde_json::{Map, json};

use crate::{Output, backends::EngineFlags};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bucketworks selftest --backend cuda")]
pub(crate) struct Args {
    /// The groups to check and to time [default: check all, and time bn254-g1 and bls12-381-g1]
    #[arg(long, value_name = "G,...", value_delimiter = ',')]
    group: Vec<Group>,
    /// Time 2^K points for each K
    #[arg(long, value_name = "K,...", value_delimiter = ',', default_value = "16,18,20,22,24", value_parser = clap::value_parser!(u32).range(..=26))]
    log_size: Vec<u32>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let (gpu, mut passed) = (self.engine.gpu()?, 0);
        let (checked, timed) = match self.group.is_empty() {
            true => (Group::ALL, &[Group::Bn254G1, Group::Bls12_381G1][..]),
            false => (&self.group[..], &self.group[..]),
        };
        for &group in checked {
            eprintln!("Checking {group}");
            passed += gpu.check(group)?;
        }

        let columns: Vec<_> = STAGES.into_iter().chain(["whole", "all equal"]).collect();
        let mut text = format!(
            "{}, through {}: {passed} MSMs in {} groups are right\n\n{:19}",
            gpu.device_name(),
            gpu.name(),
            checked.len(),
            "milliseconds"
        );
        columns.iter().try_for_each(|column| write!(text, "{column:>11}"))?;
        let mut rows = Vec::new();
        for (&group, &log_size) in
            timed.iter().flat_map(|group| self.log_size.iter().map(move |size| (group, size)))
        {
            eprintln!("Timing 2^{log_size} points of {group}");
            let seconds = time(&gpu, group, 1 << log_size)?;
            write!(text, "\n{group:13} 2^{log_size:<3}")?;
            seconds.iter().try_for_each(|seconds| write!(text, "{:11.2}", 1e3 * seconds))?;
            let seconds: Map<_, _> = columns
                .iter()
                .zip(seconds)
                .map(|(column, time)| (column.replace(' ', "_"), time.into()))
                .collect();
            rows.push(json!({ "group": group.name(), "log_size": log_size, "seconds": seconds }));
        }
        Ok(Output {
            text,
            json: json!({ "device": gpu.device_name(), "passed": passed, "times": rows }),
        })
    }
}

/// The seconds of each stage, then of the whole with its stages overlapping, then of the whole if
/// all the scalars are equal. A first run makes the bases resident.
fn time(gpu: &Gpu, group: Group, count: usize) -> Result<Vec<f64>> {
    let (known, size) = (KnownBases { group, seed: 1 }, group.scalar_bytes());
    let stripe = |start: usize| {
        gpu.load(group, &known.points(start..count.min(start + CHUNK_POINTS)), Check::Subgroup)
    };
    let stripes: Vec<_> = (0..count).step_by(CHUNK_POINTS).map(stripe).collect::<Result<_, _>>()?;
    let (uniform, mut seconds) = (reference::uniform_scalars(group, 1, count), Vec::new());
    for scalars in [&uniform, &uniform[..size].repeat(count)] {
        let spans = stripes.iter().zip(scalars.chunks(CHUNK_POINTS * size));
        let spans: Vec<_> = spans
            .map(|(stripe, scalars)| Span { stripe, table: None, offset: 0, scalars })
            .collect();
        let task = Task { group, scalar_words: size / 8, spans: &spans };
        if seconds.is_empty() {
            gpu.msm(&task, &Cancel::default())?;
            seconds.extend(gpu.profile(&task)?.map(|time| time.as_secs_f64()));
        }
        let start = Instant::now();
        let sum = group.combine(gpu.msm(&task, &Cancel::default())?.partials);
        seconds.push(start.elapsed().as_secs_f64());
        ensure!(sum == known.msm(0, scalars), "the GPU is wrong on {count} points of {group}");
    }
    Ok(seconds)
}
