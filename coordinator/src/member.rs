//! One worker as this coordinator sees it: its connection, and the calls that are in flight on it.

use std::{
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bucketworks_proto::worker::v1::{
    DescribeResponse, MAX_MESSAGE_BYTES, worker_service_client::WorkerServiceClient,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::transport::Channel;

use crate::schedule::{Load, TaskSize};

pub(crate) struct Member {
    pub(crate) about: DescribeResponse,
    pub(crate) address: String,
    channel: Channel,
    large_calls: Semaphore,
    small_calls: Semaphore,
    load: Mutex<Load>,
    /// A call has failed since it last passed a health check.
    pub(crate) suspect: AtomicBool,
    /// It lost an audit.
    pub(crate) ejected: AtomicBool,
}

/// Counts a call in its member's load for as long as it lives.
pub(crate) struct Call {
    pub(crate) member: Arc<Member>,
    work: f64,
}

/// The time that every member's [`Load`] goes by.
pub(crate) fn load_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.about.instance == other.about.instance
    }
}

impl Member {
    pub(crate) fn new(about: DescribeResponse, address: String, channel: Channel) -> Self {
        Self {
            load: Mutex::new(Load::new(about.speed)),
            about,
            address,
            channel,
            large_calls: Semaphore::new(TaskSize::Large.calls_in_flight()),
            small_calls: Semaphore::new(TaskSize::Small.calls_in_flight()),
            suspect: false.into(),
            ejected: false.into(),
        }
    }

    pub(crate) fn client(&self) -> WorkerServiceClient<Channel> {
        WorkerServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn is_ejected(&self) -> bool {
        self.ejected.load(Relaxed)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed)
    }

    pub(crate) fn load(&self) -> Load {
        *self.lock()
    }

    /// Notes that this much work took this long.
    pub(crate) fn observe(&self, work: f64, seconds: f64) {
        self.lock().observe(load_clock(), work, seconds);
    }

    pub(crate) fn call(self: &Arc<Self>, work: f64) -> Call {
        self.lock().started(work);
        Call { member: self.clone(), work }
    }

    fn lock(&self) -> MutexGuard<'_, Load> {
        self.load.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call {
    pub(crate) fn is_small(&self) -> bool {
        TaskSize::of(self.work, self.member.about.speed) == TaskSize::Small
    }

    /// Waits for room among the calls of its own size.
    pub(crate) async fn permit(&self) -> SemaphorePermit<'_> {
        let permits =
            if self.is_small() { &self.member.small_calls } else { &self.member.large_calls };
        permits.acquire().await.expect("the semaphore is never closed")
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.member.lock().ended(self.work);
    }
}
