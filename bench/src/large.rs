//! The engine at the sizes of rollups: what a point costs, its memory, and how evenly many threads
//! share it. The last is counted and not timed, so it can be judged on a machine with few cores.

use std::{num::NonZeroUsize, time::Instant};

use anyhow::{Result, ensure};
use bucketworks_backend::{Group, Runner};
use rustix::time::{ClockId, clock_gettime};

use crate::{
    cluster::peak_memory,
    input::{Input, Shape},
    race::{Spread, millis, race},
    report::head,
    targets::with,
};

/// What a point of the large MSM is compared with.
const SMALL_LOG_SIZE: u32 = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Separated by commas
    #[arg(long, value_delimiter = ',', default_value = "bn254-g1,bls12-377-g1")]
    group: Vec<Group>,
    /// The base-2 logarithm of the size
    #[arg(long, default_value = "24", value_parser = clap::value_parser!(u32).range(21..=28))]
    log_size: u32,
    /// The threads to compare with two
    #[arg(long, default_value = "96")]
    threads: NonZeroUsize,
}

pub(crate) fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

/// The additions that an MSM lasts for, if its threads are equally fast and each takes the next unit
/// when it is free. What each did here would only show how the system shared out its few cores.
fn busiest(stages: &[Vec<u64>], threads: NonZeroUsize) -> u64 {
    let lengths = stages.iter().filter_map(|units| {
        let mut done = vec![0; threads.get()];
        units.iter().for_each(|unit| *done.iter_mut().min().expect("there is a thread") += unit);
        done.into_iter().max()
    });
    lengths.sum()
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        head(&["Group", "Measure", "Value"]);
        self.group.iter().try_for_each(|&group| self.rows(group, repeats))
    }

    fn rows(&self, group: Group, repeats: usize) -> Result<()> {
        let row = |measure: &str, value: String| println!("| {group} | {measure} | {value} |");
        let (input, size) = (Input::new(group, self.log_size, Shape::Uniform)?, self.log_size);
        let on = |threads| Runner::cpu(&with(|options| options.threads = threads));
        let (engine, many) = (on(None)?, on(Some(self.threads))?);
        let bases = engine.load_unchecked(group, &input.points)?;
        let sum = |engine: &Runner| {
            let mut outcome = engine.run(&bases, 0, &input.scalars)?;
            let point = group.combine(std::mem::take(&mut outcome.partials));
            ensure!(point == input.expected, "the engine returned a wrong point");
            Ok(outcome)
        };

        // This makes the peak start again from what is resident now.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let (inputs, before) = (bases.bytes() + input.scalars.len() as u64, peak_memory("self")?);
        let two = sum(&on(NonZeroUsize::new(2))?)?;
        let memory = (inputs + peak_memory("self")?.0 - before.0) as f64 / inputs as f64;
        row("Peak memory over that of the loaded bases and the scalars", format!("{memory:.2}"));

        let cores = std::thread::available_parallelism()?.get() as f64;
        let turns = (0..repeats).map(|_| {
            let (start, cpu) = (Instant::now(), cpu_seconds());
            let outcome = sum(&many)?;
            let (wall, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds() - cpu);
            Ok([
                outcome.additions as f64 / two.additions as f64,
                busiest(&outcome.stages, self.threads) as f64 * self.threads.get() as f64
                    / outcome.additions as f64,
                // While one thread works alone, all the other cores are idle.
                100.0 * (cores * wall - cpu) / (cores - 1.0) / cpu,
            ])
        });
        let turns: Vec<_> = turns.collect::<Result<_>>()?;
        let measures = [
            "Additions over those of two threads",
            "The busiest thread's additions over the mean",
            "Serial time, in percent of the CPU time",
        ];
        for (index, measure) in measures.into_iter().enumerate() {
            let spread = Spread::of(turns.iter().map(|turn| turn[index]));
            row(&format!("{measure}, {} threads", self.threads), spread.to_string());
        }

        let small = Input::new(group, SMALL_LOG_SIZE, Shape::Uniform)?;
        let once = small.engine("small", &crate::options())?;
        let as_many_points = small.contestant("small", || {
            (0..1 << (size - SMALL_LOG_SIZE)).try_fold(Vec::new(), |_, _| (once.run)())
        });
        let large = input.contestant("large", || sum(&engine).map(|_| input.expected.clone()));
        let times = race(&[as_many_points, large], repeats)?;
        row(&format!("2^{size} points, ms"), millis(times[1].median()));
        let cost = times[1].over(&times[0]).to_string();
        row(&format!("A point's time over that of one of 2^{SMALL_LOG_SIZE}"), cost);
        Ok(())
    }
}
