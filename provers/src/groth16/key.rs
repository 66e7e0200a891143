//! A proving key whose points a provider has, and how a proof is put together from two jobs on it.

use std::time::{Duration, Instant};

use ark_ec::{CurveGroup, short_weierstrass::Projective};
use ark_groth16::Proof;
use bucketworks_client::{
    Bases, Check, Failure, Group, Job, Key, Msm, Points, Provider, Reason, ScalarEncoding, Scalars,
    Timings,
};
use bucketworks_curves::{PointCodec, typed};

use super::Groups;
use crate::Error;

/// Where the time of a proof went. The witness's job runs beside the quotient and its job.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProofReport {
    /// Finding the quotient, in this process.
    pub quotient: Duration,
    /// The four MSMs on the witness.
    pub witness_job: JobReport,
    /// The MSM on the quotient.
    pub quotient_job: JobReport,
}

/// One of the two jobs of a proof.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JobReport {
    /// What the servers' logs call it. A job that was spread has several ids, and a local one none.
    pub ids: Vec<String>,
    /// How long this process waited for it.
    pub elapsed: Duration,
    /// Where the cluster spent that time. In process, all are zero.
    pub timings: Timings,
}

/// One list of a key's points.
pub(super) struct RegisteredQuery {
    group: Group,
    pub(super) count: usize,
    /// A key may have an empty query, but a cluster stores no empty set.
    bases: Option<Bases>,
}

impl RegisteredQuery {
    pub(super) fn new(
        provider: &dyn Provider,
        points: &Points,
        check: Check,
    ) -> Result<Self, Error> {
        let bases = (points.count() > 0).then(|| provider.register_points(points, check));
        Ok(Self {
            group: points.group(),
            count: points.count() as usize,
            bases: bases.transpose()?,
        })
    }

    /// Takes a section of a stored key for these points, if it has their group, count and check.
    pub(super) fn stored(
        (Key { name, sections, .. }, section): (&Key, &str),
        points: &Points,
        check: Check,
    ) -> Result<Self, Error> {
        let (group, count) = (points.group(), points.count());
        let set = sections.iter().find(|(other, _)| other == section).map(|(_, set)| set);
        if set.map_or((group, 0), |set| (set.group, set.count)) != (group, count) {
            let message = format!("the stored key {name:?} lacks these {count} points of {group}");
            return Err(failure(Reason::InvalidRequest, &message));
        }
        if check == Check::Subgroup && set.is_some_and(|set| !set.subgroup_checked) {
            let message = format!(
                "the stored key {name:?} has had no subgroup check; trust it too, or have it checked"
            );
            return Err(failure(Reason::InvalidRequest, &message));
        }
        Ok(Self { group, count: count as usize, bases: set.map(|set| set.id.clone().into()) })
    }
}

pub(super) struct RegisteredKey<E: Groups> {
    pub(super) alpha: E::G1Affine,
    pub(super) beta: (E::G1Affine, E::G2Affine),
    pub(super) delta: (E::G1Affine, E::G2Affine),
    /// These three have a base for each variable.
    pub(super) a: RegisteredQuery,
    pub(super) b1: RegisteredQuery,
    pub(super) b2: RegisteredQuery,
    /// For the private variables, which are the last.
    pub(super) private: RegisteredQuery,
    pub(super) h: RegisteredQuery,
}

impl<E: Groups> RegisteredKey<E> {
    /// Scalars of the key's field, from their `le` encoding.
    pub(super) fn scalars(&self, bytes: Vec<u8>) -> Result<Scalars, Error> {
        Ok(Scalars::new(self.a.group, ScalarEncoding::Le, bytes)?)
    }

    /// The witness starts with one, and is sent once for four of the MSMs. While those run,
    /// `quotient` finds the scalars of the fifth, in the `le` encoding.
    pub(super) fn prove(
        &self,
        provider: &dyn Provider,
        witness: Scalars,
        quotient: impl FnOnce() -> Result<Vec<u8>, Error>,
        (r, s): (E::ScalarField, E::ScalarField),
    ) -> Result<(Proof<E>, ProofReport), Error> {
        let first_private = (witness.count() as usize).saturating_sub(self.private.count);
        let msms = [(&self.a, 0), (&self.b1, 0), (&self.b2, 0), (&self.private, first_private)];
        let on_quotient = || {
            let (start, size) = (Instant::now(), self.h.group.scalar_bytes());
            let mut quotient = quotient()?;
            // The quotient of arkworks has one more coefficient than the key has bases: a zero.
            if !(self.h.count..=self.h.count + 1).contains(&(quotient.len() / size)) {
                let problem = "the key is for another count of constraints";
                return Err(Error::Mismatch(problem.to_owned()));
            }
            quotient.truncate(self.h.count * size);
            Ok((start.elapsed(), compute(provider, self.scalars(quotient)?, &[(&self.h, 0)])?))
        };
        let (first, second) = at_once(|| compute(provider, witness, &msms), on_quotient);
        let ((sums, witness_job), (quotient, (h, quotient_job))) = (first?, second?);

        let in_g1 = |raw: &[u8]| Projective::from(typed::point::<E::G1Curve>(raw));
        let a = in_g1(&sums[0]) + self.alpha + self.delta.0 * r;
        let b = self.delta.1 * s + self.beta.1 + typed::point::<E::G2Curve>(&sums[2]);
        // B in G1 would also have s delta, which cancels against the proof's -r s delta.
        let c = in_g1(&sums[3]) + in_g1(&h[0]) + a * s + (in_g1(&sums[1]) + self.beta.0) * r;
        let proof = Proof { a: a.into_affine(), b: b.into_affine(), c: c.into_affine() };
        Ok((proof, ProofReport { quotient, witness_job, quotient_job }))
    }
}

/// Runs one job, and returns the `raw` sum of each query with the scalars from its offset on.
fn compute(
    provider: &dyn Provider,
    scalars: Scalars,
    msms: &[(&RegisteredQuery, usize)],
) -> Result<(Vec<Vec<u8>>, JobReport), Error> {
    let (start, total, mut job) = (Instant::now(), scalars.count() as usize, Job::default());
    let (vector, mut is_empty) = (job.vector(scalars), true);
    for &(RegisteredQuery { count, bases, .. }, offset) in msms {
        if *count != total - offset {
            let message = format!("there are {count} bases but {} scalars", total - offset);
            return Err(failure(Reason::WrongLength, &message));
        }
        if let Some(bases) = bases {
            job.msm(Msm::new(vector, bases.clone()).scalar_offset(offset as u64));
            is_empty = false;
        }
    }
    let sums = if is_empty { Vec::new() } else { provider.compute(job)? };
    let mut replies = sums.iter();
    let points = msms.iter().map(|(query, _)| {
        let (codec, size) = (PointCodec::raw(query.group), query.group.point_bytes());
        if query.bases.is_none() {
            return Ok(vec![0; size]);
        }
        let reply = replies.next().filter(|sum| sum.point.len() == size);
        let point = reply.and_then(|sum| codec.decode(&sum.point, 0, Check::Curve).ok());
        point.ok_or_else(|| failure(Reason::Internal, "the reply is no point"))
    });
    let points = points.collect::<Result<_, _>>()?;
    let mut ids: Vec<String> = sums.iter().flat_map(|sum| sum.jobs.clone()).collect();
    ids.sort();
    ids.dedup();
    let timings = sums.first().map(|sum| sum.timings).unwrap_or_default();
    Ok((points, JobReport { ids, elapsed: start.elapsed(), timings }))
}

fn failure(reason: Reason, message: &str) -> Error {
    Error::Content(Failure::new(reason, message).into())
}

/// Runs the first on a thread of its own and the second on this one. On a thread of rayon's they run
/// in turn, since it must not wait for a thread that may need the same pool.
pub(super) fn at_once<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    if rayon::current_thread_index().is_some() {
        return (first(), second());
    }
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}
