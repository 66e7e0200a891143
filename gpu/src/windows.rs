//! Choosing a task's windows.
//!
//! A table cuts each scalar into pieces, one for each copy of the bases. The windows span one
//! piece, and each is one set of buckets that takes a digit from every piece.

/// A digit and the bit below it must fit a word, and wider windows outgrow any card.
const MAX_WIDTH: u32 = 24;

/// What a bucket costs, in additions of a base: two additions of 14 multiplications against one of
/// 10, and its traffic. This is counted, not measured on a card.
const BUCKET: f64 = 3.2;

/// Where one digit of every scalar comes from and goes: `digit_bits` in the kernels.
pub(crate) type DigitBits = [u32; 4];

pub(crate) struct Windows {
    pub(crate) width: u32,
    pub(crate) sets: u32,
    pub(crate) digits: Vec<DigitBits>,
}

impl Windows {
    /// For magnitudes of `bits` bits, and copies of the bases with these shifts, the first zero.
    pub(crate) fn new(bits: u32, shifts: &[u32], width: u32) -> Self {
        // A signed digit may carry, so the last piece reaches one bit further.
        let ends = shifts.iter().skip(1).copied().chain([u32::MAX]).map(|end| end.min(bits + 1));
        let digits = shifts.iter().zip(ends).zip(0..).flat_map(|((&shift, end), column)| {
            let lows = (shift..end).step_by(width as usize).zip(0..);
            lows.map(move |(low, set): (u32, u32)| {
                [low, width.min(end - low), set << (width - 1), column]
            })
        });
        let digits: Vec<_> = digits.collect();
        let sets = digits.iter().map(|digit| (digit[2] >> (width - 1)) + 1).max().unwrap_or(0);
        Self { width, sets, digits }
    }

    /// The cheapest for `count` scalars, of those with at most `most` buckets. None of them
    /// crosses a multiple of `digit_bits`.
    pub(crate) fn cheapest(
        (bits, digit_bits): (u32, Option<u32>),
        shifts: &[u32],
        count: usize,
        most: usize,
    ) -> Option<Self> {
        let all = (1..=MAX_WIDTH.min(count.max(1).ilog2() + 8))
            .filter(|width| digit_bits.is_none_or(|bits| bits % width == 0))
            .map(|width| Self::new(bits, shifts, width));
        let fitting = all.filter(|windows| windows.buckets() <= most);
        fitting.min_by(|a, b| a.cost(count).total_cmp(&b.cost(count)))
    }

    pub(crate) fn buckets(&self) -> usize {
        (self.sets as usize) << (self.width - 1)
    }

    /// In additions of a base.
    pub(crate) fn cost(&self, count: usize) -> f64 {
        (count * self.digits.len()) as f64 + BUCKET * self.buckets() as f64
    }
}
