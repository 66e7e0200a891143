//! Admission. Small and large tasks have a queue each, with its own threads, so that the operating
//! system makes a long task yield to short ones.

use std::{sync::Arc, time::Duration};

use bucketworks_backend::Backend;
use bucketworks_proto::Failure;
use prometheus::IntGauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct TaskQueue {
    pub(crate) backend: Arc<dyn Backend>,
    /// Permits to be in the queue, and permits to compute.
    queued: Arc<Semaphore>,
    running: Arc<Semaphore>,
    admitted: IntGauge,
}

/// Counts a task in its queue. It must live as long as the arithmetic, which may outlast the call.
pub(crate) struct QueuePermit {
    _queued: OwnedSemaphorePermit,
    running: Arc<Semaphore>,
    run_permit: Option<OwnedSemaphorePermit>,
    admitted: IntGauge,
}

impl TaskQueue {
    /// It holds `capacity` tasks, of which `concurrency` compute at once.
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        capacity: usize,
        concurrency: usize,
        admitted: IntGauge,
    ) -> Self {
        let [queued, running] =
            [capacity, concurrency].map(|count| Arc::new(Semaphore::new(count)));
        Self { backend, queued, running, admitted }
    }

    pub(crate) fn admit(&self) -> Result<QueuePermit, Failure> {
        let full = |_| Failure::overloaded("the worker's queue is full", Duration::ZERO);
        let queued = self.queued.clone().try_acquire_owned().map_err(full)?;
        self.admitted.inc();
        Ok(QueuePermit {
            _queued: queued,
            running: self.running.clone(),
            run_permit: None,
            admitted: self.admitted.clone(),
        })
    }
}

impl QueuePermit {
    /// Waits until the task may compute.
    pub(crate) async fn wait_to_run(&mut self) {
        self.run_permit = self.running.clone().acquire_owned().await.ok();
    }
}

impl Drop for QueuePermit {
    fn drop(&mut self) {
        self.admitted.dec();
    }
}
