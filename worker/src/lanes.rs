//! Admission. Small and large tasks have a lane each, with its own queue and its own threads, so
//! that the operating system makes a long task yield to short ones.

use std::{sync::Arc, time::Duration};

use bucketworks_backend::Backend;
use bucketworks_proto::Failure;
use prometheus::IntGauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Lane {
    pub(crate) backend: Arc<dyn Backend>,
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    admitted: IntGauge,
}

/// A task's place in its lane. It must live as long as the arithmetic, which may outlast the call.
pub(crate) struct Place {
    _place: OwnedSemaphorePermit,
    turns: Arc<Semaphore>,
    turn: Option<OwnedSemaphorePermit>,
    admitted: IntGauge,
}

impl Lane {
    /// It holds `places` tasks, of which `turns` compute at once.
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        places: usize,
        turns: usize,
        admitted: IntGauge,
    ) -> Self {
        let [places, turns] = [places, turns].map(|count| Arc::new(Semaphore::new(count)));
        Self { backend, places, turns, admitted }
    }

    pub(crate) fn admit(&self) -> Result<Place, Failure> {
        let place = self.places.clone().try_acquire_owned();
        let place =
            place.map_err(|_| Failure::overloaded("the worker's queue is full", Duration::ZERO))?;
        self.admitted.inc();
        Ok(Place {
            _place: place,
            turns: self.turns.clone(),
            turn: None,
            admitted: self.admitted.clone(),
        })
    }
}

impl Place {
    pub(crate) async fn wait_for_turn(&mut self) {
        self.turn = self.turns.clone().acquire_owned().await.ok();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.admitted.dec();
    }
}
