//! The sets that this provider has put on the cluster, and finding a caller's points in them.
//!
//! Only hashes decide, and never an address. So a point that was changed in place, or memory that
//! now holds other points, cannot be mistaken for what was there before.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bucketworks_client::{Group, PointEncoding};

use crate::{segments::Segment, terms::PointSlice};

/// Beyond this many sets, the one that has been unused for longest is forgotten. Using it again
/// then costs the SDK's hash of its points, and no upload while the cluster has it.
const MAX_SETS: usize = 64;

/// Each run is an MSM of the job, so points that a set has only in more pieces become a new set.
const MAX_RUNS: usize = 8;

/// The points of a slice that a set may lack, which this process then computes: 1/64 of them, and
/// room for the segments at both ends.
fn most_left_over(count: usize) -> usize {
    4096 + count / 64
}

/// The index of one set. It takes under a byte for each point.
pub(crate) struct KnownSet {
    /// What the cluster calls it.
    pub(crate) id: String,
    format: (Group, PointEncoding),
    segments: Vec<Segment>,
    /// The first segment that has each digest.
    by_digest: HashMap<blake3::Hash, usize>,
}

/// Consecutive points of a slice that are consecutive in a set too.
#[derive(Debug, PartialEq)]
pub(crate) struct SharedRun {
    /// Their positions in the slice.
    pub(crate) terms: Range<usize>,
    /// The position of the first in the set.
    pub(crate) base_offset: usize,
}

/// Where the points of a slice are in a set. It has at least one run.
pub(crate) struct SetMatch {
    pub(crate) set: Arc<KnownSet>,
    pub(crate) runs: Vec<SharedRun>,
    /// The positions in the slice of the points that are in no run.
    pub(crate) left_over: Vec<Range<usize>>,
}

impl KnownSet {
    fn locate(self: &Arc<Self>, segments: &[Segment]) -> Option<SetMatch> {
        let mut allowance = most_left_over(segments.last()?.points.end);
        let (mut runs, mut left_over) = (Vec::<SharedRun>::new(), Vec::new());
        // The segment of the set that would lengthen the last run. A set may repeat a segment, so
        // this is tried before the index.
        let mut next: Option<usize> = None;
        for Segment { points, digest } in segments {
            let fits = |&at: &usize| self.segments.get(at).is_some_and(|one| one.digest == *digest);
            if let Some((at, run)) = next.filter(fits).zip(runs.last_mut()) {
                (run.terms.end, next) = (points.end, Some(at + 1));
            } else if let Some(&at) = self.by_digest.get(digest) {
                let base_offset = self.segments[at].points.start;
                runs.push(SharedRun { terms: points.clone(), base_offset });
                next = Some(at + 1);
            } else {
                allowance = allowance.checked_sub(points.len())?;
                left_over.push(points.clone());
                next = None;
            }
        }
        let usable = (1..=MAX_RUNS).contains(&runs.len());
        usable.then(|| SetMatch { set: self.clone(), runs, left_over })
    }
}

/// The most recently used come first. So once a whole array has been uploaded after its prefix,
/// the prefix's own set is not used again, and its lease runs out.
#[derive(Default)]
pub(crate) struct KnownSets(Mutex<VecDeque<Arc<KnownSet>>>);

impl KnownSets {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<KnownSet>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A set that has nearly all of `points`, whose segments these are.
    pub(crate) fn find(&self, points: PointSlice<'_>, segments: &[Segment]) -> Option<SetMatch> {
        let sets = self.lock().clone();
        let mut alike = sets.iter().filter(|set| set.format == (points.group, points.encoding));
        let found = alike.find_map(|set| set.locate(segments))?;
        let mut sets = self.lock();
        let place = sets.iter().position(|set| Arc::ptr_eq(set, &found.set));
        if let Some(set) = place.and_then(|place| sets.remove(place)) {
            sets.push_front(set);
        }
        Some(found)
    }

    /// Records that the cluster has `points` under `id`, and returns their match with that set.
    pub(crate) fn add(&self, id: String, points: PointSlice<'_>, segments: &[Segment]) -> SetMatch {
        let by_digest = segments.iter().enumerate().rev().map(|(at, one)| (one.digest, at));
        let set = Arc::new(KnownSet {
            id,
            format: (points.group, points.encoding),
            segments: segments.to_vec(),
            by_digest: by_digest.collect(),
        });
        let mut sets = self.lock();
        sets.push_front(set.clone());
        sets.truncate(MAX_SETS);
        let whole = SharedRun { terms: 0..points.count(), base_offset: 0 };
        SetMatch { set, runs: vec![whole], left_over: Vec::new() }
    }

    /// Drops a set that the cluster no longer has.
    pub(crate) fn forget(&self, lost: &Arc<KnownSet>) {
        self.lock().retain(|set| !Arc::ptr_eq(set, lost));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cancel::CancelFlag, segments};

    const SIZE: usize = 64;

    /// Nothing here looks at the curve, so any bytes will do as points.
    fn noise(seed: u8, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count * SIZE];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    }

    fn cut(bytes: &[u8]) -> (PointSlice<'_>, Vec<Segment>) {
        let points = PointSlice::new(Group::Bn254G1, PointEncoding::Raw, bytes).unwrap();
        (points, segments::cut(points, &CancelFlag::default()).unwrap())
    }

    fn add(sets: &KnownSets, id: &str, bytes: &[u8]) {
        let (points, segments) = cut(bytes);
        sets.add(id.to_owned(), points, &segments);
    }

    /// The match of `slice`, once it is seen to cover each point once and to agree with `set`.
    fn find(sets: &KnownSets, set: &[u8], slice: &[u8]) -> Option<SetMatch> {
        let (points, segments) = cut(slice);
        let found = sets.find(points, &segments)?;
        let mut parts = found.left_over.clone();
        for SharedRun { terms, base_offset } in &found.runs {
            assert!(set[base_offset * SIZE..].starts_with(points.range(terms.clone()).bytes));
            parts.push(terms.clone());
        }
        parts.sort_by_key(|part| part.start);
        assert!(parts.into_iter().flatten().eq(0..points.count()));
        Some(found)
    }

    #[test]
    fn a_slice_is_found_wherever_it_starts_and_ends() {
        let (sets, whole) = (KnownSets::default(), noise(1, 40_000));
        add(&sets, "whole", &whole);
        assert!(find(&sets, &whole, &whole).unwrap().left_over.is_empty());
        for start in (0..35_000).step_by(701) {
            let slice = &whole[start * SIZE..][..(4096 + start % 900) * SIZE];
            assert_eq!(find(&sets, &whole, slice).unwrap().runs.len(), 1, "from {start}");
        }
        assert!(find(&sets, &whole, &noise(2, 100)).is_none());
        assert!(find(&sets, &whole, &[&whole[..], &noise(2, 6000)].concat()).is_none());
    }

    #[test]
    fn a_change_to_any_byte_of_a_point_takes_it_out_of_the_runs() {
        let (sets, whole) = (KnownSets::default(), noise(3, 6000));
        add(&sets, "whole", &whole);
        for byte in 0..SIZE {
            let (mut changed, index) = (whole.clone(), 93 * byte);
            changed[index * SIZE + byte] ^= 1;
            let found = find(&sets, &whole, &changed).unwrap();
            assert!(found.left_over.iter().any(|range| range.contains(&index)));
        }
    }

    #[test]
    fn repeated_points_make_few_segments_and_one_run() {
        let random = noise(4, 3000);
        let anchor = &random[cut(&random).1[1].points.start * SIZE..][..SIZE];
        for whole in [anchor.repeat(20_000), vec![0; 20_000 * SIZE], random.repeat(12)] {
            let sets = KnownSets::default();
            add(&sets, "whole", &whole);
            assert!(cut(&whole).1.len() < 300);
            let found = find(&sets, &whole, &whole).unwrap();
            assert_eq!(found.runs, [SharedRun { terms: 0..whole.len() / SIZE, base_offset: 0 }]);
        }
    }

    #[test]
    fn the_same_bytes_in_another_encoding_are_other_points() {
        let (sets, whole) = (KnownSets::default(), noise(5, 1000));
        add(&sets, "raw", &whole);
        let (points, segments) = cut(&whole);
        let montgomery = PointSlice { encoding: PointEncoding::Montgomery, ..points };
        assert!(sets.find(montgomery, &segments).is_none());
    }

    #[test]
    fn the_set_that_was_unused_for_longest_is_forgotten() {
        let sets = KnownSets::default();
        let arrays: Vec<_> = (0..=MAX_SETS as u8).map(|seed| noise(seed, 50)).collect();
        for array in &arrays {
            add(&sets, "any", array);
            assert!(find(&sets, &arrays[0], &arrays[0]).is_some());
        }
        assert_eq!(sets.lock().len(), MAX_SETS);
        assert!(find(&sets, &arrays[1], &arrays[1]).is_none());
    }
}
