//! Pippenger's bucket method. This module does no field arithmetic: it handles points by index, and
//! a [`Kernel`] adds them in batches.
//!
//! 1. [`terms`] recodes the scalars, block by block, and [`repeats`] merges those that are equal.
//! 2. [`windows`] cuts their bits into windows.
//! 3. Threads share the wide ones in [`parts`], and the others in [`sweeps`]. Each thread pushes
//!    digits into its own [`buckets`].
//! 4. [`reduce`] turns buckets into one point per bit, which the caller combines by doubling.
//!
//! Beyond the inputs, a pass needs a copy of its scalars, the entries of a few windows and, per
//! thread, one point per bucket.
//!
//! A *pass* is one run of these steps, on all of an MSM or on part of a very large one. A *block*
//! has the recoded terms of one [`Slice`] of bases. An *entry* is a bucket's number and a point to
//! add to it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bucketworks_curves::{Endomorphism, Group, ScalarCodec, ScalarEncoding};
use rayon::prelude::*;

use crate::{
    Cancel, Error, Layout, Multipliers, Outcome, Tuning,
    kernel::{Kernel, Operand, SOURCE_POINTS},
};

mod buckets;
mod glv;
mod luo;
mod parts;
mod reduce;
mod repeats;
mod subsets;
mod sums;
mod sweeps;
mod terms;
mod windows;

use buckets::Buckets;
pub(crate) use glv::Glv;
use parts::Parts;
use repeats::Sample;
pub(crate) use subsets::subset_sums;
use sums::Sums;
use sweeps::Board;
use terms::{Block, Recoding};
pub(crate) use windows::MAX_WINDOW_BITS;
use windows::{Cutter, Window};

/// An MSM of more terms than this runs in two passes. That costs 2 or 3% more additions, and halves
/// its scratch memory.
const ONE_PASS_TERMS: u64 = 1 << 23;

fn passes(count: u64) -> u64 {
    if count > ONE_PASS_TERMS { 2 } else { 1 }
}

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

type Recoded = (Vec<Block>, Vec<Vec<u64>>, Vec<Sample>);

/// The terms of one pass, as the windows read them.
#[derive(Clone, Copy)]
struct Terms<'a> {
    blocks: &'a [Block],
    sources: &'a [&'a [u64]],
    /// Whether digits are signed.
    signed: bool,
}

/// Takes the next index from a counter that threads share, or `None` once all `count` are taken.
fn claim(next: &AtomicUsize, count: usize) -> Option<usize> {
    Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count)
}

/// Additions per inversion. An inversion is not vectorised, so with eight lanes it needs a larger
/// batch to pay for it. Still larger batches leave the cache, and on AVX2 lose as much on Zen 3 as
/// they gain on Ice Lake.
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
    let passes = passes(count);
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
        // An operand's index must reach every source of a pass, including those that merging
        // repeats adds.
        let most = Operand::INDEX as usize / SOURCE_POINTS / (self.sources() + 1);
        let passes = slices.len().div_ceil(most).max(passes(self.count(slices)) as usize);
        let length = slices.len().div_ceil(passes).max(1);
        slices
            .chunks(length)
            .try_fold(Outcome::default(), |sums, pass| Ok(sums.merge(self.pass(pass)?)))
    }

    /// The number of sources for each block: one for its bases, and one for each column of their
    /// table or else for their GLV images.
    fn sources(&self) -> usize {
        1 + self.layout.columns().count().max(1)
    }

    fn count(&self, slices: &[Slice<'_>]) -> u64 {
        slices.iter().map(|slice| (slice.scalars.len() / 8 / self.scalar_words) as u64).sum()
    }

    /// One thread's buckets.
    fn buckets<'a>(&'a self, sources: &'a [&'a [u64]]) -> Buckets<'a> {
        let usual = || batch_size(8 * self.kernel.point_words(), self.kernel.adder().lanes());
        Buckets::new(self.kernel, sources, self.tuning.batch.unwrap_or_else(usual), self.cancel)
    }

    fn pass(&self, slices: &[Slice<'_>]) -> Result<Outcome, Error> {
        let (mut blocks, images, samples) = self.recode(slices)?;
        let mut sources = Vec::with_capacity(self.sources() * slices.len());
        for (slice, images) in slices.iter().zip(&images) {
            sources.extend(&slice.columns);
            sources.extend((self.layout == Layout::NONE).then_some(&images[..]));
        }
        let merges = self.merges(slices).unwrap_or_else(|| repeats::are_common(&samples));
        let merged = match merges {
            true => repeats::merge(self, &mut blocks, &sources)?,
            false => Vec::new(),
        };
        sources.extend(merged.iter().map(|bases| &bases.rows[..]));
        let additions = merged.iter().map(|bases| bases.additions).sum();
        let outcome = Outcome { additions, ..Outcome::default() };

        let mut lengths = vec![0; blocks[0].lengths.len()];
        for block in &blocks {
            let pairs = lengths.iter_mut().zip(&block.lengths);
            pairs.for_each(|(sum, &count)| *sum += u64::from(count));
        }
        let Self { layout, threads, tuning, .. } = *self;
        let cutter = Cutter { layout, row_bytes: 8 * self.kernel.point_words(), threads, tuning };
        let Some(cut) = cutter.cut(&lengths) else { return Ok(outcome) };
        if cut.multipliers != Multipliers::One {
            let mut places: Vec<_> =
                cut.windows.iter().flat_map(|window| window.places.clone()).collect();
            places.sort_by_key(|place| place.low);
            let decompose = |block: &mut Block| {
                self.cancel.check().map(|()| block.decompose(&places, cut.multipliers))
            };
            blocks.par_iter_mut().try_for_each(decompose)?;
        }
        let terms = Terms { blocks: &blocks, sources: &sources, signed: cutter.signed() };
        let (parted, whole): (Vec<_>, Vec<_>) =
            cut.windows.into_iter().partition(|window| window.part_bits > 0);
        let (parted, whole) = (self.in_parts(&parted, terms)?, self.in_sweeps(&whole, terms)?);
        // One thread would take tens of milliseconds to give a large pass's memory back.
        blocks.into_par_iter().with_min_len(64).for_each(drop);
        Ok(outcome.merge(parted).merge(whole))
    }

    /// Whether to merge repeated scalars, or `None` if a sample must decide. With a table they are
    /// never merged, since the sum of their bases would have no table.
    fn merges(&self, slices: &[Slice<'_>]) -> Option<bool> {
        let few = self.count(slices) < repeats::FEWEST_TERMS;
        match self.layout == Layout::NONE {
            true => self.tuning.merge_repeats.or(few.then_some(false)),
            false => Some(false),
        }
    }

    /// Runs `work` once for each thread, and collects the results.
    fn on_each_thread<T: Send>(
        &self,
        work: impl Fn() -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        (0..self.threads).into_par_iter().with_max_len(1).map(|_| work()).collect()
    }

    fn in_parts(&self, windows: &[Window], terms: Terms<'_>) -> Result<Outcome, Error> {
        if windows.is_empty() {
            return Ok(Outcome::default());
        }
        let parts = Parts::new(windows, terms, self.threads);
        let all = self.on_each_thread(|| {
            let mut sums = Sums::default();
            let units = parts.work(&mut self.buckets(terms.sources), &mut sums)?;
            Ok((sums, units))
        })?;
        let (sums, units): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let merged = Sums::merged(&sums, self)?;
        let mut units = units.concat();
        units.sort_unstable();
        let stages = vec![
            units.into_iter().map(|(_, additions)| additions).collect(),
            vec![merged.additions],
        ];
        Ok(Outcome::of_stages(merged.into_partials(self.group, self.kernel), stages))
    }

    fn in_sweeps(&self, windows: &[Window], terms: Terms<'_>) -> Result<Outcome, Error> {
        if windows.is_empty() {
            return Ok(Outcome::default());
        }
        let Terms { blocks, sources, signed } = terms;
        let board = Board::new(windows, blocks.len(), self.threads);
        let longest = blocks.iter().map(Block::terms).max().unwrap_or(0);
        let all = self.on_each_thread(|| {
            let (mut buckets, mut sums) = (self.buckets(sources), Sums::default());
            let mut entries = vec![(0, Operand(0)); longest];
            while let Some((sweep, indices)) = board.join() {
                buckets.reset(sweep.buckets());
                for block in indices.map(|index| &blocks[index]) {
                    self.cancel.check()?;
                    for window in &sweep.windows {
                        let first = window.first_bucket as u32;
                        for place in &window.places {
                            buckets.extend(block.entries(place, signed, first, &mut entries))?;
                        }
                    }
                }
                buckets.settle()?;
                let points = reduce::reduce(&mut buckets, sweep, self.tuning.gap_reduction)?;
                sums.extend(&buckets, points);
            }
            Ok((sums.into_partials(self.group, self.kernel), buckets.additions))
        })?;
        let (partials, additions): (Vec<Vec<_>>, _) = all.into_iter().unzip();
        Ok(Outcome::of_stages(partials.into_iter().flatten().collect(), vec![additions]))
    }

    /// Each slice's terms, the GLV images of its bases if a term needs them, and a sample of its terms.
    fn recode(&self, slices: &[Slice<'_>]) -> Result<Recoded, Error> {
        let pays =
            self.layout == Layout::NONE && self.tuning.glv.unwrap_or(glv_pays(self.count(slices)));
        let map = self.kernel.endomorphism().filter(|_| pays && self.in_subgroup);
        let recoding = Recoding {
            words: self.scalar_words,
            order: &self.group.parameters().order_words,
            negate: self.in_subgroup,
            glv: map.and(self.glv),
        };
        let (sources, sampled) = (self.sources(), self.merges(slices).is_none());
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
            let sample = if sampled { Sample::of(&block) } else { Sample::default() };
            Ok((block, images, sample))
        });
        // Collected in two steps, since rayon would return any error and not the earliest.
        blocks.collect::<Vec<_>>().into_iter().collect()
    }
}
