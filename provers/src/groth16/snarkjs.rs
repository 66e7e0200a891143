//! The prover for the keys and witnesses of snarkjs.

use std::path::Path;

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_ec::short_weierstrass::Affine;
use ark_ff::PrimeField;
use ark_groth16::{PreparedVerifyingKey, VerifyingKey, prepare_verifying_key};
use bucketworks_client::{Check, Group, Key, PointEncoding, Points, Provider, ark::Curve};
use bucketworks_curves::{PointCodec, typed};
use bucketworks_ntt::{Coset, Multiplier, Quotient};
use bytes::Bytes;

use super::{
    Groups, ProofReport, expect_variables, json,
    key::{RegisteredKey, RegisteredQuery, at_once},
    matrices::Matrices,
    wrong_variables,
};
use crate::{
    Error, PointFormat,
    keys::zkey::{Query, Zkey},
    recognise::FileKind,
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
    /// Its jobs, and where its time went.
    pub report: ProofReport,
}

/// A Groth16 key of snarkjs, of which only the header and the lengths have been read.
pub struct ZkeyFile(Zkey);

impl ZkeyFile {
    /// Opens a `.zkey` file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(Region::open(path)?)
    }

    /// The same from its content, which is not copied.
    pub fn from_bytes(content: impl Into<Bytes>) -> Result<Self, Error> {
        Self::new(content.into().into())
    }

    fn new(file: Region) -> Result<Self, Error> {
        let zkey = Zkey::open(file.clone()).map_err(|error| {
            let wanted = FileKind::Points(PointFormat::Zkey);
            FileKind::of(&file).and_then(|found| found.instead_of(wanted, false)).unwrap_or(error)
        })?;
        // Every length is checked before anything is sent, or any memory is taken for it.
        for query in [Query::A, Query::B1, Query::B2, Query::C, Query::H] {
            zkey.query(query)?;
        }
        zkey.coefficients()?;
        Ok(Self(zkey))
    }

    /// G1 of its curve.
    pub fn group(&self) -> Group {
        self.0.groups[0]
    }

    /// The scalars of a witness: one, the public inputs and the private variables.
    pub fn variables(&self) -> usize {
        self.0.variables as usize
    }

    /// The numbers in `public.json`.
    pub fn public_inputs(&self) -> usize {
        self.0.public as usize
    }
}

/// How a [`ZkeyProver`] takes its key in, and computes. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ZkeyOptions {
    /// What the provider verifies of the key's points. By default, that they are in the subgroup.
    pub check: Check,
    /// What the quotient runs on. One that is named must be there.
    pub multiplier: Multiplier,
    /// The same key as the provider's cluster has it, which spares reading and hashing the file's
    /// points. A proof then fails if the cluster has lost them, or if they are another key's.
    pub stored: Option<Key>,
}

/// Makes the proofs of `snarkjs groth16 prove`, on BN254 and BLS12-381.
///
/// It keeps the key's matrices and the tables of its transforms, and the provider keeps the points.
/// So a proof reads nothing of the key, unless a cluster has lost points. Several threads may prove
/// at once, and with two the quotient of one proof overlaps the MSMs of another.
pub struct ZkeyProver<P> {
    provider: P,
    key: Box<dyn AnyKey>,
}

impl<P: Provider> ZkeyProver<P> {
    /// Registers the five queries of a `.zkey` file with a provider, which checks them so.
    pub fn open(provider: P, path: &Path, check: Check) -> Result<Self, Error> {
        Self::new(provider, &ZkeyFile::open(path)?, &ZkeyOptions { check, ..Default::default() })
    }

    /// The same for a key that is open, or is in memory.
    pub fn new(provider: P, key: &ZkeyFile, options: &ZkeyOptions) -> Result<Self, Error> {
        Ok(Self { key: load(&provider, &key.0, options)?, provider })
    }

    /// Proves with fresh randomness, from the content of a `.wtns` file or of its export as JSON.
    /// The proof has been verified, so a witness that does not fit the key is refused.
    pub fn prove(&self, wtns: Vec<u8>) -> Result<SnarkjsProof, Error> {
        self.key.prove(&self.provider, wtns.into())
    }

    /// The same from a file, which is not read whole if it is longer than the key allows.
    pub fn prove_file(&self, witness: &Path) -> Result<SnarkjsProof, Error> {
        self.key.prove(&self.provider, Region::open(witness)?)
    }
}

/// A [`LoadedKey`] on either curve. Behind this trait its pairings are compiled once, and here.
trait AnyKey: Send + Sync {
    fn prove(&self, provider: &dyn Provider, wtns: Region) -> Result<SnarkjsProof, Error>;
}

struct LoadedKey<E: Groups> {
    curve: &'static str,
    proving: RegisteredKey<E>,
    verifying: PreparedVerifyingKey<E>,
    matrices: Matrices<E::ScalarField>,
    quotient: Quotient,
}

fn load(
    provider: &dyn Provider,
    zkey: &Zkey,
    options: &ZkeyOptions,
) -> Result<Box<dyn AnyKey>, Error> {
    Ok(match zkey.groups[0] {
        Group::Bn254G1 => Box::new(LoadedKey::<Bn254>::new(provider, zkey, options, json::BN254)?),
        _ => Box::new(LoadedKey::<Bls12_381>::new(provider, zkey, options, json::BLS12_381)?),
    })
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

/// The points at which snarkjs takes `a b - c`: the odd ones of the domain of twice the size. Its
/// roots of unity come from the least non-square, which on BLS12-381 those of arkworks do not.
fn odd_coset<F: PrimeField>(size: u32) -> Option<Coset> {
    let base = (2u64..).map(F::from).find(|base| base.legendre().is_qnr())?;
    let (log_size, deepest) = (size.ilog2(), base.pow(F::TRACE));
    let squarings = F::TWO_ADICITY.checked_sub(log_size)?;
    let root = |squarings| (0..squarings).fold(deepest, |root: F, _| root.square());
    let shift = squarings.checked_sub(1).map_or(base.square(), root).into();
    Some(Coset { modulus: F::MODULUS.into(), log_size, root: root(squarings).into(), shift })
}

impl<E: Groups<ScalarField: typed::Montgomery>> LoadedKey<E> {
    fn new(
        provider: &dyn Provider,
        zkey: &Zkey,
        &ZkeyOptions { check, multiplier, ref stored }: &ZkeyOptions,
        curve: &'static str,
    ) -> Result<Self, Error> {
        let coset = odd_coset::<E::ScalarField>(zkey.domain).ok_or_else(|| {
            Error::Mismatch(format!("a domain of {} is too large for the curve", zkey.domain))
        })?;
        let quotient = Quotient::new(&coset, multiplier).ok_or_else(|| {
            Error::Mismatch(format!("this CPU cannot run the multiplier `{multiplier}`"))
        })?;
        let header = &mut zkey.rest.clone();
        let (alpha, beta_g1) = (take_point(header, "alpha")?, take_point(header, "beta in G1")?);
        let (beta_g2, gamma_g2) = (take_point(header, "beta in G2")?, take_point(header, "gamma")?);
        let delta = (take_point(header, "delta in G1")?, take_point(header, "delta in G2")?);
        let gamma_abc_g1 = decode("the public inputs", &zkey.query(Query::Inputs)?)?;
        let verifying =
            VerifyingKey { alpha_g1: alpha, beta_g2, gamma_g2, delta_g2: delta.1, gamma_abc_g1 };

        let register = |section: &str, query| {
            let registered = match stored {
                Some(key) => RegisteredQuery::stored((key, section), &zkey.query(query)?, check),
                None => RegisteredQuery::new(provider, &zkey.query(query)?, check),
            };
            registered.map_err(|error| error.within(format_args!("section `{section}`")))
        };
        let proving = || {
            Ok::<_, Error>(RegisteredKey {
                alpha,
                beta: (beta_g1, beta_g2),
                delta,
                a: register("a", Query::A)?,
                b1: register("b1", Query::B1)?,
                b2: register("b2", Query::B2)?,
                private: register("c", Query::C)?,
                h: register("h", Query::H)?,
            })
        };
        let ((matrices, verifying), proving) =
            at_once(|| (Matrices::read(zkey), prepare_verifying_key(&verifying)), proving);
        Ok(Self { curve, proving: proving?, verifying, matrices: matrices?, quotient })
    }
}

impl<E: Groups<ScalarField: typed::Montgomery>> AnyKey for LoadedKey<E> {
    fn prove(&self, provider: &dyn Provider, wtns: Region) -> Result<SnarkjsProof, Error> {
        let variables = self.proving.a.count;
        let scalars = match read_witness(wtns, E::G1Curve::GROUP, variables as u64) {
            Err(Error::TooManyScalars { most, count }) => {
                let count = count.map_or(format!("more than {most}"), |count| count.to_string());
                return Err(wrong_variables(count, most));
            }
            read => read?,
        };
        expect_variables(scalars.count() as usize, variables)?;
        let canonical = scalars.canonical()?;
        let witness = canonical.as_chunks().0;

        // Twice the width makes the bias negligible.
        let random = || E::ScalarField::from_le_bytes_mod_order(&rand::random::<[u8; 64]>());
        let quotient = || Ok(self.quotient.numerator(self.matrices.times(witness)));
        let (proof, report) =
            self.proving.prove(provider, scalars.clone(), quotient, (random(), random()))?;

        let public = witness[1..self.verifying.vk.gamma_abc_g1.len()].iter();
        let public: Vec<_> =
            public.map(|input| typed::from_le(input).expect("a canonical scalar")).collect();
        if !json::holds(&self.verifying, &proof, &public)? {
            return Err(Error::Unsatisfied);
        }
        let [proof, public] = json::write(&proof, &public, self.curve);
        Ok(SnarkjsProof { proof, public, report })
    }
}
