//! Batches of independent point additions: the one place where the bucket method meets the field.
//!
//! The rest of the backend sees points as rows of words and kernels as trait objects, so it is
//! compiled once. A kernel is compiled once per multiplier, size and extension degree.

use bucketworks_curves::Group;
use bucketworks_lanes::sizes::Sizes;

mod affine;
mod batch;
mod edwards;
mod multiply;

use affine::AffineKernel;
pub(crate) use batch::{Addition, Operand, PointRows, SOURCE_POINTS};
use edwards::EdwardsKernel;
pub(crate) use multiply::{BATCH_POINTS, multiply};

/// One group's points on one multiplier.
pub(crate) trait Kernel: Send + Sync {
    /// The length of a point's row.
    fn point_words(&self) -> usize;
    /// Converts `raw` points to rows. Infinity becomes a row that must never be used.
    fn import(&self, raw: &[u8]) -> Vec<u64>;
    /// Converts rows to `raw` points.
    fn export(&self, rows: Vec<u64>) -> Vec<u8>;
    /// An adder with its own scratch memory, for one thread.
    fn adder(&self) -> Box<dyn Adder + '_>;
    /// Measures one multiplication in Fp.
    fn multiplication_nanos(&self) -> f64;
    /// The GLV endomorphism, if the curve has one and it is cheap in this form.
    fn endomorphism(&self) -> Option<&dyn RowEndomorphism> {
        None
    }
}

pub(crate) trait RowEndomorphism: Sync {
    /// Replaces each row by its image.
    fn apply(&self, rows: &mut [u64]);
}

pub(crate) trait Adder {
    /// The additions in one vector.
    fn lanes(&self) -> usize;

    /// Runs a batch of whole vectors, and writes the sums to the rows `sums` of the pool. The
    /// position of each sum that is infinity is appended to `vanished`, and its row means nothing.
    /// Every operand is read before any sum is written.
    fn add(
        &mut self,
        batch: &[Addition],
        sums: &[u32],
        points: &mut PointRows<'_>,
        vanished: &mut Vec<usize>,
    );
}

/// The group's kernel, if the CPU can run the multiplier. It is in twisted Edwards form if that is
/// asked for and the curve has one.
pub(crate) fn kernel<S: Sizes>(group: Group, edwards: bool) -> Option<Box<dyn Kernel>> {
    if let Some(form) = edwards.then(|| group.edwards()).flatten() {
        return EdwardsKernel::<S::Bits381>::boxed(group, &form);
    }
    match (group.parameters().field_words, group.parameters().degree) {
        (4, 1) => AffineKernel::<S::Bits255, 1>::boxed(group),
        (4, 2) => AffineKernel::<S::Bits255, 2>::boxed(group),
        (5, 1) => AffineKernel::<S::Bits298, 1>::boxed(group),
        (5, 2) => AffineKernel::<S::Bits298, 2>::boxed(group),
        (5, 3) => AffineKernel::<S::Bits298, 3>::boxed(group),
        (6, 1) => AffineKernel::<S::Bits381, 1>::boxed(group),
        (6, 2) => AffineKernel::<S::Bits381, 2>::boxed(group),
        (12, 1) => AffineKernel::<S::Bits761, 1>::boxed(group),
        (12, 2) => AffineKernel::<S::Bits761, 2>::boxed(group),
        (12, 3) => AffineKernel::<S::Bits761, 3>::boxed(group),
        _ => None,
    }
}
