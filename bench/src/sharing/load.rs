//! Jobs whose answers are checked, and the loads that are made of them.

use std::{
    cell::Cell,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use bucketworks_client::{
    Bases, Check, Client, Error, Job, Msm, PointEncoding, Points, Priority, Reason, ScalarEncoding,
    Scalars, Upload,
};
use futures::{TryStreamExt, future::try_join_all, stream};
use tokio::time::{interval, sleep};

use crate::input::Input;

/// A rate leaves out this time at the start, in which queues fill.
const RAMP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct KnownJob {
    job: Job,
    expected: Vec<u8>,
}

fn points(input: &Input) -> Result<Points> {
    Ok(Points::from_bytes(input.group, PointEncoding::Raw, input.points.clone())?)
}

/// Runs `measured` while `load` runs, and then cancels the load.
pub(super) async fn beside<T, L>(
    load: impl Future<Output = Result<L>>,
    measured: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        ended = load => ended.and_then(|_| bail!("the load ended before the measurement")),
        value = measured => value,
    }
}

/// Uploads the same points again and again. Removing them makes each upload validate them anew.
pub(super) async fn upload_for_ever(client: &Client, input: &Input) -> Result<Infallible> {
    loop {
        let set = client.add_bases(&points(input)?, &Upload::default()).await?;
        client.remove_bases(&set.id).await?;
    }
}

/// Stores an input's bases, and returns their id. Testing them for the subgroup would only take time.
pub(super) async fn store(client: &Client, input: &Input) -> Result<String> {
    let mut upload = Upload::default();
    upload.check = Check::Curve;
    Ok(client.add_bases(&points(input)?, &upload).await?.id)
}

impl KnownJob {
    pub(super) async fn stored(client: &Client, input: &Input) -> Result<Self> {
        Self::new(Job::default(), store(client, input).await?.into(), input)
    }

    pub(super) fn one_shot(input: &Input) -> Result<Self> {
        let mut job = Job::default();
        let bases = job.one_shot(points(input)?, Check::Subgroup);
        Self::new(job, bases, input)
    }

    fn new(mut job: Job, bases: Bases, input: &Input) -> Result<Self> {
        let vector =
            job.vector(Scalars::new(input.group, ScalarEncoding::Le, input.scalars.clone())?);
        job.msm(Msm::new(vector, bases));
        Ok(Self { job, expected: input.expected.clone() })
    }

    pub(super) fn with(mut self, priority: Priority) -> Self {
        self.job.priority(priority);
        self
    }

    /// Runs it once, and returns the seconds that that took.
    pub(super) async fn time(&self, client: &Client) -> Result<f64> {
        let start = Instant::now();
        let sums = client.compute(self.job.clone()).await?;
        ensure!(sums[0].point == self.expected, "the cluster returned a wrong point");
        Ok(start.elapsed().as_secs_f64())
    }

    /// Keeps this many in progress.
    pub(super) async fn repeat(&self, client: &Client, callers: usize) -> Result<()> {
        self.count(client, callers, &Cell::new(0)).await
    }

    async fn count(&self, client: &Client, callers: usize, done: &Cell<u64>) -> Result<()> {
        let caller = async |_| -> Result<Infallible> {
            loop {
                self.time(client).await?;
                done.update(|done| done + 1);
            }
        };
        try_join_all((0..callers).map(caller)).await.map(drop)
    }

    /// The jobs a second that this many callers finish.
    pub(super) async fn rate(
        &self,
        client: &Client,
        callers: usize,
        span: Duration,
    ) -> Result<f64> {
        let done = Cell::new(0);
        beside(self.count(client, callers, &done), rate(&done, span)).await
    }

    /// Starts `offered` jobs a second, on each client in turn. Returns how many a second finish, and
    /// how many in all are refused as too many.
    pub(super) async fn offer(
        &self,
        clients: &[Client],
        offered: f64,
        span: Duration,
    ) -> Result<(f64, u64)> {
        let (done, refused) = (Cell::new(0), Cell::new(0));
        let start = (interval(Duration::from_secs_f64(1.0 / offered)), clients.iter().cycle());
        let arrivals = stream::try_unfold(start, async |(mut ticks, mut clients)| {
            ticks.tick().await;
            Ok(clients.next().map(|client| (client, (ticks, clients))))
        });
        let calls = arrivals.try_for_each_concurrent(None, async |client| {
            let count = match self.time(client).await {
                Ok(_) => &done,
                Err(error) => match error.downcast_ref() {
                    Some(Error::Failed(failure)) if failure.reason == Reason::Overloaded => {
                        &refused
                    }
                    _ => return Err(error),
                },
            };
            count.update(|count| count + 1);
            Ok(())
        });
        Ok((beside(calls, rate(&done, span)).await?, refused.get()))
    }
}

/// How fast a count grows over a span of time.
async fn rate(count: &Cell<u64>, span: Duration) -> Result<f64> {
    sleep(RAMP).await;
    let (before, start) = (count.get(), Instant::now());
    sleep(span).await;
    Ok((count.get() - before) as f64 / start.elapsed().as_secs_f64())
}
