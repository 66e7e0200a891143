//! Cutting an MSM into shares: by points, by windows, or not at all.
//!
//! A *share* is one worker's part: some of the points, or some bits of every scalar. Split by
//! points, each scalar travels once and each worker needs only its own bases, but the windows
//! narrow as the shares shrink. By windows they stay wide, but every worker needs every base. So a
//! split by windows is chosen only if it is faster by `WINDOWS_MARGIN`, as happens when a job is
//! small for its fleet.

use std::{cmp::Reverse, ops::Range};

use bucketworks_curves::{CHUNK_POINTS, Digest, Group};
use bucketworks_proto::v1::Split;

use super::{
    Cost, Placements, TaskSize, WorkerEstimate,
    placement::{affinity, proportions, spans},
};

/// What one more task adds to a job, and what sending a byte takes at about 10 Gbit/s.
const TASK_OVERHEAD_SECONDS: f64 = 150e-6;
const BYTE_SECONDS: f64 = 1e-9;
const WINDOWS_MARGIN: f64 = 1.1;

/// The bases of an MSM.
pub struct BaseRange<'a> {
    /// Their group.
    pub group: Group,
    /// The digests of all the chunks of their set.
    pub chunks: &'a [Digest],
    /// Their positions in it.
    pub range: Range<u64>,
}

/// Some bits of the scalars of some points, for one worker.
#[derive(Debug)]
pub(super) struct PlannedShare {
    /// A position in the list of workers.
    pub(super) worker: usize,
    /// Ranges of bases, in rising order. None crosses the end of a chunk.
    pub(super) spans: Vec<Range<u64>>,
    /// Which bits.
    pub(super) bits: Range<u32>,
}

impl PlannedShare {
    pub(super) fn points(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }
}

/// The shares of an MSM. There is at least one worker.
pub(super) fn shares(
    bases: &BaseRange<'_>,
    split: Split,
    workers: &[WorkerEstimate<'_>],
    placements: &Placements,
) -> Vec<PlannedShare> {
    let BaseRange { group, chunks, range } = bases;
    if range.is_empty() {
        return Vec::new();
    }
    let (points, bits) = ((range.end - range.start) as f64, group.scalar_bits());

    // A job that needs few workers takes those that would finish it first. Among equals it takes
    // those that its first chunk prefers, which are likely to have its bases and tables.
    let (whole, first) =
        (Cost(*group).task(points, bits.into()), &chunks[range.start as usize / CHUNK_POINTS]);
    let finish = |worker: &WorkerEstimate<'_>| worker.backlog + whole / worker.speed;
    let mut order: Vec<_> = (0..workers.len()).collect();
    order.sort_by_cached_key(|&index| {
        (finish(&workers[index]).to_bits(), Reverse(affinity(first, workers[index].name)))
    });
    let small = TaskSize::of(whole, workers[order[0]].speed) == TaskSize::Small;
    let (split, count) = match split {
        Split::Unspecified if small && workers.iter().any(|worker| worker.backlog > 0.0) => {
            (Split::Points, 1)
        }
        Split::Unspecified => {
            choose(*group, points, order.iter().map(|&index| workers[index].speed))
        }
        // A forced split cuts even for one worker.
        forced => (forced, workers.len().max(2)),
    };

    // From here on nothing depends on the load, so the same workers get the same shares.
    let mut chosen: Vec<_> = order.into_iter().cycle().take(count).collect();
    chosen.sort_by_key(|&index| workers[index].name);
    let fastest = chosen.iter().map(|&index| workers[index].speed).fold(0.0, f64::max);
    let weight = |index: usize| (65536.0 * workers[index].speed / fastest).ceil() as u32;
    let (names, weights): (Vec<_>, Vec<_>) =
        chosen.iter().map(|&index| (workers[index].name, weight(index))).unzip();
    let shares: Vec<_> = if split == Split::Windows {
        let parts = chosen.into_iter().zip(proportions(bits.into(), &weights));
        let share = |(worker, bits): (_, Range<u64>)| PlannedShare {
            worker,
            spans: spans(range.clone()).collect(),
            bits: bits.start as u32..bits.end as u32,
        };
        parts.map(share).collect()
    } else {
        let parts = chosen.into_iter().zip(placements.get(range.clone(), chunks, &names, &weights));
        parts.map(|(worker, spans)| PlannedShare { worker, spans, bits: 0..bits }).collect()
    };
    shares.into_iter().filter(|share| !share.spans.is_empty() && !share.bits.is_empty()).collect()
}

/// The split, and the number of these workers, that should finish first.
pub(super) fn choose(
    group: Group,
    points: f64,
    speeds: impl Iterator<Item = f64>,
) -> (Split, usize) {
    let (bits, mut total, mut slowest) = (f64::from(group.scalar_bits()), 0.0, f64::MAX);
    let options = speeds.zip(1..).flat_map(|(speed, count): (_, usize)| {
        (total, slowest) = (total + speed, slowest.min(speed));
        // The slowest worker has the smallest share, and so the narrowest windows.
        let (shares, part) = (count as f64, slowest / total);
        let seconds = |points: f64, bits: f64, sent: f64| {
            Cost(group).task(points, bits) / slowest
                + shares * TASK_OVERHEAD_SECONDS
                + sent * BYTE_SECONDS
        };
        let bytes = |bits: f64| points * 8.0 * (bits / 64.0).ceil();
        let windows = seconds(points, (bits * part).max(1.0), shares * bytes(bits / shares));
        [
            (seconds(points * part, bits, bytes(bits)), Split::Points, count),
            (WINDOWS_MARGIN * windows, Split::Windows, count),
        ]
    });
    let best = options.min_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or((Split::Points, 1), |(_, split, count)| (split, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUP: Group = Group::Bn254G1;
    const CORE: f64 = 1e7;

    fn cut(range: Range<u64>, split: Split, workers: &[WorkerEstimate<'_>]) -> Vec<PlannedShare> {
        let chunks: Vec<_> =
            (0..=range.end >> 14).map(|index| Digest::of(&index.to_le_bytes())).collect();
        shares(
            &BaseRange { group: GROUP, chunks: &chunks, range },
            split,
            workers,
            &Placements::default(),
        )
    }

    fn idle(name: &str, speed: f64) -> WorkerEstimate<'_> {
        WorkerEstimate { name, speed, backlog: 0.0 }
    }

    #[test]
    fn the_split_follows_the_size_of_the_job() {
        let choose = |group, points, speed| choose(group, points, [speed; 16].into_iter());
        assert_eq!(choose(GROUP, 16.0, 8.0 * CORE), (Split::Points, 1));
        assert_eq!(choose(GROUP, 16e6, 8.0 * CORE), (Split::Points, 16));
        assert_eq!(choose(Group::Bls12_381G1, 4096.0, CORE).0, Split::Windows);
    }

    #[test]
    fn a_small_job_goes_whole_to_the_worker_that_is_free_first() {
        let workers = [
            WorkerEstimate { backlog: 0.5, ..idle("a", CORE) },
            idle("b", CORE),
            idle("c", CORE / 4.0),
        ];
        let shares = cut(0..4096, Split::Unspecified, &workers);
        assert!(matches!(shares[..], [PlannedShare { worker: 1, .. }]), "{shares:?}");
    }

    #[test]
    fn a_slow_worker_never_slows_a_fast_one() {
        for log_size in 0..=24 {
            let (workers, size) =
                ([idle("fast", 30.0 * CORE), idle("slow", CORE)], 1u64 << log_size);
            let seconds = cut(0..size, Split::Unspecified, &workers).into_iter().map(|share| {
                Cost(GROUP).task(share.points() as f64, share.bits.len() as f64)
                    / workers[share.worker].speed
            });
            let alone = Cost(GROUP).task(size as f64, 254.0) / workers[0].speed;
            assert!(seconds.fold(0.0, f64::max) <= 1.1 * alone, "2^{log_size}");
        }
    }

    #[test]
    fn placement_ignores_the_order_and_the_load_of_the_workers() {
        let placed = |workers: &[WorkerEstimate<'static>]| -> Vec<_> {
            let shares = cut(5..1 << 22, Split::Unspecified, workers).into_iter();
            shares.map(|share| (workers[share.worker].name, share.spans)).collect()
        };
        let [a, b, c] = ["a", "b", "c"].map(|name| idle(name, CORE));
        assert_eq!(placed(&[a, b, c]), placed(&[c, WorkerEstimate { backlog: 9.0, ..a }, b]));
    }

    #[test]
    fn more_workers_than_points_or_bits_leave_no_share_empty() {
        let workers = [idle("same", CORE); 300];
        assert_eq!(cut(0..3, Split::Points, &workers).len(), 3);
        let bits: Vec<_> =
            cut(0..3, Split::Windows, &workers).into_iter().map(|share| share.bits).collect();
        assert_eq!(bits, (0..254).map(|bit| bit..bit + 1).collect::<Vec<_>>());
        for split in [Split::Unspecified, Split::Points, Split::Windows] {
            assert!(cut(2..2, split, &workers).is_empty());
        }
    }
}
