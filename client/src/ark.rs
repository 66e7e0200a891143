//! Bases, scalars and sums in the types of arkworks 0.6.
//!
//! ```no_run
//! # use bucketworks_client::{Error, Provider, ark::{Bases, Batch}};
//! # use ark_bn254::{Fr, g1, g2};
//! # fn example(provider: impl Provider, a: Bases<g1::Config>, b: Bases<g2::Config>, witness: &[Fr]) -> Result<(), Error> {
//! // One vector, sent once, on two groups and on a sub-range.
//! let mut batch = Batch::default();
//! let witness = batch.vector(witness);
//! let in_g1 = batch.msm(&a.slice(..100)?, witness.slice(1..101)?)?;
//! let in_g2 = batch.msm(&b, witness)?;
//! let sums = provider.batch(batch)?;
//! let (in_g1, in_g2) = (sums.get(in_g1), sums.get(in_g2));
//! # Ok(())
//! # }
//! ```

use std::{
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
};

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::PrimeField;
pub use bucketworks_curves::typed::Curve;
use bucketworks_curves::typed::{le_scalars, point, raw_points};
use bytes::Bytes;

use crate::{
    BaseSet, Check, Client, Error, Failure, Group, Job, Msm, PointEncoding, Points, Provider,
    Reason, ScalarEncoding, Scalars, Sum, job::UniqueId, spread::checked,
};

/// Bases on the curve `C`: a whole set, or a range of one. Clones and slices share the points.
pub struct Bases<C> {
    source: TypedSource,
    range: Range<u64>,
    curve: PhantomData<fn() -> C>,
}

#[derive(Clone)]
enum TypedSource {
    Kept(crate::Bases),
    OneShot(Points),
}

impl<C> Clone for Bases<C> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), range: self.range.clone(), curve: PhantomData }
    }
}

fn points<C: Curve>(points: Arc<[Affine<C>]>) -> Points {
    let count = points.len() as u64;
    let read = move |range: Range<u64>| {
        Ok(raw_points(&points[range.start as usize..range.end as usize]).into())
    };
    Points::from_fn(C::GROUP, PointEncoding::Raw, count, read).expect("every group has `raw`")
}

/// The part of `whole` that `part` names, counting from its start.
fn narrow(whole: &Range<u64>, part: impl RangeBounds<usize>) -> Result<Range<u64>, Error> {
    let count = whole.end - whole.start;
    let place = |bound: Bound<&usize>, after: bool, open: u64| match bound {
        Bound::Included(&at) => (at as u64).saturating_add(after.into()),
        Bound::Excluded(&at) => (at as u64).saturating_add((!after).into()),
        Bound::Unbounded => open,
    };
    let (start, end) = (place(part.start_bound(), false, 0), place(part.end_bound(), true, count));
    if start > end || end > count {
        let message = format!("the range {start}..{end} is not within 0..{count}");
        return Err(Failure::new(Reason::PastTheEnd, message).into());
    }
    Ok(whole.start + start..whole.start + end)
}

impl<C: Curve> Bases<C> {
    fn new(source: TypedSource, count: u64) -> Self {
        Self { source, range: 0..count, curve: PhantomData }
    }

    /// Bases that travel with each MSM, are validated for it, and are not kept.
    pub fn one_shot(points: impl Into<Arc<[Affine<C>]>>) -> Self {
        let points = self::points(points.into());
        Self::new(TypedSource::OneShot(points.clone()), points.count())
    }

    /// A set that a cluster has, as from [`Client::get_bases`].
    pub fn stored(set: &BaseSet) -> Result<Self, Error> {
        Self::expect(set.group)?;
        Ok(Self::new(TypedSource::Kept(set.id.as_str().into()), set.count))
    }

    /// Registers encoded points, such as those of a key file, with this check.
    pub fn from_points(
        provider: &(impl Provider + ?Sized),
        points: &Points,
        check: Check,
    ) -> Result<Self, Error> {
        Self::expect(points.group())?;
        // A cluster stores no empty set, but a key may have an empty query.
        let source = match points.count() {
            0 => TypedSource::OneShot(points.clone()),
            _ => TypedSource::Kept(provider.register_points(points, check)?),
        };
        Ok(Self::new(source, points.count()))
    }

    pub(crate) fn register(
        provider: &impl Provider,
        points: Arc<[Affine<C>]>,
        check: Check,
    ) -> Result<Self, Error> {
        Self::from_points(provider, &self::points(points), check)
    }

    /// The number of bases.
    pub fn count(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// A range of these bases, counting from the first of them.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        Ok(Self { range: narrow(&self.range, range)?, ..self.clone() })
    }

    fn expect(group: Group) -> Result<(), Failure> {
        let wrong = || Failure::invalid(format!("the bases are in {group}, not in {}", C::GROUP));
        (group == C::GROUP).then_some(()).ok_or_else(wrong)
    }
}

/// A range of a vector of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Vector<F> {
    batch: UniqueId,
    index: usize,
    range: (u64, u64),
    field: PhantomData<F>,
}

impl<F> Vector<F> {
    /// A range of these scalars, counting from the first of them.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        let Range { start, end } = narrow(&(self.range.0..self.range.1), range)?;
        Ok(Self { range: (start, end), ..self })
    }
}

/// A handle to one MSM of a batch. [`Sums::get`] exchanges it for the result.
#[must_use]
pub struct Ticket<C> {
    batch: UniqueId,
    index: usize,
    curve: PhantomData<fn() -> C>,
}

/// MSMs that are computed together. Each vector is sent once, however many of them use it.
#[derive(Default)]
pub struct Batch {
    id: UniqueId,
    /// A vector is added to the job by the first MSM that uses it, since that tells its group.
    vectors: Vec<(Bytes, Option<crate::Vector>)>,
    groups: Vec<Group>,
    job: Job,
}

impl Batch {
    /// Adds a copy of some scalars.
    pub fn vector<F: PrimeField>(&mut self, scalars: &[F]) -> Vector<F> {
        self.vectors.push((le_scalars(scalars).into(), None));
        let (index, range) = (self.vectors.len() - 1, (0, scalars.len() as u64));
        Vector { batch: self.id, index, range, field: PhantomData }
    }

    /// Adds an MSM. There must be as many scalars as bases.
    pub fn msm<C: Curve>(
        &mut self,
        bases: &Bases<C>,
        scalars: Vector<C::ScalarField>,
    ) -> Result<Ticket<C>, Error> {
        let (count, length) = (bases.count() as u64, scalars.range.1 - scalars.range.0);
        if scalars.batch != self.id {
            return Err(Failure::invalid("the vector belongs to another batch").into());
        }
        if count != length {
            let message = format!("there are {count} bases but {length} scalars");
            return Err(Failure::new(Reason::WrongLength, message).into());
        }
        let (bytes, joined) = &mut self.vectors[scalars.index];
        let all = Scalars::new(C::GROUP, ScalarEncoding::Le, bytes.clone())?;
        let vector = *joined.get_or_insert_with(|| self.job.vector(all));
        let msm = match &bases.source {
            TypedSource::Kept(kept) => {
                Msm::new(vector, kept.clone()).base_offset(bases.range.start)
            }
            TypedSource::OneShot(points) => {
                let points = points.slice(bases.range.clone());
                Msm::new(vector, self.job.one_shot(points, Check::Subgroup))
            }
        };
        self.job.msm(msm.scalar_offset(scalars.range.0).length(length));
        self.groups.push(C::GROUP);
        Ok(Ticket { batch: self.id, index: self.groups.len() - 1, curve: PhantomData })
    }

    pub(crate) fn single<C: Curve>(
        bases: &Bases<C>,
        scalars: &[C::ScalarField],
    ) -> Result<(Self, Ticket<C>), Error> {
        let mut batch = Self::default();
        let vector = batch.vector(scalars);
        let ticket = batch.msm(bases, vector)?;
        Ok((batch, ticket))
    }

    pub(crate) fn run(
        self,
        run: impl FnOnce(Job) -> Result<Vec<Sum>, Error>,
    ) -> Result<Sums, Error> {
        let sums = if self.groups.is_empty() { Vec::new() } else { run(self.job)? };
        let point =
            |(index, &group)| checked(group, sums.get(index).map_or(&[], |sum: &Sum| &sum.point));
        let points = self.groups.iter().enumerate().map(point).collect::<Result<_, _>>()?;
        Ok(Sums { batch: self.id, points })
    }
}

/// The results of a batch.
pub struct Sums {
    batch: UniqueId,
    points: Vec<Vec<u8>>,
}

impl Sums {
    /// The result of the MSM that gave this ticket.
    ///
    /// # Panics
    ///
    /// If the ticket is from another batch.
    pub fn get<C: Curve>(&self, ticket: Ticket<C>) -> Projective<C> {
        assert!(ticket.batch == self.batch, "the ticket belongs to another batch");
        point::<C>(&self.points[ticket.index]).into()
    }
}

impl Client {
    /// As [`Provider::register`].
    pub async fn register<C: Curve>(
        &self,
        points: impl Into<Arc<[Affine<C>]>>,
    ) -> Result<Bases<C>, Error> {
        let points = self::points(points.into());
        let source = match points.count() {
            0 => TypedSource::OneShot(points.clone()),
            _ => TypedSource::Kept(self.register_points(&points, Check::Subgroup).await?),
        };
        Ok(Bases::new(source, points.count()))
    }

    /// As [`Provider::msm`]. Before its first wait it converts the scalars, on rayon's threads.
    pub async fn msm<C: Curve>(
        &self,
        bases: &Bases<C>,
        scalars: &[C::ScalarField],
    ) -> Result<Projective<C>, Error> {
        let (batch, sum) = Batch::single(bases, scalars)?;
        Ok(self.batch(batch).await?.get(sum))
    }

    /// As [`Provider::batch`].
    pub async fn batch(&self, batch: Batch) -> Result<Sums, Error> {
        let job = batch.job.clone();
        let sums = if job.msms.is_empty() { Vec::new() } else { self.compute(job).await? };
        batch.run(|_| Ok(sums))
    }
}
