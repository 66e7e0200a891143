//! The stable way in: load bases once, then run MSMs over them.

use std::ops::Range;

use bucketworks_backend::{EncodedTerms, Runner};
use bucketworks_curves::PointCodec;

use crate::{Bases, Cancel, Check, Error, Group, Options, PointEncoding, ScalarEncoding};

/// Computes MSMs on this machine. Calls block, and several threads may make them at once. Clones
/// share the backend and its threads, so each can use the bases that another has loaded.
#[derive(Clone)]
pub struct Engine {
    runner: Runner,
    table_memory: u64,
}

#[cfg(feature = "gpu")]
fn start(options: &Options) -> Result<Runner, Error> {
    Ok(Runner::on(bucketworks_gpu::choose(options)?.backend))
}

#[cfg(not(feature = "gpu"))]
fn start(options: &Options) -> Result<Runner, Error> {
    if matches!(options.backend, crate::BackendKind::Cuda | crate::BackendKind::OpenCl) {
        return Err(Error::Device("the engine was built without its feature `gpu`".to_owned()));
    }
    Runner::cpu(options)
}

impl Engine {
    /// Starts an engine, once its backend has passed a known-answer test. Without the feature `gpu`,
    /// no GPU is ever found.
    pub fn new(options: &Options) -> Result<Self, Error> {
        Ok(Self { runner: start(options)?, table_memory: 0 })
    }

    /// A clone whose calls fail with [`Error::Cancelled`] once `cancel` is raised, even those that
    /// are running by then. The calls of this engine are not affected.
    #[must_use]
    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        Self { runner: self.runner.with_cancel(cancel), ..*self }
    }

    /// A clone that [prepares](Self::prepare) every set of bases that it loads, with `memory` bytes
    /// for the table of each. Zero, which a new engine has, means no tables.
    #[must_use]
    pub fn with_tables(&self, memory: u64) -> Self {
        Self { runner: self.runner.clone(), table_memory: memory }
    }

    /// The name of the backend in use, such as `avx2`.
    pub fn backend(&self) -> &'static str {
        self.runner.backend()
    }

    /// Validates and loads points that are laid end to end.
    pub fn bases(
        &self,
        group: Group,
        encoding: PointEncoding,
        points: &[u8],
        check: Check,
    ) -> Result<Bases, Error> {
        self.add_table(self.runner.bases(group, encoding, points, check)?)
    }

    /// Like [`Self::bases`], for `count` points that need not all be in memory. `read` is asked for
    /// consecutive ranges, and returns the points of each laid end to end.
    pub fn read_bases<B: AsRef<[u8]>, E: From<Error>>(
        &self,
        group: Group,
        encoding: PointEncoding,
        count: u64,
        check: Check,
        mut read: impl FnMut(Range<u64>) -> Result<B, E>,
    ) -> Result<Bases, E> {
        let codec = PointCodec::new(group, encoding).map_err(Error::from)?;
        let mut bases = self.runner.bases(group, encoding, &[], check)?;
        let step = self.runner.batch_points(group);
        for range in (0..count).step_by(step).map(|start| start..count.min(start + step as u64)) {
            let length = (range.end - range.start) as usize * codec.point_bytes();
            let batch = read(range)?;
            if batch.as_ref().len() != length {
                return Err(
                    Error::Invalid("a range of points was read with the wrong length").into()
                );
            }
            self.runner.append(&mut bases, &codec, batch.as_ref())?;
        }
        Ok(self.add_table(bases)?)
    }

    /// Precomputes the fastest table that fits in `memory` bytes, in place of any earlier one. That
    /// takes as long as some twenty MSMs, and makes each later one faster.
    pub fn prepare(&self, bases: &mut Bases, memory: u64) -> Result<(), Error> {
        self.runner.prepare(bases, memory)
    }

    /// The sum of each scalar times its base, starting with base `offset`, as a `raw` point.
    /// Scalars are laid end to end, and must be below the group order.
    pub fn msm_bytes(
        &self,
        bases: &Bases,
        offset: usize,
        encoding: ScalarEncoding,
        scalars: &[u8],
    ) -> Result<Vec<u8>, Error> {
        self.runner.msm_bytes(bases, offset, encoding, scalars)
    }

    /// The sum of each scalar times its point, as a `raw` point, for points that are not loaded.
    /// They must be on the curve, and the sum is exact whether or not they are in the subgroup.
    ///
    /// Nothing is kept, and at most 2^22 points are held in converted form at a time. The CPU
    /// converts `raw` and `montgomery` points on its lanes, which is much faster than loading them.
    pub fn msm_points(
        &self,
        group: Group,
        point_encoding: PointEncoding,
        points: &[u8],
        scalar_encoding: ScalarEncoding,
        scalars: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let terms = EncodedTerms::new(group, (point_encoding, points), (scalar_encoding, scalars))?;
        self.runner.msm_encoded(terms)
    }

    /// Builds the table that [`Self::with_tables`] asks for. Bases that can have none, such as
    /// unchecked points of low order, are returned without it.
    fn add_table(&self, mut bases: Bases) -> Result<Bases, Error> {
        if self.table_memory > 0 && bases.count() > 0 {
            match self.prepare(&mut bases, self.table_memory) {
                Err(error @ Error::Table(_)) => tracing::warn!(%error, "going on without a table"),
                prepared => prepared?,
            }
        }
        Ok(bases)
    }
}
