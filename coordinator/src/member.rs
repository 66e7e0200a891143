//! One worker as this coordinator sees it: its connections, and the calls that are in flight on it.

use std::{
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bucketworks_curves::Group;
use bucketworks_proto::{
    transport::Peer,
    worker::v1::{DescribeResponse, MAX_MESSAGE_BYTES, worker_service_client::WorkerServiceClient},
};
use tokio::sync::Notify;
use tonic::transport::Channel;

use crate::{
    connections::Connections,
    gate::{Gate, Permit},
    kernels::Kernels,
    metrics::{Metrics, Resource},
    record::effort::{self, Wait},
    schedule::{CallQueue, Class, Load, Party, TaskSize},
};

pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) instance: String,
    pub(crate) address: String,
    /// As of its last health check.
    about: Mutex<DescribeResponse>,
    connections: Connections,
    calls: [Arc<Gate<CallQueue>>; Class::ALL.len()],
    load: Mutex<Load>,
    pub(crate) kernels: Kernels,
    /// A call has failed since it last passed a health check.
    pub(crate) suspect: AtomicBool,
    /// It lost an audit.
    pub(crate) ejected: AtomicBool,
    /// It is no longer found at its address.
    pub(crate) absent: AtomicBool,
    /// Notifying this starts its next health check at once.
    pub(crate) check_now: Notify,
}

/// Counts a call in its member's load for as long as it lives.
pub(crate) struct Call {
    pub(crate) member: Arc<Member>,
    party: Party,
    work: f64,
}

/// Counts a member as waiting for a chunk from the store, for as long as this lives.
pub(crate) struct StoreRead<'a>(&'a Member);

/// The time that every member's [`Load`] goes by.
pub(crate) fn load_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.instance == other.instance
    }
}

impl Member {
    pub(crate) fn new(about: DescribeResponse, address: String, peer: &Peer) -> Self {
        Self {
            name: about.name.clone(),
            instance: about.instance.clone(),
            address,
            load: Mutex::new(Load::new(about.speed)),
            about: Mutex::new(about),
            connections: Connections::new(peer),
            calls: Class::ALL.map(|_| Gate::new(CallQueue::default())),
            kernels: Kernels::default(),
            suspect: false.into(),
            ejected: false.into(),
            absent: false.into(),
            check_now: Notify::new(),
        }
    }

    pub(crate) fn client(&self) -> WorkerServiceClient<Channel> {
        let client = WorkerServiceClient::new(self.connections.common.clone());
        client.max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The connection for a task, which should keep it until it ends.
    pub(crate) fn task_connection(&self, large: bool) -> Arc<Channel> {
        if large { self.connections.least_used() } else { self.connections.common.clone().into() }
    }

    pub(crate) fn about(&self) -> DescribeResponse {
        lock(&self.about).clone()
    }

    /// It has passed a health check. Its speed and groups may have changed, as when a GPU fails.
    pub(crate) fn passed_check(&self, about: DescribeResponse) {
        self.load().described(load_clock(), about.speed, about.tasks);
        *lock(&self.about) = about;
        self.suspect.store(false, Relaxed);
        self.absent.store(false, Relaxed);
    }

    pub(crate) fn knows(&self, group: Group) -> bool {
        lock(&self.about).groups.iter().any(|name| name == group.name())
    }

    pub(crate) fn is_ejected(&self) -> bool {
        self.ejected.load(Relaxed)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed)
    }

    pub(crate) fn load(&self) -> MutexGuard<'_, Load> {
        lock(&self.load)
    }

    pub(crate) fn call(self: &Arc<Self>, party: Party, work: f64) -> Call {
        self.load().started(load_clock(), party.class, work);
        Call { member: self.clone(), party, work }
    }

    pub(crate) fn store_read(&self) -> StoreRead<'_> {
        self.load().read_started();
        StoreRead(self)
    }
}

impl Call {
    pub(crate) fn size(&self) -> TaskSize {
        TaskSize::of(self.work, self.member.load().stated_speed())
    }

    /// Waits until the call may be sent, among the calls of its class to this worker. There is no
    /// timeout: the calls ahead of it end or fail, and fair queueing keeps other labels from
    /// starving it.
    pub(crate) async fn permit(&self, metrics: &Metrics) -> Permit<CallQueue> {
        let (Party { label, class }, start) = (self.party, Instant::now());
        let speed = self.member.load().stated_speed();
        let permit = self.member.calls[class as usize].permit();
        permit.update(|queue, ticket| queue.enter(ticket, label, self.work, speed));
        let _waiting = effort::waiting(Wait::Worker);
        permit.due().await;
        metrics.waited(Resource::Worker, class, start.elapsed());
        permit
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.member.load().ended(load_clock(), self.party.class, self.work);
    }
}

impl Drop for StoreRead<'_> {
    fn drop(&mut self) {
        self.0.load().read_ended(load_clock());
    }
}
