//! The way to one coordinator: what every request carries, and replies that are not gRPC.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use bucketworks_proto::{Failure, Reason};
use futures::future::BoxFuture;
use tokio::time::Instant;
use tonic::{
    Request, Status,
    body::Body,
    codegen::{Service, http},
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

/// Over a century. tonic panics on a timeout that its header cannot hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(1 << 32);
/// The server's deadline is this much later than ours, so that the caller sees a deadline and not a
/// cancellation.
const DEADLINE_MARGIN: Duration = Duration::from_millis(100);

/// What the generated gRPC clients are made from.
pub(crate) type Link = InterceptedService<GrpcOnly, Headers>;

/// What every request of one attempt carries.
#[derive(Clone, Default)]
pub(crate) struct Headers {
    authorization: Option<AsciiMetadataValue>,
    request_id: Option<AsciiMetadataValue>,
    deadline: Option<Instant>,
}

impl Headers {
    pub(crate) fn bearer(token: &str) -> Result<Self, Failure> {
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Failure::invalid("a token is one line of visible ASCII characters"))?;
        value.set_sensitive(true);
        Ok(Self { authorization: Some(value), ..Self::default() })
    }

    /// The same, with an id that a coordinator writes into its log. It must be visible ASCII.
    pub(crate) fn with_request_id(&self, id: &str) -> Self {
        Self { request_id: id.parse().ok(), ..self.clone() }
    }

    pub(crate) fn link(&self, channel: Channel, deadline: Option<Instant>) -> Link {
        Link::new(GrpcOnly(channel), Self { deadline, ..self.clone() })
    }
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = self.authorization.clone() {
            request.metadata_mut().insert("authorization", value);
        }
        if let Some(value) = self.request_id.clone() {
            request.metadata_mut().insert("x-request-id", value);
        }
        if let Some(deadline) = self.deadline {
            let timeout = deadline.duration_since(Instant::now()).min(LONGEST_TIMEOUT);
            request.set_timeout(timeout + DEADLINE_MARGIN);
        }
        Ok(request)
    }
}

/// A channel that fails a call whose reply is not gRPC, such as a proxy's error page. tonic would
/// read the page as a message, and lose its HTTP status. See [`proxy_failure`].
#[derive(Clone)]
pub(crate) struct GrpcOnly(Channel);

impl Service<http::Request<Body>> for GrpcOnly {
    type Response = http::Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Self::Response, Status>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.0.poll_ready(context).map_err(|error| Status::from_error(error.into()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let response = self.0.call(request);
        Box::pin(async move {
            let response = response.await.map_err(|error| Status::from_error(error.into()))?;
            if is_grpc(&response) {
                return Ok(response);
            }
            Err(Status::from_error(from_http(response.status()).into()))
        })
    }
}

fn is_grpc(response: &http::Response<Body>) -> bool {
    let (headers, ok) = (response.headers(), response.status() == http::StatusCode::OK);
    let kind = headers.get(http::header::CONTENT_TYPE);
    headers.contains_key("grpc-status")
        || (ok && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")))
}

fn from_http(status: http::StatusCode) -> Failure {
    let (reason, meaning) = match status.as_u16() {
        401 | 407 => (Reason::Unauthenticated, "it does not accept the token, or there is none"),
        403 => (Reason::PermissionDenied, "it does not allow this call"),
        413 => (Reason::LimitExceeded, "raise its limit on the size of a request's body"),
        414 | 431 => (Reason::LimitExceeded, "raise its limit on the size of a request's headers"),
        408 | 429 => (Reason::Overloaded, "it cannot take the call now"),
        500 | 502..=504 | 506.. => (Reason::Unavailable, "it has no reply from a coordinator"),
        _ => (Reason::InvalidRequest, "it does not pass this call to a coordinator as gRPC"),
    };
    Failure::new(reason, format!("a proxy or web server answered HTTP {status}: {meaning}"))
}

/// The failure behind a status, if the reply was not gRPC.
pub(crate) fn proxy_failure(status: &Status) -> Option<&Failure> {
    std::error::Error::source(status)?.downcast_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_timeout_fits_its_header() {
        let deadline = Instant::now().checked_add(Duration::from_secs(1 << 50));
        let request = Headers { deadline, ..Headers::default() }.call(Request::new(())).unwrap();
        assert_eq!(request.metadata().get("grpc-timeout").unwrap(), "71582788M");
    }
}
