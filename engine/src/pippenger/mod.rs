//! Pippenger's bucket method. This is all integer work: points are only ever named, and a
//! [`Kernel`] adds them in batches.
//!
//! 1. [`terms`] recodes the scalars, block by block.
//! 2. [`windows`] cuts their bits into windows, and groups those into sweeps.
//! 3. Threads [`share`] the sweeps. Each pushes digits into its own [`buckets`].
//! 4. [`reduce`] turns buckets into one point per bit, which the caller combines by doubling.
//!
//! Beyond the inputs, a pass needs a copy of its scalars and, per thread, one point per bucket.

use bucketworks_curves::{Group, Partial};
use rayon::prelude::*;

use crate::{
    Cancel, Error, Outcome, Tuning,
    kernel::{Kernel, Operand, SOURCE_POINTS},
};

mod buckets;
mod glv;
mod reduce;
mod share;
mod terms;
mod windows;

use buckets::Buckets;
pub(crate) use glv::Glv;
use share::Board;
use terms::{Block, Recoding};
pub(crate) use windows::MAX_WINDOW_BITS;
use windows::tune;

/// Blocks per pass, or `2^22` points. Longer passes would save under 4% of the additions, and
/// their buckets would fall out of the cache.
const PASS_BLOCKS: usize = 1 << 10;

/// Up to [`SOURCE_POINTS`] bases and their scalars.
pub(crate) struct Slice<'a> {
    pub(crate) rows: &'a [u64],
    /// Which bases are infinity; empty if none is.
    pub(crate) infinite: &'a [bool],
    pub(crate) scalars: &'a [u8],
    /// The position of the first scalar in the whole MSM.
    pub(crate) first: u64,
}

/// One MSM's settings.
pub(crate) struct Pippenger<'a> {
    pub(crate) group: Group,
    pub(crate) kernel: &'a dyn Kernel,
    pub(crate) glv: Option<&'a Glv>,
    /// Whether the bases are known to have order r.
    pub(crate) in_subgroup: bool,
    pub(crate) scalar_words: usize,
    pub(crate) threads: usize,
    pub(crate) tuning: &'a Tuning,
    pub(crate) cancel: &'a Cancel,
}

impl Pippenger<'_> {
    /// Runs on the current rayon pool.
    pub(crate) fn run(&self, slices: &[Slice<'_>]) -> Result<Outcome, Error> {
        let length = slices.len().div_ceil(slices.len().div_ceil(PASS_BLOCKS).max(1)).max(1);
        slices
            .chunks(length)
            .try_fold(Outcome::default(), |sums, pass| Ok(sums.merge(self.pass(pass)?)))
    }

    fn pass(&self, slices: &[Slice<'_>]) -> Result<Outcome, Error> {
        let recoded = self.recode(slices)?;
        let mut lengths = vec![0; recoded[0].0.lengths.len()];
        let mut sources = Vec::with_capacity(2 * slices.len());
        for (slice, (block, images)) in slices.iter().zip(&recoded) {
            lengths
                .iter_mut()
                .zip(&block.lengths)
                .for_each(|(sum, &count)| *sum += u64::from(count));
            sources.extend([slice.rows, images]);
        }
        let sweeps = windows::plan(&lengths, self.threads, self.tuning);
        let board = Board::new(&sweeps, slices.len());

        let work = |_| {
            let batch = self.tuning.batch.unwrap_or(tune("BATCH", 1024.0) as usize);
            let mut buckets = Buckets::new(self.kernel, &sources, batch, self.cancel);
            let (mut shifts, mut rows) = (Vec::new(), Vec::new());
            while let Some((sweep, blocks)) = board.join() {
                buckets.reset(sweep.buckets());
                for index in blocks {
                    self.cancel.check()?;
                    for window in &sweep.windows {
                        recoded[index]
                            .0
                            .digits(window, |bucket, base| buckets.push(bucket, base))?;
                    }
                }
                buckets.settle()?;
                for (shift, point) in
                    reduce::reduce(&mut buckets, &sweep.windows, self.tuning.gap_reduction)?
                {
                    shifts.push((shift, point.is(Operand::NEGATED)));
                    rows.extend_from_slice(buckets.row(point));
                }
            }
            Ok(Outcome { partials: self.partials(&shifts, rows), additions: buckets.additions })
        };
        (0..self.threads)
            .into_par_iter()
            .with_max_len(1)
            .map(work)
            .try_reduce(Outcome::default, |a, b| Ok(a.merge(b)))
    }

    /// Each slice's terms, and the GLV images of its bases if a term needs them.
    fn recode(&self, slices: &[Slice<'_>]) -> Result<Vec<(Block, Vec<u64>)>, Error> {
        let count: usize =
            slices.iter().map(|slice| slice.scalars.len() / 8 / self.scalar_words).sum();
        let pays = self.tuning.glv.unwrap_or(count <= tune("GLV", 65536.0) as usize);
        let map = self.kernel.endomorphism().filter(|_| pays && self.in_subgroup);
        let recoding = Recoding {
            words: self.scalar_words,
            order: &self.group.parameters().order_words,
            negate: self.in_subgroup,
            glv: map.and(self.glv),
        };
        let blocks = slices.par_iter().enumerate().map(|(index, slice)| {
            self.cancel.check()?;
            debug_assert!(slice.rows.len() <= SOURCE_POINTS * self.kernel.point_words());
            let block =
                Block::new(&recoding, slice.scalars, slice.infinite, 2 * index, slice.first)?;
            let mut images = Vec::new();
            if let Some(map) = map.filter(|_| block.uses_images) {
                images.extend_from_slice(slice.rows);
                map.apply(&mut images);
            }
            Ok((block, images))
        });
        // Collected in two steps, so that the error is the earliest.
        blocks.collect::<Vec<_>>().into_iter().collect()
    }

    fn partials(&self, shifts: &[(u32, bool)], rows: Vec<u64>) -> Vec<Partial> {
        let raw = self.kernel.export(rows);
        let points = raw.chunks_exact(self.group.point_bytes()).zip(shifts);
        let partials = points.map(|(point, &(shift, negated))| {
            let mut point = point.to_vec();
            if negated {
                self.group.negate(&mut point);
            }
            Partial { shift, point }
        });
        partials.collect()
    }
}
