//! The scalars of a zkey's `h` query: `a b - c` on the odd coset of the domain.
//!
//! Section 4 has a count, then for each entry of the matrices A and B: which of them, its row, its
//! variable, and its value times R^2. C is not stored, since `c = a b` on the domain itself.

use ark_ff::PrimeField;
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use bucketworks_curves::typed::{Montgomery, from_montgomery};
use rayon::prelude::*;

use crate::{Error, keys::zkey::Zkey};

/// Entries that are read at once.
const BLOCK: u64 = 1 << 16;

pub(super) fn quotient<F: Montgomery>(key: &Zkey, witness: &[F]) -> Result<Vec<F>, Error> {
    let too_large =
        || Error::Mismatch(format!("a domain of {} is too large for the curve", key.domain));
    let (domain, coset) = domains::<F>(key.domain as usize).ok_or_else(too_large)?;
    let [a, b] = products(key, witness)?;
    let c = a.par_iter().zip(&b).map(|(a, b)| *a * b).collect();
    let [mut a, b, c] = [a, b, c].map(|mut values| {
        domain.ifft_in_place(&mut values);
        coset.fft_in_place(&mut values);
        values
    });
    a.par_iter_mut().zip(b).zip(c).for_each(|((a, b), c)| *a = *a * b - c);
    Ok(a)
}

/// snarkjs takes its roots of unity from the least non-square. On BLS12-381 arkworks does not.
fn domains<F: PrimeField>(
    size: usize,
) -> Option<(Radix2EvaluationDomain<F>, Radix2EvaluationDomain<F>)> {
    let base = (2u64..).map(F::from).find(|base| base.legendre().is_qnr())?;
    let squarings = F::TWO_ADICITY.checked_sub(size.ilog2())?;
    let root = |squarings| (0..squarings).fold(base.pow(F::TRACE), |root: F, _| root.square());
    let (group_gen, offset) =
        (root(squarings), squarings.checked_sub(1).map_or(base.square(), root));
    let domain = Radix2EvaluationDomain {
        group_gen,
        group_gen_inv: group_gen.inverse()?,
        ..Radix2EvaluationDomain::new(size)?
    };
    Some((domain, domain.get_coset(offset)?))
}

/// A and B times the witness.
fn products<F: Montgomery>(key: &Zkey, witness: &[F]) -> Result<[Vec<F>; 2], Error> {
    let ((mut entries, count), size) = (key.coefficients()?, 12 + size_of::<F>());
    let mut sums = [(); 2].map(|()| vec![F::ZERO; key.domain as usize]);
    for first in (0..count).step_by(BLOCK as usize) {
        let block = entries.take("the coefficients", BLOCK.min(count - first), size)?.read()?;
        let terms = block.par_chunks(size).map(|entry| {
            let place = |at: usize| u32::from_le_bytes(entry.as_chunks().0[at]) as usize;
            Some((place(0), place(1), from_montgomery::<F>(&entry[12..])? * witness.get(place(2))?))
        });
        for (term, index) in terms.collect::<Vec<_>>().into_iter().zip(first..) {
            let added = term.and_then(|(matrix, row, term)| {
                *sums.get_mut(matrix)?.get_mut(row)? += term;
                Some(())
            });
            added.ok_or_else(|| {
                Error::Mismatch(format!("the key's coefficient {index} is out of range"))
            })?;
        }
    }
    // Reading a value as Montgomery's has divided it by R only once.
    let inverse = F::from_montgomery(1u8.into()).expect("one is below the modulus");
    sums.iter_mut().for_each(|sums| sums.par_iter_mut().for_each(|sum| *sum *= inverse));
    Ok(sums)
}
