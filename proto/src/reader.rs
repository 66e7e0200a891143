//! Request streams: a header, then points and scalars whose counts it has declared.
//!
//! A cancelled stream can look like one that ended cleanly, so only those counts say whether the
//! data is whole.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::{Instant, timeout};
use tonic::{Code, Status, Streaming};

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

/// How much longer a sender may keep its reader waiting. Waiting uses the time up, and each byte
/// that arrives earns some back, up to [`IDLE`]. Time in which nobody asks for data does not count.
struct Allowance {
    left: Duration,
    /// In bytes a second. With zero, any byte earns all the time back.
    min_rate: u64,
}

impl Allowance {
    fn update(&mut self, waited: Duration, bytes: usize) {
        let earned = Duration::try_from_secs_f64(bytes as f64 / self.min_rate as f64);
        self.left =
            self.left.saturating_sub(waited).saturating_add(earned.unwrap_or(IDLE)).min(IDLE);
    }

    fn used_up(&self) -> Failure {
        let message = match self.left == IDLE {
            true => format!("no data came for {IDLE:?}"),
            false => format!("the data came at less than {} bytes a second", self.min_rate),
        };
        Failure::new(Reason::Stalled, message)
    }
}

/// Why a request could not be read, which is never this server's fault. tonic's own complaints about
/// the bytes have no source, unlike the errors of a connection.
fn unreadable(status: Status) -> Failure {
    let about_the_bytes = std::error::Error::source(&status).is_none();
    let reason = match status.code() {
        Code::OutOfRange => return from_status(status),
        Code::Internal if about_the_bytes && status.message().contains("EOF") => {
            Reason::WrongLength
        }
        Code::Internal if about_the_bytes => Reason::InvalidRequest,
        _ => Reason::Cancelled,
    };
    Failure::new(reason, status.message()).within("the request cannot be read")
}

/// Reads whole items from a stream that is cut anywhere.
pub struct Reader<M> {
    stream: Streaming<M>,
    /// What is left of the last message.
    rest: (Item, Bytes),
    allowance: Allowance,
}

impl<M: Request> Reader<M> {
    /// Reads the header.
    pub async fn open(stream: Streaming<M>) -> Result<(M::Header, Self), Failure> {
        let allowance = Allowance { left: IDLE, min_rate: 0 };
        let mut reader = Self { stream, rest: (Item::Point, Bytes::new()), allowance };
        match timeout(IDLE, reader.next()).await.map_err(|_| reader.allowance.used_up())?? {
            Some(StreamPart::Header(header)) => Ok((header, reader)),
            _ => Err(Failure::invalid("the stream must start with a header")),
        }
    }

    /// The same reader, which also fails once its sender is 30 s behind this many bytes a second.
    #[must_use]
    pub fn with_min_rate(mut self, min_rate: u64) -> Self {
        self.allowance.min_rate = min_rate;
        self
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
        if !self.rest.1.is_empty() {
            return Ok(true);
        }
        let start = Instant::now();
        let filled = timeout(self.allowance.left, self.skip_to_data()).await;
        let filled = filled.map_err(|_| self.allowance.used_up())?;
        self.allowance.update(start.elapsed(), self.rest.1.len());
        filled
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
        let message = self.stream.message().await.map_err(unreadable)?;
        message
            .map(|message| {
                message.into_part().ok_or_else(|| Failure::invalid("a message is empty"))
            })
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many messages of this size are read, up to 100, if each takes 20 s to come.
    fn messages(min_rate: u64, bytes: usize) -> usize {
        let (mut allowance, pause) = (Allowance { left: IDLE, min_rate }, Duration::from_secs(20));
        // What was sent fast earlier buys no more than the usual time.
        allowance.update(Duration::ZERO, 1 << 30);
        let in_time = |_: &usize| {
            let in_time = pause < allowance.left;
            allowance.update(pause, bytes);
            in_time
        };
        (0..100).take_while(in_time).count()
    }

    #[test]
    fn a_sender_below_the_rate_runs_out_of_time() {
        assert_eq!(messages(1000, 1), 1);
        assert_eq!(messages(1000, 19_000), 10);
        assert_eq!(messages(1000, 20_000), 100);
        assert_eq!(messages(0, 1), 100);
    }
}
