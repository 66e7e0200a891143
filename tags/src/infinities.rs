//! Which bases of a set are infinity.

use std::ops::Range;

use bucketworks_curves::Group;

/// A bitmap, in which bit `i % 8` of byte `i / 8` is set if base i is infinity. It ends with its last
/// byte that is not zero, so most sets have an empty one.
#[derive(Clone, Default)]
pub struct Infinities(pub Vec<u8>);

impl Infinities {
    /// Marks those among some `raw` points, of which the first is base `first`.
    pub fn mark(&mut self, group: Group, first: u64, raw: &[u8]) {
        for (index, point) in (first as usize..).zip(raw.chunks(group.point_bytes())) {
            if is_infinity(point) {
                self.0.resize(self.0.len().max(index / 8 + 1), 0);
                self.0[index / 8] |= 1 << (index % 8);
            }
        }
    }

    /// Those within a range of bases.
    pub(crate) fn within(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let marked = range.start..range.end.min(8 * self.0.len());
        marked.filter(|index| self.0[index / 8] >> (index % 8) & 1 == 1)
    }
}

pub(crate) fn is_infinity(raw: &[u8]) -> bool {
    raw.iter().all(|&byte| byte == 0)
}
