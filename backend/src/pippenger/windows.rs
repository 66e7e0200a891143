//! Choosing the windows, from how many terms reach each bit.
//!
//! A window costs one addition per term that reaches it and, net of the first point in each bucket
//! being free, about one per bucket. The cheapest way to cut the bits into windows is a shortest
//! path. Windows thus differ in width: none is left nearly empty at the top, and they narrow where
//! only a few long scalars remain.
//!
//! A table has copies of the bases, shifted by multiples of its *stride*. It cuts every magnitude
//! into *pieces* of that many bits, one for each copy. The windows then span one piece, and each
//! takes a digit from every piece.

use std::ops::Range;

use crate::{Layout, Multipliers, Tuning};

/// Wider windows would win only in a pass of over `2^26` points, and by under 5%.
pub(crate) const MAX_WINDOW_BITS: u32 = 22;

// The costs below are in additions. They were fitted on Zen 3, Zen 4 and Ice Lake, to forced windows and
// strides on BN254 from `2^12` to `2^23` points.

/// The cost of reducing a bucket: two additions in short batches, less one for its first point,
/// which is free.
const BUCKET: f32 = 1.25;
/// The extra cost of a term for each doubling of one thread's buckets beyond `CACHE_BYTES`.
const MISS: f32 = 0.1;
const CACHE_BYTES: f32 = 3e6;
/// The extra cost of a term in a window with parts, where it is sorted and its base is read out of
/// order. That time is the same in every field, so it is divided by the bytes of a row.
const SORT: f32 = 10.0;
/// The fixed cost of a part, which ends with some twenty batches that are far from full.
const PART: f32 = 600.0;
/// The buckets of a part should fit in this many bytes.
const PART_BYTES: usize = 1 << 19;
/// The cost of looking up one of Luo's digits and its multiple of the base, and of the cache misses
/// that each bit of width beyond 14 adds.
const LOOKUP: f32 = 0.05;
const LOOKUP_MISS: f32 = 0.03;

/// The bits `low..low + bits` of every magnitude, which make one digit.
#[derive(Clone, Copy, Debug)]
pub(super) struct DigitPlace {
    pub(super) low: u32,
    pub(super) bits: u32,
    /// The table's column for this piece, with multiplier one.
    pub(super) column: usize,
}

/// One set of buckets, and the digits that go to it.
#[derive(Clone, Debug)]
pub(super) struct Window {
    /// The sum counts `2^low` times.
    pub(super) low: u32,
    /// There are `2^index_bits` buckets: one bit fewer than the window if digits are signed.
    pub(super) index_bits: u32,
    pub(super) places: Vec<DigitPlace>,
    /// The terms that reach its places.
    pub(super) terms: u64,
    /// It is cut into `2^part_bits` parts. Zero means that it stays whole.
    pub(super) part_bits: u32,
    /// Where its buckets start among those of its sweep.
    pub(super) first_bucket: usize,
}

impl Window {
    pub(super) fn buckets(&self) -> Range<usize> {
        self.first_bucket..self.first_bucket + (1 << self.index_bits)
    }
}

/// The windows of one pass.
pub(super) struct Cut {
    pub(super) windows: Vec<Window>,
    /// Those of the table's multipliers that the digits use.
    pub(super) multipliers: Multipliers,
    /// The expected time, in additions.
    pub(super) cost: f32,
}

/// What the choice of windows depends on, beside the scalars.
pub(super) struct Cutter<'a> {
    pub(super) layout: Layout,
    pub(super) row_bytes: usize,
    pub(super) threads: usize,
    pub(super) tuning: &'a Tuning,
}

impl Cutter<'_> {
    /// The cheapest windows for `lengths[k]` magnitudes of k bits. It also tries using only every
    /// second, third or fourth copy of a table, since the narrow windows of a small MSM may fit
    /// that longer stride better.
    pub(super) fn cut(&self, lengths: &[u64]) -> Option<Cut> {
        let longest = lengths.iter().rposition(|&count| count > 0)?;
        // A signed digit may carry, so a magnitude reaches one bit beyond its length.
        let signed = usize::from(self.signed());
        let mut reach = vec![0; longest + signed];
        let mut longer = 0;
        for (bit, reach) in reach.iter_mut().enumerate().rev() {
            longer += lengths[bit + 1 - signed];
            *reach = longer;
        }

        let (Layout { copies, multipliers, .. }, forced) = (self.layout, self.tuning.whole_table);
        let steps = 1..=if forced { 1 } else { (copies as usize).min(4) };
        let plain = (!forced && multipliers != Multipliers::One).then_some(Multipliers::One);
        let choices = steps.flat_map(|step| {
            [Some(multipliers), plain].into_iter().flatten().map(move |m| (step, m))
        });
        choices
            .map(|(step, multipliers)| self.cut_with(&reach, step, multipliers))
            .min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    pub(super) fn signed(&self) -> bool {
        self.tuning.signed_digits || self.layout.multipliers != Multipliers::One
    }

    /// The cheapest windows that use every `step`-th copy of the table. `reach[k]` is the number of
    /// magnitudes that reach bit k.
    fn cut_with(&self, reach: &[u64], step: usize, multipliers: Multipliers) -> Cut {
        let (stride, signed) = (self.layout.stride as usize * step, u32::from(self.signed()));
        let count = (self.layout.copies as usize).div_ceil(step).min(reach.len().div_ceil(stride));
        // The last piece has all the bits that are left.
        let piece =
            |j: usize| j * stride..if j + 1 < count { (j + 1) * stride } else { reach.len() };
        let mut terms = vec![0; piece(0).len().max(piece(count - 1).len())];
        for j in 0..count {
            terms.iter_mut().zip(&reach[piece(j)]).for_each(|(terms, reach)| *terms += reach);
        }

        let widths = match self.tuning.window {
            Some(bits) => bits..=bits,
            None => 1..=(terms[0].ilog2() + 3).min(MAX_WINDOW_BITS),
        };
        let options = widths.flat_map(|bits| {
            self.part_bits(bits, terms.len()).into_iter().map(move |part_bits| (bits, part_bits))
        });
        let prices: Vec<_> =
            options.map(|option| (option, self.prices(option, terms.len(), multipliers))).collect();
        let mut best = vec![(0.0, 0, 0); terms.len() + 1];
        for low in (0..terms.len()).rev() {
            let room = self.tuning.digit_bits.map_or(u32::MAX, |bits| bits - low as u32 % bits);
            let fitting = prices.iter().filter(|((bits, _), _)| *bits <= room);
            let choices = fitting.map(|&((bits, part_bits), (per_term, fixed))| {
                let rest = best[terms.len().min(low + bits as usize)].0;
                (terms[low] as f32 * per_term + fixed + rest, bits, part_bits)
            });
            best[low] = choices.min_by(|a, b| a.0.total_cmp(&b.0)).expect("at least one width");
        }

        let lows = std::iter::successors(Some(0), |&low| {
            Some(low + best[low].1 as usize).filter(|&low| low < terms.len())
        });
        let windows = lows.map(|low| {
            let (_, bits, part_bits) = best[low];
            let places = (0..count).filter(|&j| low < piece(j).len()).map(|j| DigitPlace {
                low: (piece(j).start + low) as u32,
                bits: bits.min((piece(j).len() - low) as u32),
                column: j * step * self.layout.multipliers.values().len(),
            });
            Window {
                low: low as u32,
                index_bits: bits - signed,
                places: places.collect(),
                terms: terms[low],
                part_bits,
                first_bucket: 0,
            }
        });
        Cut { windows: windows.collect(), multipliers, cost: best[0].0 }
    }

    /// The threads that share a window of this width, if such windows cover `span` bits.
    fn sharing(&self, bits: u32, span: usize) -> f32 {
        (self.threads as f32 * bits as f32 / span as f32).max(1.0)
    }

    /// The values of `part_bits` to try for a window of this width: zero, or enough that a part's
    /// buckets fit the cache and each thread on the window gets sixteen parts, so that they finish
    /// together.
    fn part_bits(&self, bits: u32, span: usize) -> Vec<u32> {
        let index_bits = bits - u32::from(self.signed());
        let cached = index_bits.saturating_sub((PART_BYTES / self.row_bytes.max(1)).ilog2());
        let shared = (16.0 * self.sharing(bits, span)).log2().ceil() as u32;
        let parted = cached.max(shared).min(index_bits);
        match self.tuning.parts {
            Some(true) => vec![parted],
            Some(false) => vec![0],
            None => vec![0, parted],
        }
    }

    /// What a window of this width costs for each term, and in all for its buckets, in additions.
    /// Threads that share a whole window each take some of its terms, and a set of buckets.
    fn prices(
        &self,
        (bits, part_bits): (u32, u32),
        span: usize,
        multipliers: Multipliers,
    ) -> (f32, f32) {
        let buckets = (1u32 << (bits - u32::from(self.signed()))) as f32 * multipliers.density();
        let misses = MISS * (buckets * self.row_bytes as f32 / CACHE_BYTES).log2().max(0.0);
        let (reading, sets, ends) = match part_bits {
            0 => (misses, self.sharing(bits, span), 1.0),
            _ => (SORT / self.row_bytes as f32, 1.0, PART * (1 << part_bits) as f32),
        };
        let lookup = LOOKUP + LOOKUP_MISS * bits.saturating_sub(14) as f32;
        let (lookup, gaps) = match multipliers {
            Multipliers::One => (0.0, 0.0),
            Multipliers::OneTwo => (lookup, 0.15),
            Multipliers::OneThree | Multipliers::OneTwoThree => (lookup, 0.5),
        };
        (1.0 + reading + lookup, (BUCKET + gaps) * buckets * sets + ends)
    }
}
