//! The *door* is the only way to a worker's threads and memory. Sums, validation, loading and table
//! building all get a [`WorkTicket`] here, reserve their bytes on it, and run through it.
//!
//! There is a queue for each [`Class`] and size of work. Each has its own places (the tickets that
//! it may have out), memory and threads, so work waits only behind work of its own class and size.
//! Classes take [`turns`] on the cores, by pausing each other in mid-run. The small and the large
//! work of one class run side by side, and the operating system shares the cores between them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use bucketworks_backend::{Backend, Cancel, CancelOnDrop, Error};
use bucketworks_proto::{Failure, Reason};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use crate::{Config, NewThreads, metrics::DoorMetrics};

mod class;
mod running;
mod turns;

pub(crate) use class::{Class, QueueId, WorkKind};
use running::Running;

/// How often running work checks whether another class should get the turn.
const TICK: Duration = Duration::from_millis(10);
/// A queue has this many times as many places for small work as for large.
const SMALL_PLACES: usize = 8;
/// One permit of memory stands for this many bytes, so that 32 bits reach 4 TiB.
const PERMIT_BYTES: u64 = 1 << 10;

pub(crate) struct Door {
    queues: HashMap<QueueId, Queue>,
    new_threads: NewThreads,
    running: Running,
    metrics: DoorMetrics,
}

struct Queue {
    places: Arc<Semaphore>,
    /// Its share of the memory, in permits, and those of them that are free.
    share: u32,
    memory: Arc<Semaphore>,
    /// Limits how many pieces of work run on its threads at once.
    slots: Arc<Semaphore>,
    /// The queue's own threads. Most workers see few classes, so they start with its first work.
    backend: Mutex<Option<Arc<dyn Backend>>>,
}

/// A place in a queue, and the memory that goes with it. Work that runs keeps its ticket, so neither
/// is given away before the arithmetic has stopped.
pub(crate) struct WorkTicket {
    door: Arc<Door>,
    queue: QueueId,
    _place: OwnedSemaphorePermit,
    memory: Option<OwnedSemaphorePermit>,
    /// The bytes that it has added to the gauge of reserved memory.
    bytes: u64,
}

/// What running work is given: its queue's backend, and its flag for cancelling and pausing.
pub(crate) struct Threads<'a> {
    pub(crate) backend: &'a dyn Backend,
    /// Checking it waits while the work is paused.
    pub(crate) cancel: &'a Cancel,
    started: &'a running::Started<'a>,
}

impl Threads<'_> {
    /// How long the work has run, without the time for which it was paused.
    pub(crate) fn time_running(&self) -> Duration {
        self.started.time_running()
    }
}

async fn acquire(semaphore: &Arc<Semaphore>, permits: u32) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_many_owned(permits).await.expect("no semaphore is ever closed")
}

impl Door {
    pub(crate) fn new(config: &Config, metrics: DoorMetrics) -> Arc<Self> {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let unit = config.task_memory / QueueId::all().map(QueueId::memory_weight).sum::<u64>();
        let queue = |id: QueueId| {
            let share = (unit * id.memory_weight() / PERMIT_BYTES).clamp(1, u32::MAX.into()) as u32;
            let usual = id == QueueId { class: Class::Normal, small: false };
            let queue = Queue {
                places: semaphore(config.queue * if id.small { SMALL_PLACES } else { 1 }),
                share,
                memory: semaphore(share as usize),
                // Small work cannot keep many threads busy, so several pieces run at once.
                slots: semaphore(if id.small { config.backend.threads() } else { 1 }),
                backend: Mutex::new(usual.then(|| config.backend.clone())),
            };
            (id, queue)
        };
        Arc::new(Self {
            queues: QueueId::all().map(queue).collect(),
            new_threads: config.new_threads.clone(),
            running: Running::new(),
            metrics,
        })
    }

    /// A place in a queue, unless it is full.
    pub(crate) fn admit(self: &Arc<Self>, queue: QueueId) -> Result<WorkTicket, Failure> {
        let full = |_| Failure::overloaded("the worker's queue is full", Duration::ZERO);
        Ok(self
            .ticket(queue, self.queues[&queue].places.clone().try_acquire_owned().map_err(full)?))
    }

    /// A place in a queue, once there is one.
    pub(crate) async fn wait_for_place(self: &Arc<Self>, queue: QueueId) -> WorkTicket {
        self.ticket(queue, acquire(&self.queues[&queue].places, 1).await)
    }

    fn ticket(self: &Arc<Self>, queue: QueueId, place: OwnedSemaphorePermit) -> WorkTicket {
        self.metrics.count_tickets(queue.class, 1);
        WorkTicket { door: self.clone(), queue, _place: place, memory: None, bytes: 0 }
    }

    fn backend(&self, queue: QueueId) -> Result<Arc<dyn Backend>, Error> {
        let mut backend =
            self.queues[&queue].backend.lock().unwrap_or_else(PoisonError::into_inner);
        match &*backend {
            Some(backend) => Ok(backend.clone()),
            None => Ok(backend.insert((self.new_threads)()?).clone()),
        }
    }
}

impl WorkTicket {
    pub(crate) fn queue(&self) -> QueueId {
        self.queue
    }

    /// Waits for this much memory, or for all of the queue's share if that is less, and returns how
    /// much it got. A ticket reserves once, so none holds memory while it waits for more. The wait is
    /// bounded by the few tickets ahead of it, each of which computes or fails if its data stalls.
    pub(crate) async fn reserve(&mut self, bytes: u64) -> u64 {
        let Queue { share, memory, .. } = &self.door.queues[&self.queue];
        let permits = bytes.div_ceil(PERMIT_BYTES).min((*share).into());
        self.memory = Some(acquire(memory, permits as u32).await);
        self.count_bytes(permits * PERMIT_BYTES);
        self.bytes
    }

    /// Gives back what it has reserved beyond this much.
    pub(crate) fn shrink(&mut self, bytes: u64) {
        if let Some(memory) = &mut self.memory {
            let kept = memory.num_permits().min(bytes.div_ceil(PERMIT_BYTES) as usize);
            drop(memory.split(memory.num_permits() - kept));
            self.count_bytes(kept as u64 * PERMIT_BYTES);
        }
    }

    /// Takes `bytes` beyond the queue's share of memory, without waiting. The ticket must hold the
    /// whole share already, so at most one ticket of each queue is over the limit.
    pub(crate) fn overdraw(&mut self, bytes: u64) {
        let share = u64::from(self.door.queues[&self.queue].share) * PERMIT_BYTES;
        debug_assert_eq!(self.bytes, share, "it does not have its queue's memory to itself");
        self.count_bytes(self.bytes + bytes);
    }

    fn count_bytes(&mut self, bytes: u64) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        self.door.metrics.task_bytes.add(bytes as i64 - before as i64);
    }

    /// Runs `work` on its queue's threads, in its class's turn. Dropping the future cancels it.
    pub(crate) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        kind: WorkKind,
        work: impl FnOnce(Threads<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        // Loading a chunk is short, and a task loads many. In the queue for large work each load
        // would wait behind another sum, so loads use the threads for small work.
        let short = matches!(kind, WorkKind::Load) && self.queue.class != Class::Table;
        let queue = QueueId { small: self.queue.small || short, ..self.queue };
        let (asked, guard) = (Instant::now(), CancelOnDrop::default());
        let slot = acquire(&self.door.queues[&queue].slots, 1).await;
        let (ticket, cancel) = (self.clone(), guard.0.clone());
        let mut result = spawn_blocking(move || {
            let (_slot, door) = (slot, &ticket.door);
            let started = &door.running.start(queue.class, &cancel);
            let result = cancel.check().and_then(|()| {
                work(Threads { backend: &*door.backend(queue)?, cancel: &cancel, started })
            });
            let times = (started.time_running(), asked.elapsed());
            door.metrics.count_work((kind, queue.class), Ending::of(&result), times);
            result
        });
        loop {
            match timeout(TICK, &mut result).await {
                Ok(result) => return result?.map_err(failure),
                Err(_) => self.door.running.update(),
            }
        }
    }
}

impl Drop for WorkTicket {
    fn drop(&mut self) {
        self.count_bytes(0);
        self.door.metrics.count_tickets(self.queue.class, -1);
    }
}

/// How work has ended.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Ending {
    Ok,
    Cancelled,
    Failed,
}

impl Ending {
    pub(crate) fn of<T>(result: &Result<T, Error>) -> Self {
        match result {
            Ok(_) => Self::Ok,
            Err(Error::Cancelled) => Self::Cancelled,
            Err(_) => Self::Failed,
        }
    }
}

/// Only bad input is the caller's fault. Another worker may not have this one's other troubles.
fn failure(error: Error) -> Failure {
    match error {
        Error::Input(input) => input.into(),
        other => Failure::new(Reason::Internal, other),
    }
}
