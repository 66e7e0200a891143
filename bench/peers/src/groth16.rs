//! ark-groth16 on BN254, and a circuit to prove.

use ark_bn254::{Bn254, Fr};
use ark_groth16::{Groth16, Proof, ProvingKey};
use ark_relations::{
    gr1cs::{ConstraintSynthesizer, ConstraintSystemRef, SynthesisError},
    lc,
};

/// This many steps of `x -> x (x + 1)`, one constraint each. Every variable is of full width.
#[derive(Clone, Copy)]
pub struct Chain(pub usize);

impl ConstraintSynthesizer<Fr> for Chain {
    fn generate_constraints(self, system: ConstraintSystemRef<Fr>) -> Result<(), SynthesisError> {
        let (mut value, one) = (Fr::from(3), ark_relations::gr1cs::Variable::One);
        let mut last = system.new_input_variable(|| Ok(value))?;
        for _ in 0..self.0 {
            value += value * value;
            let next = system.new_witness_variable(|| Ok(value))?;
            system.enforce_r1cs_constraint(
                || lc!() + last,
                || lc!() + one + last,
                || lc!() + next,
            )?;
            last = next;
        }
        Ok(())
    }
}

/// A seeded proving key.
pub fn key(circuit: Chain) -> Result<ProvingKey<Bn254>, SynthesisError> {
    Groth16::<Bn254>::generate_random_parameters_with_reduction(circuit, &mut ark_std::test_rng())
}

/// ark-groth16's proof with this r and s.
pub fn prove(
    circuit: Chain,
    key: &ProvingKey<Bn254>,
    r: Fr,
    s: Fr,
) -> Result<Proof<Bn254>, SynthesisError> {
    Groth16::<Bn254>::create_proof_with_reduction(circuit, key, r, s)
}
