//! Pins, which keep a set's chunks from being deleted while an upload is storing or counting on them.
//!
//! A pin is the mark `pin.<id>.<random>`. It lapses unless it is renewed, so that of a dead
//! coordinator keeps nothing for long. Its age is judged by the wall clock. If that misleads, either
//! chunks stay until the sweep, or the upload fails at its commit.

use std::time::Duration;

use bucketworks_curves::BasesId;
use bucketworks_proto::Failure;
use bucketworks_store::Store;
use tokio::time::Instant;

use super::{Catalog, failure, set_key};

const LAPSE_AFTER: Duration = Duration::from_secs(600);
const RENEW_AFTER: Duration = Duration::from_secs(60);

pub(super) struct SetPin<'a> {
    store: &'a Store,
    mark: String,
    renewed: Instant,
}

fn prefix(folder: impl std::fmt::Display) -> String {
    format!("pin.{folder}.")
}

impl Catalog {
    /// Pins under the set's lock, so whoever is deleting chunks has either stopped or will see the pin.
    pub(super) async fn pin(&self, id: BasesId) -> Result<SetPin<'_>, Failure> {
        let mark = format!("{}{:032x}", prefix(id), rand::random::<u128>());
        let lock = self.locks.acquire(&[set_key(id)]).await?;
        lock.release_after(lock.write(self.store.mark(&mark))).await?;
        Ok(SetPin { store: &self.store, mark, renewed: Instant::now() })
    }

    pub(super) async fn is_pinned(&self, folder: &str) -> Result<bool, Failure> {
        let (marks, prefix) = (self.store.marks().await.map_err(failure)?, prefix(folder));
        let mut pins = marks.iter().filter(|mark| mark.key.starts_with(&prefix));
        Ok(pins.any(|pin| pin.written.elapsed().unwrap_or_default() < LAPSE_AFTER))
    }
}

impl SetPin<'_> {
    /// Keeps the pin from lapsing. It calls the store at most once a minute.
    pub(super) async fn renew(&mut self) -> Result<(), Failure> {
        if self.renewed.elapsed() >= RENEW_AFTER {
            self.renewed = Instant::now();
            self.store.mark(&self.mark).await.map_err(failure)?;
        }
        Ok(())
    }

    pub(super) async fn release(self) {
        if let Err(error) = self.store.unmark(&self.mark).await {
            tracing::warn!(%error, "cannot remove an upload's pin; it will lapse");
        }
    }
}
