//! The work that is on threads now. Only the class that has the turn runs; the rest is paused.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bucketworks_backend::{Cancel, Pause};

use super::{class::Class, turns::Turns};

pub(super) struct Running(Mutex<Inner>);

struct Inner {
    turns: Turns,
    work: HashMap<u64, (Class, Cancel)>,
    started: u64,
}

/// Counts one piece of work as running for as long as it lives.
pub(super) struct Started<'a> {
    running: &'a Running,
    number: u64,
    class: Class,
    /// The total time for which its class had held the turn when this work started.
    held_before: Duration,
}

impl Inner {
    fn update(&mut self) {
        let has_work = |class| self.work.values().any(|(own, _)| *own == class);
        let holder = self.turns.update(Instant::now(), has_work);
        for (class, cancel) in self.work.values() {
            let paused = holder != Some(*class);
            if Pause(cancel).poll() == Ok(!paused) {
                Pause(cancel).set(paused);
            }
        }
    }
}

impl Running {
    pub(super) fn new() -> Self {
        let turns = Turns::new(Instant::now());
        Self(Mutex::new(Inner { turns, work: HashMap::new(), started: 0 }))
    }

    /// From now on `cancel` is paused whenever another class has the turn.
    pub(super) fn start(&self, class: Class, cancel: &Cancel) -> Started<'_> {
        let mut inner = self.lock();
        inner.started += 1;
        let number = inner.started;
        inner.work.insert(number, (class, cancel.clone()));
        inner.update();
        Started { running: self, number, class, held_before: inner.turns.time_held(class) }
    }

    /// Passes the turn on if that is due.
    pub(super) fn update(&self) {
        self.lock().update();
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Started<'_> {
    /// The time since it started, less that for which it was paused.
    pub(super) fn time_running(&self) -> Duration {
        let mut inner = self.running.lock();
        inner.update();
        inner.turns.time_held(self.class) - self.held_before
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        let mut inner = self.running.lock();
        inner.work.remove(&self.number);
        inner.update();
    }
}
