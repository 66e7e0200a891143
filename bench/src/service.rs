//! What the service adds to the engine, and how it scales over processes on this machine.

use std::time::Instant;

use anyhow::{Result, ensure};
use bucketworks_coordinator::schedule::{self, BaseRange, Placements, WorkerEstimate};
use bucketworks_proto::v1::Split;
use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    cluster::{self, Fleet, Process, Session},
    input::{Input, Shape},
    race::{Spread, race},
    relay,
    report::{Target, head_of_rows, pair, row},
    simulate,
    targets::{BLS12_381, BN254},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// Through gRPC against the engine alone
    Overhead,
    /// Two one-thread workers against one
    Scaling,
    /// Placing 2^28 points on 32 workers, for the first time and again
    Placement,
    /// 2^24 points over two worker processes
    Large,
    /// A coordinator's CPU, throughput and memory beside socat, with workers that do no arithmetic
    Relay,
    /// The bytes that a scalar takes on each leg
    Packing,
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    let wanted = |part| crate::chosen(parts).any(|&chosen| chosen == part);
    let mut notes = Vec::new();
    if wanted(Part::Overhead) || wanted(Part::Scaling) {
        head_of_rows();
        notes.extend(wanted(Part::Overhead).then(|| overhead(repeats)).transpose()?);
        wanted(Part::Scaling).then(|| scaling(repeats)).transpose()?;
        println!();
    }
    wanted(Part::Packing).then(relay::sizes).transpose()?;
    wanted(Part::Relay).then(|| relay::cost(repeats)).transpose()?;
    notes.extend(wanted(Part::Placement).then(|| placement(repeats)));
    notes.extend(wanted(Part::Large).then(large).transpose()?);
    notes.iter().for_each(|note| println!("- {note}"));
    Ok(())
}

fn overhead(repeats: usize) -> Result<String> {
    let mut added = None;
    for (log_size, repeats, target) in
        [(20, repeats, Target::AtMost(1.05)), (12, 10 * repeats, Target::None)]
    {
        let input = Input::new(BN254, log_size, Shape::Uniform)?;
        let contestants =
            [input.engine("engine", &crate::options())?, cluster::contestant(&input, "gRPC")?];
        let times = race(&contestants, repeats)?;
        row(&format!("bn254-g1, 2^{log_size}"), &times[0], &times[1], target);
        added = Some(times[1].millis_more(&times[0]));
    }
    Ok(format!(
        "At 2^12 the service adds {} ms; the target is 1.5.",
        added.expect("there were races")
    ))
}

fn scaling(repeats: usize) -> Result<()> {
    for (case, group, log_size, jobs) in
        [("bn254-g1, 2^20", BN254, 20, 1), ("64 blob-sized jobs, 8 at a time", BLS12_381, 12, 64)]
    {
        let input = &Input::new(group, log_size, Shape::Uniform)?;
        let [two, one] = [(2, "two workers"), (1, "one worker")].map(|(workers, name)| {
            let Fleet { processes, session } = Fleet::start(workers, "--threads 1", "", input)?;
            anyhow::Ok(input.contestant(name, move || {
                let (_alive, Session { runtime, client, job, .. }) = (&processes, &session);
                let sums = stream::repeat_with(|| client.compute(job.clone()))
                    .take(jobs)
                    .buffer_unordered(8);
                let mut points: Vec<_> =
                    runtime.block_on(sums.map_ok(|mut sums| sums.remove(0).point).try_collect())?;
                points.dedup();
                Ok(points.concat())
            }))
        });
        pair(case, [two?, one?], Target::AtLeast(1.75), repeats)?;
    }
    Ok(())
}

/// The simulation's costs of placement come from here.
fn placement(repeats: usize) -> String {
    let (chunks, names) = (simulate::chunks(28), simulate::names(32));
    let bases = BaseRange { group: BN254, chunks: &chunks, range: 0..1 << 28 };
    let workers: Vec<_> =
        names.iter().map(|name| WorkerEstimate { name, speed: 1e9, backlog: 0.0 }).collect();
    let turn = |_| {
        let placements = Placements::default();
        [(); 2].map(|()| {
            let start = Instant::now();
            schedule::feeds(&bases, Split::Unspecified, &workers, 1 << 26, &placements);
            1e3 * start.elapsed().as_secs_f64()
        })
    };
    let turns: Vec<_> = (0..repeats).map(turn).collect();
    let [first, again] = [0, 1].map(|index| Spread::of(turns.iter().map(|turn| turn[index])));
    format!("Placing 2^28 points on 32 workers takes {first:.1} ms, and {again} ms from then on.")
}

fn large() -> Result<String> {
    let input = Input::new(BN254, 24, Shape::Uniform)?;
    let Fleet { processes, session } = Fleet::start(2, "--threads 1", "", &input)?;
    let [cold, warm] = [(); 2].map(|()| {
        let start = Instant::now();
        ensure!(session.run()? == input.expected, "the cluster returned a wrong point");
        Ok(start.elapsed().as_secs_f64())
    });
    let peaks: Vec<_> = processes.iter().map(Process::peak_memory).collect::<Result<_>>()?;
    Ok(format!(
        "bn254-g1 at 2^24 on two one-thread workers is right in {:.1} s, or {:.1} s with the bases still to fetch. The coordinator, whose store is in memory, peaks at {}, and the workers at {} and {}.",
        warm?, cold?, peaks[0], peaks[1], peaks[2]
    ))
}
