//! A client that verifies: it trusts the cluster for no sum and no id. With each set of bases it
//! stores a set of *tags*, one point for each base, made with a secret. It checks each sum against
//! the same MSM on the tags.
//!
//! The method and its argument are in [`bucketworks_tags`]. This module keeps to its three rules, and
//! sees to it that the check is made against the bases that the caller meant:
//!
//! - An id is computed here from the caller's own points, and a name means what the [`key`] says.
//! - [`tagging`] reads those points again, and refuses them if they have changed or are outside the
//!   subgroup.
//! - [`sets`] stores each set with its tags, and [`jobs`] asks for each MSM on both.
//!
//! What cannot be verified is an error, except for one-shot bases, which this process computes on.

use std::sync::Arc;

use bucketworks_backend::{Cancel, CancelOnDrop};

use crate::{Client, Error, threads, upload::Registered};

mod file;
mod jobs;
mod key;
mod sets;
mod tagging;

use key::TaggedSet;
pub use key::VerifyKey;

/// The tags of registered points.
pub(crate) struct Tags {
    set: Arc<TaggedSet>,
    /// The tags as a set to upload. Its points are computed again if the cluster loses them.
    registered: Arc<Registered>,
}

/// The calls of a [`Client`] that has a key.
pub(crate) struct Verifier {
    key: VerifyKey,
    /// The same client without the key.
    plain: Client,
}

impl Client {
    pub(crate) fn verifier(&self) -> Option<Verifier> {
        let key = self.verify_key.clone()?;
        Some(Verifier { key, plain: Self { verify_key: None, ..self.clone() } })
    }
}

impl Verifier {
    /// Runs `call` on a blocking thread, since the key may wait for its file.
    async fn with_key<T: Send + 'static>(
        &self,
        call: impl FnOnce(&VerifyKey) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let key = self.key.clone();
        tokio::task::spawn_blocking(move || call(&key)).await.map_err(Error::from_join)?
    }
}

fn unverified(problem: impl Into<String>) -> Error {
    Error::Unverified { problem: problem.into() }
}

/// Runs arithmetic on the SDK's threads. Dropping the future raises the flag that `work` gets.
async fn in_background<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let guard = CancelOnDrop::default();
    let cancel = guard.0.clone();
    let task = tokio::task::spawn_blocking(move || threads::install(|| work(&cancel)));
    task.await.map_err(Error::from_join)?
}
