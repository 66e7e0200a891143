//! One worker as this coordinator sees it: its connection, its load, and how fast it really is.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bucketworks_proto::worker::v1::{DescribeResponse, worker_service_client::WorkerServiceClient};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::transport::Channel;

use crate::schedule::SMALL_SECONDS;

/// Calls in flight on one worker. A large task's scalars arrive while the one before computes.
const LARGE_CALLS: usize = 2;
const SMALL_CALLS: usize = 8;
/// Shorter tasks say more about overheads than about speed.
const TELLING_SECONDS: f64 = 0.02;
/// After this a worker is taken at its word again, so that one left out for slowness can return.
const MEMORY: Duration = Duration::from_secs(300);

pub(crate) struct Member {
    pub(crate) about: DescribeResponse,
    pub(crate) address: String,
    channel: Channel,
    large: Semaphore,
    small: Semaphore,
    load: Mutex<Load>,
    /// A call has failed since it last passed a health check.
    pub(crate) suspect: AtomicBool,
    /// It lost an audit.
    pub(crate) ejected: AtomicBool,
}

#[derive(Default)]
struct Load {
    calls: u32,
    /// The work of those calls, in additions.
    work: f64,
    /// The moving average of log2(time taken / time at its stated speed), and when it last moved.
    lag: Option<(f64, Instant)>,
}

/// Counts a call in its member's load for as long as it lives.
pub(crate) struct Call {
    pub(crate) member: Arc<Member>,
    work: f64,
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.about.instance == other.about.instance
    }
}

impl Member {
    pub(crate) fn new(about: DescribeResponse, address: String, channel: Channel) -> Self {
        Self {
            about,
            address,
            channel,
            large: Semaphore::new(LARGE_CALLS),
            small: Semaphore::new(SMALL_CALLS),
            load: Mutex::default(),
            suspect: false.into(),
            ejected: false.into(),
        }
    }

    pub(crate) fn client(&self) -> WorkerServiceClient<Channel> {
        WorkerServiceClient::new(self.channel.clone())
    }

    pub(crate) fn is_ejected(&self) -> bool {
        self.ejected.load(Relaxed)
    }

    /// Its calls, and their work in additions.
    pub(crate) fn load(&self) -> (u32, f64) {
        let load = self.lock();
        (load.calls, load.work)
    }

    pub(crate) fn lag(&self) -> Option<f64> {
        self.lock().lag.filter(|(_, when)| when.elapsed() < MEMORY).map(|(lag, _)| lag)
    }

    /// Notes that this much work took this long.
    pub(crate) fn observe(&self, work: f64, seconds: f64) {
        let lag = (seconds * self.about.speed / work).log2();
        if seconds >= TELLING_SECONDS && lag.is_finite() {
            let average = self.lag().map_or(lag, |average| average + (lag - average) / 4.0);
            self.lock().lag = Some((average, Instant::now()));
        }
    }

    pub(crate) fn call(self: &Arc<Self>, work: f64) -> Call {
        let mut load = self.lock();
        (load.calls, load.work) = (load.calls + 1, load.work + work);
        Call { member: self.clone(), work }
    }

    fn lock(&self) -> MutexGuard<'_, Load> {
        self.load.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call {
    pub(crate) fn is_small(&self) -> bool {
        self.work / self.member.about.speed < SMALL_SECONDS
    }

    /// Waits for room among the calls of its own size.
    pub(crate) async fn slot(&self) -> SemaphorePermit<'_> {
        let slots = if self.is_small() { &self.member.small } else { &self.member.large };
        slots.acquire().await.expect("the semaphore is never closed")
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut load = self.member.lock();
        load.calls -= 1;
        // Exactly zero means idle, whatever the rounding.
        load.work = if load.calls == 0 { 0.0 } else { (load.work - self.work).max(1.0) };
    }
}
