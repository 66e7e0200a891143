//! What a prover needs from whatever computes its MSMs.

use std::sync::Arc;

use ark_ec::short_weierstrass::{Affine, Projective};

use crate::{
    Bases, Check, Error, Job, Points, Sum,
    ark::{self, Batch, Curve, Sums},
};

/// Computes MSMs, in calls that block. A [`blocking::Client`](crate::blocking::Client) does so on
/// a cluster and, with the `engine` feature, an `Engine` in this process.
///
/// The first two methods take bytes, and the rest take the types of arkworks.
pub trait Provider: Sync {
    /// Validates points, and keeps them for later jobs of this provider.
    fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error>;

    /// Runs a job, and returns one sum for each of its MSMs.
    fn compute(&self, job: Job) -> Result<Vec<Sum>, Error>;

    /// Checks that points are in their group, and keeps them for later MSMs of this provider.
    fn register<C: Curve>(
        &self,
        points: impl Into<Arc<[Affine<C>]>>,
    ) -> Result<ark::Bases<C>, Error>
    where
        Self: Sized,
    {
        ark::Bases::register(self, points.into(), Check::Subgroup)
    }

    /// The sum of each scalar times its base. There must be as many of the one as of the other.
    fn msm<C: Curve>(
        &self,
        bases: &ark::Bases<C>,
        scalars: &[C::ScalarField],
    ) -> Result<Projective<C>, Error>
    where
        Self: Sized,
    {
        let (batch, sum) = Batch::single(bases, scalars)?;
        Ok(self.batch(batch)?.get(sum))
    }

    /// Runs a batch.
    fn batch(&self, batch: Batch) -> Result<Sums, Error> {
        batch.run(|job| self.compute(job))
    }
}

macro_rules! through {
    ($($pointer:ty),*) => {$(
        impl<P: Provider + ?Sized> Provider for $pointer where Self: Sync {
            fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
                (**self).register_points(points, check)
            }

            fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
                (**self).compute(job)
            }

            fn batch(&self, batch: Batch) -> Result<Sums, Error> {
                (**self).batch(batch)
            }
        }
    )*};
}
through!(&P, Box<P>, Arc<P>);
