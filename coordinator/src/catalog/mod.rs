//! Base sets and their names, in the store.
//!
//! | Key | Content |
//! |---|---|
//! | `chunks/<id>/<index>.<curve or subgroup>` | `raw` points that passed that check |
//! | `sets/<id>` | The manifest, which makes the set visible, and its [`notes`] |
//! | `names/<hash of the name>` | A name, and an id or those of a proving key's sections |
//! | `leases/<id>.<bytes>` | Nothing. It was written when the set was last used; see [`lease`] |
//! | `starts/<hash of a start>` | The sets that start so; see [`starts`] |
//! | `used/<id>` | When a job last used the set; see [`usage`] |
//!
//! A folder of chunks without a manifest is an unfinished upload, or an unfinished removal.
//!
//! # Why concurrent changes lose nothing
//!
//! After every single call to the store, **a name has its manifest, and a manifest has all its
//! chunks**. So this also holds wherever a coordinator dies. Each set and each name has a [`lock`],
//! and the argument needs three rules:
//!
//! 1. A manifest is written only under its set's lock, after a listing under that lock has found
//!    every chunk. A name is written after the manifests of all its sets, under their locks and
//!    its own.
//! 2. A name is deleted only under its own lock and its sets', after being read under both. A
//!    manifest is deleted only under its set's lock, after a listing has shown that no name is left.
//!    The listing is made under that lock, or else the set's [`notes`] show under it that no name
//!    has come since the listing. By rule 1, none can appear while the lock is held.
//! 3. A chunk is deleted only under its set's lock, after a read under that lock has shown that no
//!    manifest needs it, or that it is damaged. By rule 1, no manifest can have appeared since.
//!
//! Take an add of the name `new` and a removal of `old`, on the same points. If the add has the lock
//! first, the removal sees `new` and keeps the set. If the removal has it first, the add looks for
//! the chunks afterwards: it finds them all and writes the manifest again, or it fails.
//!
//! Chunks are written without a lock. Their key decides their content, so a write can do no harm.
//! To spare an upload the failure above, it *pins* its set while it runs, and the chunks of a pinned
//! set are not deleted. The invariant does not depend on pins.

use std::{
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Instant,
};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::{Error, Store};
use lru::LruCache;

use crate::manifest::Manifest;

mod add;
mod chunks;
mod copy;
mod describe;
#[cfg(test)]
mod interleavings;
mod keys;
mod lease;
mod lock;
mod lookup;
mod names;
mod notes;
mod pin;
mod remove;
mod starts;
mod survey;
mod sweep;
mod usage;

pub(crate) use add::Draft;
pub(crate) use chunks::{ChunkRead, chunks_missing, timed_read};
pub use copy::{CopyReport, copy_store};
use lock::Locks;
pub(crate) use names::{Name, check_name};
pub(crate) use remove::Removal;
pub(crate) use survey::SurveyedSet;

const FOLDERS: [&str; 6] =
    ["chunks", "sets", "names", lease::FOLDER, starts::FOLDER, usage::FOLDER];
/// How many small objects a listing reads at once.
const READS: usize = 16;

/// A handle to the sets in one store.
#[derive(Clone)]
pub(crate) struct Catalog {
    store: Store,
    locks: Locks,
    /// The most bytes that all leases may add up to.
    lease_limit: u64,
    /// The manifests of recent jobs by id, for when the store is down.
    remembered: Arc<Mutex<LruCache<String, Arc<Manifest>>>>,
    /// A lookup has timed out, and none has been answered since.
    stalled: Arc<AtomicBool>,
    /// When this coordinator last wrote down the use of each set.
    recent_uses: Arc<Mutex<LruCache<BasesId, Instant>>>,
}

fn failure(error: Error) -> Failure {
    let reason = match error {
        Error::Full => Reason::StoreFull,
        Error::Objects(_) | Error::Redis(_) => Reason::StoreUnavailable,
        _ => Reason::Internal,
    };
    Failure::new(reason, error)
}

/// Treats a damaged object as absent, so that it does not make a whole listing fail.
fn skip_damaged<T>(read: Result<Option<T>, Failure>) -> Result<Option<T>, Failure> {
    match read {
        Err(failure) if failure.reason == Reason::Internal => {
            tracing::warn!(%failure, "leaving an object out of a listing");
            Ok(None)
        }
        read => read,
    }
}

fn unknown(bases: &str) -> Failure {
    Failure::new(
        Reason::UnknownBases,
        format!("unknown bases: no set has the name or id {bases:?}"),
    )
}

fn set_key(id: impl std::fmt::Display) -> String {
    format!("sets/{id}")
}

impl Catalog {
    pub(crate) fn new(store: Store) -> Self {
        let remembered = Arc::new(Mutex::new(LruCache::new(lookup::REMEMBERED)));
        let locks = Locks::new(store.clone());
        let recent_uses = Arc::new(Mutex::new(LruCache::new(usage::RECENT_SETS)));
        Self {
            locks,
            store,
            lease_limit: u64::MAX,
            remembered,
            stalled: Arc::default(),
            recent_uses,
        }
    }

    /// Whether an object is there, sound or damaged.
    async fn has(&self, key: &str) -> Result<bool, Failure> {
        match self.store.get(key).await {
            Err(Error::Damaged(_)) => Ok(true),
            found => Ok(found.map_err(failure)?.is_some()),
        }
    }

    async fn manifest(&self, id: BasesId) -> Result<Option<Manifest>, Failure> {
        Ok(self.stored(id).await?.map(|stored| stored.manifest))
    }

    async fn read<T>(
        &self,
        key: &str,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Some(bytes) = self.store.get(key).await.map_err(failure)? else { return Ok(None) };
        decode(&bytes).map(Some).ok_or_else(|| failure(Error::Damaged(key.to_owned())))
    }
}
