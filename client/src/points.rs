//! Encoded points, wherever they are kept.

use std::{io, ops::Range, sync::Arc};

use bucketworks_curves::{Check, Group, PointCodec, PointEncoding, chunk_count, chunk_range};
use bucketworks_proto::{pieces, v1};
use bytes::Bytes;

use crate::{Error, InputError, threads};

/// Points in a stated encoding. They are read a range at a time, so they need not fit in memory.
#[derive(Clone)]
pub struct Points {
    pub(crate) codec: PointCodec,
    encoding: PointEncoding,
    count: u64,
    read: Arc<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>,
}

impl Points {
    /// Points that are laid end to end in memory.
    pub fn from_bytes(
        group: Group,
        encoding: PointEncoding,
        bytes: impl Into<Bytes>,
    ) -> Result<Self, Error> {
        let (bytes, size): (Bytes, _) =
            (bytes.into(), PointCodec::new(group, encoding)?.point_bytes());
        let count = InputError::whole("point", bytes.len() as u64, size, 0)?;
        Self::from_fn(group, encoding, count, move |range| {
            Ok(bytes.slice(range.start as usize * size..range.end as usize * size))
        })
    }

    /// `count` points, of which `read` returns any range laid end to end. It may block, and may be
    /// asked for a range more than once.
    pub fn from_fn(
        group: Group,
        encoding: PointEncoding,
        count: u64,
        read: impl Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(Self { codec: PointCodec::new(group, encoding)?, encoding, count, read: Arc::new(read) })
    }

    /// Their group.
    pub fn group(&self) -> Group {
        self.codec.group()
    }

    /// Their encoding.
    pub fn encoding(&self) -> PointEncoding {
        self.encoding
    }

    /// The number of points.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The encoded points of a range, which must be within the count.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let wrong = |what| {
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("points {range:?} {what}")))
        };
        if range.start > range.end || range.end > self.count {
            return wrong("are past the end");
        }
        let bytes = (self.read)(range.clone())?;
        if bytes.len() as u64 != (range.end - range.start) * self.codec.point_bytes() as u64 {
            return wrong("were read with the wrong length");
        }
        Ok(bytes)
    }

    /// The points of a range, which must be within the count.
    pub(crate) fn slice(&self, Range { start, end }: Range<u64>) -> Self {
        let whole = self.read.clone();
        let read = Arc::new(move |part: Range<u64>| whole(start + part.start..start + part.end));
        Self { count: end - start, read, ..*self }
    }

    pub(crate) fn announce(&self, check: Check) -> v1::Points {
        v1::Points::new(self.group(), self.encoding, self.count, check)
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let count = self.count;
        (0..chunk_count(count)).map(move |index| chunk_range(index, count))
    }

    /// Hands a chunk to `send`, one message at a time, and returns whether it took them all.
    pub(crate) fn send(&self, chunk: Range<u64>, send: impl Fn(Bytes) -> bool) -> io::Result<bool> {
        Ok(pieces(threads::install(|| self.read(chunk))?, self.codec.point_bytes()).all(send))
    }
}
