//! Cutting an MSM into shares: by points, by windows, or not at all.
//!
//! By points, each scalar travels once and each worker needs only its own bases, but the windows
//! narrow as the shares shrink. By windows they stay wide, but every worker needs every base. So
//! windows must win by a margin, which they do when a job is small for its fleet.

use std::ops::Range;

use bucketworks_curves::Group;
use bucketworks_proto::v1::Split;

use crate::{
    manifest::Manifest,
    placement::{place, proportions, spans},
};

/// What one more task adds to a job, in nanoseconds.
const TASK_NANOS: f64 = 150_000.0;
/// Sending a byte at about 10 Gbit/s.
const BYTE_NANOS: f64 = 1.0;
const WINDOWS_MARGIN: f64 = 1.1;

/// Some bits of the scalars of some points, for one worker.
#[derive(Debug)]
pub(crate) struct Share {
    /// A position in the list of workers.
    pub(crate) worker: usize,
    /// None crosses the end of a chunk.
    pub(crate) spans: Vec<Range<u64>>,
    pub(crate) bits: Range<u32>,
}

/// The shares of a range of bases, for workers in order of preference with these names and threads.
pub(crate) fn shares(
    bases: &Manifest,
    range: Range<u64>,
    split: Split,
    names: &[&str],
    threads: &[u32],
) -> Vec<Share> {
    let (split, count) = match split {
        Split::Unspecified => choose(bases.group, range.end - range.start, threads),
        // A forced split cuts even for one worker.
        forced => (forced, names.len().max(2)),
    };
    let workers = (0..names.len()).cycle().take(count);
    let (names, weights): (Vec<_>, Vec<_>) =
        workers.clone().map(|worker| (names[worker], threads[worker])).unzip();
    let bits = bases.group.scalar_bits();
    let shares: Vec<_> = if split == Split::Windows {
        let parts = workers.zip(proportions(bits.into(), &weights));
        parts
            .map(|(worker, bits)| Share {
                worker,
                spans: spans(range.clone()).collect(),
                bits: bits.start as u32..bits.end as u32,
            })
            .collect()
    } else {
        let parts = workers.zip(place(range, &bases.digests, &names, &weights));
        parts.map(|(worker, spans)| Share { worker, spans, bits: 0..bits }).collect()
    };
    shares.into_iter().filter(|share| !share.spans.is_empty() && !share.bits.is_empty()).collect()
}

/// The split, and the number of workers, that should finish first.
fn choose(group: Group, points: u64, threads: &[u32]) -> (Split, usize) {
    let (points, bits, parameters) =
        (points as f64, f64::from(group.scalar_bits()), group.parameters());
    // One addition in AVX2 lanes: 80 ns on a 4-word prime field.
    let addition =
        5.0 * parameters.field_words.pow(2) as f64 * (parameters.degree as f64).powf(1.4);
    let mut all_threads = 0.0;
    let options = threads.iter().zip(1..).flat_map(|(&threads, count): (_, usize)| {
        all_threads += f64::from(threads);
        let (shares, each) = (count as f64, all_threads / count as f64);
        let nanos = |points: f64, bits: f64| {
            let additions = (1..=20)
                .map(|window| bits / f64::from(window) * (points + f64::from(1 << (window - 1))));
            let bytes = points * 8.0 * (bits / 64.0).ceil();
            additions.fold(f64::MAX, f64::min) * addition / each
                + shares * (TASK_NANOS + bytes * BYTE_NANOS)
        };
        [
            (nanos(points / shares, bits), Split::Points, count),
            (WINDOWS_MARGIN * nanos(points, bits / shares), Split::Windows, count),
        ]
    });
    options
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or((Split::Points, 1), |(_, split, count)| (split, count))
}

/// Bits `bits` of each `size`-byte scalar, moved down and in whole words.
pub(crate) fn cut_bits(scalars: &[u8], size: usize, bits: &Range<u32>) -> Vec<u8> {
    let words = bits.len().div_ceil(64);
    let mut cut = Vec::with_capacity(scalars.len() / size * words * 8);
    for scalar in scalars.chunks_exact(size) {
        let word = |index: u32| {
            scalar.as_chunks().0.get(index as usize).map_or(0, |&word| u64::from_le_bytes(word))
        };
        for low in bits.clone().step_by(64) {
            let both = u128::from(word(low / 64)) | u128::from(word(low / 64 + 1)) << 64;
            let mask = u64::MAX >> (64 - (bits.end - low).min(64));
            cut.extend(((both >> (low % 64)) as u64 & mask).to_le_bytes());
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use bucketworks_curves::{Check, Digest};

    use super::*;

    #[test]
    fn the_split_follows_the_size_of_the_job() {
        assert_eq!(choose(Group::Bn254G1, 16, &[8; 16]), (Split::Points, 1));
        assert_eq!(choose(Group::Bn254G1, 1 << 24, &[8; 16]), (Split::Points, 16));
        assert_eq!(choose(Group::Bls12_381G1, 1 << 12, &[1; 16]).0, Split::Windows);
    }

    #[test]
    fn more_workers_than_points_or_bits_leave_no_share_empty() {
        let bases = Manifest::new(Group::Bn254G1, 3, Check::Subgroup, vec![Digest([0; 32])]);
        let cut = |range, split| shares(&bases, range, split, &["same"; 300], &[1; 300]);
        assert_eq!(cut(0..3, Split::Points).len(), 3);
        let bits: Vec<_> = cut(0..3, Split::Windows).into_iter().map(|share| share.bits).collect();
        assert_eq!(bits, (0..254).map(|bit| bit..bit + 1).collect::<Vec<_>>());
        assert!(
            [Split::Unspecified, Split::Points, Split::Windows].iter().all(|&split| cut(
                2..2,
                split
            )
            .is_empty())
        );
    }

    #[test]
    fn bits_are_cut_across_words() {
        let scalar = 0xfedc_ba98_7654_3210_0123_4567_89ab_cdef_u128;
        for bits in [0..1, 0..64, 60..68, 3..128, 64..128, 127..128] {
            let expected = scalar << (128 - bits.end) >> (128 - bits.end + bits.start);
            let expected = &expected.to_le_bytes()[..8 * bits.len().div_ceil(64)];
            assert_eq!(cut_bits(&scalar.to_le_bytes().repeat(2), 16, &bits), expected.repeat(2));
        }
    }
}
