//! `bucketworks bench`: a load generator that checks every result.

use std::{
    fmt::Write,
    hash::{BuildHasher, RandomState},
    num::NonZeroU16,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bucketworks_client::{
    Bases, Check, Client, Error, Failure, Group, Job, Msm, PointEncoding, Points, Reason,
    ScalarEncoding, Scalars,
};
use bucketworks_curves::reference::{self, KnownBases};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::task::block_in_place;

use crate::{Output, flags, signals::Signals};

/// Different vectors of each size, so that a result which belongs to another job shows.
const VECTORS: u64 = 4;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Distribution {
    /// Uniform below the group order
    Uniform,
    /// Like a real witness: 40% zeros, 15% ones, and the rest uniform
    Witness,
    /// All 0 or 1
    Bits,
    /// All of 32 bits
    Words,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks bench --log-size 12,16 --shape witness --concurrency 8"
)]
pub(crate) struct Args {
    #[command(flatten)]
    server: flags::Server,
    /// The group; see `bucketworks groups`
    #[arg(long, default_value = "bn254-g1")]
    group: Group,
    /// Jobs take turns to have 2^K points for each K. The bases are leased, and removed at the end if the token may
    #[arg(long, value_name = "K,...", value_delimiter = ',', default_value = "16", value_parser = clap::value_parser!(u32).range(..=26))]
    log_size: Vec<u32>,
    /// What the scalars look like
    #[arg(long, value_enum, default_value = "uniform", ignore_case = true)]
    shape: Distribution,
    /// Jobs in progress at once
    #[arg(long, value_name = "N", default_value = "4")]
    concurrency: NonZeroU16,
    /// How long to start jobs for. SIGINT and SIGTERM end it sooner
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = flags::seconds)]
    duration: Duration,
}

/// A job with its answer.
struct CheckedJob {
    /// A position among the sizes.
    size: usize,
    job: Job,
    expected: Vec<u8>,
}

/// The bases of one run, on the cluster.
struct BenchBases {
    known: KnownBases,
    bases: Bases,
    /// Whether the set is this run's own, to be removed at its end.
    own: bool,
}

fn reason<T>(result: &Result<T, Error>) -> Option<Reason> {
    match result {
        Err(Error::Failed(Failure { reason, .. })) => Some(*reason),
        _ => None,
    }
}

impl BenchBases {
    /// A run that may remove sets takes random points, so that its set is nobody else's. Other runs
    /// all lease the same points, which then count once against the limit.
    async fn lease(client: &Client, group: Group, count: usize) -> Result<Self> {
        // No set has this id, so the refusal tells only what the token may do.
        let refusal = reason(&client.remove_bases(&"0".repeat(64)).await);
        let may_remove = refusal == Some(Reason::UnknownBases);
        let seed = if may_remove { RandomState::new().hash_one(()) } else { 1 };
        let known = KnownBases { group, seed };
        let raw = block_in_place(|| known.points(0..count));
        let points = Points::from_bytes(group, PointEncoding::Raw, raw)?;
        let mut bases = client.lease_points(&points, Check::Subgroup).await;
        if may_remove && reason(&bases) == Some(Reason::LimitExceeded) {
            bases = client.register_points(&points, Check::Subgroup).await;
        }
        Ok(Self { known, bases: bases?, own: may_remove })
    }

    async fn remove(self, client: &Client) {
        let Some(id) = self.bases.id().filter(|_| self.own) else { return };
        let removed = client.remove_bases(id).await;
        if let Err(error) = &removed
            && reason(&removed) != Some(Reason::UnknownBases)
        {
            eprintln!("Cannot remove the bases {id}: {error}");
        }
    }
}

impl Distribution {
    fn scalars(self, group: Group, seed: u64, count: usize) -> Vec<u8> {
        let mut scalars = reference::uniform_scalars(group, seed, count);
        for scalar in scalars.chunks_mut(group.scalar_bytes()) {
            let (bytes, low) = match (self, scalar[8] % 20) {
                (Self::Witness, 0..8) => (1, 0),
                (Self::Witness, 8..11) => (1, 1),
                (Self::Uniform | Self::Witness, _) => continue,
                (Self::Bits, _) => (1, scalar[0] & 1),
                (Self::Words, _) => (4, scalar[0]),
            };
            scalar[bytes..].fill(0);
            scalar[0] = low;
        }
        scalars
    }
}

impl Args {
    /// Reports even if some jobs failed, and then fails too.
    pub(crate) async fn run(self, report: impl FnOnce(Output) -> Result<()>) -> Result<()> {
        let client = self.server.connect_quietly().await?;
        let largest = self.log_size.iter().copied().max().unwrap_or(0);
        eprintln!("Making and registering 2^{largest} bases of {}", self.group);
        let bases = BenchBases::lease(&client, self.group, 1 << largest).await?;
        let result = self.load(&client, &bases, report).await;
        bases.remove(&client).await;
        result
    }

    async fn load(
        &self,
        client: &Client,
        bases: &BenchBases,
        report: impl FnOnce(Output) -> Result<()>,
    ) -> Result<()> {
        let mut signals = Signals::catch()?;
        let cases = self.cases(bases)?;
        let end = tokio::time::timeout(self.duration, signals.next());
        eprintln!("Running {} jobs at a time", self.concurrency);
        let (start, mut failed) = (Instant::now(), 0);
        let mut latencies = vec![Vec::new(); self.log_size.len()];
        let jobs = stream::iter(cases.iter().cycle()).take_until(end).map(|case| async move {
            let start = Instant::now();
            let sums = client.compute(case.job.clone()).await;
            if sums.is_err() {
                // A refusal comes at once, and would fill the log.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            (case, sums, start.elapsed())
        });
        let mut jobs = std::pin::pin!(jobs.buffer_unordered(self.concurrency.get().into()));
        while let Some((case, sums, time)) = jobs.next().await {
            match sums {
                Ok(sums) => {
                    ensure!(
                        sums[0].point == case.expected,
                        "job {} returned a wrong point",
                        sums[0].jobs.join(", ")
                    );
                    latencies[case.size].push(time);
                }
                Err(error) => {
                    eprintln!("A job failed: {error}");
                    failed += 1;
                }
            }
        }
        report(self.summary(latencies, failed, start.elapsed().as_secs_f64())?)?;
        ensure!(failed == 0, "{failed} jobs failed");
        Ok(())
    }

    fn cases(&self, BenchBases { known, bases, .. }: &BenchBases) -> Result<Vec<CheckedJob>> {
        let group = self.group;
        let cases = (0..VECTORS)
            .flat_map(|seed| self.log_size.iter().enumerate().map(move |size| (seed, size)));
        let cases = cases.map(|(seed, (size, log_size))| {
            let (scalars, mut job) =
                (self.shape.scalars(group, seed, 1 << log_size), Job::default());
            let expected = known.msm(0, &scalars);
            let vector = job.vector(Scalars::new(group, ScalarEncoding::Le, scalars)?);
            job.msm(Msm::new(vector, bases.clone()));
            Ok(CheckedJob { size, job, expected })
        });
        block_in_place(|| cases.collect())
    }

    fn summary(&self, latencies: Vec<Vec<Duration>>, failed: u64, seconds: f64) -> Result<Output> {
        let (mut jobs, mut points, mut sizes) = (0, 0, Vec::new());
        let mut table = "size      jobs     p50, ms     p90, ms     p99, ms     max, ms".to_owned();
        for (log_size, mut times) in self.log_size.iter().zip(latencies) {
            times.sort_unstable();
            let count = times.len();
            (jobs, points) = (jobs + count, points + (count << log_size));
            let rank = |percent: usize| times.get((count * percent).div_ceil(100).checked_sub(1)?);
            let ranks = [50, 90, 99, 100].map(|percent| rank(percent).map(Duration::as_secs_f64));
            write!(table, "\n2^{log_size:<2} {count:9}")?;
            ranks.iter().flatten().try_for_each(|time| write!(table, "{:12.2}", 1e3 * time))?;
            let [p50, p90, p99, max] = ranks;
            sizes.push(json!({ "log_size": log_size, "jobs": count, "p50_seconds": p50, "p90_seconds": p90, "p99_seconds": p99, "max_seconds": max }));
        }
        let [job_rate, point_rate] = [jobs, points].map(|count| count as f64 / seconds);
        let text = format!(
            "{jobs} jobs right and {failed} failed in {seconds:.1} s\n{job_rate:.1} jobs and {point_rate:.0} points of {} a second\n\n{table}",
            self.group
        );
        let json = json!({ "jobs": jobs, "failed": failed, "points": points, "seconds": seconds, "jobs_per_second": job_rate, "points_per_second": point_rate, "sizes": sizes });
        Ok(Output { text, json })
    }
}
