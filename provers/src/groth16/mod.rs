//! Groth16 proofs whose five MSMs run on a [`Provider`]: [`Prover`] for the keys of ark-groth16,
//! and [`ZkeyProver`] for those of snarkjs.

use std::fmt::Display;

use ark_ec::{
    CurveGroup,
    pairing::Pairing,
    short_weierstrass::{Affine, Projective},
};
use ark_groth16::Proof;
use bucketworks_client::{
    Provider,
    ark::{Bases, Batch, Curve},
};

use crate::Error;

mod arkworks;
mod quotient;
mod snarkjs;

pub use arkworks::Prover;
pub use snarkjs::{SnarkjsProof, ZkeyProver};

/// A pairing on two of the groups, such as `ark_bn254::Bn254`. Every such pairing has this trait.
pub trait Groups:
    Pairing<
        G1 = Projective<Self::G1Curve>,
        G1Affine = Affine<Self::G1Curve>,
        G2 = Projective<Self::G2Curve>,
        G2Affine = Affine<Self::G2Curve>,
    >
{
    /// The curve of G1.
    type G1Curve: Curve<ScalarField = Self::ScalarField>;
    /// The curve of G2.
    type G2Curve: Curve<ScalarField = Self::ScalarField>;
}

impl<E, P, Q> Groups for E
where
    E: Pairing<G1 = Projective<P>, G1Affine = Affine<P>, G2 = Projective<Q>, G2Affine = Affine<Q>>,
    P: Curve<ScalarField = E::ScalarField>,
    Q: Curve<ScalarField = E::ScalarField>,
{
    type G1Curve = P;
    type G2Curve = Q;
}

/// A proving key whose queries a provider has.
struct RegisteredKey<E: Groups> {
    alpha: E::G1Affine,
    beta: (E::G1Affine, E::G2Affine),
    delta: (E::G1Affine, E::G2Affine),
    /// These three have a base for each variable.
    a: Bases<E::G1Curve>,
    b1: Bases<E::G1Curve>,
    b2: Bases<E::G2Curve>,
    /// For the private variables, which are the last.
    private: Bases<E::G1Curve>,
    h: Bases<E::G1Curve>,
}

impl<E: Groups> RegisteredKey<E> {
    /// The witness starts with one, and is sent once for four of the MSMs. While those run,
    /// `quotient` finds the scalars of the fifth.
    fn prove(
        &self,
        provider: &(impl Provider + ?Sized),
        witness: &[E::ScalarField],
        quotient: impl FnOnce() -> Result<Vec<E::ScalarField>, Error>,
        (r, s): (E::ScalarField, E::ScalarField),
    ) -> Result<Proof<E>, Error> {
        let first_private = witness.len().saturating_sub(self.private.count());
        let (mut first, mut second) = (Batch::default(), Batch::default());
        let all = first.vector(witness);
        let (a, b1, b2) =
            (first.msm(&self.a, all)?, first.msm(&self.b1, all)?, first.msm(&self.b2, all)?);
        let private = first.msm(&self.private, all.slice(first_private..)?)?;
        let h = || {
            // The quotient of arkworks has one more coefficient than the key has bases: a zero.
            let (quotient, count) = (quotient()?, self.h.count());
            if !(count..=count + 1).contains(&quotient.len()) {
                return Err(Error::Mismatch(
                    "the key is for another count of constraints".to_owned(),
                ));
            }
            let scalars = second.vector(&quotient[..count]);
            drop(quotient);
            let h = second.msm(&self.h, scalars)?;
            Ok::<_, Error>(provider.batch(second)?.get(h))
        };
        // A thread of rayon's must not wait for one that may need the same pool.
        let (sums, h) = match rayon::current_thread_index() {
            Some(_) => (provider.batch(first), h()),
            None => std::thread::scope(|scope| {
                let (sums, h) = (scope.spawn(|| provider.batch(first)), h());
                (sums.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), h)
            }),
        };
        let (sums, h) = (sums?, h?);

        let a = sums.get(a) + self.alpha + self.delta.0 * r;
        let b = sums.get(b2) + self.beta.1 + self.delta.1 * s;
        // B in G1 would also have s delta, which cancels against the proof's -r s delta.
        let c = sums.get(private) + h + a * s + (sums.get(b1) + self.beta.0) * r;
        Ok(Proof { a: a.into_affine(), b: b.into_affine(), c: c.into_affine() })
    }
}

/// Refuses a witness of another size than its key.
fn expect_variables(witness: usize, key: usize) -> Result<(), Error> {
    (witness == key).then_some(()).ok_or_else(|| wrong_variables(witness, key))
}

fn wrong_variables(witness: impl Display, key: impl Display) -> Error {
    Error::Mismatch(format!("the witness has {witness} variables, but the key is for {key}"))
}
