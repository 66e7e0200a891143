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

/// Tests of more points than this save no additions, as their buckets leave the cache.
const MOST_POINTS: usize = 1 << 20;

/// `raw` points that are on the curve.
pub(crate) struct Candidates<'a> {
    pub(crate) group: Group,
    pub(crate) kernel: &'a dyn Kernel,
    pub(crate) raw: &'a [u8],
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
        if self.group.parameters().prime_order {
            return Ok(());
        }
        // One test has at least four passes, so it keeps as many threads busy.
        let (count, tests) = (self.count(), rayon::current_num_threads().div_ceil(4));
        let length = count.div_ceil(tests).clamp(CHUNK_POINTS, MOST_POINTS);
        let error = (0..count.div_ceil(length)).into_par_iter().find_map_first(|index| {
            self.part(index * length..count.min((index + 1) * length)).check_together().err()
        });
        error.map_or(Ok(()), Err)
    }

    fn count(&self) -> usize {
        self.raw.len() / self.group.point_bytes()
    }

    fn part(&self, Range { start, end }: Range<usize>) -> Self {
        let size = self.group.point_bytes();
        Self { raw: &self.raw[start * size..end * size], first: self.first + start as u64, ..*self }
    }

    fn check_together(&self) -> Result<(), Error> {
        if self.count() <= FEW_POINTS {
            return self.check_each();
        }
        if self.subsets_pass()? {
            return Ok(());
        }
        let mut suspects = 0..self.count();
        while suspects.len() > FEW_POINTS {
            let middle = suspects.start.midpoint(suspects.end);
            match self.part(suspects.start..middle).subsets_pass()? {
                true => suspects.start = middle,
                false => suspects.end = middle,
            }
        }
        self.part(suspects).check_each()?;
        // Some half passed by chance, but the points are known to have a bad one.
        self.check_each()
    }

    /// The exact test.
    fn check_each(&self) -> Result<(), Error> {
        let codec = PointCodec::raw(self.group);
        let points = self.raw.par_chunks(self.group.point_bytes()).enumerate();
        let error = points.find_map_first(|(index, point)| {
            let test = |()| Ok(codec.decode(point, self.first + index as u64, Check::Subgroup)?);
            self.cancel.check().and_then(test).err()
        });
        error.map_or(Ok(()), Err)
    }

    fn subsets_pass(&self) -> Result<bool, Error> {
        let size = self.group.point_bytes();
        let import = |raw| self.cancel.check().map(|()| self.kernel.import(raw));
        let rows: Vec<_> =
            self.raw.par_chunks(SOURCE_POINTS * size).map(import).collect::<Result<_, _>>()?;
        let sources: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        let points = (0..).zip(self.raw.chunks(size));
        let finite = points.filter(|(_, point)| point.iter().any(|&byte| byte != 0));
        let finite: Vec<u32> = finite.map(|(index, _)| index).collect();

        let pass = |bits: u32| {
            let mut random = rand::rng();
            let digits = finite.iter().map(|&index| (index, random.random::<u32>() >> (32 - bits)));
            let sums = subset_sums(self.kernel, &sources, digits, bits, self.cancel)?;
            let raw = self.kernel.export(sums.into_iter().flat_map(|(_, row)| row).collect());
            Candidates { raw: &raw, ..*self }.check_each()
        };
        match passes(self.count()).collect::<Vec<_>>().into_par_iter().try_for_each(pass) {
            Ok(()) => Ok(true),
            Err(Error::Input(InputError::Point { fault: PointFault::OffSubgroup, .. })) => {
                Ok(false)
            }
            // A sum that is off the curve is the machine's fault, and not that of any point.
            Err(Error::Input(_)) => self.check_each().map(|()| true),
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
