//! The [`Backend`] trait, and the bases, tasks and results that pass through it.

use std::any::Any;

use bucketworks_curves::{Check, Group, Partial, PointCodec, ScalarCodec};

use crate::{
    Cancel, Column, EncodedPoints, EncodedTerms, Error, InputError, Layout, Table, decode_scalars,
    pippenger::uniform_cost,
};

/// Holds bases in a form of its own, and runs MSMs over them. Calls block, and may overlap.
pub trait Backend: Send + Sync {
    /// Its name, which is that of its [`BackendKind`](crate::BackendKind).
    fn name(&self) -> &'static str;

    /// The threads that one task can keep busy.
    fn threads(&self) -> usize;

    /// Its nominal point additions a second on a 4-word prime field, with all its threads. It is
    /// a round figure, so that equal machines get equal shares every time they start.
    fn speed(&self) -> f64 {
        1e7 * self.threads() as f64
    }

    /// The expected time of an MSM of `count` uniform scalars with a table of this layout, in
    /// additions. A loaded base takes `row_bytes`. The [`Planner`](crate::Planner) compares layouts
    /// by this.
    fn cost(&self, group: Group, count: u64, row_bytes: usize, layout: Layout) -> f32 {
        uniform_cost(group, count, row_bytes, self.threads(), layout)
    }

    /// The groups that it can compute in.
    fn groups(&self) -> &[Group] {
        Group::ALL
    }

    /// Decodes and checks points as [`PointCodec::decode`] does, on this backend's threads. It
    /// accepts a point outside the subgroup with probability at most 2^-64. The more points it gets
    /// at once, the less each costs.
    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error>;

    /// [`ScalarCodec::decode`], on all of this backend's threads.
    fn decode_scalars(
        &self,
        codec: &ScalarCodec,
        scalars: &[u8],
        first: u64,
    ) -> Result<Vec<u8>, Error> {
        decode_scalars(codec, scalars, first)
    }

    /// Takes in `raw` points that have passed `check`.
    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error>;

    /// [`Self::validate`] and [`Self::load`] in one, which gives a stripe for each chunk. A backend may
    /// save itself the `raw` points in between.
    fn validate_and_load(
        &self,
        points: EncodedPoints<'_>,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<Stripe>, Error> {
        points.load_through_raw(self, check, cancel)
    }

    /// The inverse of [`Self::load`].
    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error>;

    /// Multiplies `raw` points by a column's factor.
    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error>;

    /// Computes a task's sum.
    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error>;

    /// Like [`Self::msm`], but no partial crosses a multiple of `digit_bits`, so that
    /// [`Digits::gather`](crate::Digits::gather) can form the digit sums. `digit_bits` is not zero.
    /// A backend that cannot do this, as when the task has tables, returns `None` at once.
    fn msm_by_digits(
        &self,
        _task: &Task<'_>,
        _digit_bits: u32,
        _cancel: &Cancel,
    ) -> Result<Option<Outcome>, Error> {
        Ok(None)
    }

    /// Computes the sum of terms whose points must be on the curve, and may be outside the
    /// subgroup. It takes memory for them all, and keeps none.
    fn msm_encoded(&self, terms: EncodedTerms<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        terms.load_and_sum(self, cancel)
    }
}

/// Consecutive bases, in the form that the backend which loaded them computes on.
pub struct Stripe {
    /// The number of bases.
    pub count: usize,
    /// The memory that they take.
    pub bytes: usize,
    /// Whatever the backend keeps.
    pub content: Box<dyn Any + Send + Sync>,
}

/// Consecutive bases of one stripe, with their scalars.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// Where the bases are.
    pub stripe: &'a Stripe,
    /// The stripe's precomputed table. A task uses tables only if all its spans have the same
    /// layout.
    pub table: Option<&'a Table>,
    /// The position of the first base in the stripe.
    pub offset: usize,
    /// One little-endian scalar for each base.
    pub scalars: &'a [u8],
}

/// One run of the bucket method over bases that passed the same check.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// The group of the bases.
    pub group: Group,
    /// The 64-bit words in each scalar, which must be below the group order. A task for a range of
    /// windows has fewer than the order.
    pub scalar_words: usize,
    /// The terms.
    pub spans: &'a [Span<'a>],
}

impl Task<'_> {
    /// Checks that each span has whole scalars and is within its stripe. Returns the layout that
    /// the tables of all spans share, or else [`Layout::NONE`].
    pub fn layout(&self) -> Result<Layout, Error> {
        if !(1..=self.group.scalar_bytes() / 8).contains(&self.scalar_words) {
            return Err(Error::Invalid(
                "scalars must have at least one word, and no more than the order",
            ));
        }
        let mut first = 0;
        for span in self.spans {
            let length = InputError::whole(
                "scalar",
                span.scalars.len() as u64,
                8 * self.scalar_words,
                first,
            )?;
            let (offset, count) = (span.offset as u64, span.stripe.count as u64);
            if offset.saturating_add(length) > count {
                return Err(Error::PastTheEnd { offset, length, count });
            }
            first += length;
        }
        let mut layouts = self.spans.iter().map(|span| span.table.map(Table::layout));
        let first = layouts.next().flatten();
        Ok(first.filter(|_| layouts.all(|layout| layout == first)).unwrap_or(Layout::NONE))
    }
}

/// A task's sum.
#[derive(Default)]
pub struct Outcome {
    /// Points that are still to be combined by doubling.
    pub partials: Vec<Partial>,
    /// The point additions that it took.
    pub additions: u64,
    /// How the additions of the windows were divided among the CPU's threads, for benchmarks to
    /// judge the balance. Each stage ends before the next starts. A stage lists the additions of
    /// each unit of work that one thread takes, in the order in which the units are handed out.
    pub stages: Vec<Vec<u64>>,
}

impl Outcome {
    pub(crate) fn of_stages(partials: Vec<Partial>, stages: Vec<Vec<u64>>) -> Self {
        Self { partials, additions: stages.iter().flatten().sum(), stages }
    }

    pub(crate) fn merge(mut self, mut other: Self) -> Self {
        self.partials.append(&mut other.partials);
        self.additions += other.additions;
        self.stages.append(&mut other.stages);
        self
    }
}
