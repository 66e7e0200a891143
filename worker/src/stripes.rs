//! The bases that a worker keeps between tasks, by content, within a memory budget.
//!
//! A task holds its stripes by reference count, so eviction never takes one from under it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use bucketworks_backend::Stripe;
use bucketworks_curves::{Check, Digest, Group};
use lru::LruCache;
use prometheus::IntGauge;
use tokio::sync::OwnedMutexGuard;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StripeKey {
    pub(crate) group: Group,
    pub(crate) check: Check,
    pub(crate) digest: Digest,
}

/// The right to fetch one stripe. Other tasks that need it wait until this is dropped.
pub(crate) type FetchPermit = OwnedMutexGuard<()>;

pub(crate) struct Stripes {
    fetching: Mutex<HashMap<StripeKey, Weak<tokio::sync::Mutex<()>>>>,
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
    pub(crate) async fn get_or_wait(&self, key: &StripeKey) -> Result<Arc<Stripe>, FetchPermit> {
        if let Some(stripe) = self.get(key) {
            return Ok(stripe);
        }
        let lock = {
            let mut fetching = self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
            if fetching.len() == fetching.capacity() {
                fetching.retain(|_, lock| lock.strong_count() > 0);
            }
            let lock = fetching.get(key).and_then(Weak::upgrade).unwrap_or_default();
            fetching.insert(*key, Arc::downgrade(&lock));
            lock
        };
        let permit = lock.lock_owned().await;
        self.get(key).ok_or(permit)
    }

    pub(crate) fn insert(&self, key: StripeKey, stripe: Arc<Stripe>) {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        self.bytes.add(stripe.bytes as i64);
        if let Some(twin) = cache.put(key, stripe) {
            self.bytes.sub(twin.bytes as i64);
        }
        while self.bytes.get() as u64 > self.budget
            && let Some((_, oldest)) = cache.pop_lru()
        {
            self.bytes.sub(oldest.bytes as i64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_stripe_leaves_first() {
        let bytes = IntGauge::new("bytes", "help").unwrap();
        let stripes = Stripes::new(25, bytes.clone());
        let key = |tag| StripeKey {
            group: Group::Pallas,
            check: Check::Subgroup,
            digest: Digest([tag; 32]),
        };
        for tag in [0, 1, 1, 0, 2] {
            stripes
                .insert(key(tag), Arc::new(Stripe { count: 1, bytes: 10, content: Box::new(()) }));
        }
        assert_eq!([0, 1, 2].map(|tag| stripes.get(&key(tag)).is_some()), [true, false, true]);
        assert_eq!(bytes.get(), 20);
    }
}
