//! The sums of b subsets of some points, for one addition a point.
//!
//! Each point goes into the bucket that its b-bit digit names. Folding the buckets then leaves,
//! for each bit, the sum of the points whose digits have it. That takes `n + 2^b` additions in all,
//! and is exact for any points of the curve.

use super::{batch_size, buckets::Buckets, reduce::fold};
use crate::{
    Cancel, Error,
    kernel::{Kernel, Operand, SOURCE_POINTS},
};

/// The rows of the sums that are finite, lowest bit first, each with its bit.
///
/// Every source but the last has [`SOURCE_POINTS`] rows. `digits` has the index and the digit of
/// each point that is to be used, which must be finite.
pub(crate) fn subset_sums(
    kernel: &dyn Kernel,
    sources: &[&[u64]],
    digits: impl Iterator<Item = (u32, u32)>,
    bits: u32,
    cancel: &Cancel,
) -> Result<Vec<(u32, Vec<u64>)>, Error> {
    let batch = batch_size(8 * kernel.point_words(), kernel.adder().lanes());
    let mut buckets = Buckets::new(kernel, sources, batch, cancel);
    buckets.reset(1 << bits);
    let mut entries = digits.map(|(index, digit)| (digit, Operand(index))).peekable();
    while entries.peek().is_some() {
        buckets.extend(&entries.by_ref().take(SOURCE_POINTS).collect::<Vec<_>>())?;
    }
    buckets.settle()?;
    fold(&mut buckets, &[(0, bits)])?;
    // No point was negated on the way in, so no sum is.
    let sum = |bit: u32| buckets.take(1_usize << bit).map(|sum| (bit, buckets.row(sum).to_vec()));
    Ok((0..bits).filter_map(sum).collect())
}
