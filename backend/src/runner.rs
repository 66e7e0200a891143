//! Whole sets of bases on one backend: loading them, building their tables, and MSMs over them.
//!
//! Every stripe of a set but the last holds `CHUNK_POINTS` bases, so a base's index gives its stripe.

use std::{borrow::Cow, sync::Arc};

use bucketworks_curves::{
    CHUNK_POINTS, Check, Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding,
};

use crate::{
    Backend, Bases, Builder, Cancel, Constraints, Cpu, EncodedPoints, EncodedTerms, Error,
    InputError, Layout, Options, Outcome, Planner, Span, Task,
};

/// Points that were never loaded are converted this many at a time.
const PASS_POINTS: usize = 1 << 22;

/// Computes MSMs on one backend. Calls block, and several threads may make them at once. The stable
/// `Engine` wraps it, and leaves out the steps that only tests and benchmarks take one by one.
#[derive(Clone)]
pub struct Runner {
    backend: Arc<dyn Backend>,
    cancel: Cancel,
}

impl Runner {
    /// A runner on the CPU backend that `options` ask for.
    pub fn cpu(options: &Options) -> Result<Self, Error> {
        Ok(Self::on(Arc::new(Cpu::new(options)?)))
    }

    /// A runner on any backend.
    pub fn on(backend: Arc<dyn Backend>) -> Self {
        Self { backend, cancel: Cancel::default() }
    }

    /// The same backend, for calls that stop when `cancel` is raised.
    #[must_use]
    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        Self { backend: self.backend.clone(), cancel: cancel.clone() }
    }

    /// The name of the backend in use, such as `avx2`.
    pub fn backend(&self) -> &'static str {
        self.backend.name()
    }

    /// Validates and loads points that are laid end to end.
    pub fn bases(
        &self,
        group: Group,
        encoding: PointEncoding,
        points: &[u8],
        check: Check,
    ) -> Result<Bases, Error> {
        let codec = PointCodec::new(group, encoding)?;
        InputError::whole("point", points.len() as u64, codec.point_bytes(), 0)?;
        let mut bases = Bases::new(group, check, Vec::new());
        let mut batches = points.chunks(self.batch_points(group) * codec.point_bytes());
        batches.try_for_each(|batch| self.append(&mut bases, &codec, batch))?;
        Ok(bases)
    }

    /// How many points to [append](Self::append) at a time: whole chunks, enough to keep every
    /// thread busy, and at most 128 MiB of them.
    pub fn batch_points(&self, group: Group) -> usize {
        let most = (128 << 20) / (CHUNK_POINTS * group.point_bytes());
        (4 * self.backend.threads()).min(most) * CHUNK_POINTS
    }

    /// Validates and loads more points. Those before them must be whole chunks, and have no table.
    pub fn append(&self, bases: &mut Bases, codec: &PointCodec, batch: &[u8]) -> Result<(), Error> {
        let points = EncodedPoints { codec, bytes: batch, first: bases.count as u64 };
        for stripe in self.backend.validate_and_load(points, bases.check, &self.cancel)? {
            bases.count += stripe.count;
            bases.stripes.push(stripe);
        }
        Ok(())
    }

    /// Loads `raw` points that the caller has made in the subgroup, with no check.
    pub fn load_unchecked(&self, group: Group, raw: &[u8]) -> Result<Bases, Error> {
        let chunks = raw.chunks(CHUNK_POINTS * group.point_bytes());
        let stripes = chunks.map(|chunk| self.backend.load(group, chunk, Check::Subgroup));
        Ok(Bases::new(group, Check::Subgroup, stripes.collect::<Result<_, _>>()?))
    }

    /// Precomputes the fastest table that fits in `memory` bytes, in place of any earlier one. That
    /// takes as long as some twenty MSMs, and makes each later one faster.
    pub fn prepare(&self, bases: &mut Bases, memory: u64) -> Result<(), Error> {
        self.build(bases, self.planner(bases, Constraints::default()).within(memory).layout)
    }

    /// The tables that these bases could have.
    pub fn planner(&self, bases: &Bases, constraints: Constraints) -> Planner {
        let size = (bases.count as u64, bases.bytes());
        Planner::new(&*self.backend, bases.group, size, constraints)
    }

    /// Builds a table of this layout, in place of any earlier one.
    pub fn build(&self, bases: &mut Bases, layout: Layout) -> Result<(), Error> {
        // Run an MSM of no terms first, so that bases of another backend are refused before they
        // lose their table.
        let spans = bases.stripes.iter().map(|stripe| Span {
            stripe,
            table: None,
            offset: 0,
            scalars: &[],
        });
        let task = Task { group: bases.group, scalar_words: 1, spans: &spans.collect::<Vec<_>>() };
        self.cancel.check()?;
        self.backend.msm(&task, &self.cancel)?;
        bases.tables.clear();
        let tables = bases.stripes.iter().filter(|_| layout != Layout::NONE).map(|stripe| {
            Builder::new(&*self.backend, (bases.group, bases.check), stripe, &self.cancel)?
                .table(layout)
        });
        bases.tables = tables.collect::<Result<_, _>>()?;
        Ok(())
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
        self.cancel.check()?;
        let group = bases.group;
        let scalars = match encoding {
            // The backend checks the range as it recodes.
            ScalarEncoding::Le => Cow::Borrowed(scalars),
            _ => {
                let codec = ScalarCodec { group, encoding, reduce: false };
                self.backend.decode_scalars(&codec, scalars, 0)?.into()
            }
        };
        let outcome = self.run(bases, offset, &scalars)?;
        Ok(group.combine(outcome.partials))
    }

    /// The sum of terms whose points are not loaded, as a `raw` point. It goes through them in equal
    /// passes of at most 2^22, which bounds its memory.
    pub fn msm_encoded(&self, terms: EncodedTerms<'_>) -> Result<Vec<u8>, Error> {
        self.msm_in_passes(terms, PASS_POINTS)
    }

    /// Like [`Self::msm_encoded`], in passes of at most `most` terms.
    pub fn msm_in_passes(&self, terms: EncodedTerms<'_>, most: usize) -> Result<Vec<u8>, Error> {
        self.cancel.check()?;
        let count = terms.count().max(1);
        let mut partials = Vec::new();
        for pass in terms.chunks(count.div_ceil(count.div_ceil(most))) {
            partials.append(&mut self.backend.msm_encoded(pass, &self.cancel)?.partials);
        }
        Ok(terms.codec.group().combine(partials))
    }

    /// [`Self::msm_bytes`] for `le` scalars, without combining the partial sums.
    pub fn run(&self, bases: &Bases, offset: usize, scalars: &[u8]) -> Result<Outcome, Error> {
        let size = bases.group.scalar_bytes();
        let length = InputError::whole("scalar", scalars.len() as u64, size, 0)?;
        if offset.saturating_add(length as usize) > bases.count {
            return Err(Error::PastTheEnd {
                offset: offset as u64,
                length,
                count: bases.count as u64,
            });
        }
        let (mut spans, mut rest, mut next) = (Vec::new(), scalars, offset);
        while !rest.is_empty() {
            let (stripe, offset) = (&bases.stripes[next / CHUNK_POINTS], next % CHUNK_POINTS);
            let scalars;
            (scalars, rest) = rest.split_at(rest.len().min((stripe.count - offset) * size));
            spans.push(Span {
                stripe,
                table: bases.tables.get(next / CHUNK_POINTS),
                offset,
                scalars,
            });
            next += scalars.len() / size;
        }
        self.backend
            .msm(&Task { group: bases.group, scalar_words: size / 8, spans: &spans }, &self.cancel)
    }
}
