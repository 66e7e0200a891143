//! The points that reductions leave, on their way out of the kernel's form.

use bucketworks_curves::{Group, Partial, negate};

use super::{
    Pippenger,
    buckets::{BucketEntry, Buckets},
};
use crate::{
    Error,
    kernel::{Kernel, Operand, SOURCE_POINTS},
};

/// Points that each count `2^shift` times.
#[derive(Default)]
pub(super) struct Sums {
    /// Each point's shift, and whether it is to be negated.
    shifts: Vec<(u32, bool)>,
    pub(super) rows: Vec<u64>,
    /// The additions that they took.
    pub(super) additions: u64,
}

impl Sums {
    /// Copies points that were taken from some buckets, each given with its shift.
    pub(super) fn extend(
        &mut self,
        buckets: &Buckets<'_>,
        points: impl IntoIterator<Item = BucketEntry>,
    ) {
        for (shift, point) in points {
            self.shifts.push((shift, point.is(Operand::NEGATED)));
            self.rows.extend_from_slice(buckets.row(point));
        }
    }

    /// Adds up the points of equal shift, which leaves the total unchanged. Windows in parts leave
    /// tens of thousands of points, and the kernel adds them ten times as fast as the caller would.
    pub(super) fn merged(all: &[Self], pippenger: &Pippenger<'_>) -> Result<Self, Error> {
        let (mut sources, mut entries) = (Vec::new(), Vec::new());
        for sums in all {
            let first = (sources.len() * SOURCE_POINTS) as u32;
            sources.extend(sums.rows.chunks(SOURCE_POINTS * pippenger.kernel.point_words()));
            let points = sums.shifts.iter().zip(first..);
            entries.extend(
                points.map(|(&(shift, negated), row)| (shift, Operand::signed(row, negated))),
            );
        }
        let shifts = entries.iter().map(|&(shift, _)| shift + 1).max().unwrap_or(0);
        let mut buckets = pippenger.buckets(&sources);
        buckets.reset(shifts as usize);
        buckets.extend(&entries)?;
        buckets.settle()?;
        let points = (0..shifts).filter_map(|shift| Some((shift, buckets.take(shift as usize)?)));
        let (points, mut merged): (Vec<_>, _) = (points.collect(), Self::default());
        merged.extend(&buckets, points);
        merged.additions = buckets.additions;
        Ok(merged)
    }

    pub(super) fn into_partials(self, group: Group, kernel: &dyn Kernel) -> Vec<Partial> {
        let raw = kernel.export(self.rows);
        let points = raw.chunks_exact(group.point_bytes()).zip(self.shifts);
        let partials = points.map(|(point, (shift, negated))| {
            let mut point = point.to_vec();
            if negated {
                negate(group, &mut point);
            }
            Partial { shift, point }
        });
        partials.collect()
    }
}
