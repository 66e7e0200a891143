//! The prover for the keys of ark-groth16, which has no hook for its MSMs.

use std::marker::PhantomData;

use ark_ff::UniformRand;
use ark_groth16::{
    Proof, ProvingKey,
    r1cs_to_qap::{LibsnarkReduction, R1CSToQAP},
};
use ark_poly::GeneralEvaluationDomain;
use ark_relations::{
    gr1cs::{
        ConstraintSynthesizer, ConstraintSystem, OptimizationGoal, R1CS_PREDICATE_LABEL,
        SynthesisError, SynthesisMode,
    },
    utils::matrix::Matrix,
};
use ark_std::rand::{CryptoRng, Rng};
use bucketworks_client::Provider;

use super::{Groups, RegisteredKey, expect_variables};
use crate::Error;

/// Makes the proofs of `ark_groth16::Groth16<E, Qap>`. Like that, it does not check the witness.
///
/// ```no_run
/// # use ark_bn254::{Bn254, Fr};
/// # fn example(
/// #     key: ark_groth16::ProvingKey<Bn254>,
/// #     circuit: impl ark_relations::gr1cs::ConstraintSynthesizer<Fr>,
/// #     rng: &mut ark_std::rand::rngs::StdRng,
/// # ) -> Result<(), Box<dyn std::error::Error>> {
/// use bucketworks_client::blocking::Client;
/// use bucketworks_provers::groth16::Prover;
///
/// let prover = Prover::<Bn254, _>::new(Client::connect("127.0.0.1:7400")?, &key)?;
/// let proof = prover.prove(circuit, rng)?;
/// # Ok(())
/// # }
/// ```
pub struct Prover<E: Groups, P, Qap = LibsnarkReduction> {
    provider: P,
    key: RegisteredKey<E>,
    qap: PhantomData<fn() -> Qap>,
}

impl<E: Groups, P: Provider, Qap: R1CSToQAP> Prover<E, P, Qap> {
    /// Registers the key's five queries with a provider.
    pub fn new(provider: P, key: &ProvingKey<E>) -> Result<Self, Error> {
        let key = RegisteredKey {
            alpha: key.vk.alpha_g1,
            beta: (key.beta_g1, key.vk.beta_g2),
            delta: (key.delta_g1, key.vk.delta_g2),
            a: provider.register(&key.a_query[..])?,
            b1: provider.register(&key.b_g1_query[..])?,
            b2: provider.register(&key.b_g2_query[..])?,
            private: provider.register(&key.l_query[..])?,
            h: provider.register(&key.h_query[..])?,
        };
        Ok(Self { provider, key, qap: PhantomData })
    }

    /// A proof with fresh randomness.
    pub fn prove(
        &self,
        circuit: impl ConstraintSynthesizer<E::ScalarField>,
        rng: &mut (impl Rng + CryptoRng),
    ) -> Result<Proof<E>, Error> {
        self.prove_with(circuit, UniformRand::rand(rng), UniformRand::rand(rng))
    }

    /// The proof that `create_proof_with_reduction` makes with this r and s. It hides the witness
    /// only if they are random, secret and used once.
    pub fn prove_with(
        &self,
        circuit: impl ConstraintSynthesizer<E::ScalarField>,
        r: E::ScalarField,
        s: E::ScalarField,
    ) -> Result<Proof<E>, Error> {
        let system = ConstraintSystem::new_ref();
        system.set_optimization_goal(OptimizationGoal::Constraints);
        system.set_mode(SynthesisMode::Prove {
            construct_matrices: true,
            generate_lc_assignments: false,
        });
        circuit.generate_constraints(system.clone())?;
        // Finalising adds variables only if it outlines. Otherwise the MSMs need not wait for it.
        let outlines = system.should_outline_instances();
        if outlines {
            system.finalize();
        }
        let witness = [system.instance_assignment()?, system.witness_assignment()?].concat();
        self.expect(system.num_instance_variables(), witness.len())?;
        let quotient = || {
            if !outlines {
                system.finalize();
            }
            let matrices = system.to_matrices()?;
            let matrices =
                matrices.get(R1CS_PREDICATE_LABEL).ok_or(SynthesisError::PredicateNotFound)?;
            Self::quotient(
                matrices,
                system.num_instance_variables(),
                system.num_constraints(),
                &witness,
            )
        };
        self.key.prove(&self.provider, &witness, quotient, (r, s))
    }

    /// The proof that `create_proof_with_reduction_and_matrices` makes, for a prover that keeps its
    /// matrices. The witness is one, the public inputs and then the private variables.
    pub fn prove_with_matrices(
        &self,
        matrices: &[Matrix<E::ScalarField>],
        constraints: usize,
        witness: &[E::ScalarField],
        r: E::ScalarField,
        s: E::ScalarField,
    ) -> Result<Proof<E>, Error> {
        expect_variables(witness.len(), self.key.a.count())?;
        let mut terms = matrices.iter().flatten().flatten();
        if matrices.len() != 3 || terms.any(|&(_, variable)| variable >= witness.len()) {
            let problem = "there must be three matrices, on the variables of the witness";
            return Err(Error::Mismatch(problem.to_owned()));
        }
        let inputs = witness.len().saturating_sub(self.key.private.count());
        let quotient = || Self::quotient(matrices, inputs, constraints, witness);
        self.key.prove(&self.provider, witness, quotient, (r, s))
    }

    fn expect(&self, inputs: usize, variables: usize) -> Result<(), Error> {
        expect_variables(variables, self.key.a.count())?;
        match variables.checked_sub(self.key.private.count()) == Some(inputs) {
            true => Ok(()),
            false => {
                Err(Error::Mismatch("the key is for another count of public inputs".to_owned()))
            }
        }
    }

    fn quotient(
        matrices: &[Matrix<E::ScalarField>],
        inputs: usize,
        constraints: usize,
        witness: &[E::ScalarField],
    ) -> Result<Vec<E::ScalarField>, Error> {
        let map = Qap::witness_map_from_matrices::<_, GeneralEvaluationDomain<_>>;
        Ok(map(matrices, inputs, constraints, witness)?)
    }
}
