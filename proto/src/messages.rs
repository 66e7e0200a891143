//! Reading the messages of a request stream with one copy of their data.
//!
//! tonic gathers messages in a buffer that it shares between them, so a message that is kept holds
//! an unknown amount of memory, and would have to be copied again to count against a budget.
//! [`ReadDirectly`] lets a handler take the request's body instead, and gather each message in a buffer
//! of its own size.

use std::{
    marker::PhantomData,
    mem::take,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};
use tonic::{
    Status, Streaming,
    body::Body,
    codegen::{Service, http},
    server::NamedService,
};

use crate::{Buffers, Failure, Reason, Request, allowance::Allowance};

/// A message that has more bytes than this beside its known fields is copied without them.
const SPARE_BYTES: usize = 64;

/// A service whose handlers can read their request streams with a [`Reader`](crate::Reader).
#[derive(Clone)]
pub struct ReadDirectly<S> {
    service: S,
    buffers: Buffers,
}

/// A request's body, which tonic reads unless the handler has taken it.
#[derive(Clone)]
struct SharedBody(Arc<Mutex<Body>>);

impl SharedBody {
    fn lock(&self) -> MutexGuard<'_, Body> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl http_body::Body for SharedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Pin::new(&mut *self.lock()).poll_frame(context)
    }
}

impl<S> ReadDirectly<S> {
    /// Its readers take their memory from `buffers`.
    pub fn new(service: S, buffers: Buffers) -> Self {
        Self { service, buffers }
    }
}

impl<S: NamedService> NamedService for ReadDirectly<S> {
    const NAME: &'static str = S::NAME;
}

impl<S: Service<http::Request<Body>>> Service<http::Request<Body>> for ReadDirectly<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> S::Future {
        let (mut head, body) = request.into_parts();
        let body = SharedBody(Arc::new(Mutex::new(body)));
        head.extensions.insert((body.clone(), self.buffers.clone()));
        self.service.call(http::Request::from_parts(head, Body::new(body)))
    }
}

/// The messages of a body. After a failure, or a `next` that was dropped, no more can be read.
pub(crate) struct Messages<M> {
    body: Body,
    /// What is left of the last frame.
    rest: Bytes,
    pub(crate) buffers: Buffers,
    /// Every byte earns time here as it comes, so a message may take longer than the allowance.
    pub(crate) allowance: Allowance,
    message: PhantomData<fn() -> M>,
}

fn unreadable(reason: Reason, cause: impl ToString) -> Failure {
    Failure::new(reason, cause).within("the request cannot be read")
}

impl<M: Request> Messages<M> {
    pub(crate) fn new(mut request: tonic::Request<Streaming<M>>) -> Result<Self, Failure> {
        let shared = request.extensions_mut().remove::<(SharedBody, Buffers)>();
        let (shared, buffers) =
            shared.ok_or_else(|| unreadable(Reason::Internal, "its body is not shared"))?;
        let body = take(&mut *shared.lock());
        Ok(Self::of_body(body, buffers))
    }

    pub(crate) fn of_body(body: Body, buffers: Buffers) -> Self {
        Self { body, rest: Bytes::new(), buffers, allowance: Allowance::FULL, message: PhantomData }
    }

    /// The next message, whose data keeps hardly more memory alive than its own length.
    pub(crate) async fn next(&mut self) -> Result<Option<M>, Failure> {
        if !self.fill().await? {
            return Ok(None);
        }
        let mut prefix = Vec::new();
        self.read(5, &mut prefix).await?;
        let (compressed, length) = (prefix[0] != 0, (&prefix[1..]).get_u32() as usize);
        if compressed {
            return Err(unreadable(Reason::InvalidRequest, "a message is compressed"));
        }
        if length > M::MOST_BYTES {
            let cause =
                format!("a message of {length} bytes is above the limit of {}", M::MOST_BYTES);
            return Err(Failure::new(Reason::LimitExceeded, cause));
        }
        let mut buffer = self.buffers.take(length);
        self.read(length, &mut buffer).await?;
        let decode =
            |bytes: Bytes| M::decode(bytes).map_err(|why| unreadable(Reason::InvalidRequest, why));
        match decode(Bytes::from_owner(buffer))? {
            padded if padded.encoded_len() + SPARE_BYTES < length => {
                decode(padded.encode_to_vec().into()).map(Some)
            }
            message => Ok(Some(message)),
        }
    }

    /// Fills `out` up to this length.
    async fn read(&mut self, length: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
        while out.len() < length {
            if !self.fill().await? {
                return Err(unreadable(Reason::WrongLength, "it ends within a message"));
            }
            let count = self.rest.len().min(length - out.len());
            // Splitting off all that is left also frees the frame, for the connection to use again.
            out.extend_from_slice(&self.rest.split_to(count));
        }
        Ok(())
    }

    /// Waits for bytes, and returns whether there are any.
    async fn fill(&mut self) -> Result<bool, Failure> {
        while self.rest.is_empty() {
            let start = Instant::now();
            let frame = timeout(self.allowance.left, self.body.frame()).await;
            let Some(frame) = frame.map_err(|_| self.allowance.used_up())? else {
                return Ok(false);
            };
            let frame = frame.map_err(|status| unreadable(Reason::Cancelled, status.message()))?;
            self.rest = frame.into_data().unwrap_or_default();
            self.allowance.update(start.elapsed(), self.rest.len());
        }
        Ok(true)
    }
}
