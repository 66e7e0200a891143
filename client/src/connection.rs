//! Reaching a cluster: several coordinators, TLS, tokens, deadlines and retries.

use std::{
    net::SocketAddr,
    num::NonZeroU64,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bucketworks_proto::{Failure, Reason, transport};
use tokio::time::{Instant, sleep, timeout_at};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use crate::{Error, Priority};

/// The pause before the first retry, which then doubles, and the longest that any is.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Over a century. tonic panics on a timeout that its header cannot hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(1 << 32);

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
    /// The longest that one request may take, with its retries. The cluster then stops work on it.
    /// Storing bases, and a job that is spread, first look the bases up in a request of their own.
    pub timeout: Option<Duration>,
    /// How often a call is made again, on the next coordinator, if the cluster is unavailable or
    /// overloaded. The pauses double from 0.1 s, and the default of 8 adds up to about 16 s.
    pub retries: u32,
    /// A job goes to one more coordinator for each this many scalars, up to all of them. By default
    /// 2^22.
    pub scalars_per_coordinator: NonZeroU64,
    /// That of every job which [has none of its own](crate::Job::priority).
    pub priority: Priority,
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
        }
    }
}

pub(crate) struct Connection {
    channels: Vec<Channel>,
    /// The coordinator in use, modulo their number.
    current: AtomicUsize,
    authorization: Option<AsciiMetadataValue>,
    timeout: Option<Duration>,
    retries: u32,
    scalars_per_coordinator: NonZeroU64,
    pub(crate) priority: Priority,
}

/// What every request of one attempt carries.
#[derive(Clone)]
pub(crate) struct Headers {
    authorization: Option<AsciiMetadataValue>,
    deadline: Option<Instant>,
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = self.authorization.clone() {
            request.metadata_mut().insert("authorization", value);
        }
        if let Some(deadline) = self.deadline {
            // A little later than our own, so that the caller sees a deadline and not a cancellation.
            let timeout = deadline.duration_since(Instant::now()).min(LONGEST_TIMEOUT);
            request.set_timeout(timeout + PAUSE);
        }
        Ok(request)
    }
}

/// The way to one coordinator.
pub(crate) type Link = InterceptedService<Channel, Headers>;

fn endpoint(url: &str, options: &ConnectOptions) -> Result<Endpoint, tonic::transport::Error> {
    // A token leaves this machine in clear text only if the URL says so.
    let local = url.starts_with("localhost:")
        || url.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    let secure = options.ca.is_some() || (options.token.is_some() && !local);
    let scheme = if secure { "https" } else { "http" };
    let endpoint = transport::endpoint(if url.contains("://") {
        url.to_owned()
    } else {
        format!("{scheme}://{url}")
    })?;
    if endpoint.uri().scheme_str() != Some("https") {
        return Ok(endpoint);
    }
    endpoint.tls_config(match &options.ca {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    })
}

impl Connection {
    /// Starts with the first of these that answers.
    pub(crate) async fn open(urls: &str, options: &ConnectOptions) -> Result<Self, Error> {
        let authorization = options.token.as_ref().map(|token| {
            let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}"))
                .map_err(|_| Failure::invalid("a token is one line of visible ASCII characters"))?;
            value.set_sensitive(true);
            Ok::<_, Failure>(value)
        });
        let authorization = authorization.transpose()?;
        let unreachable = |error: tonic::transport::Error| Error::Connect {
            url: urls.to_owned(),
            source: error.into(),
        };
        let endpoints = urls.split(',').map(|url| endpoint(url.trim(), options));
        let endpoints: Vec<_> = endpoints.collect::<Result<_, _>>().map_err(unreachable)?;
        let known = |one: &Endpoint| matches!(one.uri().scheme_str(), Some("http" | "https"));
        if let Some(other) = endpoints.iter().find(|one| !known(one)) {
            return Err(
                Failure::invalid(format!("{} is neither `http` nor `https`", other.uri())).into()
            );
        }
        if options.ca.is_some()
            && endpoints.iter().any(|one| one.uri().scheme_str() != Some("https"))
        {
            return Err(
                Failure::invalid("a CA is given, but an `http` URL would not use TLS").into()
            );
        }

        let (count, rounds, mut failed) =
            (endpoints.len(), options.retries.min(CONNECT_RETRIES) as usize + 1, 0);
        let channel = loop {
            match endpoints[failed % count].connect().await {
                Ok(channel) => break channel,
                Err(error) if failed + 1 == rounds * count => return Err(unreachable(error)),
                Err(_) => failed += 1,
            }
            if failed % count == 0 {
                sleep(PAUSE * (1 << (failed / count - 1))).await;
            }
        };
        let (mut channels, first): (Vec<_>, _) =
            (endpoints.iter().map(Endpoint::connect_lazy).collect(), failed % count);
        channels[first] = channel;
        let ConnectOptions { timeout, retries, scalars_per_coordinator, priority, .. } = *options;
        Ok(Self {
            channels,
            current: first.into(),
            authorization,
            timeout,
            retries,
            scalars_per_coordinator,
            priority,
        })
    }

    /// The coordinators that should share a job of this many scalars.
    pub(crate) fn parts(&self, scalars: u64) -> usize {
        (scalars / self.scalars_per_coordinator).min(self.channels.len() as u64) as usize
    }

    /// Makes a call that may be made twice.
    pub(crate) async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        self.call_at(0, call).await
    }

    /// The same, starting with the coordinator that is `turn` places after the one in use.
    pub(crate) async fn call_at<T, F: Future<Output = Result<T, Error>>>(
        &self,
        turn: usize,
        call: impl Fn(Link) -> F,
    ) -> Result<T, Error> {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let attempts = async {
            let (first, count, mut failed) = (self.current.load(Relaxed), self.channels.len(), 0);
            loop {
                let (current, left) = (first + failed, failed < self.retries as usize);
                let headers = Headers { authorization: self.authorization.clone(), deadline };
                match call(Link::new(self.channels[(current + turn) % count].clone(), headers))
                    .await
                {
                    Err(Error::Failed(Failure {
                        reason: Reason::Unavailable | Reason::StoreUnavailable | Reason::Overloaded,
                        retry_after,
                        ..
                    })) if left => {
                        if turn == 0 {
                            // Calls that fail together move on by one coordinator, not by one each.
                            self.current.fetch_max(current + 1, Relaxed);
                        }
                        let pause = PAUSE * (1 << failed.min(6));
                        sleep(pause.max(retry_after.unwrap_or_default()).min(LONGEST_PAUSE)).await;
                        failed += 1;
                    }
                    settled => return settled,
                }
            }
        };
        let Some(deadline) = deadline else { return attempts.await };
        let late =
            |_| Failure::new(Reason::DeadlineExceeded, "the call did not end within its timeout");
        timeout_at(deadline, attempts).await.map_err(late)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_makes_tls_the_default_beyond_loopback() {
        let options = ConnectOptions { token: Some("secret".to_owned()), ..Default::default() };
        let plain =
            |url| endpoint(url, &options).is_ok_and(|one| one.uri().scheme_str() == Some("http"));
        assert!(
            ["127.0.0.1:7400", "localhost:7400", "http://host.invalid:7400"].into_iter().all(plain)
        );
        assert!(!plain("host.invalid:7400"));
    }

    #[tokio::test]
    async fn a_mistyped_scheme_does_not_mean_clear_text() {
        let refusal = Connection::open("htps://127.0.0.1:1", &Default::default()).await.err();
        assert!(refusal.unwrap().to_string().ends_with("is neither `http` nor `https`"));
    }

    #[test]
    fn any_timeout_fits_its_header() {
        let deadline = Instant::now().checked_add(Duration::from_secs(1 << 50));
        let request = Headers { authorization: None, deadline }.call(Request::new(())).unwrap();
        assert_eq!(request.metadata().get("grpc-timeout").unwrap(), "71582788M");
    }
}
