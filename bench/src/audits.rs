//! What audits cost: the CPU time of a cluster that audits every task, over that of one that audits none.
//!
//! Both coordinators use the same workers, which have no tables, and take turns. The time is that of
//! the workers and of the coordinator, in the kernel too. The first turn loads the bases and is left out.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use bucketworks_backend::Group;

use crate::{
    cluster::{Process, Session},
    input::{Input, Shape},
    race::{Spread, millis},
    report::{Target, head},
};

/// A process's CPU time comes in steps of 10 ms, so a turn has jobs until it has taken this many seconds.
const TURN: f64 = 2.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Separated by commas
    #[arg(long, value_delimiter = ',', default_value = "bn254-g1,bls12-377-g1")]
    group: Vec<Group>,
    /// The base-2 logarithm of the size. The targets are stated for 20
    #[arg(long, default_value = "20", value_parser = clap::value_parser!(u32).range(..=28))]
    log_size: u32,
    /// How many workers there are, each with one thread
    #[arg(long, default_value = "2")]
    workers: NonZeroUsize,
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let mut shapes = vec![("Uniform", Shape::Uniform, 1.35)];
        match std::env::var_os("BUCKETWORKS_VECTORS") {
            Some(_) => shapes.push(("The Penumbra witness", Shape::Witness, 1.5)),
            None => println!("Skipped the Penumbra witness: it needs BUCKETWORKS_VECTORS.\n"),
        }
        let times = ["No audits, CPU ms", "All audited, CPU ms", "Times as much"];
        head(&[&["Group", "Scalars"], &times[..], &["Target"]].concat());
        for &group in &self.group {
            for &(name, shape, bound) in &shapes {
                let turns = self.turns(&Input::new(group, self.log_size, shape)?, repeats)?;
                let ratio = Spread::of(turns.iter().map(|[none, all]| all / none));
                let [none, all] = [0, 1]
                    .map(|rate| millis(Spread::of(turns.iter().map(|turn| turn[rate])).median));
                let target = Target::AtMost(bound).verdict(ratio.median);
                println!("| {group} | {name} | {none} | {all} | {ratio} | {target} |");
            }
        }
        Ok(())
    }

    /// For each turn, the CPU seconds of a job at the rates 0 and 1.
    fn turns(&self, input: &Input, repeats: usize) -> Result<Vec<[f64; 2]>> {
        let worker = |_| Process::server("worker --threads 1 --table-memory 0");
        let (workers, addresses): (Vec<_>, Vec<_>) =
            (0..self.workers.get()).map(worker).collect::<Result<_>>()?;
        let front = |rate: u8| {
            let flags = format!("--worker {} --hedge-after 600", addresses.join(","));
            let (process, address) =
                Process::server(&format!("coordinator {flags} --audit-rate {rate}"))?;
            anyhow::Ok((process, Session::new(&address, input)?))
        };
        let turn = |(coordinator, session): &(Process, Session)| {
            let cpu_seconds = || {
                let all = workers.iter().chain([coordinator]);
                all.map(|process| Ok(process.cpu_time()?.as_secs_f64())).sum::<Result<f64>>()
            };
            let (start, mut jobs) = (cpu_seconds()?, 0.0);
            loop {
                ensure!(session.run()? == input.expected, "the cluster returned a wrong point");
                jobs += 1.0;
                match cpu_seconds()? - start {
                    seconds if seconds >= TURN => return Ok(seconds / jobs),
                    _ => {}
                }
            }
        };
        let (none, all) = (front(0)?, front(1)?);
        let turns = (0..=repeats).map(|_| Ok([turn(&none)?, turn(&all)?]));
        Ok(turns.collect::<Result<Vec<_>>>()?.split_off(1))
    }
}
