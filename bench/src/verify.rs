//! What verifying sums costs the client and the cluster, in CPU time.
//!
//! The client is this process, and the cluster is another. Each turn stores the bases and runs a job
//! twice, without a key and then with a new one. Whatever the second takes beyond the first is the
//! cost of verifying, so tagging includes the subgroup test and the upload of the tags.

use anyhow::{Result, ensure};
use bucketworks_backend::Options;
use bucketworks_client::{
    Check, ConnectOptions, Job, Msm, PointEncoding, Points, Provider, ScalarEncoding, Scalars,
    VerifyKey, blocking::Client,
};
use bucketworks_curves::Group;

use crate::{
    cluster::Process,
    input::{Input, Shape},
    large::cpu_seconds,
    race::Spread,
    report::{Target, head},
};

/// The jobs of one measurement, since the CPU time of another process comes in steps of 10 ms.
const JOBS: u32 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The groups, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "bn254-g1,bls12-381-g1")]
    group: Vec<Group>,
    /// The base-2 logarithm of the size. The targets are stated for 20
    #[arg(long, default_value = "20", value_parser = clap::value_parser!(u32).range(10..=24))]
    log_size: u32,
}

/// Seconds of CPU time.
struct Costs {
    storing: f64,
    job_in_client: f64,
    job_in_cluster: f64,
}

/// What some work returns, and the CPU time that it takes in this process.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = cpu_seconds();
    Ok((work()?, cpu_seconds() - start))
}

/// On a new cluster, so that it has neither the bases nor any tags.
fn costs(input: &Input, verify_key: Option<VerifyKey>) -> Result<Costs> {
    let (server, address) = Process::server("dev --workers 1 --table-memory 0")?;
    let mut options = ConnectOptions::default();
    options.verify_key = verify_key;
    let client = Client::connect_with(&address, &options)?;
    let points = Points::from_bytes(input.group, PointEncoding::Raw, input.points.clone())?;
    let (bases, storing) = timed(|| Ok(client.register_points(&points, Check::Subgroup)?))?;

    let mut job = Job::default();
    let vector = job.vector(Scalars::new(input.group, ScalarEncoding::Le, input.scalars.clone())?);
    job.msm(Msm::new(vector, bases));
    let run = || {
        ensure!(client.compute(job.clone())?[0].point == input.expected, "the sum is wrong");
        Ok(())
    };
    // The first job loads the bases into the worker.
    run()?;
    let before = server.cpu_time()?;
    let ((), in_client) = timed(|| (0..JOBS).try_for_each(|_| run()))?;
    let job_in_cluster = ((server.cpu_time()? - before) / JOBS).as_secs_f64();
    Ok(Costs { storing, job_in_client: in_client / f64::from(JOBS), job_in_cluster })
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        head(&["Group", "Size", "Cost of verifying", "Value", "Target"]);
        self.group.iter().try_for_each(|&group| self.rows(group, repeats))
    }

    fn rows(&self, group: Group, repeats: usize) -> Result<()> {
        let input = Input::new(group, self.log_size, Shape::Uniform)?;
        // A client tags on the CPU's fastest backend, so the MSM that is the unit runs there too.
        let engine = input.engine("engine", &Options::default())?;
        let turn = |_| {
            let (_, msm) = timed(&engine.run)?;
            let (plain, verified) =
                (costs(&input, None)?, costs(&input, Some(VerifyKey::in_memory()))?);
            Ok([
                (verified.storing - plain.storing) / msm,
                100.0 * (verified.job_in_client - plain.job_in_client) / msm,
                verified.job_in_cluster / plain.job_in_cluster,
            ])
        };
        (engine.run)()?;
        let turns = (0..repeats).map(turn).collect::<Result<Vec<_>>>()?;
        let measures = [
            ("Tagging, in MSMs", 6.0),
            ("Checking, in % of an MSM", 3.0),
            ("The cluster's work, against that of an unverified job", 2.05),
        ];
        for (index, (measure, most)) in measures.into_iter().enumerate() {
            let value = Spread::of(turns.iter().map(|turn| turn[index]));
            let target = Target::AtMost(most).verdict(value.median);
            println!("| {group} | 2^{} | {measure} | {value} | {target} |", self.log_size);
        }
        Ok(())
    }
}
