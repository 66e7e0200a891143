//! Transforms and quotients against ark-poly, on every multiplier.

use std::io::Write;

use ark_ff::{BigInteger, PrimeField};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain as Domain};
use bucketworks_ntt::{Coset, Element, Multiplier, Ntt, Quotient};

/// At 2^15 a line is long enough for every branch of a pass, and the matrix is not square.
/// `BUCKETWORKS_NTT_LOG_SIZE` names another size to go up to.
fn log_sizes() -> impl Iterator<Item = u32> {
    0..=std::env::var("BUCKETWORKS_NTT_LOG_SIZE").map_or(15, |most| most.parse().unwrap())
}

fn coset<F: PrimeField>(domain: &Domain<F>) -> Coset {
    Coset {
        modulus: F::MODULUS.into(),
        log_size: domain.log_size_of_group,
        root: domain.group_gen.into(),
        shift: domain.offset.into(),
    }
}

/// Those that this CPU has. It says which it lacks, past the capture of the test harness.
fn multipliers() -> Vec<Multiplier> {
    use Multiplier::*;
    let mut present = vec![Portable, StandIn];
    #[cfg(target_arch = "x86_64")]
    present.extend(is_x86_feature_detected!("avx2").then_some(Avx2));
    #[cfg(target_arch = "x86_64")]
    present.extend(is_x86_feature_detected!("avx512ifma").then_some(Ifma));
    for absent in [Avx2, Ifma].iter().filter(|one| !present.contains(one)) {
        writeln!(std::io::stderr(), "skipped: the NTT on {absent}: this CPU lacks it").ok();
    }
    present
}

fn elements<F: PrimeField>(values: &[F]) -> Vec<Element> {
    values.iter().map(|value| value.into_bigint().to_bytes_le().try_into().unwrap()).collect()
}

fn random<F: PrimeField>(count: usize) -> Vec<F> {
    let rng = &mut ark_std::test_rng();
    (0..count).map(|_| F::rand(rng)).collect()
}

fn assert_transforms<F: PrimeField>(domain: &Domain<F>, coefficients: &[F]) {
    let (values, coefficients) = (elements(&domain.fft(coefficients)), elements(coefficients));
    for multiplier in multipliers() {
        let (ntt, mut placed) = (Ntt::new(&coset(domain), multiplier).unwrap(), values.clone());
        for (degree, coefficient) in coefficients.iter().enumerate() {
            placed[ntt.position(degree)] = *coefficient;
        }
        let mut ours = placed.clone();
        ntt.evaluate(&mut ours);
        assert!(ours == values, "evaluating {} on {multiplier}", domain.size);
        ntt.interpolate(&mut ours);
        assert!(ours == placed, "interpolating {} on {multiplier}", domain.size);
        ntt.reverse_order(&mut ours);
        let place = |degree: usize| {
            degree.reverse_bits().unbounded_shr(usize::BITS - domain.log_size_of_group)
        };
        assert!(coefficients.iter().enumerate().all(|(degree, one)| ours[place(degree)] == *one));
    }
}

fn transforms<F: PrimeField>() {
    for log_size in log_sizes() {
        let domain = Domain::<F>::new(1 << log_size).unwrap();
        assert_transforms(&domain, &random(domain.size()));
        // Another root, as snarkjs has on BLS12-381, and a coset.
        let [group_gen, group_gen_inv] =
            [domain.group_gen, domain.group_gen_inv].map(|root| root.pow([3]));
        let other = Domain { group_gen, group_gen_inv, ..domain }.get_coset(F::GENERATOR).unwrap();
        assert_transforms(&other, &random(domain.size()));
    }
}

/// Sums that are exact multiples of p, or just short of one, are the hardest to reduce.
fn extremes<F: PrimeField>() {
    let domain = Domain::<F>::new(1 << 9).unwrap();
    for value in [F::ZERO, F::ONE, -F::ONE] {
        let constant = vec![value; domain.size()];
        assert_transforms(&domain, &constant);
        assert_transforms(&domain, &domain.ifft(&constant));
    }
}

fn quotients<F: PrimeField>() {
    for log_size in [0, 1, 5, 6, 7, 11] {
        let domain = Domain::<F>::new(1 << log_size).unwrap();
        let (shifted, size) = (domain.get_coset(F::GENERATOR).unwrap(), domain.size());
        let all = random::<F>(3 * size);
        let [a, b, c] = [0, 1, 2].map(|index| &all[index * size..][..size]);
        let numerator = |c: &[F]| -> Vec<F> {
            let [a, b, c] = [a, b, c].map(|values| shifted.fft(&domain.ifft(values)));
            (0..size).map(|at| a[at] * b[at] - c[at]).collect()
        };
        let values = numerator(&domain.mul_polynomials_in_evaluation_domain(a, b));
        let reciprocal = domain.evaluate_vanishing_polynomial(F::GENERATOR).inverse().unwrap();
        let mut coefficients = shifted.ifft(&numerator(c));
        coefficients.iter_mut().for_each(|coefficient| *coefficient *= reciprocal);

        let bytes = |values: &[F]| elements(values).into_flattened();
        for multiplier in multipliers() {
            let (ours, case) = (Quotient::new(&coset(&shifted), multiplier), (size, multiplier));
            let ours = ours.unwrap();
            assert!(ours.numerator([a, b].map(bytes)) == bytes(&values), "{case:?}");
            assert!(ours.coefficients([a, b, c].map(bytes)) == bytes(&coefficients), "{case:?}");
        }
    }
}

#[test]
fn transforms_equal_those_of_ark_poly_on_bn254() {
    transforms::<ark_bn254::Fr>();
}

#[test]
fn transforms_equal_those_of_ark_poly_on_bls12_381() {
    transforms::<ark_bls12_381::Fr>();
}

#[test]
fn transforms_of_extreme_values_are_fully_reduced() {
    extremes::<ark_bn254::Fr>();
    extremes::<ark_bls12_381::Fr>();
    extremes::<ark_bls12_377::Fr>();
}

#[test]
fn quotients_equal_those_of_ark_poly() {
    quotients::<ark_bn254::Fr>();
    quotients::<ark_bls12_381::Fr>();
    quotients::<ark_bls12_377::Fr>();
}

#[test]
fn what_is_no_coset_or_is_out_of_range_is_refused() {
    let domain = coset(&Domain::<ark_bn254::Fr>::new(1 << 8).unwrap());
    assert!(Ntt::new(&domain, Multiplier::Auto).is_some());
    assert!(Quotient::new(&domain, Multiplier::Auto).is_none());
    for wrong in [
        Coset { log_size: 7, ..domain.clone() },
        Coset { log_size: 9, ..domain.clone() },
        Coset { log_size: 99, ..domain.clone() },
        Coset { shift: domain.modulus.clone(), ..domain.clone() },
        coset(&Domain::<ark_bls12_377::Fq>::new(1 << 8).unwrap()),
    ] {
        assert!(Ntt::new(&wrong, Multiplier::Auto).is_none(), "{wrong:?}");
    }
}
