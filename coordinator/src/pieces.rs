//! The pieces in which a job's scalars are read: which scalars each piece has, and converting them
//! to canonical form (little-endian and below the order). Pieces are numbered through all the
//! vectors.

use std::ops::Range;

use bucketworks_curves::{Error as InputError, ScalarCodec, ScalarEncoding};
use bucketworks_packing::{Order, Piece};
use bucketworks_proto::{Buffers, Failure, Reason, among, piece_items, v1};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use tokio::task::spawn_blocking;

/// Scalars are converted this many at a time, which keeps their copy in the cache.
const BLOCK_SCALARS: usize = 1 << 10;

/// How a job's vectors are cut into pieces.
pub(crate) struct PieceLayout {
    /// Each vector's codec and count.
    vectors: Vec<(ScalarCodec, u64)>,
    /// The number of each vector's first piece, followed by the total number of pieces.
    starts: Vec<u64>,
}

/// Which scalars of which vector one piece has.
#[derive(Clone)]
pub(crate) struct PieceSlot {
    pub(crate) vector: usize,
    /// The job's number of vectors.
    vectors: usize,
    pub(crate) range: Range<u64>,
    pub(crate) codec: ScalarCodec,
}

/// A piece whose full scalars will be little-endian and below the order. Any conversion has started.
pub(crate) type PendingPiece = BoxFuture<'static, Result<Piece, Failure>>;

fn step(codec: ScalarCodec) -> u64 {
    piece_items(codec.group.scalar_bytes()) as u64
}

impl PieceLayout {
    pub(crate) fn new(vectors: &[(ScalarCodec, u64)]) -> Self {
        let ends = vectors.iter().scan(0u64, |end, &(codec, count)| {
            *end = end.saturating_add(count.div_ceil(step(codec)));
            Some(*end)
        });
        Self { vectors: vectors.to_vec(), starts: [0].into_iter().chain(ends).collect() }
    }

    /// The slot of the piece with this number, if the job has such a piece.
    pub(crate) fn slot(&self, number: u64) -> Option<PieceSlot> {
        let vector = self.starts.partition_point(|&start| start <= number) - 1;
        let &(codec, count) = self.vectors.get(vector)?;
        let first = (number - self.starts[vector]) * step(codec);
        let range = first..first + step(codec).min(count - first);
        Some(PieceSlot { vector, vectors: self.vectors.len(), range, codec })
    }
}

impl PieceSlot {
    pub(crate) fn count(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Says which vector a failure is about, if there are several.
    pub(crate) fn blame(&self, failure: Failure) -> Failure {
        among("vector", self.vector, self.vectors)(failure)
    }

    /// Takes a message as this slot's scalars.
    pub(crate) fn fill(mut self, message: v1::ScalarPiece, buffers: &Buffers) -> PendingPiece {
        let number = message.number;
        let piece = match self.check(message) {
            Ok(piece) => piece,
            Err(failure) => {
                return std::future::ready(Err(failure.within(format_args!("piece {number}"))))
                    .boxed();
            }
        };
        // A range check alone takes less time than moving to another thread.
        let order = Order::new(&self.codec.group.parameters().order_words);
        if self.codec.encoding == ScalarEncoding::Le && order.bounds(piece.full()) {
            return std::future::ready(Ok(piece)).boxed();
        }
        let buffers = buffers.clone();
        let converted = spawn_blocking(move || {
            self.convert(&piece, &buffers).map_err(|error| self.blame(error.into()))
        });
        async { converted.await? }.boxed()
    }

    /// Checks a message against the slot. If it states an encoding, that replaces the vector's.
    fn check(&mut self, message: v1::ScalarPiece) -> Result<Piece, Failure> {
        if message.encoding != i32::from(v1::ScalarEncoding::Unspecified) {
            self.codec.encoding = message.encoding().try_into()?;
        }
        let piece = message.checked(self.codec.group)?;
        if piece.count() != self.count() {
            let message =
                format!("wrong length: it has {} scalars, not {}", piece.count(), self.count());
            return Err(Failure::new(Reason::WrongLength, message).at(self.range.start));
        }
        Ok(piece)
    }

    fn convert(&self, piece: &Piece, buffers: &Buffers) -> Result<Piece, InputError> {
        let in_vector = |error| match error {
            InputError::Scalar { index } => {
                let position = piece.position_of_full(index as usize).unwrap_or_default();
                InputError::Scalar { index: self.range.start + position as u64 }
            }
            other => other,
        };
        let mut full = buffers.take(piece.full().len());
        let blocks = piece.full().chunks(BLOCK_SCALARS * self.codec.group.scalar_bytes());
        for (block, first) in blocks.zip((0..).step_by(BLOCK_SCALARS)) {
            full.extend_from_slice(&self.codec.decode(block, first).map_err(in_vector)?);
        }
        Ok(piece.with_full(Bytes::from_owner(full)))
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_curves::Group;

    use super::*;

    #[test]
    fn pieces_are_numbered_through_the_vectors_and_an_empty_one_has_none() {
        let codec = |group| ScalarCodec { group, encoding: ScalarEncoding::Le, reduce: false };
        let (narrow, wide) = (codec(Group::Bn254G1), codec(Group::Mnt4_298G1));
        let layout = PieceLayout::new(&[(wide, 0), (narrow, 32_769), (narrow, 0), (wide, 52_428)]);
        let slots = (0..).map_while(|number| layout.slot(number));
        assert_eq!(
            slots.map(|slot| (slot.vector, slot.range)).collect::<Vec<_>>(),
            [(1, 0..32_768), (1, 32_768..32_769), (3, 0..26_214), (3, 26_214..52_428)]
        );
        assert!(layout.slot(u64::MAX).is_none());
    }
}
