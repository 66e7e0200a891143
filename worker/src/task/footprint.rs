//! An upper estimate of the memory that a task takes, made before any of its data has come.

use bucketworks_curves::Group;

/// For an MSM of up to this many terms, the CPU uses GLV and holds an image of each base.
const MOST_IMAGES: u64 = 1 << 18;
/// Before one thread's buckets take this many bytes, the CPU cuts their window into parts.
const THREAD_BUCKET_BYTES: u64 = 12 << 20;

/// The sizes of one task's parts, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub(super) group: Group,
    /// The size of one scalar as it is sent.
    pub(super) scalar_bytes: u64,
    pub(super) threads: u64,
    /// Whether the task may use tables.
    pub(super) tables: bool,
    /// The width of the digits whose sums it returns, or zero.
    pub(super) digit_bits: u32,
}

impl Footprint {
    /// The memory of `count` loaded points. SIMD lanes leave bits of each word unused, and the
    /// Edwards form has more coordinates, so they take up to twice their `raw` size.
    pub(super) fn points(self, count: u64) -> u64 {
        2 * count * self.group.point_bytes() as u64
    }

    /// The memory for loading a chunk: its `raw` points while their messages are joined, and then
    /// beside the loaded ones.
    pub(super) fn loading(self, count: u64) -> u64 {
        2 * self.points(count)
    }

    /// The memory of one pass: its scalars, a recoded copy, and the backend's scratch and buckets.
    pub(super) fn pass(self, terms: u64) -> u64 {
        // Windows have about a bucket for every 32 terms, on each thread, and wider ones with a table.
        let buckets = (terms * self.threads / 16).min(2 * terms);
        let buckets = if self.tables { buckets.max(terms / 2) } else { buckets };
        // For digit sums, a window may be as wide as a digit, where narrower ones would not divide
        // it.
        let buckets = buckets.max(self.threads * terms.min((1 << self.digit_bits) / 2));
        let buckets = self.points(buckets).min(self.threads * THREAD_BUCKET_BYTES);
        // With a table, Luo's digits take twice the room of a scalar, and sorted digits four times.
        // Without one, there are two sorted windows, or else the keys and the sums of repeated scalars,
        // which can be one sum for every two terms.
        let plain = terms * (16 + self.scalar_bytes / 2) + self.points(terms / 2);
        let scratch = if self.tables { plain.max(terms * 6 * self.scalar_bytes) } else { plain };
        terms * (2 * self.scalar_bytes + 8)
            + scratch
            + buckets
            + self.points(terms.min(MOST_IMAGES))
    }
}

/// The [`Config::task_memory`](crate::Config::task_memory) with which a large task of this many
/// terms runs in one pass, without tables. Such a task's queue gets two ninths of that memory.
pub fn task_memory(group: Group, threads: usize, terms: u64) -> u64 {
    let (scalar_bytes, threads) = (group.scalar_bytes() as u64, threads as u64);
    Footprint { group, scalar_bytes, threads, tables: false, digit_bits: 0 }.pass(terms) / 2 * 9
}
