//! Bucket reduction: from `sum_i (i + 1) B_i` to one point per bit of i.
//!
//! Running sums are serial, so they do not batch. *Folding* does: adding the upper half of the
//! buckets to the lower half removes the top bit of every index, and the plain sum of that upper
//! half is the point for that bit. Those sums fold too, in the same rounds. That is two additions
//! per bucket, like running sums, in as many rounds as the index has bits.
//!
//! An empty bucket costs nothing, but folding m of n buckets still takes about
//! `m (2 + 0.4 log2(n / m))` additions, as the halves fill up. Luo's gap method takes 2m, and runs
//! first when that saves more than its extra inversions cost.

use super::{
    buckets::{BucketEntry, Buckets},
    sweeps::Sweep,
    windows::Window,
};
use crate::{Error, kernel::Operand};

/// The cost of the gap method's rounds and segment ends, in additions, is about this times the
/// square root of the buckets in use.
const GAP_OVERHEAD: f64 = 24.0;

/// Reduces the settled buckets of a sweep to points, each with its shift.
pub(super) fn reduce(
    buckets: &mut Buckets<'_>,
    sweep: &Sweep,
    gaps: Option<bool>,
) -> Result<Vec<BucketEntry>, Error> {
    let (windows, total) = (&sweep.windows, sweep.buckets());
    let used = (0..total).filter(|&bucket| !buckets.is_empty(bucket)).count() as f64;
    let saving = 0.4 * used * (total as f64 / used).log2();
    if gaps.unwrap_or(saving > GAP_OVERHEAD * used.sqrt()) {
        close_gaps(buckets, windows, used.sqrt() as usize / 3 + 2)?;
    }
    let places = windows.iter().map(|window| (window.first_bucket, window.index_bits));
    fold(buckets, &places.collect::<Vec<_>>())?;

    let mut sums = Vec::new();
    for window in windows {
        sums.extend(take_bits(buckets, window, window.index_bits));
        // Bucket i has weight i + 1, so the sum of all buckets, now in bucket 0, counts once more.
        sums.extend(buckets.take(window.first_bucket).map(|all| (window.low, all)));
    }
    Ok(sums)
}

/// Like [`reduce`], for the buckets of one part of a window. The part's number gives the high bits
/// of their indices, so their plain sum also counts for each of those bits. The gap method would
/// change that sum, so it is not used.
pub(super) fn reduce_part(
    buckets: &mut Buckets<'_>,
    window: &Window,
    part: u32,
) -> Result<Vec<BucketEntry>, Error> {
    let low_bits = window.index_bits - window.part_bits;
    fold(buckets, &[(0, low_bits)])?;
    let mut sums = take_bits(buckets, window, low_bits);
    if let Some(all) = buckets.take(0) {
        let weight = (part << low_bits) + 1;
        let bits = (0..=window.index_bits).filter(|bit| weight >> bit & 1 == 1);
        sums.extend(bits.map(|bit| (window.low + bit, all)));
    }
    Ok(sums)
}

/// The points of the lowest `bits` bits of a window that has been folded.
fn take_bits(buckets: &mut Buckets<'_>, window: &Window, bits: u32) -> Vec<BucketEntry> {
    let take =
        |bit| Some((window.low + bit, buckets.take(window.first_bucket + (1_usize << bit))?));
    (0..bits).filter_map(take).collect()
}

/// Leaves the point for bit k in bucket `2^k`, and the sum of all in bucket 0, in each window. A
/// window is given as its first bucket and the bits of its indices.
pub(super) fn fold(buckets: &mut Buckets<'_>, windows: &[(usize, u32)]) -> Result<(), Error> {
    let rounds = windows.iter().map(|&(_, bits)| bits).max().unwrap_or(0);
    for bit in (0..rounds).rev() {
        let half = 1 << bit;
        for &(first, bits) in windows.iter().filter(|&&(_, bits)| bits > bit) {
            for bucket in first..first + half {
                buckets.copy(bucket + half, bucket)?;
            }
            for start in (bit + 1..bits).map(|higher| first + (1 << higher)) {
                for bucket in start..start + half {
                    if let Some(point) = buckets.take(bucket + half) {
                        buckets.push(bucket, point)?;
                    }
                }
            }
        }
        buckets.settle()?;
    }
    Ok(())
}

/// Luo's gap method, on segments of `length` used buckets that advance together.
///
/// Each step moves a point from weight w to the next lower weight v in use and to the gap `w - v`,
/// which leaves the weighted sum as it was. At the end only the small gap weights and the lowest
/// bucket of each segment are in use.
fn close_gaps(buckets: &mut Buckets<'_>, windows: &[Window], length: usize) -> Result<(), Error> {
    let used: Vec<Vec<usize>> = windows
        .iter()
        .map(|window| window.buckets().rev().filter(|&bucket| !buckets.is_empty(bucket)).collect())
        .collect();
    for step in 0..length - 1 {
        for (window, used) in windows.iter().zip(&used) {
            for segment in used.chunks(length).filter(|segment| segment.len() > step + 1) {
                let (from, next) = (segment[step], segment[step + 1]);
                if let Some(point) = buckets.take(from) {
                    let shared = Operand(point.0 & !Operand::OWNED);
                    buckets.push(next, shared)?;
                    buckets.push(window.first_bucket + (from - next) - 1, shared)?;
                }
            }
        }
        buckets.run_batch()?;
    }
    buckets.settle()
}
