//! The compressed points of the `pasta_curves` crate, which are decompressed as they are read.
//!
//! A point is x, little-endian, with the top bit set if y is odd. Infinity is all zero.

use std::ops::Range;

use bucketworks_client::{Check, Group, PointEncoding, Points};
use bucketworks_curves::{PointCodec, negate};
use bucketworks_decoder::Decoder;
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
        Ok(decompress(&codec, &all.items(range, POINT_BYTES).read()?).into())
    };
    Ok(Points::from_fn(group, PointEncoding::Raw, count, read)?)
}

/// arkworks tells the two roots apart by their size and not by their parity. So either root is taken,
/// and then negated if it is the wrong one.
fn decompress(codec: &PointCodec, compressed: &[u8]) -> Vec<u8> {
    let (points, _) = compressed.as_chunks::<POINT_BYTES>();
    let unsigned: Vec<_> = points.iter().map(|point| without_sign(codec, point)).collect();
    let one_by_one =
        |_| unsigned.par_iter().flat_map_iter(|x| root_or_bad_point(codec, x)).collect();
    let decoded = Decoder::fastest(codec.group()).decode(codec, unsigned.as_flattened(), 0);
    let mut raw = decoded.unwrap_or_else(one_by_one);
    for (point, raw) in points.iter().zip(raw.chunks_mut(2 * POINT_BYTES)) {
        if raw[POINT_BYTES] & 1 != point[POINT_BYTES - 1] >> 7 {
            negate(codec.group(), raw);
        }
    }
    raw
}

/// In arkworks' encoding, which keeps its flags in one more byte.
fn without_sign(codec: &PointCodec, point: &[u8; POINT_BYTES]) -> [u8; POINT_BYTES + 1] {
    let mut x = [0; POINT_BYTES + 1];
    if *point == [0; POINT_BYTES] {
        x.copy_from_slice(&codec.encode(&[0; 2 * POINT_BYTES]));
    } else {
        x[..POINT_BYTES].copy_from_slice(point);
        x[POINT_BYTES - 1] &= 0x7f;
    }
    x
}

/// An x that no point has is given y = 1. That is no point either, so the validation of the `raw`
/// points refuses it, with its index and the right cause.
fn root_or_bad_point(codec: &PointCodec, x: &[u8]) -> Vec<u8> {
    let bad_point = |_| [&x[..POINT_BYTES], &[1], &[0; POINT_BYTES - 1]].concat();
    codec.decode(x, 0, Check::Curve).unwrap_or_else(bad_point)
}
