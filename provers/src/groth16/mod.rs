//! Groth16 proofs whose five MSMs run on a [`Provider`](bucketworks_client::Provider): [`Prover`]
//! for the keys of ark-groth16, and [`ZkeyProver`] for those of snarkjs.

use std::fmt::Display;

use ark_ec::{
    pairing::Pairing,
    short_weierstrass::{Affine, Projective},
};
use bucketworks_client::ark::Curve;

use crate::Error;

mod arkworks;
mod json;
mod key;
mod libsnark;
mod matrices;
mod snarkjs;

pub use arkworks::Prover;
pub use bucketworks_ntt::Multiplier;
pub use json::verify_snarkjs;
pub use key::{JobReport, ProofReport};
pub use snarkjs::{SnarkjsProof, ZkeyFile, ZkeyOptions, ZkeyProver};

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

/// Refuses a witness of another size than its key.
fn expect_variables(witness: usize, key: usize) -> Result<(), Error> {
    (witness == key).then_some(()).ok_or_else(|| wrong_variables(witness, key))
}

fn wrong_variables(witness: impl Display, key: impl Display) -> Error {
    Error::Mismatch(format!("the witness has {witness} variables, but the key is for {key}"))
}
