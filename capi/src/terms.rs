//! Points and scalars in the caller's memory, once their lengths are known to be whole.

use std::ops::Range;

use bucketworks_client::{Group, InputError, PointEncoding, ScalarEncoding};
use bucketworks_curves::PointCodec;

use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct PointSlice<'a> {
    pub(crate) group: Group,
    pub(crate) encoding: PointEncoding,
    /// The bytes of one point.
    pub(crate) size: usize,
    pub(crate) bytes: &'a [u8],
}

impl<'a> PointSlice<'a> {
    pub(crate) fn new(group: Group, encoding: PointEncoding, bytes: &'a [u8]) -> Result<Self> {
        let size = PointCodec::new(group, encoding)?.point_bytes();
        InputError::whole("point", bytes.len() as u64, size, 0)?;
        Ok(Self { group, encoding, size, bytes })
    }

    pub(crate) fn count(&self) -> usize {
        self.bytes.len() / self.size
    }

    pub(crate) fn range(&self, range: Range<usize>) -> Self {
        Self { bytes: &self.bytes[range.start * self.size..range.end * self.size], ..*self }
    }
}

/// Scalars are secret, so this type cannot be printed.
#[derive(Clone, Copy)]
pub(crate) struct ScalarSlice<'a> {
    pub(crate) group: Group,
    pub(crate) encoding: ScalarEncoding,
    pub(crate) bytes: &'a [u8],
}

impl<'a> ScalarSlice<'a> {
    pub(crate) fn new(group: Group, encoding: ScalarEncoding, bytes: &'a [u8]) -> Result<Self> {
        InputError::whole("scalar", bytes.len() as u64, group.scalar_bytes(), 0)?;
        Ok(Self { group, encoding, bytes })
    }

    pub(crate) fn count(&self) -> usize {
        self.bytes.len() / self.group.scalar_bytes()
    }

    pub(crate) fn range(&self, range: Range<usize>) -> Self {
        let size = self.group.scalar_bytes();
        Self { bytes: &self.bytes[range.start * size..range.end * size], ..*self }
    }

    /// Whether they are the same memory, and mean the same numbers.
    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.bytes, other.bytes)
            && self.encoding == other.encoding
            && self.group.parameters().order == other.group.parameters().order
    }
}
