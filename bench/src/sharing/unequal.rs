//! Whether a slow worker holds a fast one up. Both only sleep, so they do not compete for cores.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bucketworks_worker::{Config, Worker};
use tokio::{net::TcpListener, task::JoinSet};

use super::{fleet::client, load::KnownJob, ratio_row, uniform};
use crate::{
    cluster::Process, input::Input, race::Spread, report::Target, sleeper::Sleeper, targets::BN254,
};

/// The times of a job on workers of these speeds.
async fn times(speeds: &[f64], input: &Input, repeats: usize) -> Result<Spread> {
    let (mut workers, mut addresses) = (JoinSet::new(), Vec::new());
    for &speed in speeds {
        let config = Config::new(&speed.to_string(), Arc::new(Sleeper(Some(speed))));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        addresses.push(listener.local_addr()?.to_string());
        workers
            .spawn(Worker::new(config, &Default::default())?.run(listener, std::future::pending()));
    }
    let (_coordinator, address) =
        Process::server(&format!("coordinator --worker {}", addresses.join(",")))?;
    let client = client(&address, None).await?;
    let (job, mut seconds) = (KnownJob::stored(&client, input).await?, Vec::new());
    ensure!(client.status().await?.workers.len() == speeds.len(), "a worker is missing");
    for _ in 0..=repeats {
        seconds.push(job.time(&client).await?);
    }
    // The first job fetched the bases.
    Ok(Spread::of(seconds.split_off(1)))
}

pub(super) async fn run(repeats: usize) -> Result<()> {
    let input = uniform(BN254, 18)?;
    let zeros = vec![0; input.scalars.len()].into();
    let input = Input { scalars: zeros, expected: vec![0; BN254.point_bytes()], ..input };
    let alone = times(&[1.5e7], &input, repeats).await?;
    let both = times(&[1.5e7, 5e5], &input, repeats).await?;
    ratio_row(
        "Workers with speeds of 30 to 1, against the fast one",
        [alone, both],
        Target::AtMost(1.1),
    );
    Ok(())
}
