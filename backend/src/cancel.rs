//! Stopping work from another thread.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::Error;

/// A flag that stops running work at its next batch of additions. Clones share the flag, and it
/// stays up once it is raised.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Raises the flag.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Fails with [`Error::Cancelled`] once the flag is up.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        if self.0.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
