//! Whether many points of a curve are all in its prime-order subgroup, for about six additions each.
//!
//! The test takes 64 random subsets of the points, and tests the sum of each exactly.
//!
//! **It errs with probability at most 2^-64.** Suppose that P is outside the subgroup, and fix which
//! other points a subset has. Its sums with and without P differ by P, so at most one of them is in
//! the subgroup: the subset passes with probability at most 1/2. The subsets are independent, and
//! are drawn from a secret generator after the points are fixed. Nothing here depends on the
//! cofactor, unlike one MSM with random scalars, which a point of order 2 passes half the time.
//!
//! **It never refuses good points**, since their sums are in the subgroup. So a failure can be
//! narrowed down by halves, and the point that is named has failed the exact test.
//!
//! The sums must be exact outside the subgroup, so the kernel must be in Weierstrass form, and
//! neither GLV nor negation modulo r is used.

use std::ops::Range;

use bucketworks_curves::{CHUNK_POINTS, Check, Group, PointCodec, PointFault};
use rand::RngExt;
use rayon::prelude::*;

use crate::{
    Cancel, Error, InputError,
    kernel::{Kernel, SOURCE_POINTS},
    pippenger::subset_sums,
};

/// The subsets of one test, each of which halves its error.
const SUBSETS: u32 = 64;

/// Up to this many points, testing each is no slower than testing the subsets.
const FEW_POINTS: usize = 80;

/// The most points in one test. A larger one would save no time, as its buckets would leave the
/// cache.
const MOST_POINTS: usize = 1 << 20;

/// Points that are on the curve.
pub(crate) struct Candidates<'a> {
    pub(crate) group: Group,
    pub(crate) kernel: &'a dyn Kernel,
    /// Their rows. Every source but the last has [`SOURCE_POINTS`] of them.
    pub(crate) sources: &'a [&'a [u64]],
    /// Whether each point is infinity.
    pub(crate) infinite: &'a [bool],
    /// The index that an error gives the first point.
    pub(crate) first: u64,
    pub(crate) cancel: &'a Cancel,
}

/// The bits of each pass's digits. A pass of b bits gives b subsets for `count + 2^b` additions.
fn passes(count: usize) -> impl Iterator<Item = u32> {
    let additions = |passes: &u32| *passes as usize * (count + (1 << SUBSETS.div_ceil(*passes)));
    let passes = (4..=16).min_by_key(additions).expect("the range is not empty");
    (0..passes).map(move |pass| (SUBSETS + pass) / passes)
}

impl Candidates<'_> {
    /// Names the first point that is outside the subgroup, using the current rayon pool.
    pub(crate) fn check(&self) -> Result<(), Error> {
        // One test has at least four passes, so it keeps as many threads busy.
        let (count, tests) = (self.infinite.len(), rayon::current_num_threads().div_ceil(4));
        let length = count.div_ceil(tests).clamp(CHUNK_POINTS, MOST_POINTS);
        let error = (0..count.div_ceil(length)).into_par_iter().find_map_first(|index| {
            self.check_together(index * length..count.min((index + 1) * length)).err()
        });
        error.map_or(Ok(()), Err)
    }

    fn check_together(&self, points: Range<usize>) -> Result<(), Error> {
        if points.len() <= FEW_POINTS {
            return self.check_each(points);
        }
        if self.subsets_pass(points.clone())? {
            return Ok(());
        }
        let mut suspects = points.clone();
        while suspects.len() > FEW_POINTS {
            let middle = suspects.start.midpoint(suspects.end);
            match self.subsets_pass(suspects.start..middle)? {
                true => suspects.start = middle,
                false => suspects.end = middle,
            }
        }
        self.check_each(suspects)?;
        // Some half passed by chance, but the points are known to have a bad one.
        self.check_each(points)
    }

    fn check_each(&self, points: Range<usize>) -> Result<(), Error> {
        let words = self.kernel.point_words();
        let finite = points.into_par_iter().filter(|&index| !self.infinite[index]);
        let error = finite.find_map_first(|index| {
            let row = &self.sources[index / SOURCE_POINTS][index % SOURCE_POINTS * words..];
            self.exact_test(row[..words].to_vec(), self.first + index as u64).err()
        });
        error.map_or(Ok(()), Err)
    }

    fn exact_test(&self, row: Vec<u64>, index: u64) -> Result<(), Error> {
        self.cancel.check()?;
        PointCodec::raw(self.group).decode(&self.kernel.export(row), index, Check::Subgroup)?;
        Ok(())
    }

    fn subsets_pass(&self, points: Range<usize>) -> Result<bool, Error> {
        // Operands count from the first source that is used, so they fit however long the input is.
        let skipped = points.start / SOURCE_POINTS;
        let sources = &self.sources[skipped..points.end.div_ceil(SOURCE_POINTS)];
        let pass = |bits: u32| {
            let (mut random, finite) =
                (rand::rng(), points.clone().filter(|&at| !self.infinite[at]));
            let rows = finite.map(|index| (index - skipped * SOURCE_POINTS) as u32);
            let digits = rows.map(|row| (row, random.random::<u32>() >> (32 - bits)));
            let sums = subset_sums(self.kernel, sources, digits, bits, self.cancel)?;
            sums.into_par_iter().try_for_each(|(_, row)| self.exact_test(row, 0))
        };
        match passes(points.len()).collect::<Vec<_>>().into_par_iter().try_for_each(pass) {
            Ok(()) => Ok(true),
            Err(Error::Input(InputError::Point { fault: PointFault::OffSubgroup, .. })) => {
                Ok(false)
            }
            // A sum that is off the curve is the machine's fault, and not that of any point.
            Err(Error::Input(_)) => self.check_each(points).map(|()| true),
            Err(other) => Err(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_passes_give_64_subsets_at_every_size() {
        for count in (6..=20).map(|log| 1 << log) {
            assert_eq!(passes(count).sum::<u32>(), 64, "{count}");
        }
        assert_eq!(passes(CHUNK_POINTS).collect::<Vec<_>>(), [10, 10, 11, 11, 11, 11]);
        assert_eq!(passes(MOST_POINTS).collect::<Vec<_>>(), [16; 4]);
    }
}
