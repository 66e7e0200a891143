//! How much work a call is, and whether that makes it small or large.

use bucketworks_curves::{CHUNK_POINTS, Check, Group};

/// What a point costs to validate, in additions: reading it and checking that it is on the curve,
/// and finding the square root that a compressed one leaves out.
const CURVE_CHECK_ADDITIONS: f64 = 4.0;
const DECOMPRESSION_ADDITIONS: f64 = 100.0;
/// Testing one point for the subgroup by itself takes about this many additions.
const SUBGROUP_CHECK_ADDITIONS: f64 = 1000.0;
/// Work that one worker does in less time is small.
const SMALL_SECONDS: f64 = 0.05;

/// The cost model for a group. Its unit is one point addition over a prime field of four 64-bit
/// words, such as that of BN254 G1.
#[derive(Clone, Copy)]
pub struct Cost(pub Group);

impl Cost {
    /// The cost of one point addition in this group.
    pub fn addition(self) -> f64 {
        let parameters = self.0.parameters();
        (parameters.field_words as f64 / 4.0).powf(1.7) * (parameters.degree as f64).powf(1.5)
    }

    /// The cost of an MSM of `points` uniform scalars of `bits` bits, at the best window width and
    /// with no table.
    pub fn task(self, points: f64, bits: f64) -> f64 {
        let with = |window: u32| bits / f64::from(window) * (points + f64::from(1 << (window - 1)));
        (1..=20).map(with).fold(f64::MAX, f64::min) * self.addition()
    }

    /// The cost of validating this many points, which are at most a chunk. The subgroup is tested
    /// point by point or in one batch, whichever is cheaper. A batch costs half an MSM of a whole
    /// chunk.
    pub fn validation(self, points: f64, compressed: bool, check: Check) -> f64 {
        let roots = if compressed { DECOMPRESSION_ADDITIONS } else { 0.0 };
        let reading = (CURVE_CHECK_ADDITIONS + roots) * points * self.addition();
        if check == Check::Curve || self.0.parameters().prime_order {
            return reading;
        }
        let batch = self.task(CHUNK_POINTS as f64, self.0.scalar_bits().into()) / 2.0;
        reading + batch.min(SUBGROUP_CHECK_ADDITIONS * points * self.addition())
    }
}

/// Whether work is small or large. Small work does not queue behind large work on a worker, and a
/// small MSM is not split while the fleet has other work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskSize {
    /// It should take less than 50 ms.
    Small,
    /// It should take longer.
    Large,
}

impl TaskSize {
    /// The size of `work` additions, on a worker that does `speed` additions a second.
    pub fn of(work: f64, speed: f64) -> Self {
        if work / speed < SMALL_SECONDS { Self::Small } else { Self::Large }
    }

    /// Whether `calls` calls in flight, of this size and of `seconds` in all, are enough to keep a
    /// worker busy. Two large ones let the scalars of the second travel while the first computes.
    /// Small ones need more to cover the round trip, but not too many, since fair queueing cannot
    /// reorder calls that have been sent.
    pub(super) fn is_enough(self, calls: usize, seconds: f64) -> bool {
        calls >= 2 && (self == Self::Large || calls >= 8 || seconds >= 1.5 * SMALL_SECONDS)
    }
}
