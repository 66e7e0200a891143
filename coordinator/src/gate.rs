//! The async side of the scheduler's queues, which are plain state machines: a lock around one, and
//! a way to wait for one's turn in it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;

use crate::schedule::{Queue, QueueTicket};

/// A queue that async tasks share. It wakes each task when its turn has come.
pub(crate) struct Gate<Q> {
    inner: Mutex<(Q, HashMap<QueueTicket, Arc<Notify>>)>,
    tickets: AtomicU64,
}

/// One entry of a queue, which leaves it when dropped.
pub(crate) struct Permit<Q: Queue> {
    gate: Arc<Gate<Q>>,
    ticket: QueueTicket,
    due: Arc<Notify>,
}

impl<Q: Queue> Gate<Q> {
    pub(crate) fn new(queue: Q) -> Arc<Self> {
        Arc::new(Self { inner: Mutex::new((queue, HashMap::new())), tickets: 0.into() })
    }

    /// A new ticket, which the queue does not know yet.
    pub(crate) fn permit(self: &Arc<Self>) -> Permit<Q> {
        let (ticket, due) = (self.tickets.fetch_add(1, Relaxed), Arc::<Notify>::default());
        self.inner.lock().unwrap_or_else(PoisonError::into_inner).1.insert(ticket, due.clone());
        Permit { gate: self.clone(), ticket, due }
    }
}

impl<Q: Queue> Permit<Q> {
    /// Changes the queue on this entry's behalf.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Q, QueueTicket) -> T) -> T {
        let (queue, wakers) = &mut *self.gate.inner.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(queue, self.ticket);
        while let Some(ticket) = queue.next_due() {
            wakers[&ticket].notify_one();
        }
        result
    }

    /// Resolves once for each time that the queue names this entry as due.
    pub(crate) async fn due(&self) {
        self.due.notified().await;
    }
}

impl<Q: Queue> Drop for Permit<Q> {
    fn drop(&mut self) {
        self.update(Q::leave);
        self.gate.inner.lock().unwrap_or_else(PoisonError::into_inner).1.remove(&self.ticket);
    }
}
