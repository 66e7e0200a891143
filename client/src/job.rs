//! Jobs: several MSMs over scalar vectors that are each sent once.

use std::{
    borrow::Cow,
    collections::HashSet,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bucketworks_curves::{Check, Group, PointEncoding, ScalarCodec, ScalarEncoding};
use bucketworks_packing::Order;
use bytes::Bytes;
use rayon::prelude::*;

use crate::{Error, Failure, InputError, Points, Priority, threads, upload::Registered};

/// One thread checks or converts this many scalars at a time.
const BLOCK_SCALARS: usize = 1 << 12;

/// Scalars in a stated encoding. They are secret, so this type cannot be printed.
#[derive(Clone)]
pub struct Scalars {
    pub(crate) group: Group,
    pub(crate) encoding: ScalarEncoding,
    pub(crate) bytes: Bytes,
    pub(crate) reduce: bool,
}

impl Scalars {
    /// Scalars that are laid end to end, for `group` or any other group of its order.
    pub fn new(
        group: Group,
        encoding: ScalarEncoding,
        bytes: impl Into<Bytes>,
    ) -> Result<Self, Error> {
        let bytes: Bytes = bytes.into();
        InputError::whole("scalar", bytes.len() as u64, group.scalar_bytes(), 0)?;
        Ok(Self { group, encoding, bytes, reduce: false })
    }

    /// Whether a scalar that is not below the group order is reduced. By default it is refused.
    #[must_use]
    pub fn reduce(self, reduce: bool) -> Self {
        Self { reduce, ..self }
    }

    /// The number of scalars.
    pub fn count(&self) -> u64 {
        (self.bytes.len() / self.group.scalar_bytes()) as u64
    }

    /// The scalars in the `le` encoding, each below the group order. Many are converted on all cores.
    pub fn canonical(&self) -> Result<Cow<'_, [u8]>, Error> {
        let (codec, order) = (self.codec(), self.order());
        let block = BLOCK_SCALARS * order.scalar_bytes();
        if self.bytes.len() <= block {
            return Ok(codec.decode(&self.bytes, 0)?);
        }
        threads::install(|| {
            let blocks = || self.bytes.par_chunks(block);
            if self.encoding == ScalarEncoding::Le && blocks().all(|block| order.bounds(block)) {
                return Ok(Cow::Borrowed(&self.bytes[..]));
            }
            let mut converted = vec![0; self.bytes.len()];
            let pairs = blocks().zip(converted.par_chunks_mut(block)).enumerate();
            let error = pairs.find_map_first(|(index, (block, out))| {
                let block = codec.decode(block, (index * BLOCK_SCALARS) as u64);
                block.map(|block| out.copy_from_slice(&block)).err()
            });
            error.map_or(Ok(converted.into()), |error| Err(error.into()))
        })
    }

    pub(crate) fn codec(&self) -> ScalarCodec {
        ScalarCodec { group: self.group, encoding: self.encoding, reduce: self.reduce }
    }

    pub(crate) fn order(&self) -> Order<'static> {
        Order::new(&self.group.parameters().order_words)
    }

    /// The scalars of a range, which must be within the count.
    pub(crate) fn slice(&self, range: Range<u64>) -> Self {
        let size = self.group.scalar_bytes();
        let bytes = self.bytes.slice(range.start as usize * size..range.end as usize * size);
        Self { bytes, ..*self }
    }
}

/// A handle to scalars that were added to a job by [`Job::vector`].
#[derive(Clone, Copy, Debug)]
pub struct Vector(JobInput);

/// Tells one batch, or one input of a job, from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UniqueId(u64);

impl Default for UniqueId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A position among one job's vectors, or among its one-shot bases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobInput {
    id: UniqueId,
    pub(crate) index: usize,
}

/// The bases of an MSM: a stored set's name or id, [registered](crate::Provider::register_points)
/// points, or [`Job::one_shot`].
#[derive(Clone)]
pub struct Bases(pub(crate) BasesSource);

#[derive(Clone)]
pub(crate) enum BasesSource {
    Named(String),
    Registered(Arc<Registered>),
    OneShot(JobInput),
    #[cfg(feature = "engine")]
    Loaded(Arc<bucketworks_engine::Bases>),
}

impl<T: Into<String>> From<T> for Bases {
    fn from(name_or_id: T) -> Self {
        Self(BasesSource::Named(name_or_id.into()))
    }
}

/// One MSM of a job. By default it takes the whole vector and as many bases from the first, and
/// its result is `raw`.
#[derive(Clone)]
#[must_use]
pub struct Msm {
    pub(crate) vector: JobInput,
    pub(crate) source: BasesSource,
    pub(crate) scalar_offset: u64,
    pub(crate) base_offset: u64,
    pub(crate) length: Option<u64>,
    pub(crate) output: PointEncoding,
}

impl Msm {
    /// The MSM of a vector with some bases.
    pub fn new(Vector(vector): Vector, bases: impl Into<Bases>) -> Self {
        let (Bases(source), output) = (bases.into(), PointEncoding::Raw);
        Self { vector, source, scalar_offset: 0, base_offset: 0, length: None, output }
    }

    /// Starts with this scalar of the vector.
    pub fn scalar_offset(self, scalar_offset: u64) -> Self {
        Self { scalar_offset, ..self }
    }

    /// Starts with this base.
    pub fn base_offset(self, base_offset: u64) -> Self {
        Self { base_offset, ..self }
    }

    /// Takes this many terms instead of the rest of the vector.
    pub fn length(self, length: u64) -> Self {
        Self { length: Some(length), ..self }
    }

    /// Returns the sum in this encoding.
    pub fn output(self, output: PointEncoding) -> Self {
        Self { output, ..self }
    }
}

/// How the coordinator cuts MSMs into tasks. The result never depends on it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Split {
    /// Whichever should be fastest, which may be not at all.
    #[default]
    Auto,
    /// Each task takes some of the points.
    Points,
    /// Each task takes some of the bits of every scalar.
    Windows,
}

/// MSMs that are computed together.
#[derive(Clone, Default)]
pub struct Job {
    /// The ids of its vectors and one-shot bases. A clone shares those that were added before it
    /// was made.
    pub(crate) inputs: HashSet<UniqueId>,
    pub(crate) msms: Vec<Msm>,
    pub(crate) vectors: Vec<Scalars>,
    pub(crate) one_shot: Vec<(Points, Check)>,
    pub(crate) split: Split,
    pub(crate) priority: Option<Priority>,
}

impl Job {
    /// Adds a vector, which at least one MSM must use.
    pub fn vector(&mut self, scalars: Scalars) -> Vector {
        self.vectors.push(scalars);
        Vector(self.add_input(self.vectors.len() - 1))
    }

    /// Adds bases that travel with this job, are validated for it, and are not stored.
    pub fn one_shot(&mut self, points: Points, check: Check) -> Bases {
        self.one_shot.push((points, check));
        Bases(BasesSource::OneShot(self.add_input(self.one_shot.len() - 1)))
    }

    /// Adds an MSM. Results come in the order of these calls.
    pub fn msm(&mut self, msm: Msm) -> &mut Self {
        self.msms.push(msm);
        self
    }

    /// Forces the way in which the coordinator cuts the MSMs into tasks.
    pub fn split(&mut self, split: Split) -> &mut Self {
        self.split = split;
        self
    }

    /// Gives it another priority than [that of its connection](crate::ConnectOptions::priority).
    pub fn priority(&mut self, priority: Priority) -> &mut Self {
        self.priority = Some(priority);
        self
    }

    fn add_input(&mut self, index: usize) -> JobInput {
        let id = UniqueId::default();
        self.inputs.insert(id);
        JobInput { id, index }
    }

    /// Refuses another job's vector or one-shot bases, which would stand for different data here.
    pub(crate) fn check_inputs(&self) -> Result<(), Failure> {
        let foreign = |msm: &Msm| {
            !self.inputs.contains(&msm.vector.id)
                || matches!(msm.source, BasesSource::OneShot(input) if !self.inputs.contains(&input.id))
        };
        match self.msms.iter().position(foreign) {
            Some(index) => Err(Failure::invalid(format!("MSM {index} uses a part of another job"))),
            None => Ok(()),
        }
    }

    /// The number of scalars in all its vectors.
    pub(crate) fn scalars(&self) -> u64 {
        self.vectors.iter().map(Scalars::count).sum()
    }

    /// The scalars of an MSM, if its vector has them all.
    pub(crate) fn terms(&self, msm: &Msm) -> Option<Range<u64>> {
        let count = self.vectors.get(msm.vector.index)?.count();
        let rest = count.checked_sub(msm.scalar_offset)?;
        let length = Some(msm.length.unwrap_or(rest)).filter(|&length| length <= rest)?;
        Some(msm.scalar_offset..msm.scalar_offset + length)
    }
}
