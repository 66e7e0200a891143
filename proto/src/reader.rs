//! Request streams: a header, then points and scalars whose counts it has declared.
//!
//! A cancelled stream can look like one that ended cleanly, so only those counts say whether the
//! data is whole.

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
    Buffers, Failure, Item, Reason, Request, StreamPart,
    allowance::{Allowance, IDLE},
    messages::Messages,
    v1::ScalarPiece,
};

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
    /// Only the data of whole messages earns time here, so empty messages and padding buy none.
    allowance: Allowance,
    /// The group of the pieces that [`Self::take`] unpacks. Without one, it takes no pieces.
    unpacking: Option<Group>,
}

impl<M: Request> Reader<M> {
    /// Reads the header. The request must have passed [`ReadDirectly`](crate::ReadDirectly).
    pub async fn open(request: tonic::Request<Streaming<M>>) -> Result<(M::Header, Self), Failure> {
        let mut reader = Self::of(Messages::new(request)?);
        match timeout(IDLE, reader.next()).await.map_err(|_| Allowance::FULL.used_up())?? {
            Some(StreamPart::Header(header)) => Ok((header, reader)),
            _ => Err(Failure::invalid("the stream must start with a header")),
        }
    }

    fn of(messages: Messages<M>) -> Self {
        Self { messages, unread: None, allowance: Allowance::FULL, unpacking: None }
    }

    /// The same reader, which also fails once its sender is 30 s behind this many bytes a second.
    #[must_use]
    pub fn with_min_rate(mut self, min_rate: u64) -> Self {
        self.allowance.min_rate = min_rate;
        self.messages.allowance.min_rate = min_rate;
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

    /// Waits for data, and returns whether there is any.
    pub async fn fill(&mut self) -> Result<bool, Failure> {
        while self.unread.is_none() {
            let start = Instant::now();
            let Some((bytes, unread)) = self.next_part().await? else { return Ok(false) };
            self.allowance.update(start.elapsed(), bytes);
            if self.allowance.left.is_zero() {
                return Err(self.allowance.used_up());
            }
            self.unread = (bytes > 0).then_some(unread);
        }
        Ok(true)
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

    /// The data of the next message, with its size. There is none at the end of the stream.
    async fn next_part(&mut self) -> Result<Option<(usize, Unread)>, Failure> {
        match self.next().await? {
            Some(StreamPart::Data(item, data)) => Ok(Some((data.len(), Unread::Whole(item, data)))),
            Some(StreamPart::Piece(piece)) => {
                let kinds = piece.packing.as_ref().map(|packing| &packing.kinds);
                if piece.scalars.is_empty() && kinds.is_none_or(Bytes::is_empty) {
                    return Err(Failure::invalid("a piece has no scalars"));
                }
                Ok(Some((piece.encoded_len(), Unread::Piece(piece))))
            }
            Some(StreamPart::Header(_)) => Err(Failure::invalid("the stream has a second header")),
            None => Ok(None),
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
    use std::time::Duration;

    use futures::{StreamExt, stream};
    use http_body::Frame;
    use http_body_util::StreamBody;
    use tonic::{Status, body::Body};

    use super::*;
    use crate::v1::{ComputeRequest, compute_request::Part};

    const MIB: usize = 1 << 20;

    /// Reads `count` messages that each have this much data and padding, and come at `rate` bytes a
    /// second.
    async fn read(
        [data, padding]: [usize; 2],
        count: usize,
        rate: usize,
        min_rate: u64,
    ) -> Result<(), Failure> {
        let mut message = ComputeRequest::from(Part::Points(vec![0; data].into())).encode_to_vec();
        prost::encoding::bytes::encode(99, &vec![0; padding], &mut message);
        let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let seconds: Vec<_> =
            framed.repeat(count).chunks(rate).map(Bytes::copy_from_slice).collect();
        let frames = stream::iter(seconds).then(async |bytes| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok::<_, Status>(Frame::data(bytes))
        });
        let messages = Messages::<ComputeRequest>::of_body(
            Body::new(StreamBody::new(frames)),
            Buffers::new(0),
        );
        let mut reader = Reader::of(messages).with_min_rate(min_rate);
        reader.take(Item::Point, 1, 0, data * count).await?;
        reader.finish().await
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_rate_of_the_data_counts_however_it_is_cut_into_messages() {
        for size in [1 << 10, 15 << 10, 100 << 10, MIB] {
            let read = |rate, min_rate| read([size, 0], 8 * MIB / size, rate, min_rate);
            for (rate, min_rate) in [(32 << 10, 32 << 10), (75_000, 8000), (9000, 8000), (4000, 0)]
            {
                assert_eq!(read(rate, min_rate).await, Ok(()), "messages of {size} at {rate}");
            }
            let slow = read(24 << 10, 32 << 10).await.unwrap_err();
            assert_eq!(slow.reason, Reason::Stalled, "messages of {size}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn padding_and_empty_messages_buy_no_time() {
        // A message takes a second with the short padding, and longer than the allowance with the long.
        for (padding, count) in [(10_000, 100), (500_000, 2)] {
            for (data, min_rate) in [(1, 1000), (100, 1000), (0, 1000), (0, 0)] {
                let failure = read([data, padding], count, 10_000, min_rate).await.unwrap_err();
                assert_eq!(failure.reason, Reason::Stalled, "{data} + {padding} at {min_rate}");
            }
        }
    }
}
