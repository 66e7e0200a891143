//! When the use of a leased set is noted in the store, and when unused ones are collected.
//!
//! A coordinator notes a set's use at most once in an eighth of the lease time, so the store's record
//! may be that much too old. Collection allows for it: no set goes before its time is up. Every
//! coordinator collects, and one that restarts only notes some uses sooner than it had to.

use std::{
    collections::{HashMap, hash_map::Entry},
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, worker::v1::ForgetRequest};

use crate::{State, catalog::Catalog, manifest::Manifest, prepare};

/// The longest pause between collections, which also bring the metrics up to date.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// In Redis the time of a write is rounded down to this.
const CLOCK_STEP: Duration = Duration::from_secs(1);

/// How long leases last, and which of them this coordinator has renewed lately.
pub(crate) struct LeaseTimer {
    time: Duration,
    renewed: Mutex<HashMap<BasesId, Instant>>,
}

impl LeaseTimer {
    pub(crate) fn new(time: Duration) -> Self {
        Self { time, renewed: Mutex::default() }
    }

    fn renew_after(&self) -> Duration {
        self.time / 8
    }

    fn renewed(&self) -> MutexGuard<'_, HashMap<BasesId, Instant>> {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a use at `now` should renew the lease. If so, the caller is assumed to renew it.
    fn is_due(&self, id: BasesId, now: Instant) -> bool {
        match self.renewed().entry(id) {
            Entry::Occupied(last) if now - *last.get() < self.renew_after() => false,
            entry => {
                entry.insert_entry(now);
                true
            }
        }
    }

    /// A lease that was last renewed before the returned time has certainly gone unused for the
    /// whole lease time.
    fn cutoff(&self, now: SystemTime) -> SystemTime {
        let age = self.time.saturating_add(self.renew_after() + CLOCK_STEP);
        now.checked_sub(age).unwrap_or(UNIX_EPOCH)
    }

    /// Notes that a job uses a set. The job does not wait for the store.
    pub(crate) fn note_use(&self, catalog: &Catalog, set: &Arc<Manifest>) {
        if set.leased && self.is_due(set.id, Instant::now()) {
            let (catalog, set) = (catalog.clone(), set.clone());
            tokio::spawn(async move {
                if let Err(error) = catalog.renew_lease(&set).await {
                    tracing::warn!(%error, id = %set.id, "cannot renew a lease");
                }
            });
        }
    }
}

pub(crate) async fn collect_regularly(state: &State) -> Infallible {
    let timer = &state.lease_timer;
    loop {
        if let Err(error) = collect(state).await {
            tracing::warn!(%error, "cannot collect unused leased sets");
        }
        timer.renewed().retain(|_, last| last.elapsed() < timer.renew_after());
        tokio::time::sleep(timer.renew_after().min(LONGEST_PAUSE)).await;
    }
}

async fn collect(state: &State) -> Result<(), Failure> {
    let State { catalog, metrics, .. } = state;
    for id in catalog.collect(state.lease_timer.cutoff(SystemTime::now())).await? {
        tracing::info!(%id, "collected an unused leased set");
        metrics.leases_collected.inc();
        let set = id.to_string().into();
        prepare::forget(state, ForgetRequest { set, ..Default::default() }).await;
    }
    let leases = catalog.leases().await?;
    let bytes = leases.iter().map(|lease| lease.bytes).fold(0, u64::saturating_add);
    metrics.leased_sets.set(leases.len() as i64);
    metrics.leased_bytes.set(bytes.try_into().unwrap_or(i64::MAX));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_uses_are_noted_and_yet_no_set_goes_early() {
        let (time, id) = (Duration::from_secs(80), "0".repeat(64).parse().unwrap());
        let (timer, start, wall) = (LeaseTimer::new(time), Instant::now(), SystemTime::now());
        let mut notes = Vec::new();
        for used in (0..100).map(Duration::from_secs) {
            notes.extend(timer.is_due(id, start + used).then_some(wall + used));
            assert!(notes[notes.len() - 1] - CLOCK_STEP > timer.cutoff(wall + used + time));
        }
        assert_eq!(notes.len(), 10);
        assert!(notes[9] <= timer.cutoff(wall + Duration::from_secs(101) + time));
    }
}
