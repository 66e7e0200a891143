//! Making calls to a cluster: the options, connecting, deadlines and retries.

use std::{num::NonZeroU64, time::Duration};

use bucketworks_proto::{Failure, Reason};
use tokio::time::{Instant, error::Elapsed, sleep, timeout_at};

pub(crate) use crate::link::Link;
use crate::{
    Error, Priority,
    coordinators::{Coordinators, destinations, system_resolver},
    link::Headers,
};

/// The pause before the first retry, which then doubles, and the longest that any is.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Enough to outlast a server that is just starting, while a wrong address still fails soon.
const CONNECT_RETRIES: u32 = 4;

/// How to connect. Start from the default. It holds a secret, so it cannot be printed.
#[derive(Clone)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// A bearer token.
    pub token: Option<String>,
    /// The certificates to trust for `https` URLs, in PEM. By default, the system's.
    pub ca: Option<Vec<u8>>,
    /// The longest that connecting may take, and then one request with its retries. The cluster stops
    /// work on a request that runs out of time.
    /// Storing bases, and a job that is spread, first look the bases up in a request of their own.
    pub timeout: Option<Duration>,
    /// How often a call is made again, on the next coordinator, if the cluster is unavailable or
    /// overloaded. The pauses double from 0.1 s, and the default of 8 adds up to about 16 s.
    pub retries: u32,
    /// A job is spread over one coordinator for each this many of its scalars, up to all of them.
    /// By default 2^22.
    pub scalars_per_coordinator: NonZeroU64,
    /// The priority of every job that [sets none of its own](crate::Job::priority).
    pub priority: Priority,
    /// Whether zeros, ones and other short scalars are sent in less room, which they are by default.
    /// Even under TLS, the length of the traffic then shows about how many scalars are short.
    pub pack_scalars: bool,
    /// With a key, the client returns only sums that it has verified. See
    /// [`VerifyKey`](crate::VerifyKey).
    #[cfg(feature = "engine")]
    pub verify_key: Option<crate::VerifyKey>,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        let scalars_per_coordinator = const { NonZeroU64::new(1 << 22).unwrap() };
        Self {
            token: None,
            ca: None,
            timeout: None,
            retries: 8,
            scalars_per_coordinator,
            priority: Priority::Normal,
            pack_scalars: true,
            #[cfg(feature = "engine")]
            verify_key: None,
        }
    }
}

pub(crate) struct Connection {
    coordinators: Coordinators,
    headers: Headers,
    timeout: Option<Duration>,
    retries: u32,
    scalars_per_coordinator: NonZeroU64,
    pub(crate) priority: Priority,
    pub(crate) pack_scalars: bool,
}

/// The pause after this many earlier ones.
fn pause(earlier: u32) -> Duration {
    PAUSE * (1 << earlier.min(6))
}

/// None if there is no timeout, or if it is too long for the clock.
fn deadline(timeout: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(timeout?)
}

async fn before<F: Future>(deadline: Option<Instant>, work: F) -> Result<F::Output, Elapsed> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await,
        None => Ok(work.await),
    }
}

impl Connection {
    /// Tries every address of these URLs at once, and needs one to answer.
    pub(crate) async fn open(urls: &str, options: &ConnectOptions) -> Result<Self, Error> {
        let ConnectOptions {
            timeout,
            retries,
            scalars_per_coordinator,
            priority,
            pack_scalars,
            ..
        } = *options;
        let headers =
            options.token.as_deref().map(Headers::bearer).transpose()?.unwrap_or_default();
        let coordinators =
            Coordinators::new(destinations(urls, options)?, headers.clone(), system_resolver);
        let pauses = (0..retries.min(CONNECT_RETRIES)).map(pause);
        if before(deadline(timeout), coordinators.first_answer(pauses)).await != Ok(true) {
            let late = format!("no coordinator at {urls} answered within the timeout");
            return Err(match coordinators.causes() {
                Some(causes) => Error::Connect { url: urls.to_owned(), source: causes.into() },
                None => Failure::new(Reason::DeadlineExceeded, late).into(),
            });
        }
        coordinators.wait_for_stragglers().await;
        Ok(Self {
            coordinators,
            headers,
            timeout,
            retries,
            scalars_per_coordinator,
            priority,
            pack_scalars,
        })
    }

    /// The number of coordinators that are believed to be alive, and at least one.
    pub(crate) fn coordinators(&self) -> usize {
        self.coordinators.alive().max(1)
    }

    /// The coordinators that should share a job of this many scalars.
    pub(crate) fn parts(&self, scalars: u64) -> usize {
        (scalars / self.scalars_per_coordinator).min(self.coordinators() as u64) as usize
    }

    /// Makes a call, with retries and within the timeout. The call must be safe to repeat.
    pub(crate) async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        self.call_at(0, call).await
    }

    /// Like [`Self::call`], for one of several concurrent calls, which `turn` numbers so that they
    /// spread out. With n [coordinators](Self::coordinators), it starts with the one that is
    /// `turn % n` places after the one in use, on its connection `turn / n`. Each has 16
    /// connections, which are opened at their first use, and later turns share them.
    pub(crate) async fn call_at<T, F: Future<Output = Result<T, Error>>>(
        &self,
        turn: usize,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        let late = "the call did not end within its timeout";
        self.retry(turn, &self.headers, late, call).await
    }

    /// Like [`Self::call_at`], for a job. All its attempts carry one request id. The client does
    /// not know the job's id when its own timeout passes, so that failure names the request id
    /// instead.
    pub(crate) async fn call_job_at<T, F: Future<Output = Result<T, Error>>>(
        &self,
        turn: usize,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        let id = format!("{:016x}", rand::random::<u64>());
        let late = format!("the call did not end within its timeout (request {id})");
        self.retry(turn, &self.headers.with_request_id(&id), &late, call).await
    }

    /// Repeats `call` after failures that may pass. `late` is the message if the timeout passes.
    async fn retry<T, F: Future<Output = Result<T, Error>>>(
        &self,
        turn: usize,
        headers: &Headers,
        late: &str,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        let deadline = deadline(self.timeout);
        let attempts = async {
            let (mut retries, mut failed) = (0, None);
            loop {
                let (coordinator, channel) = self.coordinators.route(turn, failed);
                let failure = match call(headers.link(channel, deadline)).await {
                    Err(Error::Failed(failure)) if may_pass(failure.reason) => failure,
                    settled => return settled,
                };
                self.coordinators.report_failure(coordinator, turn, failure.reason);
                if retries == self.retries {
                    return Err(failure.into());
                }
                let asked = failure.retry_after.unwrap_or_default();
                sleep(pause(retries).max(asked).min(LONGEST_PAUSE)).await;
                (retries, failed) = (retries + 1, Some(coordinator));
            }
        };
        let late = |_| Failure::new(Reason::DeadlineExceeded, late);
        before(deadline, attempts).await.map_err(late)?
    }
}

/// Whether the same call may succeed later, or on another coordinator.
fn may_pass(reason: Reason) -> bool {
    matches!(reason, Reason::Unavailable | Reason::StoreUnavailable | Reason::Overloaded)
}
