//! When each set was last used, for people who decide what to remove. Nothing else goes by it.
//!
//! The time is written without a lock, so it may outlast a set that is removed just then. The sweep
//! deletes it.

use std::{
    num::NonZeroUsize,
    sync::{MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use bucketworks_curves::BasesId;
use bucketworks_proto::Failure;
use lru::LruCache;

use super::{Catalog, failure, notes::unix_seconds, skip_damaged};

pub(super) const FOLDER: &str = "used";
/// A coordinator writes down a set's use at most once in this time.
const WRITE_AFTER: Duration = Duration::from_secs(600);
/// For how many sets a coordinator remembers when it last wrote down a use.
pub(super) const RECENT_SETS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub(super) fn used_key(id: BasesId) -> String {
    format!("{FOLDER}/{id}")
}

impl Catalog {
    pub(super) fn recent_uses(&self) -> MutexGuard<'_, LruCache<BasesId, Instant>> {
        self.recent_uses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes in the background that a job uses this set, so the job does not wait for the store.
    pub(super) fn note_use(&self, id: BasesId) {
        let mut recent = self.recent_uses();
        if recent.get(&id).is_none_or(|written| written.elapsed() >= WRITE_AFTER) {
            recent.put(id, Instant::now());
            let catalog = self.clone();
            tokio::spawn(async move {
                if let Err(error) = catalog.set_used_at(id, unix_seconds(SystemTime::now())).await {
                    tracing::warn!(%error, %id, "cannot write down the use of a set");
                }
            });
        }
    }

    /// When a job last used the set, in Unix seconds, or zero if no use is recorded.
    pub(super) async fn used_at(&self, id: BasesId) -> Result<u64, Failure> {
        let decode = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_le_bytes);
        Ok(skip_damaged(self.read(&used_key(id), decode).await)?.unwrap_or(0))
    }

    pub(super) async fn set_used_at(&self, id: BasesId, seconds: u64) -> Result<(), Failure> {
        self.store.put(&used_key(id), seconds.to_le_bytes().to_vec().into()).await.map_err(failure)
    }
}
