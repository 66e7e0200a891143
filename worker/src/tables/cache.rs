//! The cache of table columns that workers share. Any fault of it is counted, and treated as a
//! miss.
//!
//! Columns are `raw` points under their stripe's digest, so any backend can use them, for any set.
//!
//! A worker *claims* a stripe's columns while it builds them, so that others wait for them instead
//! of building the same.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use bucketworks_backend::{Column, Layout};
use bucketworks_curves::Group;
use bucketworks_store::{Cache, Error};

use crate::{metrics::Metrics, stripes::StripeKey};

/// If a builder dies, the others wait this long before they build in its place.
const CLAIM_LIFETIME: Duration = Duration::from_secs(3);
/// A builder that lives renews its claim this often.
pub(super) const CLAIM_RENEWAL: Duration = Duration::from_secs(1);

pub(super) struct ColumnCache<'a> {
    cache: Option<&'a Cache>,
    metrics: &'a Metrics,
    /// After a call has gone unanswered, the cache is not called again before this time.
    retry_at: Instant,
}

fn column_key(key: StripeKey, Column { multiplier, shift }: Column) -> String {
    format!("{}:{}:{multiplier}:{shift}", key.group, hex::encode(key.digest.0))
}

/// A claim is named after the first column of its layout. Two workers whose layouts have the same first
/// column usually need the same others, so one can wait for the other's instead of building them.
fn claim_key(key: StripeKey, layout: Layout) -> String {
    column_key(key, layout.columns().next().unwrap_or(Column { multiplier: 1, shift: 0 }))
}

impl<'a> ColumnCache<'a> {
    pub(super) fn new(cache: Option<&'a Cache>, metrics: &'a Metrics) -> Self {
        Self { cache, metrics, retry_at: Instant::now() }
    }

    pub(super) async fn get(
        &mut self,
        key: StripeKey,
        column: Column,
        bytes: usize,
    ) -> Option<Vec<u8>> {
        self.attempt(async |cache| cache.get(&column_key(key, column), bytes).await).await?
    }

    /// Whether the cache answers, and lacks the column.
    pub(super) async fn lacks(&mut self, key: StripeKey, column: Column, bytes: usize) -> bool {
        let has = self.attempt(async |cache| cache.has(&column_key(key, column), bytes).await);
        has.await == Some(false)
    }

    pub(super) async fn put(&mut self, key: StripeKey, column: Column, raw: Vec<u8>) {
        self.attempt(async |cache| cache.put(&column_key(key, column), raw.into()).await).await;
    }

    /// Deletes every column of the stripes with these digests, whichever worker has made it.
    pub(super) async fn remove(&mut self, group: Group, digests: &[[u8; 32]]) {
        let digests: HashSet<_> = digests.iter().map(hex::encode).collect();
        let goes = |rest: &str| rest.split(':').next().is_some_and(|hex| digests.contains(hex));
        self.attempt(async |cache| cache.remove(&format!("{group}:"), goes).await).await;
    }

    /// False only if another worker is known to be building these columns.
    pub(super) async fn claim(&mut self, key: StripeKey, layout: Layout) -> bool {
        let claimed =
            self.attempt(async |cache| cache.claim(&claim_key(key, layout), CLAIM_LIFETIME).await);
        claimed.await != Some(false)
    }

    pub(super) async fn renew(&mut self, key: StripeKey, layout: Layout) {
        self.attempt(async |cache| cache.renew(&claim_key(key, layout), CLAIM_LIFETIME).await)
            .await;
    }

    pub(super) async fn release(&mut self, key: StripeKey, layout: Layout) {
        self.attempt(async |cache| cache.release(&claim_key(key, layout)).await).await;
    }

    async fn attempt<T>(
        &mut self,
        call: impl AsyncFnOnce(&Cache) -> Result<T, Error>,
    ) -> Option<T> {
        let start = Instant::now();
        let result = call(self.cache.filter(|_| start >= self.retry_at)?).await;
        self.metrics.cache_duration.observe(start.elapsed().as_secs_f64());
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let fault = match error {
            Error::Full => "full",
            Error::Damaged(_) | Error::Version { .. } => "damaged",
            _ => {
                // So a cache that is frozen takes at most a quarter of the builder's time.
                self.retry_at = Instant::now() + 3 * start.elapsed() + Duration::from_secs(1);
                "unavailable"
            }
        };
        let count = self.metrics.cache_faults.with_label_values(&[fault]);
        count.inc();
        if count.get().is_power_of_two() {
            tracing::warn!(%error, times = count.get(), "going on without the table cache");
        }
        None
    }
}
