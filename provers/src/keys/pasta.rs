//! The compressed points of the `pasta_curves` crate, which are decompressed as they are read.
//!
//! A point is x, little-endian, with the top bit set if y is odd. Infinity is all zero.

use std::ops::Range;

use bucketworks_client::{Check, Group, PointEncoding, Points};
use bucketworks_curves::{PointCodec, negate};
use rayon::prelude::*;

use crate::{Error, region::Region};

pub(super) const POINT_BYTES: usize = 32;

/// The next `count` points, as `raw` ones.
pub(super) fn take_points(
    file: &mut Region,
    what: &str,
    count: u64,
    group: Group,
) -> Result<Points, Error> {
    let codec = PointCodec::new(group, PointEncoding::ArkworksCompressed)?;
    let all = file.take(what, count, POINT_BYTES)?;
    let read = move |range: Range<u64>| {
        let compressed = all.items(range, POINT_BYTES).read()?;
        let mut raw = vec![0; 2 * compressed.len()];
        let points = compressed.par_chunks(POINT_BYTES).zip(raw.par_chunks_mut(2 * POINT_BYTES));
        points.with_min_len(16).for_each(|(point, raw)| decompress(&codec, point, raw));
        Ok(raw.into())
    };
    Ok(Points::from_fn(group, PointEncoding::Raw, count, read)?)
}

/// An x that no point has is given y = 1. That is no point either, so the validation of the `raw`
/// points refuses it, with its index and the right cause.
fn decompress(codec: &PointCodec, point: &[u8], raw: &mut [u8]) {
    if point.iter().all(|&byte| byte == 0) {
        return;
    }
    // arkworks keeps its flags in one more byte.
    let mut x = [0; POINT_BYTES + 1];
    x[..POINT_BYTES].copy_from_slice(point);
    x[POINT_BYTES - 1] &= 0x7f;
    match codec.decode(&x, 0, Check::Curve) {
        Ok(root) => {
            raw.copy_from_slice(&root);
            if raw[POINT_BYTES] & 1 != point[POINT_BYTES - 1] >> 7 {
                negate(codec.group(), raw);
            }
        }
        Err(_) => {
            raw[..POINT_BYTES].copy_from_slice(&x[..POINT_BYTES]);
            raw[POINT_BYTES] = 1;
        }
    }
}
