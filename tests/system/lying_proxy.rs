//! A coordinator that lies: a proxy in front of a real one, which rewrites the replies that a test names.

use std::{
    collections::HashMap,
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, response::Response};
use bucketworks_curves::{Group, Partial};
use bucketworks_proto::{transport, v1};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use prost::Message;
use tokio::{net::TcpListener, runtime::Runtime};
use tonic::{body::Body, transport::Channel};
use tower::ServiceExt;

use crate::harness::{Dev, own_host};

/// A gRPC message starts with a flag for compression and four bytes of length.
const PREFIX_BYTES: usize = 5;

/// What becomes of an encoded reply, by the name of its method.
type Lies = Mutex<HashMap<&'static str, Box<dyn FnMut(&[u8]) -> Vec<u8> + Send>>>;

/// It is honest until it is told otherwise.
pub(crate) struct Liar {
    pub(crate) address: String,
    pub(crate) dev: Dev,
    lies: Arc<Lies>,
    _runtime: Runtime,
}

pub(crate) fn add(group: Group, points: [&[u8]; 2]) -> Vec<u8> {
    group.combine(points.map(|point| Partial { shift: 0, point: point.to_vec() }).into())
}

async fn relay(coordinator: Channel, lies: Arc<Lies>, request: Request) -> Response<Body> {
    let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
    let response = coordinator.oneshot(request.map(Body::new)).await.unwrap();
    if !lies.lock().unwrap().contains_key(&*method) {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await.unwrap();
    let (trailers, mut bytes) = (body.trailers().cloned(), body.to_bytes());
    // A failure has no message.
    if let Some(reply) = bytes.get(PREFIX_BYTES..) {
        let reply = lies.lock().unwrap().get_mut(&*method).unwrap()(reply);
        bytes = Bytes::from([&[0][..], &(reply.len() as u32).to_be_bytes(), &reply].concat());
    }
    Response::from_parts(head, Body::new(Full::new(bytes).with_trailers(ready(trailers.map(Ok)))))
}

impl Liar {
    pub(crate) fn start() -> Self {
        let (dev, runtime, lies) =
            (Dev::start(""), Runtime::new().unwrap(), Arc::<Lies>::default());
        let address = runtime.block_on(async {
            let (coordinator, lies) = (dev.server.channel(), lies.clone());
            let listener = TcpListener::bind((own_host(), 0)).await.unwrap();
            let address = listener.local_addr().unwrap().to_string();
            let all = move |request: Request| relay(coordinator.clone(), lies.clone(), request);
            let routes = Router::new().fallback(all).into();
            tokio::spawn(transport::serve(listener, None, routes, v1::DESCRIPTORS, pending()));
            address
        });
        Self { address, dev, lies, _runtime: runtime }
    }

    /// From now on it changes the replies of this method, which has one reply for each call.
    pub(crate) fn rewrite<M: Message + Default>(
        &self,
        method: &'static str,
        mut change: impl FnMut(&mut M) + Send + 'static,
    ) {
        let lie = move |reply: &[u8]| {
            let mut reply = M::decode(reply).unwrap();
            change(&mut reply);
            reply.encode_to_vec()
        };
        self.lies.lock().unwrap().insert(method, Box::new(lie));
    }

    /// From now on it changes the points of every job's reply. A client that verifies has asked for
    /// all its MSMs on their bases, and then for all on their tags.
    pub(crate) fn rewrite_sums(&self, change: impl Fn(&mut [Vec<u8>]) + Clone + Send + 'static) {
        let in_reply = move |reply: &mut v1::ComputeResponse| {
            let mut sums: Vec<_> = reply.results.iter().map(|sum| sum.point.to_vec()).collect();
            change(&mut sums);
            reply.results.iter_mut().zip(sums).for_each(|(result, sum)| result.point = sum.into());
        };
        self.rewrite("Compute", in_reply.clone());
        self.rewrite("ComputeInPieces", move |reply: &mut v1::ComputeInPiecesResponse| {
            in_reply(reply.response.as_mut().unwrap());
        });
    }

    /// From now on the first sum of every job, which must be in this group, is another valid point.
    pub(crate) fn add_generator(&self, group: Group) {
        self.rewrite_sums(move |sums| sums[0] = add(group, [&sums[0], &group.generator()]));
    }

    pub(crate) fn be_honest(&self) {
        self.lies.lock().unwrap().clear();
    }
}
