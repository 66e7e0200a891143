//! Choosing the windows, from how many terms reach each bit.
//!
//! A window costs one addition per term that reaches it and, net of the first point in each bucket
//! being free, about one per bucket. The cheapest way to cut the bits into windows is a shortest
//! path. Windows thus differ in width: none is left nearly empty at the top, and they narrow where
//! only a few long scalars remain.

use std::ops::Range;

use crate::Tuning;

/// Wider windows never win within one pass of `2^22` points.
pub(crate) const MAX_WINDOW_BITS: u32 = 20;

/// The bits `low..low + bits` of every magnitude.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) low: u32,
    pub(super) bits: u32,
    /// There are `2^index_bits` buckets: one bit fewer than the window if digits are signed.
    pub(super) index_bits: u32,
    /// Where they start among the buckets of its sweep.
    pub(super) first_bucket: usize,
}

impl Window {
    pub(super) fn buckets(&self) -> Range<usize> {
        self.first_bucket..self.first_bucket + (1 << self.index_bits)
    }
}

/// Windows that share one set of batches. Small ones need each other to fill a batch.
pub(super) struct Sweep {
    pub(super) windows: Vec<Window>,
    /// The additions that filling its buckets takes.
    pub(super) additions: u64,
}

impl Sweep {
    pub(super) fn buckets(&self) -> usize {
        self.windows.last().map_or(0, |last| last.buckets().end)
    }
}

/// A sweep ends with some twenty batches that are far from full. Their inversions are about 2% of
/// this many additions.
const SWEEP_ADDITIONS: u64 = 1 << 15;

/// Plans the sweeps. `lengths[k]` magnitudes are k bits long.
pub(super) fn plan(lengths: &[u64], threads: usize, tuning: &Tuning) -> Vec<Sweep> {
    let Some(longest) = lengths.iter().rposition(|&count| count > 0) else { return Vec::new() };
    // A signed digit may carry, so a magnitude reaches one bit beyond its length.
    let signed = u32::from(tuning.signed_digits);
    let top = longest + signed as usize;
    let mut reach = vec![0; longest + 2];
    for bit in (0..=longest).rev() {
        reach[bit] = reach[bit + 1] + lengths.get(bit + 1 - signed as usize).unwrap_or(&0);
    }

    let widths = match tuning.window {
        Some(bits) => bits..=bits,
        None => 1..=(reach[0].ilog2() + 2).min(MAX_WINDOW_BITS),
    };
    let mut best = vec![(0.0, 0); top + 1];
    for low in (0..top).rev() {
        // With more threads than windows, several fill and reduce buckets of the same window.
        let copies = |bits: u32| (threads as f32 * bits as f32 / top as f32).max(1.0);
        let choices = widths.clone().map(|bits| {
            let cost = cost(reach[low] as f32, bits - signed, copies(bits));
            (cost + best[top.min(low + bits as usize)].0, bits)
        });
        best[low] = choices.min_by(|a, b| a.0.total_cmp(&b.0)).expect("at least one width");
    }

    let lows = std::iter::successors(Some(0), |&low| {
        Some(low + best[low].1 as usize).filter(|&low| low < top)
    });
    let total: u64 = lows.clone().map(|low| reach[low]).sum();
    // Equal sweeps, as many as a multiple of the threads, finish together.
    let count = (total / SWEEP_ADDITIONS).max(1).next_multiple_of(threads as u64);
    let (mut sweeps, mut done, mut current) = (Vec::<Sweep>::new(), 0, None);
    for low in lows {
        let share = Some((done + reach[low] / 2) * count / total);
        if std::mem::replace(&mut current, share) != share
            || sweeps.last().is_some_and(|sweep| sweep.buckets() >= 1 << 15)
        {
            sweeps.push(Sweep { windows: Vec::new(), additions: 0 });
        }
        let (sweep, bits) = (sweeps.last_mut().expect("one was just pushed"), best[low].1);
        let first_bucket = sweep.buckets();
        sweep.windows.push(Window {
            low: low as u32,
            bits,
            index_bits: bits - signed,
            first_bucket,
        });
        sweep.additions += reach[low];
        done += reach[low];
    }
    sweeps
}

/// The cost of a window, in additions.
fn cost(terms: f32, index_bits: u32, copies: f32) -> f32 {
    let buckets = (1u32 << index_bits) as f32;
    terms + tune("B", 1.0) * buckets * copies + tune("W", 1.0)
}

pub(crate) fn tune(name: &str, default: f32) -> f32 {
    static VALUES: std::sync::LazyLock<Vec<(String, f32)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("T_")?.to_owned(), v.parse().ok()?)))
            .collect()
    });
    VALUES.iter().find(|v| v.0 == name).map_or(default, |v| v.1)
}
