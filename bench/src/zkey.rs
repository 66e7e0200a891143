//! A Groth16 key and its witness in the formats of snarkjs, on BN254, from secrets that are known.
//!
//! The circuit takes x to `x (x + 1)` again and again, so every variable is of full width. Its first
//! x is public.

use anyhow::{Context, Result};
use ark_bn254::{Fq, Fr, g1, g2};
use ark_ec::{PrimeGroup, ScalarMul, short_weierstrass::Projective};
use ark_ff::{AdditiveGroup, BigInteger, Field, PrimeField};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use bucketworks_curves::{
    PointCodec, PointEncoding,
    typed::{Curve, le_scalars, raw_points},
};

/// The contents of a `.zkey` and a `.wtns` file.
pub(crate) struct Files {
    pub(crate) key: Vec<u8>,
    pub(crate) witness: Vec<u8>,
}

/// Multiples of the generator, as a key holds them.
fn multiples<C: Curve<ScalarField = Fr>>(factors: &[Fr]) -> Result<Vec<u8>> {
    let raw = raw_points(&Projective::<C>::generator().batch_mul(factors));
    Ok(PointCodec::new(C::GROUP, PointEncoding::Montgomery)?.encode(&raw))
}

fn words(words: &[usize]) -> Vec<u8> {
    words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
}

fn modulus<F: PrimeField>() -> Vec<u8> {
    [words(&[32]), F::MODULUS.to_bytes_le()].concat()
}

/// The sections are numbered from 1.
fn container(magic: &str, version: usize, sections: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [magic.into(), words(&[version, sections.len()])].concat();
    for (id, body) in (1..).zip(sections) {
        file.extend(words(&[id, body.len(), body.len() >> 32]));
        file.extend(body);
    }
    file
}

/// The files for a domain of `2^log_size` points, which the circuit fills.
pub(crate) fn files(log_size: u32) -> Result<Files> {
    let (size, steps) = (1 << log_size, (1 << log_size) - 2);
    let [tau, alpha, beta, gamma, delta] = [2, 3, 5, 7, 11].map(|base| Fr::from(base).pow([999]));
    let basis = |size| {
        let domain = Radix2EvaluationDomain::<Fr>::new(size).context("the domain is too large");
        domain.map(|domain| domain.evaluate_all_lagrange_coefficients(tau))
    };
    let xs = std::iter::successors(Some(Fr::from(3)), |x| Some(*x + x.square()));
    let witness: Vec<_> = [Fr::ONE].into_iter().chain(xs.take(steps + 1)).collect();

    // The entries of A, B and C, which are all one: the matrix, the row and the variable. The
    // constant and the public input each have a row of A after those of the circuit.
    let step = |row| [[0, row, row + 1], [1, row, 0], [1, row, row + 1], [2, row, row + 2]];
    let entries = (0..steps).flat_map(step).chain([[0, steps, 0], [0, steps + 1, 1]]);
    let (rows, mut at_tau) = (basis(size)?, [(); 3].map(|()| vec![Fr::ZERO; witness.len()]));
    let (mut kept, one) = (Vec::new(), le_scalars(&[Fr::from(2).pow([512])]));
    for entry @ [matrix, row, variable] in entries {
        at_tau[matrix][variable] += rows[row];
        // A key leaves C out, and keeps values times the square of Montgomery's radix.
        kept.extend((matrix < 2).then(|| [words(&entry), one.clone()].concat()));
    }
    let [a, b, c] = at_tau;
    let over = |divisor: Fr, values: Vec<Fr>| -> Vec<Fr> {
        let factor = Fr::ONE / divisor;
        values.into_iter().map(|value| value * factor).collect()
    };
    let mut public: Vec<_> = (0..a.len()).map(|at| beta * a[at] + alpha * b[at] + c[at]).collect();
    let private = public.split_off(2);
    let odd_rows = basis(2 * size)?.into_iter().skip(1).step_by(2).collect();

    let (in_g1, in_g2) = (multiples::<g1::Config>, multiples::<g2::Config>);
    let header = [
        modulus::<Fq>(),
        modulus::<Fr>(),
        words(&[witness.len(), 1, size]),
        in_g1(&[alpha, beta])?,
        in_g2(&[beta, gamma])?,
        in_g1(&[delta])?,
        in_g2(&[delta])?,
    ];
    let sections = [
        words(&[1]),
        header.concat(),
        in_g1(&over(gamma, public))?,
        [words(&[kept.len()]), kept.concat()].concat(),
        in_g1(&a)?,
        in_g1(&b)?,
        in_g2(&b)?,
        in_g1(&over(delta, private))?,
        in_g1(&over(delta, odd_rows))?,
    ];
    let values = [[modulus::<Fr>(), words(&[witness.len()])].concat(), le_scalars(&witness)];
    Ok(Files { key: container("zkey", 1, &sections), witness: container("wtns", 2, &values) })
}
