//! What can be wrong with a group name, a point or a scalar. No error holds a scalar's value.

use crate::{Group, PointEncoding};

/// Input that does not describe what it claims to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No group has this name.
    #[error("unknown group {0:?}")]
    UnknownGroup(String),
    /// The encoding is not defined for the group.
    #[error("{group} has no `{encoding}` encoding")]
    UnsupportedEncoding {
        /// The group.
        group: Group,
        /// The encoding that it lacks.
        encoding: PointEncoding,
    },
    /// The bytes stop in the middle of a point or a scalar.
    #[error("wrong length: {item} {index} has only {found} of its {size} bytes")]
    Length {
        /// `"point"` or `"scalar"`.
        item: &'static str,
        /// The position of the incomplete item, from zero.
        index: u64,
        /// The bytes that it has.
        found: usize,
        /// The bytes that it needs.
        size: usize,
    },
    /// A point is not a member of the group.
    #[error("point {index} {fault}")]
    Point {
        /// Its position, from zero.
        index: u64,
        /// What is wrong with it.
        fault: PointFault,
    },
    /// A scalar is not canonical.
    #[error("scalar {index} is not below the group order")]
    Scalar {
        /// Its position, from zero.
        index: u64,
    },
}

/// Why some bytes are not a point of the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PointFault {
    /// The flag bits contradict the encoding or each other.
    #[error("has flag bits that its encoding does not allow")]
    Flags,
    /// A coordinate is not a canonical field element.
    #[error("has a coordinate that is not below the field modulus")]
    Coordinate,
    /// The coordinates do not satisfy the curve equation.
    #[error("is not on the curve")]
    OffCurve,
    /// The point is on the curve, but its order is not the group's.
    #[error("is not in the prime-order subgroup")]
    OffSubgroup,
}

impl Error {
    /// The number of `size`-byte items in `length` bytes, of which the first has index `first`.
    #[doc(hidden)]
    pub fn whole(item: &'static str, length: u64, size: usize, first: u64) -> Result<u64, Self> {
        let count = length / size as u64;
        match (length % size as u64) as usize {
            0 => Ok(count),
            found => Err(Self::Length { item, index: first + count, found, size }),
        }
    }

    /// The position of the offending point or scalar, if there is one.
    pub fn index(&self) -> Option<u64> {
        match self {
            Self::Length { index, .. } | Self::Point { index, .. } | Self::Scalar { index } => {
                Some(*index)
            }
            Self::UnknownGroup(_) | Self::UnsupportedEncoding { .. } => None,
        }
    }
}
