//! The quotient of ark-groth16's default reduction, `LibsnarkReduction`, on the lanes.

use ark_ff::PrimeField;
use ark_groth16::r1cs_to_qap::evaluate_constraint;
use ark_relations::utils::matrix::Matrix;
use bucketworks_ntt::{Coset, Element, Multiplier, Quotient};
use rayon::prelude::*;

pub(super) struct LibsnarkQuotient(Quotient);

/// A little-endian integer of four words.
pub(super) fn element(words: impl AsRef<[u64]>) -> Element {
    let mut element = [0; 32];
    for (bytes, word) in element.as_chunks_mut().0.iter_mut().zip(words.as_ref()) {
        *bytes = word.to_le_bytes();
    }
    element
}

impl LibsnarkQuotient {
    /// It gives nothing if the lanes have no transform of this size in this field.
    pub(super) fn new<F: PrimeField>(size: usize) -> Option<Self> {
        let log_size = size.is_power_of_two().then(|| size.ilog2())?;
        let root = F::get_root_of_unity(size as u64)?.into();
        let coset =
            Coset { modulus: F::MODULUS.into(), log_size, root, shift: F::GENERATOR.into() };
        Quotient::new(&coset, Multiplier::Auto).map(Self)
    }

    /// Whether ark-groth16 takes this domain for such a circuit.
    pub(super) fn fits(&self, constraints: usize, inputs: usize) -> bool {
        constraints.saturating_add(inputs).checked_next_power_of_two() == Some(self.0.size())
    }

    /// The coefficients in the `le` encoding, for a circuit that [fits](Self::fits).
    pub(super) fn coefficients<F: PrimeField>(
        &self,
        matrices: &[Matrix<F>],
        inputs: usize,
        constraints: usize,
        witness: &[F],
    ) -> Vec<u8> {
        let mut values = [0, 1, 2].map(|matrix| {
            let mut values = vec![0; self.0.size() * size_of::<Element>()];
            let rows = values.as_chunks_mut().0[..constraints].par_iter_mut();
            rows.zip(&matrices[matrix]).for_each(|(value, row)| {
                *value = element(evaluate_constraint(row, witness).into_bigint());
            });
            values
        });
        // After the constraints, each public input has a row of A to itself.
        let rows = values[0].as_chunks_mut().0[constraints..].iter_mut();
        for (value, input) in rows.zip(&witness[..inputs]) {
            *value = element(input.into_bigint());
        }
        self.0.coefficients(values)
    }
}
