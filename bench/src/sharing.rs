//! A cluster that is shared: priorities, fair shares, small jobs, cancellation and overload.
//!
//! Each part has one worker process with every core, and coordinator processes in front of it. The
//! load comes from this process, so it takes a little of the same cores.

use std::time::Duration;

use anyhow::Result;
use bucketworks_client::Priority;
use bucketworks_curves::{Group, reference::KnownBases};
use clap::ValueEnum;
use futures::{FutureExt, TryFutureExt, future::try_join_all, try_join};
use tokio::{runtime::Runtime, time::sleep};

use crate::{
    cluster::Process,
    input::{Input, Shape},
    race::{Spread, millis},
    report::{Target, head},
    targets::{BLS12_381, BN254},
};

mod fleet;
mod load;
mod unequal;

use fleet::Fleet;
use load::{KnownJob, beside, store, upload_for_ever};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// A high-priority job behind low ones, and beside an upload
    Priority,
    /// Two labels that both overload the fleet
    Fairness,
    /// Small jobs beside a large one: warm, cold and one-shot
    Small,
    /// How soon the CPU is idle after a cancellation
    Cancel,
    /// The peak memory of servers with small budgets
    Memory,
    /// Three coordinators that send one worker five times what it can do
    Overload,
    /// Two stand-in workers whose speeds are 30 to 1
    Unequal,
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    head(&["Case", "Measured", "Target"]);
    Runtime::new()?.block_on(async {
        for part in crate::chosen(parts) {
            match part {
                Part::Priority => priority(repeats).await?,
                Part::Fairness => fairness().await?,
                Part::Small => small(repeats).await?,
                Part::Cancel => cancel().await?,
                Part::Memory => memory().await?,
                Part::Overload => overload().await?,
                Part::Unequal => unequal::run(repeats).await?,
            }
        }
        Ok(())
    })
}

/// Prints a row whose `value` is held to a target. `text` is how the value reads.
fn row(case: &str, text: &str, value: f64, target: Target) {
    let (bound, met) = match target {
        Target::AtLeast(least) => (format!("≥ {least}"), value >= least),
        Target::AtMost(most) => (format!("≤ {most}"), value <= most),
        Target::None => (String::new(), true),
    };
    println!("| {case} | {text} | {bound}{} |", if met { "" } else { ", **missed**" });
}

fn ratio_row(case: &str, [first, second]: [Spread; 2], target: Target) {
    let (ratio, times) =
        (second.median / first.median, [second, first].map(|one| millis(one.median)));
    row(case, &format!("{ratio:.2} times: {} ms against {}", times[0], times[1]), ratio, target);
}

fn uniform(group: Group, log_size: u32) -> Result<Input> {
    Input::new(group, log_size, Shape::Uniform)
}

async fn priority(repeats: usize) -> Result<()> {
    let fleet = Fleet::start("--table-memory 0", "")?;
    let (urgent, batch) = (fleet.client().await?, fleet.client().await?);
    let job = KnownJob::stored(&urgent, &uniform(BN254, 17)?).await?;
    let (high, low) = (job.clone().with(Priority::High), job.with(Priority::Low));
    // Each job arrives at a fleet that has gone back to its other work.
    let times = async || {
        let mut seconds = Vec::new();
        for _ in 0..2 * repeats {
            sleep(Duration::from_millis(200)).await;
            seconds.push(high.time(&urgent).await?);
        }
        Ok(Spread::of(seconds))
    };
    let (upload, target) = (uniform(BLS12_381, 17)?, Target::AtMost(1.5));
    high.time(&urgent).await?;
    let idle = times().await?;
    let behind = beside(low.repeat(&batch, 32), times()).await?;
    ratio_row("High priority, 2^17, behind 32 low ones", [idle, behind], target);
    let uploading = beside(upload_for_ever(&batch, &upload), times()).await?;
    ratio_row("The same beside an upload of bls12-381-g1", [idle, uploading], target);
    Ok(())
}

async fn fairness() -> Result<()> {
    let tokens = tempfile::NamedTempFile::new()?;
    let [few, many] = ["few-0123456789abcdef", "many-0123456789abcdef"];
    std::fs::write(
        &tokens,
        format!("manage {few}\ncompute {few} label=few\ncompute {many} label=many\n"),
    )?;
    let flags = format!("--tokens {}", tokens.path().display());
    let fleet = Fleet::start("--table-memory 0", &flags)?;
    let clients = [fleet.client_with(Some(few)).await?, fleet.client_with(Some(many)).await?];
    for (log_size, callers, seconds) in [(16, 4, 12), (12, 16, 5)] {
        let job = KnownJob::stored(&clients[0], &uniform(BN254, log_size)?).await?;
        let span = Duration::from_secs(seconds);
        let (few, many) = try_join!(
            job.rate(&clients[0], callers, span),
            job.rate(&clients[1], 8 * callers, span)
        )?;
        let case = format!(
            "Two labels, with {callers} and {} jobs of 2^{log_size} at a time",
            8 * callers
        );
        let share = 100.0 * few.min(many) / (few + many);
        let text = format!("The lesser share is {share:.1}%: {few:.1} and {many:.1} jobs a second");
        row(&case, &text, share, Target::AtLeast(45.0));
    }
    Ok(())
}

async fn small(repeats: usize) -> Result<()> {
    let fleet = Fleet::start("--table-memory 0", "")?;
    let (client, other) = (fleet.client().await?, fleet.client().await?);
    let (large, blob) = (uniform(BN254, 20)?, uniform(BN254, 12)?);
    let (large, blob) =
        try_join!(KnownJob::stored(&other, &large), KnownJob::stored(&client, &blob))?;
    large.time(&other).await?;
    // A worker has no bases from their upload, so the first job on each of these sets is cold.
    let (mut jobs, scalars) = (Vec::new(), crate::input::scalars(BN254, 200, 256));
    for seed in 0..10 * repeats as u64 {
        let known = KnownBases { group: BN254, seed: 2 + seed };
        let (points, expected) = (known.points(0..200).into(), known.msm(0, &scalars));
        let input = Input { group: BN254, points, scalars: scalars.clone().into(), expected };
        jobs.push((KnownJob::stored(&client, &input).await?, KnownJob::one_shot(&input)?));
    }
    let measure = async {
        sleep(Duration::from_millis(500)).await;
        let (mut times, mut blobs, mut answers) = ([(); 3].map(|()| Vec::new()), Vec::new(), 0f64);
        for (stored, one_shot) in &jobs {
            for (job, times) in [stored, stored, one_shot].into_iter().zip(&mut times) {
                times.push(job.time(&client).await?);
            }
        }
        for _ in 0..200 {
            blobs.push(blob.time(&client).await?);
            answers = answers.max(fleet.time_to_answer().await?);
        }
        Ok((times.map(Spread::of), blobs, answers))
    };
    let ([cold, warm, one_shot], mut blobs, answers) =
        beside(large.repeat(&other, 2), measure).await?;
    ratio_row("200 points beside 2^20: cold, against warm", [warm, cold], Target::AtMost(3.0));
    ratio_row("The same: one-shot, against warm", [warm, one_shot], Target::AtMost(3.0));
    blobs.sort_by(f64::total_cmp);
    for (case, seconds, most) in [
        ("2^12 beside 2^20: the 99th percentile", blobs[blobs.len() * 99 / 100 - 1], 250.0),
        ("The slowest answer of the busy worker to `Describe`", answers, 1000.0),
    ] {
        row(case, &format!("{} ms", millis(seconds)), 1e3 * seconds, Target::AtMost(most));
    }
    Ok(())
}

/// Starts `load`, leaves it after a while, and reports how soon the servers are idle.
async fn leave<L>(
    fleet: &Fleet,
    case: &str,
    load: impl Future<Output = Result<L>>,
    after_millis: u64,
) -> Result<()> {
    beside(load, sleep(Duration::from_millis(after_millis)).map(Ok)).await?;
    report_idle(fleet, &format!("{case}, left after {after_millis} ms")).await
}

async fn report_idle(fleet: &Fleet, case: &str) -> Result<()> {
    let seconds = fleet.time_until_idle().await?;
    row(case, &format!("Idle after {seconds:.2} s"), seconds, Target::AtMost(0.2));
    Ok(())
}

async fn cancel() -> Result<()> {
    let fleet = &Fleet::start("--table-memory 0", "")?;
    let (client, input) = (fleet.client().await?, uniform(Group::Bw6_761G1, 16)?);
    let (stored, one_shot) =
        (KnownJob::stored(&client, &input).await?, KnownJob::one_shot(&input)?);
    leave(fleet, "Two bw6-761-g1 jobs of 2^16", stored.repeat(&client, 2), 1000).await?;
    for millis in [150, 1000] {
        leave(fleet, "Eight one-shot ones", one_shot.repeat(&client, 8), millis).await?;
    }
    let other = uniform(Group::Bw6_761G2, 16)?;
    leave(fleet, "An upload of bw6-761-g2", upload_for_ever(&client, &other), 500).await?;

    // A worker goes on with a table when its caller leaves, so here the set is removed.
    let fleet = &Fleet::start("", "")?;
    let client = fleet.client().await?;
    let id = &store(&client, &input).await?;
    beside(client.prepare_bases(id).err_into(), sleep(Duration::from_secs(1)).map(Ok)).await?;
    client.remove_bases(id).await?;
    report_idle(fleet, "A table whose set is removed after 1 s").await
}

async fn memory() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let worker = "--base-memory 16MiB --table-memory 0 --task-memory 144MiB";
    let coordinator = format!(
        "--scalar-memory 64MiB --chunk-memory 32MiB --max-wait 600 --store file://{}",
        directory.path().display()
    );
    let fleet = Fleet::start(worker, &coordinator)?;
    let peaks = || [&fleet.worker, &fleet.coordinator].map(Process::peak_memory);
    let (idle, client) = (peaks(), fleet.client().await?);
    let job = KnownJob::stored(&client, &uniform(Group::Bls12_381G2, 19)?).await?;
    let priorities = [Priority::Low, Priority::Normal, Priority::Normal, Priority::High];
    let (jobs, upload) = (priorities.map(|one| job.clone().with(one)), uniform(BLS12_381, 17)?);
    let jobs = try_join_all(jobs.iter().map(|job| job.time(&client)));
    beside(upload_for_ever(&client, &upload), jobs).await?;
    // Each is the server's flags, and what the operations page states beyond them.
    let cases = [
        ("Four bls12-381-g2 jobs of 2^19 and an upload: a worker with 160 MiB", 160.0 + 64.0),
        ("The same: a coordinator with 96 MiB", 96.0 + 5.0 * 12.0 + 64.0),
    ];
    for (((case, most), idle), peak) in cases.into_iter().zip(idle).zip(peaks()) {
        let mebibytes = ((peak?.0 - idle?.0) >> 20) as f64;
        row(case, &format!("Peaks {mebibytes} MiB over idle"), mebibytes, Target::AtMost(most));
    }
    Ok(())
}

/// Callers arrive at a fixed rate whatever becomes of the others, and none tries again.
async fn overload() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let flags = format!("--max-jobs 16 --store file://{}", directory.path().display());
    let mut fleet = Fleet::start("--table-memory 0", &flags)?;
    let clients =
        [fleet.client().await?, fleet.another(&flags).await?, fleet.another(&flags).await?];
    let job = KnownJob::stored(&clients[0], &uniform(BN254, 15)?).await?;
    let peak = job.rate(&clients[0], 4, Duration::from_secs(3)).await?;
    let (goodput, refused) = job.offer(&clients, 5.0 * peak, Duration::from_secs(30)).await?;
    // A machine's speed drifts, so the peak is the better of one before and one after.
    let peak = peak.max(job.rate(&clients[0], 4, Duration::from_secs(3)).await?);
    let percent = 100.0 * goodput / peak;
    let text =
        format!("{percent:.0}% of the peak of {peak:.1} jobs a second; {refused} were refused");
    row("Five times too many jobs of 2^15, for 30 s", &text, percent, Target::AtLeast(80.0));
    Ok(())
}
