//! `bucketworks demo`: a whole cluster in one process, checked against arkworks.

use std::{
    fmt::Write,
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bucketworks_client::{
    Client, Group, Job, Msm, PointEncoding, Points, ScalarEncoding, Scalars, Upload,
};
use bucketworks_curves::reference::{self, KnownBases};
use serde_json::json;
use tokio::task::block_in_place;

use crate::{
    Output,
    backends::EngineFlags,
    cluster::{ANY_PORT, Cluster},
    msm::shares_json,
    settings::{WorkerFlags, defaults},
};

const WORKERS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bucketworks demo --group bls12-381-g1 --log-size 16")]
pub(crate) struct Args {
    /// The group; see `bucketworks groups`
    #[arg(long, default_value = "bn254-g1")]
    group: Group,
    /// The job has 2^K points [default: 18, or 14 in the wider groups]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(..=24))]
    log_size: Option<u32>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let group = self.group;
        let log_size = self.log_size.unwrap_or(if group.point_bytes() <= 96 { 18 } else { 14 });
        let (known, count) = (KnownBases { group, seed: 1 }, 1 << log_size);

        eprintln!("Starting a coordinator and {WORKERS} workers");
        let mut cluster = Cluster::new(&Default::default())?;
        let mut worker: WorkerFlags = defaults()?;
        (worker.engine, worker.tables.table_memory) = (self.engine, Some(bytesize::ByteSize(0)));
        let address = cluster.whole(ANY_PORT, WORKERS, &defaults()?, &worker).await?;
        let (ready, client) = (cluster.readiness(), Client::connect(&address.to_string()).await?);
        let waiting = async {
            while !ready() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(10), waiting)
            .await
            .context("the workers do not answer")?;

        eprintln!("Making and uploading 2^{log_size} bases of {group}");
        let points = bytes::Bytes::from(block_in_place(|| known.points(0..count)));
        let scalars = bytes::Bytes::from(reference::uniform_scalars(group, 1, count));
        let bases = client
            .add_bases(
                &Points::from_bytes(group, PointEncoding::Raw, points.clone())?,
                &Upload::default(),
            )
            .await?;
        let mut job = Job::default();
        let vector = job.vector(Scalars::new(group, ScalarEncoding::Le, scalars.clone())?);
        job.msm(Msm::new(vector, bases.id));

        eprintln!("Running the job twice: the first run brings the bases to the workers");
        client.compute(job.clone()).await?;
        let start = Instant::now();
        let sum = client.compute(job).await?.remove(0);
        let ours = start.elapsed().as_secs_f64();

        eprintln!("Running arkworks");
        let (expected, theirs) =
            block_in_place(|| match reference::prepare_msm(group, &points, &scalars) {
                Some(msm) => {
                    let start = Instant::now();
                    (msm(), Some(start.elapsed().as_secs_f64()))
                }
                None => (known.msm(0, &scalars), None),
            });
        ensure!(sum.point == expected, "the cluster's point differs from that of arkworks");

        let mut text =
            format!("{group}, 2^{log_size} points: the result equals that of arkworks\n\nsplit\n");
        for share in &sum.shares {
            writeln!(text, "  {}  {} points, bits {:?}", share.worker, share.points, share.bits)?;
        }
        write!(
            text,
            "\nbucketworks  {:9.1} ms  at the client, through gRPC\narkworks     ",
            1e3 * ours
        )?;
        let assembly = cfg!(all(target_feature = "bmi2", target_feature = "adx"));
        let build = if assembly { "in this build" } else { "without its assembly" };
        match theirs {
            Some(theirs) => write!(
                text,
                "{:9.1} ms  in process, {build}: {:.1}x as long",
                1e3 * theirs,
                theirs / ours
            )?,
            None => text.push_str("not timed: its MSM in this group is only in `scripts/bench`"),
        }
        let json = json!({ "group": group.name(), "points": count, "shares": shares_json(&sum.shares), "seconds": ours, "arkworks_seconds": theirs });
        Ok(Output { text, json })
    }
}
