//! The messages of request streams, and sending them without a copy of their data.
//!
//! tonic encodes a message into one buffer, which copies its data and faults that buffer's pages in.
//! [`SendDirectly`] hands the data to HTTP/2 as it is, after a few bytes that make it a field.

use std::{
    convert::Infallible,
    mem::take,
    task::{Context, Poll},
};

use bytes::{BufMut, Bytes};
use futures::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};
use tonic::{
    body::Body,
    codegen::{Service, http},
};

use crate::{v1, worker};

/// The size of the data in one message.
const PIECE_BYTES: usize = 1 << 20;

/// Less data than this is quicker to copy than to send in a frame of its own.
const LEAST_UNCOPIED_BYTES: usize = 16 << 10;

/// The number of the field `ScalarPiece.scalars`.
const PIECE_SCALARS: u32 = 3;

/// How many items of this size go in one message. A receiver that takes as many copies them no more.
pub fn piece_items(size: usize) -> usize {
    PIECE_BYTES / size
}

/// Cuts items of this size into messages' worth, without copying.
pub fn pieces(mut data: Bytes, size: usize) -> impl Iterator<Item = Bytes> + use<> {
    std::iter::from_fn(move || {
        (!data.is_empty()).then(|| data.split_to(data.len().min(piece_items(size) * size)))
    })
}

/// What a piece of data holds.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Item {
    /// Points.
    Point,
    /// Scalars.
    Scalar,
}

/// One message of a request stream.
pub enum StreamPart<H> {
    /// The first.
    Header(H),
    /// Items that are laid end to end, and cut anywhere.
    Data(Item, Bytes),
    /// Whole scalars, which may be packed.
    Piece(v1::ScalarPiece),
}

/// A message that is a [`StreamPart`].
pub trait Request: Message + Default {
    /// The first message's content.
    type Header;
    /// The size of the largest that a server takes.
    const MOST_BYTES: usize;
    /// Its content, if it has any.
    fn into_part(self) -> Option<StreamPart<Self::Header>>;
    /// The bulk of its data, and the numbers of the fields that lead there, outermost first.
    fn bulk(&mut self) -> Option<(&mut Bytes, &'static [u32])>;
}

/// Each variant of the message's `part` is given with the number of its field.
macro_rules! request {
    (
        $($api:ident)::+, $message:ident, $module:ident, $header:ident,
        [$($variant:ident = $field:literal => $item:ident),*] $(, Piece = $piece:literal)?
    ) => {
        const _: () = {
            use $($api)::+::{self as api, $module::Part};

            impl Request for api::$message {
                type Header = api::$header;
                const MOST_BYTES: usize = api::MAX_MESSAGE_BYTES;

                fn into_part(self) -> Option<StreamPart<Self::Header>> {
                    Some(match self.part? {
                        Part::Header(header) => StreamPart::Header(header),
                        $(Part::$variant(data) => StreamPart::Data(Item::$item, data),)*
                        $(Part::Piece(piece) => {
                            const _: u32 = $piece;
                            StreamPart::Piece(piece)
                        })?
                    })
                }

                fn bulk(&mut self) -> Option<(&mut Bytes, &'static [u32])> {
                    match self.part.as_mut()? {
                        Part::Header(_) => None,
                        $(Part::$variant(data) => Some((data, &[$field])),)*
                        $(Part::Piece(piece) => Some((&mut piece.scalars, &[$piece, PIECE_SCALARS])),)?
                    }
                }
            }

            impl From<Part> for api::$message {
                fn from(part: Part) -> Self {
                    Self { part: Some(part) }
                }
            }
        };
    };
}

request!(v1, UploadBasesRequest, upload_bases_request, UploadHeader, [Points = 2 => Point]);
request!(v1, ComputeRequest, compute_request, ComputeHeader, [Points = 2 => Point, Scalars = 3 => Scalar]);
request!(v1, ComputeInPiecesRequest, compute_in_pieces_request, ComputeHeader, [Points = 2 => Point], Piece = 3);
request!(v1, SendPiecesRequest, send_pieces_request, SendPiecesHeader, [], Piece = 2);
request!(worker::v1, RunTaskRequest, run_task_request, TaskHeader, [Scalars = 2 => Scalar, Points = 3 => Point], Piece = 4);

/// A message as gRPC sends it, in one or two parts. The second is its bulk, which goes as a further
/// occurrence of its field: protobuf merges that with the rest.
fn frames<M: Request>(mut message: M) -> impl Iterator<Item = Bytes> {
    let large = message.bulk().filter(|(data, _)| data.len() >= LEAST_UNCOPIED_BYTES);
    let (bulk, fields) = large.map(|(data, fields)| (take(data), fields)).unwrap_or_default();
    let keys = fields.iter().rev().fold(Vec::new(), |inner, &field| {
        let mut outer = Vec::new();
        encode_key(field, WireType::LengthDelimited, &mut outer);
        encode_varint((inner.len() + bulk.len()) as u64, &mut outer);
        [outer, inner].concat()
    });
    let length = message.encoded_len() + keys.len();
    let mut head = Vec::with_capacity(5 + length);
    // It is not compressed, and has this length.
    head.put_u8(0);
    head.put_u32((length + bulk.len()) as u32);
    message.encode(&mut head).expect("a vector grows");
    head.extend(keys);
    [head.into(), bulk].into_iter().filter(|part| !part.is_empty())
}

/// A connection for one call, which sends these messages in place of those that the call is given.
pub struct SendDirectly<S> {
    connection: S,
    body: Body,
}

impl<S> SendDirectly<S> {
    /// Give the result to a generated client, and an empty stream to its call.
    pub fn new<M: Request + 'static>(
        connection: S,
        messages: impl Stream<Item = M> + Send + 'static,
    ) -> Self {
        let parts = messages.flat_map(|message| stream::iter(frames(message)));
        let frames = parts.map(|part| Ok::<_, Infallible>(Frame::data(part)));
        Self { connection, body: Body::new(StreamBody::new(frames)) }
    }
}

impl<S: Service<http::Request<Body>>> Service<http::Request<Body>> for SendDirectly<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.connection.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> S::Future {
        self.connection.call(request.map(|_| take(&mut self.body)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<M: Request + Clone + PartialEq>(message: impl Into<M>, data: &Bytes) {
        let message = message.into();
        let frames: Vec<_> = frames(message.clone()).collect();
        let shared = frames.last().unwrap().as_ptr() == data.as_ptr();
        assert_eq!(shared, data.len() >= LEAST_UNCOPIED_BYTES);
        let sent = frames.concat();
        assert_eq!(sent[..5], [&[0][..], &(sent.len() as u32 - 5).to_be_bytes()].concat());
        assert!(M::decode(&sent[5..]).unwrap() == message);
    }

    #[test]
    fn every_message_decodes_to_itself_and_large_data_is_not_copied() {
        use v1::{
            compute_in_pieces_request::Part as InPieces, compute_request::Part as Compute,
            send_pieces_request::Part as Further, upload_bases_request::Part as Upload,
        };
        use worker::v1::{RunTaskRequest, run_task_request::Part as Task};

        for length in [1, LEAST_UNCOPIED_BYTES - 1, LEAST_UNCOPIED_BYTES, PIECE_BYTES] {
            let data = &Bytes::from(vec![7; length]);
            let packing = Some(v1::Packing { count: 1, kinds: "k".into(), ..Default::default() });
            let piece = v1::ScalarPiece { number: 9, encoding: 1, scalars: data.clone(), packing };
            check::<v1::UploadBasesRequest>(Upload::Points(data.clone()), data);
            for part in [Compute::Points(data.clone()), Compute::Scalars(data.clone())] {
                check::<v1::ComputeRequest>(part, data);
            }
            for part in [InPieces::Points(data.clone()), InPieces::Piece(piece.clone())] {
                check::<v1::ComputeInPiecesRequest>(part, data);
            }
            check::<v1::SendPiecesRequest>(Further::Piece(piece.clone()), data);
            for part in
                [Task::Scalars(data.clone()), Task::Points(data.clone()), Task::Piece(piece)]
            {
                check::<RunTaskRequest>(part, data);
            }
        }
    }
}
