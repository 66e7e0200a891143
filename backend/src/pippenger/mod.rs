//! Pippenger's bucket method. This is all integer work: points are only ever named, and a
//! [`Kernel`] adds them in batches.
//!
//! 1. [`terms`] recodes the scalars, block by block.
//! 2. [`windows`] cuts their bits into windows.
//! 3. Threads share those in [`sweeps`]. Each pushes digits into its own [`buckets`].
//! 4. [`reduce`] turns buckets into one point per bit, which the caller combines by doubling.
//!
//! Beyond the inputs, a pass needs a copy of its scalars and, per thread, one point per bucket.

use bucketworks_curves::{Endomorphism, Group, Partial, ScalarCodec, ScalarEncoding, negate};
use rayon::prelude::*;

use crate::{
    Cancel, Error, Layout, Multipliers, Outcome, Tuning,
    kernel::{Kernel, Operand, SOURCE_POINTS},
};

mod buckets;
mod glv;
mod luo;
mod reduce;
mod subsets;
mod sweeps;
mod terms;
mod windows;

use buckets::Buckets;
pub(crate) use glv::Glv;
pub(crate) use subsets::subset_sums;
use sweeps::Board;
use terms::{Block, Recoding};
use windows::Cutter;
pub(crate) use windows::MAX_WINDOW_BITS;

/// Blocks per pass, or `2^22` points. Longer passes would save under 4% of the additions, and
/// their buckets would fall out of the cache.
const PASS_BLOCKS: usize = 1 << 10;
pub(crate) const PASS_POINTS: usize = PASS_BLOCKS * SOURCE_POINTS;

/// Up to [`SOURCE_POINTS`] bases and their scalars.
pub(crate) struct Slice<'a> {
    /// The rows of the bases, and then of each column of their table.
    pub(crate) columns: Vec<&'a [u64]>,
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
    pub(crate) layout: Layout,
    pub(crate) scalar_words: usize,
    /// Only `le` scalars may have fewer words than the order.
    pub(crate) scalar_encoding: ScalarEncoding,
    pub(crate) threads: usize,
    pub(crate) tuning: &'a Tuning,
    pub(crate) cancel: &'a Cancel,
}

/// Additions per inversion. An inversion uses no lanes, so it weighs more beside eight of them.
/// Larger batches leave the cache, and on AVX2 lose as much on Zen 3 as they gain on Ice Lake.
fn batch_size(row_bytes: usize, lanes: usize) -> usize {
    match (row_bytes, lanes) {
        (..=160, 8) => 1024,
        (..=96, _) => 384,
        _ => 256,
    }
}

/// GLV halves the buckets to reduce, for a fixed cost per scalar. On BN254 it measures 9%
/// faster at `2^12`, 3% at `2^18`, and 14% slower at `2^20`.
fn glv_pays(count: u64) -> bool {
    count <= 1 << 18
}

/// The expected time of an MSM on uniform scalars, in additions.
pub fn uniform_cost(
    group: Group,
    count: u64,
    row_bytes: usize,
    threads: usize,
    layout: Layout,
) -> f32 {
    let passes = count.div_ceil(PASS_POINTS as u64).max(1);
    let count = (count / passes).max(1);
    let glv = layout == Layout::NONE && glv_pays(count) && Endomorphism::of(group).is_some();
    let (bits, terms) = match glv {
        true => (group.scalar_bits() as usize / 2, 2 * count),
        false => (group.scalar_bits() as usize - 1, count),
    };
    let mut lengths = vec![0; bits + 1];
    lengths[bits] = terms;
    let cut = Cutter { layout, row_bytes, threads, tuning: &Tuning::default() }.cut(&lengths);
    // Splitting a scalar and mapping its base take about as long as an addition.
    let splitting = if glv { count as f32 } else { 0.0 };
    passes as f32 * (cut.expect("there are terms").cost + splitting)
}

impl Pippenger<'_> {
    /// Runs on the current rayon pool.
    pub(crate) fn run(&self, slices: &[Slice<'_>]) -> Result<Outcome, Error> {
        let most = PASS_BLOCKS.min(Operand::INDEX as usize / SOURCE_POINTS / self.sources());
        let length = slices.len().div_ceil(slices.len().div_ceil(most).max(1)).max(1);
        slices
            .chunks(length)
            .try_fold(Outcome::default(), |sums, pass| Ok(sums.merge(self.pass(pass)?)))
    }

    /// The sources of each block: its bases, then their table or their GLV images.
    fn sources(&self) -> usize {
        1 + self.layout.columns().count().max(1)
    }

    fn pass(&self, slices: &[Slice<'_>]) -> Result<Outcome, Error> {
        let (mut blocks, images): (Vec<_>, Vec<_>) = self.recode(slices)?.into_iter().unzip();
        let mut lengths = vec![0; blocks[0].lengths.len()];
        let mut sources = Vec::with_capacity(self.sources() * slices.len());
        for ((slice, block), images) in slices.iter().zip(&blocks).zip(&images) {
            lengths
                .iter_mut()
                .zip(&block.lengths)
                .for_each(|(sum, &count)| *sum += u64::from(count));
            sources.extend(&slice.columns);
            sources.extend((self.layout == Layout::NONE).then_some(&images[..]));
        }
        let Self { layout, threads, tuning, .. } = *self;
        let cutter = Cutter { layout, row_bytes: 8 * self.kernel.point_words(), threads, tuning };
        let Some(cut) = cutter.cut(&lengths) else { return Ok(Outcome::default()) };
        if cut.multipliers != Multipliers::One {
            let mut places: Vec<_> =
                cut.windows.iter().flat_map(|window| window.places.clone()).collect();
            places.sort_by_key(|place| place.low);
            let decompose = |block: &mut Block| {
                self.cancel.check().map(|()| block.decompose(&places, cut.multipliers))
            };
            blocks.par_iter_mut().try_for_each(decompose)?;
        }
        let (board, signed) = (Board::new(&cut.windows, blocks.len(), threads), cutter.signed());
        let longest =
            blocks.iter().map(|block| block.lengths.iter().sum::<u32>()).max().unwrap_or(0);

        let work = |_| {
            let batch = self
                .tuning
                .batch
                .unwrap_or(batch_size(cutter.row_bytes, self.kernel.adder().lanes()));
            let mut buckets = Buckets::new(self.kernel, &sources, batch, self.cancel);
            let (mut shifts, mut rows) = (Vec::new(), Vec::new());
            let mut entries = vec![(0, Operand(0)); longest as usize];
            while let Some((sweep, indices)) = board.join() {
                buckets.reset(sweep.buckets());
                for block in indices.map(|index| &blocks[index]) {
                    self.cancel.check()?;
                    for window in &sweep.windows {
                        let target = (window.first_bucket as u32, sweep.part);
                        for place in &window.places {
                            buckets.extend(block.entries(place, signed, target, &mut entries))?;
                        }
                    }
                }
                buckets.settle()?;
                for (shift, point) in
                    reduce::reduce(&mut buckets, sweep, self.tuning.gap_reduction)?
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
        let pays = self.layout == Layout::NONE && self.tuning.glv.unwrap_or(glv_pays(count as u64));
        let map = self.kernel.endomorphism().filter(|_| pays && self.in_subgroup);
        let recoding = Recoding {
            words: self.scalar_words,
            order: &self.group.parameters().order_words,
            negate: self.in_subgroup,
            glv: map.and(self.glv),
        };
        let sources = self.sources();
        let blocks = slices.par_iter().enumerate().map(|(index, slice)| {
            self.cancel.check()?;
            debug_assert!(slice.columns[0].len() <= SOURCE_POINTS * self.kernel.point_words());
            let source = index * sources;
            let scalars = match self.scalar_encoding {
                // Recoding checks the range.
                ScalarEncoding::Le => slice.scalars.into(),
                encoding => ScalarCodec { group: self.group, encoding, reduce: false }
                    .decode(slice.scalars, slice.first)?,
            };
            let block = Block::new(&recoding, &scalars, slice.infinite, source, slice.first)?;
            let mut images = Vec::new();
            if let Some(map) = map.filter(|_| block.uses_images) {
                images.extend_from_slice(slice.columns[0]);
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
                negate(self.group, &mut point);
            }
            Partial { shift, point }
        });
        partials.collect()
    }
}
