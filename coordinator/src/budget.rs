//! Memory that jobs reserve for what they hold.
//!
//! A reservation is granted whole, in order of arrival. While a job waits for one, what it already
//! has from the same budget goes to the workers. So half-sent jobs cannot deadlock.

use std::sync::Arc;

use prometheus::IntGauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Permits are counted in 32 bits, so each stands for this many bytes.
const UNIT: u64 = 1024;

pub(crate) struct Budget {
    free: Arc<Semaphore>,
    units: u32,
    reserved: IntGauge,
}

/// Returns its bytes when dropped.
pub(crate) struct Reservation {
    permit: OwnedSemaphorePermit,
    reserved: IntGauge,
}

impl Budget {
    pub(crate) fn new(bytes: u64, reserved: IntGauge) -> Self {
        let units = bytes.div_ceil(UNIT).try_into().unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(units as usize)), units, reserved }
    }

    /// Waits for `bytes`, or for the whole budget if that is less.
    pub(crate) async fn reserve(&self, bytes: u64) -> Reservation {
        let units = bytes.div_ceil(UNIT).min(self.units.into());
        let permit = self.free.clone().acquire_many_owned(units as u32).await;
        self.reserved.add((units * UNIT) as i64);
        Reservation {
            permit: permit.expect("the semaphore is never closed"),
            reserved: self.reserved.clone(),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.sub(self.permit.num_permits() as i64 * UNIT as i64);
    }
}
