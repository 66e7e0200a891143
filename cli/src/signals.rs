//! The signals that ask this process to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM and SIGINT.
pub(crate) struct Signals([Signal; 2]);

impl Signals {
    /// Call this before a GPU's driver is loaded. One that embeds LLVM has handlers of its own,
    /// which restore the earlier ones and raise the signal again. The default would skip the drain.
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
    }
}
