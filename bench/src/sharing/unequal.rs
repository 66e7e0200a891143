//! Whether a slow worker holds a fast one up. Both only sleep, so they do not compete for cores.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bucketworks_backend::{Backend, Cancel, Column, Error, Outcome, Stripe, Task};
use bucketworks_curves::{Check, Group, PointCodec};
use bucketworks_worker::{Config, Worker};
use tokio::{net::TcpListener, task::JoinSet};

use super::{fleet::client, load::KnownJob, ratio_row, uniform};
use crate::{cluster::Process, input::Input, race::Spread, report::Target, targets::BN254};

/// The additions that a term stands for. The coordinator expects about this many of a large task.
const TERM_ADDITIONS: u64 = 20;

/// It sleeps for as long as a task would take at this many additions a second. Every sum is
/// infinity, which is right for the zeros that it is sent.
struct Sleeper(f64);

impl Backend for Sleeper {
    fn name(&self) -> &'static str {
        "sleeper"
    }

    fn speed(&self) -> f64 {
        self.0
    }

    fn threads(&self) -> usize {
        1
    }

    fn msm(&self, task: &Task<'_>, _: &Cancel) -> Result<Outcome, Error> {
        // A task for a range of windows has shorter scalars, and is that much less work.
        let bytes: usize = task.spans.iter().map(|span| span.scalars.len()).sum();
        let additions = TERM_ADDITIONS * (bytes / task.group.scalar_bytes()) as u64;
        std::thread::sleep(Duration::from_secs_f64(additions as f64 / self.0));
        Ok(Outcome { additions, ..Outcome::default() })
    }

    fn load(&self, group: Group, raw: &[u8], _: Check) -> Result<Stripe, Error> {
        Ok(Stripe { count: raw.len() / group.point_bytes(), bytes: 1, content: Box::new(()) })
    }

    fn validate(
        &self,
        _: &PointCodec,
        points: &[u8],
        _: u64,
        _: Check,
        _: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        Ok(points.to_vec())
    }

    fn multiply(&self, _: Group, _: &[u8], _: Column, _: &Cancel) -> Result<Vec<u8>, Error> {
        Err(Error::Table("it only sleeps"))
    }

    fn save(&self, _: &Stripe) -> Result<Vec<u8>, Error> {
        Err(Error::Table("it only sleeps"))
    }
}

/// The times of a job on workers of these speeds.
async fn times(speeds: &[f64], input: &Input, repeats: usize) -> Result<Spread> {
    let (mut workers, mut addresses) = (JoinSet::new(), Vec::new());
    for &speed in speeds {
        let config = Config::new(&speed.to_string(), Arc::new(Sleeper(speed)));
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
