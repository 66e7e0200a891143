//! Memory that jobs and uploads reserve for what they hold. [`Memory`] decides who gets it.
//!
//! There is no deadlock, because whoever holds one of these resources waits only for those that
//! come later in the list:
//!
//! 1. Memory for one-shot bases.
//! 2. Memory for scalars, or for chunks under validation. The scalars of a job that waits for more
//!    go to the workers meanwhile.
//! 3. A turn at a worker, and then that worker's memory.
//! 4. Memory for stored chunks on their way to a worker. Its holders wait only for the store, and for
//!    the worker to read.
//!
//! For that reason, chunks under validation (2) and stored chunks (4) have separate budgets, though
//! one flag sets both.

use std::{sync::Arc, time::Duration};

use bucketworks_proto::Failure;
use tokio::time::{Instant, timeout};

use crate::{
    gate::{Gate, Permit},
    metrics::{Metrics, Resource},
    record::effort::{self, Wait},
    schedule::{Memory, Party},
};

/// When a client that waited in vain should try again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Budget {
    gate: Arc<Gate<Memory>>,
    resource: Resource,
    max_wait: Duration,
    metrics: Arc<Metrics>,
}

/// The memory that one job or upload holds of a budget. Dropping it gives the bytes back.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    permit: Permit<Memory>,
    party: Party,
    held: u64,
}

impl Budget {
    pub(crate) fn new(
        memory: Memory,
        resource: Resource,
        max_wait: Duration,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self { gate: Gate::new(memory), resource, max_wait, metrics })
    }

    /// Says whether later reservations must leave room for other labels.
    pub(crate) fn share(&self, several_labels: bool) {
        self.gate.permit().update(|memory, _| memory.share(several_labels));
    }

    /// A reservation that holds nothing yet, and may grow to `declared` bytes.
    pub(crate) fn open(self: &Arc<Self>, party: Party, declared: u64) -> Reservation {
        let permit = self.gate.permit();
        permit.update(|memory, ticket| memory.open(ticket, party, declared));
        Reservation { budget: self.clone(), permit, party, held: 0 }
    }

    /// Waits for `bytes`, or for the whole budget if that is less.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        party: Party,
        bytes: u64,
    ) -> Result<Reservation, Failure> {
        self.open(party, bytes).grow(bytes).await
    }
}

impl Reservation {
    /// Waits for `bytes` more, or for the rest of what was declared if that is less.
    pub(crate) async fn grow(mut self, bytes: u64) -> Result<Self, Failure> {
        let Budget { resource, max_wait, metrics, .. } = &*self.budget;
        let bytes = self.permit.update(|memory, ticket| memory.request(ticket, bytes));
        if bytes > 0 {
            let (start, _waiting) = (Instant::now(), effort::waiting(Wait::Memory));
            let granted = timeout(*max_wait, self.permit.due()).await;
            metrics.waited(*resource, self.party.class, start.elapsed());
            if granted.is_err() {
                let memory = <&str>::from(resource).replace('_', " ");
                let message = format!("the coordinator's {memory} stayed full for {max_wait:?}");
                return Err(Failure::overloaded(message, RETRY_AFTER));
            }
            self.held += bytes;
            metrics.buffered(self.party.label, bytes as i64);
        }
        Ok(self)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.metrics.buffered(self.party.label, -(self.held as i64));
    }
}
