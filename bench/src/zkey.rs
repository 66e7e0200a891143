//! A Groth16 key and its witness in the formats of snarkjs, on BN254, from secrets that are known.

use std::path::Path;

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
    key: Vec<u8>,
    witness: Vec<u8>,
}

impl Files {
    /// Writes them as `key` and `witness`.
    pub(crate) fn write(self, folder: &Path) -> std::io::Result<()> {
        std::fs::write(folder.join("key"), self.key)?;
        std::fs::write(folder.join("witness"), self.witness)
    }
}

/// Each constraint makes one more variable from earlier ones. The first after the constant is public.
#[derive(Clone, Copy)]
pub(crate) enum Circuit {
    /// Takes x to `x (x + 1)` again and again, so every variable is of full width.
    Products,
    /// A shift register of XOR gates, so every variable is a bit, as in a hash function.
    Xors,
}

/// The bits of the shift register. With this many, taps on the two oldest give the longest period.
const REGISTER_BITS: usize = 63;

impl Circuit {
    fn witness(self, steps: usize) -> Vec<Fr> {
        let variables: Vec<_> = match self {
            Self::Products => {
                let xs = std::iter::successors(Some(Fr::from(3)), |x| Some(*x + x.square()));
                xs.take(steps + 1).collect()
            }
            Self::Xors => {
                let seed = (0..REGISTER_BITS).map(|bit| 0x5851_f42d_4c95_7f2d_u64 >> bit & 1);
                let mut bits: Vec<_> = seed.collect();
                (0..steps).for_each(|step| bits.push(bits[step] ^ bits[step + 1]));
                bits.into_iter().map(Fr::from).collect()
            }
        };
        [Fr::ONE].into_iter().chain(variables).collect()
    }

    /// The entries of one row of A, B and C: the matrix, the variable and the value.
    fn row(self, row: usize) -> Vec<(usize, usize, i8)> {
        let (x, y) = (row + 1, row + 2);
        match self {
            Self::Products => vec![(0, x, 1), (1, 0, 1), (1, x, 1), (2, y, 1)],
            // z is `x xor y` if `2 x y = x + y - z`.
            Self::Xors => {
                vec![(0, x, 2), (1, y, 1), (2, x, 1), (2, y, 1), (2, x + REGISTER_BITS, -1)]
            }
        }
    }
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
pub(crate) fn files(circuit: Circuit, log_size: u32) -> Result<Files> {
    let (size, steps) = (1 << log_size, (1 << log_size) - 2);
    let [tau, alpha, beta, gamma, delta] = [2, 3, 5, 7, 11].map(|base| Fr::from(base).pow([999]));
    let basis = |size| {
        let domain = Radix2EvaluationDomain::<Fr>::new(size).context("the domain is too large");
        domain.map(|domain| domain.evaluate_all_lagrange_coefficients(tau))
    };
    let witness = circuit.witness(steps);

    // The constant and the public input each have a row of A after those of the circuit.
    let entries = (0..steps).map(|row| circuit.row(row)).chain([vec![(0, 0, 1)], vec![(0, 1, 1)]]);
    let (rows, mut at_tau) = (basis(size)?, [(); 3].map(|()| vec![Fr::ZERO; witness.len()]));
    let (mut kept, factor) = (Vec::new(), Fr::from(2).pow([512]));
    for (row, entries) in entries.enumerate() {
        for (matrix, variable, value) in entries {
            at_tau[matrix][variable] += rows[row] * Fr::from(value);
            // A key leaves C out, and keeps values times the square of Montgomery's radix.
            let stored = (factor * Fr::from(value)).into_bigint().to_bytes_le();
            kept.extend((matrix < 2).then(|| [words(&[matrix, row, variable]), stored].concat()));
        }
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
