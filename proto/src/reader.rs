//! Request streams: a header, then points and scalars whose counts it has declared.
//!
//! A cancelled stream can look like one that ended cleanly, so only those counts say whether the
//! data is whole.

use std::time::Duration;

use bucketworks_curves::Group;
use bucketworks_packing::Order;
use bytes::Bytes;
use prost::Message;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};
use tonic::Streaming;

use crate::{
    Buffers, Failure, Item, Reason, Request, StreamPart, messages::Messages, v1::ScalarPiece,
};

/// How long a sender may stay silent in the middle of its data.
const IDLE: Duration = Duration::from_secs(30);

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

/// What has come and has not been taken yet. It is never empty.
enum Unread {
    /// All the data of a message.
    Whole(Item, Bytes),
    /// The end of it.
    Rest(Item, Bytes),
    Piece(ScalarPiece),
}

/// Reads whole items from a stream that is cut anywhere.
pub struct Reader<M> {
    messages: Messages<M>,
    unread: Option<Unread>,
    allowance: Allowance,
    /// The group of the pieces that [`Self::take`] unpacks. Without one, it takes no pieces.
    unpacking: Option<Group>,
}

impl<M: Request> Reader<M> {
    /// Reads the header. The request must have passed [`ReadDirectly`](crate::ReadDirectly).
    pub async fn open(request: tonic::Request<Streaming<M>>) -> Result<(M::Header, Self), Failure> {
        let (messages, allowance) =
            (Messages::new(request)?, Allowance { left: IDLE, min_rate: 0 });
        let mut reader = Self { messages, unread: None, allowance, unpacking: None };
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

    /// The same reader, to which a piece of this group is the same as its scalars.
    #[must_use]
    pub fn unpacking(self, group: Group) -> Self {
        Self { unpacking: Some(group), ..self }
    }

    /// Where its memory comes from.
    pub fn buffers(&self) -> &Buffers {
        &self.messages.buffers
    }

    /// Reads `count` items of `size` bytes. Errors call the first of them number `first`.
    ///
    /// The result keeps hardly more memory alive than its own length. It is a copy unless the items
    /// are exactly one message.
    pub async fn take(
        &mut self,
        item: Item,
        size: usize,
        first: u64,
        count: usize,
    ) -> Result<Bytes, Failure> {
        let (wanted, mut joined, mut length) = (size * count, None, 0);
        while length < wanted {
            let mut data = match self.next_data().await? {
                Some(Unread::Whole(found, data)) if found == item => {
                    if length == 0 && data.len() == wanted {
                        return Ok(data);
                    }
                    data
                }
                Some(Unread::Rest(found, data)) if found == item => data,
                _ => return Err(cut_off(item, first + (length / size) as u64)),
            };
            let part = data.split_to(data.len().min(wanted - length));
            joined.get_or_insert_with(|| self.buffers().take(wanted)).extend_from_slice(&part);
            length += part.len();
            self.unread = (!data.is_empty()).then_some(Unread::Rest(item, data));
        }
        Ok(joined.map_or_else(Bytes::new, Bytes::from_owner))
    }

    /// The next piece as it was sent, or none at the end of the stream.
    pub async fn next_piece(&mut self) -> Result<Option<ScalarPiece>, Failure> {
        self.fill().await?;
        match self.unread.take() {
            Some(Unread::Piece(piece)) => Ok(Some(piece)),
            Some(Unread::Whole(item, _) | Unread::Rest(item, _)) => Err(surplus(item)),
            None => Ok(None),
        }
    }

    /// Makes sure that the stream ends here.
    pub async fn finish(mut self) -> Result<(), Failure> {
        self.next_piece().await?.map_or(Ok(()), |_| Err(surplus(Item::Scalar)))
    }

    /// Waits for data, and returns whether there is any. Empty messages buy a sender no time.
    pub async fn fill(&mut self) -> Result<bool, Failure> {
        if self.unread.is_none() {
            let start = Instant::now();
            let bytes = timeout(self.allowance.left, self.skip_to_data()).await;
            let bytes = bytes.map_err(|_| self.allowance.used_up())??;
            self.allowance.update(start.elapsed(), bytes);
        }
        Ok(self.unread.is_some())
    }

    async fn next_data(&mut self) -> Result<Option<Unread>, Failure> {
        self.fill().await?;
        let (piece, group) = match (self.unread.take(), self.unpacking) {
            (Some(Unread::Piece(piece)), Some(group)) => (piece.checked(group)?, group),
            (other, _) => return Ok(other),
        };
        let mut scalars = self.buffers().take(piece.count() * group.scalar_bytes());
        let scalars = spawn_blocking(move || {
            piece.unpack(Order::new(&group.parameters().order_words), &mut scalars);
            Bytes::from_owner(scalars)
        });
        Ok(Some(Unread::Whole(Item::Scalar, scalars.await?)))
    }

    /// Returns the size of the data that it has found, which is zero at the end of the stream.
    async fn skip_to_data(&mut self) -> Result<usize, Failure> {
        loop {
            let (bytes, unread) = match self.next().await? {
                Some(StreamPart::Data(item, data)) => (data.len(), Unread::Whole(item, data)),
                Some(StreamPart::Piece(piece)) => {
                    let kinds = piece.packing.as_ref().map(|packing| &packing.kinds);
                    if piece.scalars.is_empty() && kinds.is_none_or(Bytes::is_empty) {
                        return Err(Failure::invalid("a piece has no scalars"));
                    }
                    (piece.encoded_len(), Unread::Piece(piece))
                }
                Some(StreamPart::Header(_)) => {
                    return Err(Failure::invalid("the stream has a second header"));
                }
                None => return Ok(0),
            };
            if bytes > 0 {
                self.unread = Some(unread);
                return Ok(bytes);
            }
        }
    }

    async fn next(&mut self) -> Result<Option<StreamPart<M::Header>>, Failure> {
        let part =
            |message: M| message.into_part().ok_or_else(|| Failure::invalid("a message is empty"));
        self.messages.next().await?.map(part).transpose()
    }
}

/// The failure of a stream that has no item with this index, though it declared one.
pub fn cut_off(item: Item, index: u64) -> Failure {
    let message =
        format!("wrong length: the data is cut off at {item} {index}, before the declared end");
    Failure::new(Reason::WrongLength, message).at(index)
}

/// The failure of a stream that goes on after the last item that it declared.
pub fn surplus(item: Item) -> Failure {
    let message = format!("wrong length: there are more {item}s than were declared");
    Failure::new(Reason::WrongLength, message)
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
