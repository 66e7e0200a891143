//! Stopping work from another thread, for good or for a while.

use std::sync::{
    Arc, Condvar, Mutex, PoisonError,
    atomic::{AtomicU8, Ordering::Relaxed},
};

use crate::Error;

const CANCELLED: u8 = 1;
const PAUSED: u8 = 2;

/// A flag that stops running work at its next batch of additions. Clones share the flag, and it
/// stays up once it is raised.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Flags>);

#[derive(Debug, Default)]
struct Flags {
    /// It changes only under `lock`, so that no paused thread misses a change.
    state: AtomicU8,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Flags {
    fn set(&self, flag: u8, raised: bool) {
        let _lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        let others = self.state.load(Relaxed) & !flag;
        self.state.store(if raised { others | flag } else { others }, Relaxed);
        self.changed.notify_all();
    }

    #[cold]
    fn wait(&self) -> Result<(), Error> {
        let lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        let _lock = self.changed.wait_while(lock, |()| self.state.load(Relaxed) == PAUSED);
        if self.state.load(Relaxed) & CANCELLED == 0 { Ok(()) } else { Err(Error::Cancelled) }
    }
}

impl Cancel {
    /// Raises the flag.
    pub fn cancel(&self) {
        self.0.set(CANCELLED, true);
    }

    /// Fails with [`Error::Cancelled`] once the flag is up.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        if self.0.state.load(Relaxed) == 0 { Ok(()) } else { self.0.wait() }
    }
}

/// Raises the flag when it is dropped. Dropping a future cannot stop the blocking call that it awaits,
/// so the future holds one of these.
#[derive(Default)]
pub struct CancelOnDrop(pub Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Holds work up: while it is set, [`Cancel::check`] waits until it is cleared or the work is
/// cancelled. The waiting threads can do nothing else, so other work needs threads of its own.
///
/// These are not methods of [`Cancel`], because that type is part of the stable API.
#[derive(Clone, Copy)]
pub struct Pause<'a>(pub &'a Cancel);

impl Pause<'_> {
    /// Pauses the work, or lets it go on.
    pub fn set(self, paused: bool) {
        self.0.0.set(PAUSED, paused);
    }

    /// Whether the work should pause, for a caller that must let go of something first. It fails as
    /// [`Cancel::check`] does, and never waits.
    pub fn poll(self) -> Result<bool, Error> {
        let state = self.0.0.state.load(Relaxed);
        if state & CANCELLED == 0 { Ok(state == PAUSED) } else { Err(Error::Cancelled) }
    }
}
