//! The prover for the keys and witnesses of snarkjs, with its output.

use std::path::Path;

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_ec::{AffineRepr, short_weierstrass::Affine};
use ark_ff::{AdditiveGroup, Field, PrimeField};
use ark_groth16::{Groth16, PreparedVerifyingKey, VerifyingKey, prepare_verifying_key};
use bucketworks_client::{
    Check, Group, PointEncoding, Points, Provider,
    ark::{Bases, Curve},
};
use bucketworks_curves::{PointCodec, typed};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Groups, RegisteredKey, expect_variables, quotient::quotient, wrong_variables};
use crate::{
    Error, PointFormat,
    keys::zkey::{Query, Zkey},
    recognise::Kind,
    region::Region,
    scalars::read_witness,
};

/// A proof and its public inputs, as the JSON that snarkjs writes and reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnarkjsProof {
    /// The content of `proof.json`.
    pub proof: String,
    /// The content of `public.json`.
    pub public: String,
}

/// Makes the proofs of `snarkjs groth16 prove`, on BN254 and BLS12-381. It reads the key's file
/// again for each.
pub struct ZkeyProver<P> {
    provider: P,
    zkey: Zkey,
    keys: AnyKeyPair,
}

enum AnyKeyPair {
    Bn254(Box<KeyPair<Bn254>>),
    Bls12_381(Box<KeyPair<Bls12_381>>),
}

struct KeyPair<E: Groups> {
    proving: RegisteredKey<E>,
    verifying: PreparedVerifyingKey<E>,
}

impl<P: Provider> ZkeyProver<P> {
    /// Registers the five queries of a `.zkey` file with a provider, which checks them so.
    pub fn open(provider: P, path: &Path, check: Check) -> Result<Self, Error> {
        let file = Region::open(path)?;
        let zkey = Zkey::open(file.clone()).map_err(|error| {
            let wanted = Kind::Points(PointFormat::Zkey);
            Kind::of(&file).and_then(|found| found.instead_of(wanted, false)).unwrap_or(error)
        })?;
        let keys = match zkey.groups[0] {
            Group::Bn254G1 => AnyKeyPair::Bn254(KeyPair::new(&provider, &zkey, check)?.into()),
            _ => AnyKeyPair::Bls12_381(KeyPair::new(&provider, &zkey, check)?.into()),
        };
        Ok(Self { provider, zkey, keys })
    }

    /// Proves with fresh randomness, from the content of a `.wtns` file or of its export as JSON.
    /// The proof has been verified, so a witness that does not fit the key is refused.
    pub fn prove(&self, wtns: Vec<u8>) -> Result<SnarkjsProof, Error> {
        self.prove_region(wtns.into())
    }

    /// The same from a file, which is not read whole if it is longer than the key allows.
    pub fn prove_file(&self, witness: &Path) -> Result<SnarkjsProof, Error> {
        self.prove_region(Region::open(witness)?)
    }

    fn prove_region(&self, wtns: Region) -> Result<SnarkjsProof, Error> {
        match &self.keys {
            AnyKeyPair::Bn254(keys) => keys.prove(&self.provider, &self.zkey, wtns, "bn128"),
            AnyKeyPair::Bls12_381(keys) => keys.prove(&self.provider, &self.zkey, wtns, "bls12381"),
        }
    }
}

fn decode<C: Curve>(what: &str, points: &Points) -> Result<Vec<Affine<C>>, Error> {
    let codec = PointCodec::new(C::GROUP, points.encoding())?;
    let raw = codec.decode(&points.read(0..points.count())?, 0, Check::Subgroup);
    let raw = raw.map_err(|error| Error::Mismatch(format!("{what}: {error}")))?;
    Ok(raw.chunks(C::GROUP.point_bytes()).map(typed::point).collect())
}

fn take_point<C: Curve>(header: &mut Region, what: &str) -> Result<Affine<C>, Error> {
    Ok(decode(what, &header.take_points(what, 1, (C::GROUP, PointEncoding::Montgomery))?)?[0])
}

fn register<C: Curve>(
    provider: &impl Provider,
    (section, points): (&'static str, &Points),
    check: Check,
) -> Result<Bases<C>, Error> {
    let bases = Bases::from_points(provider, points, check);
    bases.map_err(|error| Error::from(error).within(format_args!("section `{section}`")))
}

impl<E: Groups<ScalarField: typed::Montgomery>> KeyPair<E> {
    fn new(provider: &impl Provider, zkey: &Zkey, check: Check) -> Result<Self, Error> {
        // Every length is checked before anything is sent.
        let (a, b1, b2) = (zkey.query(Query::A)?, zkey.query(Query::B1)?, zkey.query(Query::B2)?);
        let (c, h) = (zkey.query(Query::C)?, zkey.query(Query::H)?);
        zkey.coefficients()?;
        let header = &mut zkey.rest.clone();
        let (alpha, beta_g1) = (take_point(header, "alpha")?, take_point(header, "beta in G1")?);
        let (beta_g2, gamma_g2) = (take_point(header, "beta in G2")?, take_point(header, "gamma")?);
        let delta = (take_point(header, "delta in G1")?, take_point(header, "delta in G2")?);
        let gamma_abc_g1 = decode("the public inputs", &zkey.query(Query::Inputs)?)?;
        let verifying =
            VerifyingKey { alpha_g1: alpha, beta_g2, gamma_g2, delta_g2: delta.1, gamma_abc_g1 };
        let proving = RegisteredKey {
            alpha,
            beta: (beta_g1, beta_g2),
            delta,
            a: register(provider, ("a", &a), check)?,
            b1: register(provider, ("b1", &b1), check)?,
            b2: register(provider, ("b2", &b2), check)?,
            private: register(provider, ("c", &c), check)?,
            h: register(provider, ("h", &h), check)?,
        };
        Ok(Self { proving, verifying: prepare_verifying_key(&verifying) })
    }

    fn prove(
        &self,
        provider: &impl Provider,
        zkey: &Zkey,
        wtns: Region,
        curve: &str,
    ) -> Result<SnarkjsProof, Error> {
        let witness: Vec<E::ScalarField> = {
            let scalars = match read_witness(wtns, zkey.groups[0], zkey.variables.into()) {
                Err(Error::TooManyScalars { most, count }) => {
                    let count =
                        count.map_or(format!("more than {most}"), |count| count.to_string());
                    return Err(wrong_variables(count, most));
                }
                read => read?,
            };
            expect_variables(scalars.count() as usize, zkey.variables as usize)?;
            let scalar = |bytes| typed::from_le(bytes).expect("a canonical scalar");
            scalars.canonical()?.par_chunks(zkey.groups[0].scalar_bytes()).map(scalar).collect()
        };
        // Twice the width makes the bias negligible.
        let random = || E::ScalarField::from_le_bytes_mod_order(&rand::random::<[u8; 64]>());
        let proof = self.proving.prove(
            provider,
            &witness,
            || quotient(zkey, &witness),
            (random(), random()),
        )?;

        let public = &witness[1..=zkey.public as usize];
        // The queries may have been trusted, and a pairing means nothing outside the subgroups.
        let members =
            [proof.a, proof.c].iter().all(Affine::is_in_correct_subgroup_assuming_on_curve)
                && proof.b.is_in_correct_subgroup_assuming_on_curve();
        if !(members && Groth16::<E>::verify_proof(&self.verifying, &proof, public)?) {
            return Err(Error::Unsatisfied);
        }
        let proof = json!({
            "pi_a": projective(proof.a),
            "pi_b": projective(proof.b),
            "pi_c": projective(proof.c),
            "protocol": "groth16",
            "curve": curve,
        });
        let public: Value = public.iter().map(|input| coordinate(*input)).collect();
        Ok(SnarkjsProof { proof: format!("{proof:#}\n"), public: format!("{public:#}\n") })
    }
}

/// A decimal string, or in an extension field a list of them.
fn coordinate<F: Field>(element: F) -> Value {
    let decimal = |coefficient: F::BasePrimeField| coefficient.into_bigint().to_string();
    let list: Value = element.to_base_prime_field_elements().map(decimal).collect();
    if F::extension_degree() == 1 { list[0].clone() } else { list }
}

fn projective<C: Curve>(point: Affine<C>) -> Value {
    let (zero, one) = (C::BaseField::ZERO, C::BaseField::ONE);
    point.xy().map_or([zero, one, zero], |(x, y)| [x, y, one]).map(coordinate).into_iter().collect()
}
