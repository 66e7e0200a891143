//! The prover for the keys of ark-groth16, which has no hook for its MSMs.

use std::{marker::PhantomData, sync::Arc};

use ark_ec::short_weierstrass::Affine;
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
use bucketworks_client::{Check, PointEncoding, Points, Provider, ark::Curve};
use bucketworks_curves::typed::{le_scalars, raw_points};
use rayon::prelude::*;

use super::{
    Groups, expect_variables,
    key::{RegisteredKey, RegisteredQuery},
    libsnark::LibsnarkQuotient,
};
use crate::Error;

/// Makes the proofs of `ark_groth16::Groth16<E, Qap>`. Like that, it does not check the witness.
///
/// With the default reduction and a scalar field of 250 to 255 bits, as on BN254 and the BLS12
/// curves, the quotient runs on the CPU's vector instructions. Otherwise it is that of `Qap`.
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
    on_lanes: Option<LibsnarkQuotient>,
    qap: PhantomData<fn() -> Qap>,
}

fn register<C: Curve>(
    provider: &dyn Provider,
    points: &[Affine<C>],
) -> Result<RegisteredQuery, Error> {
    let (count, copy) = (points.len() as u64, Arc::<[_]>::from(points));
    let points = Points::from_fn(C::GROUP, PointEncoding::Raw, count, move |range| {
        Ok(raw_points(&copy[range.start as usize..range.end as usize]).into())
    });
    RegisteredQuery::new(provider, &points?, Check::Subgroup)
}

impl<E: Groups, P: Provider, Qap: R1CSToQAP> Prover<E, P, Qap> {
    /// Registers the key's five queries with a provider.
    pub fn new(provider: P, key: &ProvingKey<E>) -> Result<Self, Error> {
        let key = RegisteredKey {
            alpha: key.vk.alpha_g1,
            beta: (key.beta_g1, key.vk.beta_g2),
            delta: (key.delta_g1, key.vk.delta_g2),
            a: register(&provider, &key.a_query)?,
            b1: register(&provider, &key.b_g1_query)?,
            b2: register(&provider, &key.b_g2_query)?,
            private: register(&provider, &key.l_query)?,
            h: register(&provider, &key.h_query)?,
        };
        // The key has a base for every coefficient of the quotient but the last, which is zero.
        let on_lanes = (typeid::of::<Qap>() == typeid::of::<LibsnarkReduction>())
            .then(|| LibsnarkQuotient::new::<E::ScalarField>(key.h.count + 1));
        Ok(Self { provider, key, on_lanes: on_lanes.flatten(), qap: PhantomData })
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
            self.quotient(
                matrices,
                system.num_instance_variables(),
                system.num_constraints(),
                &witness,
            )
        };
        self.assemble(&witness, quotient, (r, s))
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
        expect_variables(witness.len(), self.key.a.count)?;
        let strays = |row: &Vec<(_, usize)>| row.iter().any(|&(_, index)| index >= witness.len());
        if matrices.len() != 3 || matrices.par_iter().flatten().any(strays) {
            let problem = "there must be three matrices, on the variables of the witness";
            return Err(Error::Mismatch(problem.to_owned()));
        }
        let inputs = witness.len().saturating_sub(self.key.private.count);
        let quotient = || self.quotient(matrices, inputs, constraints, witness);
        self.assemble(witness, quotient, (r, s))
    }

    fn assemble(
        &self,
        witness: &[E::ScalarField],
        quotient: impl FnOnce() -> Result<Vec<u8>, Error>,
        blinding: (E::ScalarField, E::ScalarField),
    ) -> Result<Proof<E>, Error> {
        let witness = self.key.scalars(le_scalars(witness))?;
        Ok(self.key.prove(&self.provider, witness, quotient, blinding)?.0)
    }

    fn expect(&self, inputs: usize, variables: usize) -> Result<(), Error> {
        expect_variables(variables, self.key.a.count)?;
        match variables.checked_sub(self.key.private.count) == Some(inputs) {
            true => Ok(()),
            false => {
                Err(Error::Mismatch("the key is for another count of public inputs".to_owned()))
            }
        }
    }

    /// Its coefficients, in the `le` encoding.
    fn quotient(
        &self,
        matrices: &[Matrix<E::ScalarField>],
        inputs: usize,
        constraints: usize,
        witness: &[E::ScalarField],
    ) -> Result<Vec<u8>, Error> {
        if let Some(quotient) = &self.on_lanes
            && quotient.fits(constraints, inputs)
        {
            return Ok(quotient.coefficients(matrices, inputs, constraints, witness));
        }
        let map = Qap::witness_map_from_matrices::<_, GeneralEvaluationDomain<_>>;
        Ok(le_scalars(&map(matrices, inputs, constraints, witness)?))
    }
}
