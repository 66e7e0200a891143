//! ark-groth16 on BN254, for a chain of squarings, whose wires are scalars of full size.

#[path = "../driver.rs"]
mod driver;

use ark_bn254::{Bn254, Fr};
use ark_groth16::{Proof, ProvingKey, VerifyingKey, prepare_verifying_key};
use ark_relations::{
    lc,
    r1cs::{ConstraintSynthesizer, ConstraintSystemRef, SynthesisError},
};
use ark_serialize::{CanonicalDeserialize, CanonicalSerialize};
use rand::thread_rng;

type Groth16 = ark_groth16::Groth16<Bn254>;

const START: u64 = 3;

struct Squarings {
    log_size: u32,
}

impl ConstraintSynthesizer<Fr> for Squarings {
    fn generate_constraints(self, system: ConstraintSystemRef<Fr>) -> Result<(), SynthesisError> {
        let mut value = Fr::from(START);
        let mut wire = system.new_input_variable(|| Ok(value))?;
        // The public input and the constant 1 take a row each.
        for _ in 2..1 << self.log_size {
            value = value * value;
            let square = system.new_witness_variable(|| Ok(value))?;
            system.enforce_constraint(lc!() + wire, lc!() + wire, lc!() + square)?;
            wire = square;
        }
        Ok(())
    }
}

fn serialize(value: impl CanonicalSerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.serialize_uncompressed(&mut bytes).unwrap();
    bytes
}

impl driver::ProofSystem for Squarings {
    fn setup(log_size: u32) -> Vec<u8> {
        let (circuit, rng) = (Self { log_size }, &mut thread_rng());
        serialize(Groth16::generate_random_parameters_with_reduction(circuit, rng).unwrap())
    }

    fn prover(log_size: u32, keys: &[u8]) -> impl Fn() -> Vec<u8> {
        let key = ProvingKey::deserialize_uncompressed_unchecked(keys).unwrap();
        move || {
            let (circuit, rng) = (Self { log_size }, &mut thread_rng());
            serialize(Groth16::create_random_proof_with_reduction(circuit, &key, rng).unwrap())
        }
    }

    fn verify(_: u32, keys: &[u8], proof: &[u8]) -> bool {
        // A proving key starts with its verifying key.
        let key = VerifyingKey::deserialize_uncompressed_unchecked(keys).unwrap();
        let proof = Proof::deserialize_uncompressed(proof).unwrap();
        Groth16::verify_proof(&prepare_verifying_key(&key), &proof, &[Fr::from(START)]).unwrap()
    }
}

fn main() {
    driver::run::<Squarings>();
}
