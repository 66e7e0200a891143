//! The cache of stripes: the chunks of bases that a worker keeps between tasks, by digest, within a
//! memory budget.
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
    /// The limit of the cache, and its size. They change only under its lock.
    budget: IntGauge,
    bytes: IntGauge,
}

impl Stripes {
    pub(crate) fn new(budget: IntGauge, bytes: IntGauge) -> Self {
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

    /// Caches a stripe if there is room for it, and returns whether it is cached. If the cache has
    /// the same stripe already, `stripe` is replaced by that copy.
    pub(crate) fn insert(&self, key: StripeKey, stripe: &mut Arc<Stripe>) -> bool {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(twin) = cache.get(&key) {
            *stripe = twin.clone();
            return true;
        }
        let mut unused = cache.iter().rev().filter(|(_, kept)| Arc::strong_count(kept) == 1);
        let (mut bytes, mut evicted) = (self.bytes.get() as u64 + stripe.bytes as u64, Vec::new());
        while bytes > self.budget.get() as u64 {
            let Some((&key, oldest)) = unused.next() else { return false };
            bytes -= oldest.bytes as u64;
            evicted.push(key);
        }
        evicted.iter().for_each(|key| drop(cache.pop(key)));
        cache.put(key, stripe.clone());
        self.bytes.set(bytes as i64);
        true
    }

    /// Evicts the oldest stripes until the rest fit a new budget, even those that a task holds.
    /// Returns them, since their memory is free only when they are gone.
    pub(crate) fn set_budget(&self, budget: u64) -> Vec<Weak<Stripe>> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        self.budget.set(budget.try_into().unwrap_or(i64::MAX));
        let mut evicted = Vec::new();
        while self.bytes.get() as u64 > budget
            && let Some((_, oldest)) = cache.pop_lru()
        {
            self.bytes.sub(oldest.bytes as i64);
            evicted.push(Arc::downgrade(&oldest));
        }
        evicted
    }

    /// Evicts these stripes, even those that a task holds.
    pub(crate) fn remove(&self, keys: impl Iterator<Item = StripeKey>) {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        for stripe in keys.filter_map(|key| cache.pop(&key)) {
            self.bytes.sub(stripe.bytes as i64);
        }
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

    /// A cache, and its size.
    fn empty(budget: i64) -> (Stripes, IntGauge) {
        let [limit, bytes] = ["limit", "bytes"].map(|name| IntGauge::new(name, "help").unwrap());
        limit.set(budget);
        (Stripes::new(limit, bytes.clone()), bytes)
    }

    /// Inserts a stripe of 10 bytes.
    fn insert(stripes: &Stripes, tag: u8) -> bool {
        let stripe = Stripe { count: 1, bytes: 10, content: Box::new(()) };
        stripes.insert(key(tag), &mut Arc::new(stripe))
    }

    #[test]
    fn the_least_recently_used_stripe_leaves_first_unless_a_task_holds_it() {
        let (stripes, bytes) = empty(25);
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

    #[test]
    fn a_smaller_budget_evicts_at_once_and_tells_when_the_memory_is_free() {
        let (stripes, bytes) = empty(30);
        assert!(insert(&stripes, 0));
        let held = stripes.get(&key(0));
        assert!(insert(&stripes, 1) && insert(&stripes, 2));
        let evicted = stripes.set_budget(15);
        let alive = || evicted.iter().map(Weak::strong_count).collect::<Vec<_>>();
        assert_eq!((alive(), bytes.get()), (vec![1, 0], 10));
        drop(held);
        assert!(alive() == [0, 0] && insert(&stripes, 3) && bytes.get() == 10);
    }
}
