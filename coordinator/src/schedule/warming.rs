//! Which workers should build tables for which points, before any job has run.

use std::ops::Range;

use bucketworks_proto::v1::Split;

use super::{BaseRange, Placements, WorkerEstimate, placement::spans, split::shares};

/// Up to this size, a job that leaves some workers out may go to different ones each time. A larger
/// job leaves a worker out only because it is slow, and so always does.
const SPREAD_POINTS: u64 = 1 << 21;

/// The spans that each worker, by its position, may get of a job on these bases. A job that is small,
/// or too small for the fleet, goes to whichever workers are idle, so then each may get all of them.
pub(crate) fn spans_to_warm(
    bases: &BaseRange<'_>,
    workers: &[WorkerEstimate<'_>],
    placements: &Placements,
) -> Vec<(usize, Vec<Range<u64>>)> {
    // Any backlog makes a small job stay whole.
    let busy: Vec<_> =
        workers.iter().map(|&worker| WorkerEstimate { backlog: 1.0, ..worker }).collect();
    let shares = shares(bases, Split::Unspecified, &busy, placements);
    if shares.len() < workers.len() && bases.range.end - bases.range.start <= SPREAD_POINTS {
        (0..workers.len()).map(|worker| (worker, spans(bases.range.clone()).collect())).collect()
    } else {
        shares.into_iter().map(|share| (share.worker, share.spans)).collect()
    }
}
