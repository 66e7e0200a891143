//! Lists of points that all take the same step at once, in batches of affine additions.
//!
//! This lets another package run its own chain of additions on the lanes. Every step is right for
//! any points of the curve: equal, opposite or infinity.

use bucketworks_curves::{Group, negate};

use super::{Cpu, infinities};
use crate::{
    Error,
    kernel::{Adder, Addition, BATCH_POINTS, Kernel, Operand, PointRows, SOURCE_POINTS},
};

/// Points in the form that a [`Lockstep`] computes on. A list holds fewer than 2^29.
#[derive(Clone, Default)]
pub struct PointList {
    rows: Vec<u64>,
    /// The row of a point that is infinity means nothing.
    infinite: Vec<bool>,
}

impl PointList {
    /// Adds the points of another list at the end.
    pub fn append(&mut self, other: &Self) {
        self.rows.extend_from_slice(&other.rows);
        self.infinite.extend_from_slice(&other.infinite);
    }
}

/// One thread's arithmetic on the [`PointList`]s of one group. A step costs an inversion for each
/// 512 points, so it is quickest on a multiple of that.
pub struct Lockstep<'a> {
    group: Group,
    kernel: &'a dyn Kernel,
    adder: Box<dyn Adder + 'a>,
    /// The additions of the next step. Each replaces its left operand.
    queued: Vec<Addition>,
}

impl Cpu {
    /// A [`Lockstep`] on this backend's multiplier, for the calling thread.
    pub fn lockstep(&self, group: Group) -> Result<Lockstep<'_>, Error> {
        let kernel = &*self.kernel(group, false)?.kernel;
        Ok(Lockstep { group, kernel, adder: kernel.adder(), queued: Vec::new() })
    }
}

impl Lockstep<'_> {
    /// Takes in `raw` points that are on the curve.
    pub fn import(&self, raw: &[u8]) -> PointList {
        PointList { rows: self.kernel.import(raw), infinite: infinities(self.group, raw) }
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, PointList { rows, infinite }: PointList) -> Vec<u8> {
        let mut raw = self.kernel.export(rows);
        let points = raw.chunks_mut(self.group.point_bytes()).zip(infinite);
        points.filter(|&(_, infinite)| infinite).for_each(|(point, _)| point.fill(0));
        raw
    }

    /// The images of points under the group's [`Endomorphism`](bucketworks_curves::Endomorphism),
    /// if it has one.
    pub fn images(&self, points: &PointList) -> Option<PointList> {
        let (map, mut images) = (self.kernel.endomorphism()?, points.clone());
        map.apply(&mut images.rows);
        Some(images)
    }

    /// Doubles every point.
    pub fn double(&mut self, points: &mut PointList) {
        let finite = (0..).zip(&points.infinite).filter(|&(_, &infinite)| !infinite);
        self.queued.extend(finite.map(|(index, _)| {
            let point = Operand(index | Operand::POOLED);
            Addition { left: point, right: point, bucket: 0 }
        }));
        self.step(points, &[]);
    }

    /// Adds one of `terms` to each of `sums`. Given the position of a sum, `pick` returns the
    /// position of its term, and whether to subtract it instead.
    pub fn add(
        &mut self,
        sums: &mut PointList,
        terms: &PointList,
        pick: impl Fn(usize) -> (usize, bool),
    ) {
        for index in 0..sums.infinite.len() {
            let (term, negated) = pick(index);
            match (sums.infinite[index], terms.infinite[term]) {
                (_, true) => {}
                (true, false) => self.copy((terms, term), negated, (sums, index)),
                (false, false) => self.queued.push(Addition {
                    left: Operand(index as u32 | Operand::POOLED),
                    right: Operand::signed(term as u32, negated),
                    bucket: 0,
                }),
            }
        }
        self.step(sums, &terms.rows);
    }

    /// Copies a finite point. A kernel negates only as it adds, so a negation here is slow.
    fn copy(
        &self,
        (source, from): (&PointList, usize),
        negated: bool,
        (target, to): (&mut PointList, usize),
    ) {
        let words = self.kernel.point_words();
        let row = &mut target.rows[to * words..][..words];
        row.copy_from_slice(&source.rows[from * words..][..words]);
        if negated {
            let mut raw = self.kernel.export(row.to_vec());
            negate(self.group, &mut raw);
            row.copy_from_slice(&self.kernel.import(&raw));
        }
        target.infinite[to] = false;
    }

    /// Runs the queued additions.
    fn step(&mut self, sums: &mut PointList, terms: &[u64]) {
        let Some(&last) = self.queued.last() else { return };
        self.queued.resize(self.queued.len().next_multiple_of(self.adder.lanes()), last);
        let sources: Vec<_> = terms.chunks(SOURCE_POINTS * self.kernel.point_words()).collect();
        let mut points = PointRows::new(&sources, std::mem::take(&mut sums.rows));
        // The padding repeats the last addition. Batches are whole vectors, so the repeats are in
        // its batch, and read their operands before it overwrites one.
        for batch in self.queued.chunks(BATCH_POINTS) {
            let rows: Vec<_> = batch.iter().map(|addition| addition.left.index()).collect();
            let mut vanished = Vec::new();
            self.adder.add(batch, &rows, &mut points, &mut vanished);
            for position in vanished {
                sums.infinite[rows[position] as usize] = true;
            }
        }
        sums.rows = points.pool;
        self.queued.clear();
    }
}
