//! Which worker gets which points, so that each keeps seeing the same ones.
//!
//! Every chunk ranks the workers by rendezvous hashing on their names. Taken alone, that leaves
//! some far above their share, so each worker has a quota and a chunk goes to the first in its
//! ranking with room. A chunk that overflows a quota is cut, which makes the balance exact.
//!
//! That takes a hash for every chunk and worker, which is half a million for 2^28 points on 32
//! workers. Provers repeat their ranges, so [`Placements`] remembers the results.

use std::{
    cmp::Reverse,
    num::NonZeroUsize,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use bucketworks_curves::{CHUNK_POINTS, Digest};
use lru::LruCache;

/// How many placements are remembered. One takes 16 bytes for each chunk, so they take 16 MiB if
/// all are of 2^28 points.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// This many hashes take about as long as moving to another thread.
const QUICK_HASHES: u64 = 256;

/// The spans of each worker.
type Placement = Vec<Vec<Range<u64>>>;

/// The latest placements that were not quick to compute, by a hash of all that they depend on.
pub struct Placements(Mutex<LruCache<blake3::Hash, Placement>>);

impl Default for Placements {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED)))
    }
}

impl Placements {
    /// Whether placing this range on so many workers takes only microseconds.
    pub(crate) fn is_quick(range: &Range<u64>, workers: usize) -> bool {
        (range.end - range.start).div_ceil(CHUNK_POINTS as u64) * workers as u64 <= QUICK_HASHES
    }

    /// The spans of `range` for each worker, in proportion to their weights.
    pub(super) fn get(
        &self,
        range: Range<u64>,
        chunks: &[Digest],
        names: &[&str],
        weights: &[u32],
    ) -> Placement {
        if Self::is_quick(&range, names.len()) {
            return place(range, chunks, names, weights);
        }
        let digests = spans(range.clone()).map(|span| chunks[span.start as usize / CHUNK_POINTS].0);
        let mut key = blake3::Hasher::new();
        key.update(&range.start.to_le_bytes()).update(&range.end.to_le_bytes());
        key.update(digests.collect::<Vec<_>>().as_flattened());
        for (name, weight) in names.iter().zip(weights) {
            key.update(&name.len().to_le_bytes()).update(name.as_bytes());
            key.update(&weight.to_le_bytes());
        }
        let (key, lock) =
            (key.finalize(), || self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let known = lock().get(&key).cloned();
        known.unwrap_or_else(|| {
            let placed = place(range, chunks, names, weights);
            lock().put(key, placed.clone());
            placed
        })
    }
}

/// The rendezvous hash of a chunk and a worker's name. A chunk prefers the highest.
pub(super) fn affinity(chunk: &Digest, name: &str) -> u64 {
    let hash = blake3::keyed_hash(&chunk.0, name.as_bytes());
    u64::from_le_bytes(hash.as_bytes().as_chunks().0[0])
}

/// Cuts `total` into consecutive parts in proportion to `weights`, in integers throughout.
pub(super) fn proportions(total: u64, weights: &[u32]) -> Vec<Range<u64>> {
    let sum: u64 = weights.iter().copied().map(u64::from).sum();
    let (mut start, mut so_far) = (0, 0);
    let parts = weights.iter().map(|&weight| {
        so_far += u128::from(weight);
        let end = (u128::from(total) * so_far / u128::from(sum)) as u64;
        std::mem::replace(&mut start, end)..end
    });
    parts.collect()
}

/// Cuts a range of points where chunks end.
pub(super) fn spans(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let end = (start + 1).next_multiple_of(CHUNK_POINTS as u64).min(range.end);
        (start < end).then(|| std::mem::replace(&mut start, end)..end)
    })
}

fn place(range: Range<u64>, chunks: &[Digest], names: &[&str], weights: &[u32]) -> Placement {
    let mut room: Vec<u64> = proportions(range.end - range.start, weights)
        .iter()
        .map(|part| part.end - part.start)
        .collect();
    let mut placed = vec![Vec::new(); names.len()];
    for mut span in spans(range) {
        let chunk = &chunks[span.start as usize / CHUNK_POINTS];
        while !span.is_empty() {
            let open = (0..names.len()).filter(|&worker| room[worker] > 0);
            let worker = open
                .min_by_key(|&worker| Reverse(affinity(chunk, names[worker])))
                .expect("the quotas add up to the range");
            let end = span.end.min(span.start + room[worker]);
            room[worker] -= end - span.start;
            placed[worker].push(std::mem::replace(&mut span.start, end)..end);
        }
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunks(count: u32) -> Vec<Digest> {
        (0..count).map(|index| Digest::of(&index.to_le_bytes())).collect()
    }

    #[test]
    fn every_point_is_placed_once_and_in_proportion() {
        let (chunks, weights) = (chunks(1 << 14), [1, 64, 7]);
        for range in [0..0, 5..6, 16_383..16_386, 3..(1 << 27) + 5, 0..(1 << 28) - 1] {
            let placed = place(range.clone(), &chunks, &["a", "b", "c"], &weights);
            for (spans, weight) in placed.iter().zip(weights) {
                let points: u64 = spans.iter().map(|span| span.end - span.start).sum();
                assert!(points.abs_diff((range.end - range.start) * u64::from(weight) / 72) <= 1);
            }
            let mut spans = placed.concat();
            spans.sort_by_key(|span| span.start);
            let end = spans.iter().fold(range.start, |next, span| {
                assert_eq!((span.start, span.start >> 14), (next, (span.end - 1) >> 14));
                span.end
            });
            assert_eq!(end, range.end);
        }
    }

    #[test]
    fn a_placement_is_remembered_only_for_the_same_range_chunks_and_workers() {
        let (placements, chunks) = (Placements::default(), chunks(257));
        let cases = [
            (0..1 << 22, &chunks[..], ["a", "bc"], [1, 1]),
            (1..1 << 22, &chunks[..], ["a", "bc"], [1, 1]),
            (0..(1 << 22) - 1, &chunks[..], ["a", "bc"], [1, 1]),
            (0..1 << 22, &chunks[1..], ["a", "bc"], [1, 1]),
            (0..1 << 22, &chunks[..], ["ab", "c"], [1, 1]),
            (0..1 << 22, &chunks[..], ["a", "bc"], [1, 2]),
        ];
        for (range, chunks, names, weights) in cases.iter().chain(&cases) {
            let expected = place(range.clone(), chunks, names, weights);
            assert_eq!(placements.get(range.clone(), chunks, names, weights), expected);
        }
        placements.0.lock().unwrap().iter_mut().for_each(|(_, placed)| placed.clear());
        let (range, chunks, names, weights) = cases[0].clone();
        assert!(
            placements.get(range, chunks, &names, &weights).is_empty(),
            "it was computed again"
        );
    }

    #[test]
    fn a_fourth_worker_moves_about_a_quarter_of_the_chunks() {
        let (chunks, names) = (chunks(1024), ["a", "b", "c", "d"]);
        let [before, after] =
            [3, 4].map(|count| place(0..1 << 24, &chunks, &names[..count], &[1; 4][..count]));
        let stayed: usize = before
            .iter()
            .zip(&after)
            .map(|(before, after)| before.iter().filter(|span| after.contains(span)).count())
            .sum();
        assert!((700..=768).contains(&stayed), "{stayed}");
    }
}
