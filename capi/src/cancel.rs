//! One flag that stops both the engine and calls to the cluster, by hand or at a deadline.

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::Duration,
};

use bucketworks_client::Cancel;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorCode, Result};

/// `bucketworks_cancel`. The default is a flag that nothing raises.
#[derive(Default)]
pub(crate) struct CancelFlag {
    state: Arc<FlagState>,
    /// Dropping it ends the thread that waits for the deadline.
    _timer: Option<mpsc::Sender<()>>,
}

#[derive(Default)]
struct FlagState {
    /// Whichever of `Cancelled` and `TimedOut` came first. It is set before the other two fields.
    cause: OnceLock<ErrorCode>,
    engine: Cancel,
    cluster: CancellationToken,
}

impl FlagState {
    fn raise(&self, cause: ErrorCode) {
        self.cause.get_or_init(|| cause);
        self.engine.cancel();
        self.cluster.cancel();
    }
}

impl CancelFlag {
    /// A flag that goes up by itself after `timeout`.
    pub(crate) fn with_timeout(timeout: Duration) -> Result<Self> {
        let (state, (sender, dropped)) = (Arc::<FlagState>::default(), mpsc::channel());
        let flag = Self { state: state.clone(), _timer: Some(sender) };
        let timer = thread::Builder::new().name("bucketworks-timer".into()).spawn(move || {
            if dropped.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                state.raise(ErrorCode::TimedOut);
            }
        });
        timer.map_err(Error::no_threads)?;
        Ok(flag)
    }

    pub(crate) fn raise(&self) {
        self.state.raise(ErrorCode::Cancelled);
    }

    pub(crate) fn for_engine(&self) -> &Cancel {
        &self.state.engine
    }

    /// Fails once the flag is up.
    pub(crate) fn check(&self) -> Result<()> {
        match self.state.cause.get() {
            None => Ok(()),
            Some(&code @ ErrorCode::TimedOut) => Err(Error::new(code, "the call timed out")),
            Some(&code) => Err(Error::new(code, "the call was cancelled")),
        }
    }

    /// Runs a call unless the flag is up. The engine knows only that it was stopped, so this also
    /// gives its error the true cause.
    pub(crate) fn around<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        call().or_else(|error| self.check().and(Err(error)))
    }

    /// Drops `future` as soon as the flag goes up.
    pub(crate) async fn race<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let finished = self.state.cluster.run_until_cancelled(future).await;
        finished.unwrap_or_else(|| Err(Error::new(ErrorCode::Cancelled, "the call was cancelled")))
    }
}
