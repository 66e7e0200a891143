//! The bases that a worker keeps between tasks, by content, within a memory budget.
//!
//! A task holds its stripes by reference count, so eviction never takes one from under it.

use std::sync::{Arc, Mutex, PoisonError};

use bucketworks_curves::{Check, Digest, Group};
use bucketworks_engine::Stripe;
use lru::LruCache;
use prometheus::IntGauge;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) group: Group,
    pub(crate) check: Check,
    pub(crate) digest: Digest,
}

pub(crate) struct Stripes {
    cache: Mutex<LruCache<Key, Arc<Stripe>>>,
    budget: u64,
    /// The size of the cache. It changes only under the lock.
    bytes: IntGauge,
}

impl Stripes {
    pub(crate) fn new(budget: u64, bytes: IntGauge) -> Self {
        Self { cache: Mutex::new(LruCache::unbounded()), budget, bytes }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Stripe>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    pub(crate) fn insert(&self, key: Key, stripe: Arc<Stripe>) {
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
        let key =
            |tag| Key { group: Group::Pallas, check: Check::Subgroup, digest: Digest([tag; 32]) };
        for tag in [0, 1, 1, 0, 2] {
            stripes
                .insert(key(tag), Arc::new(Stripe { count: 1, bytes: 10, content: Box::new(()) }));
        }
        assert_eq!([0, 1, 2].map(|tag| stripes.get(&key(tag)).is_some()), [true, false, true]);
        assert_eq!(bytes.get(), 20);
    }
}
