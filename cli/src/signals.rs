//! The signals that ask this process to stop, or to read its files again.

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

/// Those, and SIGHUP, which ends any command but a server.
pub(crate) struct ServerSignals {
    pub(crate) stop: Signals,
    pub(crate) reload: Signal,
}

impl ServerSignals {
    /// As [`Signals::catch`].
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self { stop: Signals::catch()?, reload: signal(SignalKind::hangup())? })
    }
}
