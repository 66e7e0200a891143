//! Request streams: a header, then points and scalars whose counts it has declared.
//!
//! A cancelled stream can look like one that ended cleanly, so only those counts say whether the
//! data is whole.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tonic::Streaming;

use crate::{Failure, Reason, from_status, v1, worker};

/// The size of the data in one message.
const PIECE_BYTES: usize = 1 << 20;

/// How long a sender may stay silent in the middle of its data.
const IDLE: Duration = Duration::from_secs(30);

/// How many items of this size go in one message. A receiver that takes as many copies nothing.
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
    /// Any other.
    Data(Item, Bytes),
}

/// A message that is a [`StreamPart`].
pub trait Request {
    /// The first message's content.
    type Header;
    /// Its content, if it has any.
    fn into_part(self) -> Option<StreamPart<Self::Header>>;
}

macro_rules! request {
    ($message:ty, $part:ty, $header:ty, $($variant:ident => $item:ident),*) => {
        impl Request for $message {
            type Header = $header;

            fn into_part(self) -> Option<StreamPart<$header>> {
                type Oneof = $part;
                Some(match self.part? {
                    Oneof::Header(header) => StreamPart::Header(header),
                    $(Oneof::$variant(data) => StreamPart::Data(Item::$item, data),)*
                })
            }
        }

        impl From<$part> for $message {
            fn from(part: $part) -> Self {
                Self { part: Some(part) }
            }
        }
    };
}

request!(v1::UploadBasesRequest, v1::upload_bases_request::Part, v1::UploadHeader, Points => Point);
request!(v1::ComputeRequest, v1::compute_request::Part, v1::ComputeHeader, Points => Point, Scalars => Scalar);
request!(worker::v1::RunTaskRequest, worker::v1::run_task_request::Part, worker::v1::TaskHeader, Points => Point, Scalars => Scalar);

async fn in_time<T>(read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let stalled = |_| Failure::new(Reason::Stalled, format!("no data came for {IDLE:?}"));
    tokio::time::timeout(IDLE, read).await.map_err(stalled)?
}

/// Reads whole items from a stream that is cut anywhere.
pub struct Reader<M> {
    stream: Streaming<M>,
    /// What is left of the last message.
    rest: (Item, Bytes),
}

impl<M: Request> Reader<M> {
    /// Reads the header.
    pub async fn open(stream: Streaming<M>) -> Result<(M::Header, Self), Failure> {
        let mut reader = Self { stream, rest: (Item::Point, Bytes::new()) };
        match in_time(reader.next()).await? {
            Some(StreamPart::Header(header)) => Ok((header, reader)),
            _ => Err(Failure::invalid("the stream must start with a header")),
        }
    }

    /// Reads `count` items of `size` bytes. Errors call the first of them number `first`.
    pub async fn take(
        &mut self,
        item: Item,
        size: usize,
        first: u64,
        count: usize,
    ) -> Result<Bytes, Failure> {
        let (wanted, mut joined) = (size * count, BytesMut::new());
        while joined.len() < wanted {
            let index = first + (joined.len() / size) as u64;
            if !self.fill().await? || self.rest.0 != item {
                let message = format!(
                    "wrong length: the data is cut off at {item} {index}, before the declared end"
                );
                return Err(Failure::new(Reason::WrongLength, message).at(index));
            }
            let data = self.rest.1.split_to(self.rest.1.len().min(wanted - joined.len()));
            if data.len() == wanted {
                return Ok(data);
            }
            joined.reserve(wanted - joined.len());
            joined.extend_from_slice(&data);
        }
        Ok(joined.freeze())
    }

    /// Makes sure that the stream ends here.
    pub async fn finish(mut self) -> Result<(), Failure> {
        if self.fill().await? {
            let message =
                format!("wrong length: there are more {}s than were declared", self.rest.0);
            return Err(Failure::new(Reason::WrongLength, message));
        }
        Ok(())
    }

    /// Waits for data, and returns whether there is any. Empty messages buy a sender no time.
    pub async fn fill(&mut self) -> Result<bool, Failure> {
        in_time(self.skip_to_data()).await
    }

    async fn skip_to_data(&mut self) -> Result<bool, Failure> {
        while self.rest.1.is_empty() {
            match self.next().await? {
                Some(StreamPart::Data(item, data)) => self.rest = (item, data),
                Some(StreamPart::Header(_)) => {
                    return Err(Failure::invalid("the stream has a second header"));
                }
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn next(&mut self) -> Result<Option<StreamPart<M::Header>>, Failure> {
        let message = self.stream.message().await.map_err(from_status)?;
        message
            .map(|message| {
                message.into_part().ok_or_else(|| Failure::invalid("a message is empty"))
            })
            .transpose()
    }
}
