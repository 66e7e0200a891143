//! Locks on keys of the store, which hold between all the coordinators that share it.
//!
//! A *mark* is a small named entry in the store. Locks need only that the store can write, list and
//! delete, and that a listing shows what was written before it began. There is no compare-and-swap,
//! and clocks need agree only to within the day after which the sweep removes any mark.
//!
//! **Exclusion.** A contender sets the mark `lock.<hash of the key>.<random>`, and then lists the
//! marks. It holds the lock if the key has no other. Otherwise it withdraws, and tries again after a
//! random pause. Of two contenders, the one whose mark was set last sees the other's, so they cannot
//! both hold it. Several keys are taken all at once or not at all, so there is no deadlock.
//!
//! **Dead holders.** A holder starts no write later than [`HOLD`] after it began to set its mark. A
//! contender removes a mark that it has itself seen for [`EXPIRY`]. A mark's name is never used
//! again, so removing one late cannot take the lock from a later holder.
//!
//! **The assumption** is that a write takes effect, or never will, within the 30 s between those two
//! times. A process that is frozen for longer, just between reading its clock and sending a write,
//! can make that one write late, and no more. Only a store with conditional deletes could refuse it.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bucketworks_proto::{Failure, Reason};
use bucketworks_store::{Error, Store};
use tokio::time::{Instant, sleep};

use super::failure;

const HOLD: Duration = Duration::from_secs(15);
const EXPIRY: Duration = Duration::from_secs(45);
/// How long a contender waits in all. It is enough to outlast two dead holders in a row.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(120);
/// The first bound on the random pause between tries. The bound doubles with each try.
const FIRST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(super) struct Locks {
    store: Store,
    /// [`EXPIRY`], except in tests.
    pub(super) expiry: Duration,
    /// Where the bound on a pause stops doubling.
    pub(super) longest_pause: Duration,
}

/// The right to change some keys. If it is dropped without [`Self::release_after`], others wait for
/// [`EXPIRY`], so it belongs in a task that is not cancelled.
pub(super) struct Lock<'a> {
    store: &'a Store,
    marks: Vec<String>,
    deadline: Instant,
    /// A write has failed in a way that does not tell whether it may yet take effect.
    write_in_doubt: AtomicBool,
}

impl Locks {
    pub(super) fn new(store: Store) -> Self {
        Self { store, expiry: EXPIRY, longest_pause: Duration::from_millis(500) }
    }

    pub(super) async fn acquire(&self, keys: &[String]) -> Result<Lock<'_>, Failure> {
        let prefixes: Vec<_> =
            keys.iter().map(|key| format!("lock.{}.", blake3::hash(key.as_bytes()))).collect();
        let (start, mut pause, mut first_seen) = (Instant::now(), FIRST_PAUSE, HashMap::new());
        let mut rivals = Vec::new();
        while start.elapsed() < ACQUIRE_TIMEOUT {
            if rivals.is_empty() {
                let lock = Lock::new(&self.store, &prefixes);
                match self.contend(&lock, &prefixes).await {
                    Ok(found) if found.is_empty() => return Ok(lock),
                    found => rivals = lock.release_after(async { found }).await?,
                }
            }
            for mark in rivals {
                if first_seen.entry(mark.clone()).or_insert_with(Instant::now).elapsed()
                    >= self.expiry
                {
                    tracing::warn!(mark, "removing a lock that its holder has not released");
                    self.store.unmark(&mark).await.map_err(failure)?;
                }
            }
            sleep(pause.mul_f64(rand::random())).await;
            pause = self.longest_pause.min(2 * pause);
            rivals = self.marks_on(&prefixes).await?;
        }
        Err(Failure::new(Reason::Unavailable, "other calls keep these bases locked; try again"))
    }

    /// Sets the lock's marks, and returns those of others on the same keys.
    async fn contend(&self, lock: &Lock<'_>, prefixes: &[String]) -> Result<Vec<String>, Failure> {
        for mark in &lock.marks {
            self.store.mark(mark).await.map_err(failure)?;
        }
        let mut marks = self.marks_on(prefixes).await?;
        marks.retain(|mark| !lock.marks.contains(mark));
        Ok(marks)
    }

    async fn marks_on(&self, prefixes: &[String]) -> Result<Vec<String>, Failure> {
        let marks = self.store.marks().await.map_err(failure)?.into_iter().map(|mark| mark.key);
        Ok(marks.filter(|mark| prefixes.iter().any(|prefix| mark.starts_with(prefix))).collect())
    }
}

impl<'a> Lock<'a> {
    fn new(store: &'a Store, prefixes: &[String]) -> Self {
        let token: u128 = rand::random();
        let marks = prefixes.iter().map(|prefix| format!("{prefix}{token:032x}")).collect();
        Self { store, marks, deadline: Instant::now() + HOLD, write_in_doubt: false.into() }
    }

    /// Whether half of [`HOLD`] has passed. Long work stops then, and goes on under a new lock.
    pub(super) fn is_half_spent(&self) -> bool {
        Instant::now() + HOLD / 2 >= self.deadline
    }

    /// Makes one call that changes the store, unless the lock's time is up.
    pub(super) async fn write<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        if Instant::now() >= self.deadline {
            let message = format!("the store is too slow: a change took more than {HOLD:?}");
            return Err(Failure::new(Reason::StoreUnavailable, message));
        }
        let written = call.await.map_err(failure);
        if matches!(written, Err(Failure { reason: Reason::StoreUnavailable, .. })) {
            self.write_in_doubt.store(true, Relaxed);
        }
        written
    }

    /// Runs `work`, and then gives the lock up. If a write is in doubt, the lock is left to expire
    /// instead, so that the write cannot land under the next holder.
    pub(super) fn release_after<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = T> {
        // These futures are large, and an `async fn` would hold its argument twice.
        let work = Box::pin(work);
        async move {
            let result = work.await;
            if !self.write_in_doubt.load(Relaxed) {
                for mark in &self.marks {
                    if let Err(error) = self.store.unmark(mark).await {
                        tracing::warn!(%error, "cannot release a lock; it will expire");
                    }
                }
            }
            result
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locks() -> (Locks, [String; 2]) {
        (Locks::new(Store::open("memory:").unwrap()), ["a", "b"].map(String::from))
    }

    #[tokio::test]
    async fn a_holder_that_wakes_up_late_can_neither_write_nor_release_its_successor() {
        let ((mut locks, keys), start) = (locks(), Instant::now());
        locks.expiry = Duration::from_millis(50);
        let mut frozen = locks.acquire(&keys[..1]).await.unwrap();
        locks.acquire(&keys[1..]).await.unwrap().release_after(async {}).await;
        assert_eq!(marks(&locks).await, frozen.marks, "a lock on another key took this one");

        let successor = locks.acquire(&keys[..1]).await.unwrap();
        assert!(start.elapsed() >= locks.expiry);
        frozen.deadline -= HOLD;
        let late = frozen.release_after(frozen.write(locks.store.put("a", "late".into()))).await;
        assert_eq!(late.unwrap_err().reason, Reason::StoreUnavailable);
        assert_eq!(locks.store.get("a").await.unwrap(), None);
        assert_eq!(marks(&locks).await, successor.marks);
    }

    async fn marks(locks: &Locks) -> Vec<String> {
        locks.store.marks().await.unwrap().into_iter().map(|mark| mark.key).collect()
    }

    #[tokio::test]
    async fn only_a_write_in_doubt_keeps_the_lock() {
        let (locks, keys) = locks();
        for (error, left) in [(Error::Full, 0), (Error::Redis("timed out".into()), 2)] {
            let lock = locks.acquire(&keys).await.unwrap();
            lock.release_after(lock.write(async { Err::<(), _>(error) })).await.unwrap_err();
            assert_eq!(marks(&locks).await.len(), left);
        }
    }
}
