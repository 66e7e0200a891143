//! Cuts points into segments at places that their content chooses, and hashes each segment.
//!
//! A slice of a larger array is cut at the same points as that array, wherever it starts. So all
//! its segments but the first and the last are segments of the array too, and their hashes find
//! the slice in it without a copy of either. Backup programs find shifted data in the same way.

use std::ops::Range;

use rayon::prelude::*;

use crate::{cancel::CancelFlag, error::Result, terms::PointSlice};

/// One point in `2^8` is an anchor, at which a segment may start. Shorter segments would hash more
/// slowly and need a larger index. Longer ones would leave more terms at the ends of a slice.
const ANCHOR_BITS: u32 = 8;

/// An anchor this close to the one before it starts no segment, so that an array of equal points
/// does not become a segment for each.
const MIN_SEGMENT_POINTS: usize = 16;

/// A stretch without anchors is cut into segments of this length.
const MAX_SEGMENT_POINTS: usize = 2048;

/// Consecutive points, with the hash of all their bytes.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) points: Range<usize>,
    pub(crate) digest: blake3::Hash,
}

/// It looks at bytes that no encoding pads or gives to flags, and never chooses infinity.
fn is_anchor(point: &[u8]) -> bool {
    let word = point[point.len() - 16..].first_chunk().expect("a point has at least 32 bytes");
    let mixed = u64::from_le_bytes(*word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed.leading_ones() >= ANCHOR_BITS
}

/// The segments of `points`, in order. It runs on the current rayon pool.
pub(crate) fn cut(points: PointSlice<'_>, cancel: &CancelFlag) -> Result<Vec<Segment>> {
    const SCAN_POINTS: usize = 1 << 12;
    let pieces = points.bytes.par_chunks(SCAN_POINTS * points.size).enumerate();
    let anchors = pieces.flat_map_iter(|(piece, bytes)| {
        let indexed = (piece * SCAN_POINTS..).zip(bytes.chunks_exact(points.size));
        indexed.filter_map(|(index, point)| is_anchor(point).then_some(index))
    });
    let anchors: Vec<_> = anchors.collect();
    let earlier = [0].into_iter().chain(anchors.iter().copied());
    let spaced = anchors.iter().zip(earlier).filter(|&(&at, last)| at - last >= MIN_SEGMENT_POINTS);

    let (mut ranges, mut start) = (Vec::new(), 0);
    for end in spaced.map(|(&at, _)| at).chain([points.count()]) {
        let starts = (start..end).step_by(MAX_SEGMENT_POINTS);
        ranges.extend(starts.map(|start| start..end.min(start + MAX_SEGMENT_POINTS)));
        start = end;
    }
    let hash = |range: Range<usize>| {
        cancel.check()?;
        Ok(Segment { digest: blake3::hash(points.range(range.clone()).bytes), points: range })
    };
    ranges.into_par_iter().map(hash).collect()
}
