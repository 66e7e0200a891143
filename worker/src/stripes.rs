//! The bases that a worker keeps between tasks, by content, within a memory budget.
//!
//! Evicting a stripe that a task holds would free nothing, so those stay and count. A new stripe for
//! which there is no room beside them is not kept, and counts against its task's memory instead.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use bucketworks_backend::Stripe;
use bucketworks_curves::{Check, Digest, Group};
use lru::LruCache;
use prometheus::IntGauge;
use tokio::sync::OwnedMutexGuard;

use crate::door::QueueId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StripeKey {
    pub(crate) group: Group,
    pub(crate) check: Check,
    pub(crate) digest: Digest,
}

/// The right to fetch one stripe. Other tasks of the same queue that need it wait until this is
/// dropped. Those of other queues fetch it too, so that none waits for slower or paused work.
pub(crate) type FetchPermit = OwnedMutexGuard<()>;
type FetchLock = tokio::sync::Mutex<()>;

pub(crate) struct Stripes {
    fetching: Mutex<HashMap<(StripeKey, QueueId), Weak<FetchLock>>>,
    cache: Mutex<LruCache<StripeKey, Arc<Stripe>>>,
    budget: u64,
    /// The size of the cache. It changes only under the lock.
    bytes: IntGauge,
}

impl Stripes {
    pub(crate) fn new(budget: u64, bytes: IntGauge) -> Self {
        Self { fetching: Mutex::default(), cache: Mutex::new(LruCache::unbounded()), budget, bytes }
    }

    fn get(&self, key: &StripeKey) -> Option<Arc<Stripe>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    /// The stripe, or the permit to fetch it. Callers that hold several permits take them in order of
    /// digest, so none waits for another in a circle.
    pub(crate) async fn get_or_wait(
        &self,
        key: &StripeKey,
        queue: QueueId,
    ) -> Result<Arc<Stripe>, FetchPermit> {
        if let Some(stripe) = self.get(key) {
            return Ok(stripe);
        }
        let lock = {
            let mut fetching = self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
            if fetching.len() == fetching.capacity() {
                fetching.retain(|_, lock| lock.strong_count() > 0);
            }
            let lock = fetching.get(&(*key, queue)).and_then(Weak::upgrade).unwrap_or_default();
            fetching.insert((*key, queue), Arc::downgrade(&lock));
            lock
        };
        let permit = lock.lock_owned().await;
        self.get(key).ok_or(permit)
    }

    /// Keeps a stripe if there is room for it, and says whether it has. If the same one is kept
    /// already, that takes its place.
    pub(crate) fn insert(&self, key: StripeKey, stripe: &mut Arc<Stripe>) -> bool {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(twin) = cache.get(&key) {
            *stripe = twin.clone();
            return true;
        }
        let mut unused = cache.iter().rev().filter(|(_, kept)| Arc::strong_count(kept) == 1);
        let (mut bytes, mut evicted) = (self.bytes.get() as u64 + stripe.bytes as u64, Vec::new());
        while bytes > self.budget {
            let Some((&key, oldest)) = unused.next() else { return false };
            bytes -= oldest.bytes as u64;
            evicted.push(key);
        }
        evicted.iter().for_each(|key| drop(cache.pop(key)));
        cache.put(key, stripe.clone());
        self.bytes.set(bytes as i64);
        true
    }

    pub(crate) fn clear(&self) {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        cache.clear();
        self.bytes.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(tag: u8) -> StripeKey {
        StripeKey { group: Group::Pallas, check: Check::Subgroup, digest: Digest([tag; 32]) }
    }

    /// Inserts a stripe of 10 bytes.
    fn insert(stripes: &Stripes, tag: u8) -> bool {
        let stripe = Stripe { count: 1, bytes: 10, content: Box::new(()) };
        stripes.insert(key(tag), &mut Arc::new(stripe))
    }

    #[test]
    fn the_least_recently_used_stripe_leaves_first_unless_a_task_holds_it() {
        let bytes = IntGauge::new("bytes", "help").unwrap();
        let stripes = Stripes::new(25, bytes.clone());
        let get_all = || [0, 1, 2, 3].map(|tag| stripes.get(&key(tag)));
        let kept = || get_all().map(|stripe| stripe.is_some());
        assert!([0, 1, 1, 0, 2].into_iter().all(|tag| insert(&stripes, tag)));
        assert_eq!(kept(), [true, false, true, false]);

        let [oldest, _, newest, _] = get_all();
        assert!(!insert(&stripes, 3));
        drop(newest);
        assert!(insert(&stripes, 3));
        drop(oldest);
        assert_eq!((kept(), bytes.get()), ([true, false, false, true], 20));
    }
}
