//! Proofs, public inputs and verification keys in the JSON of snarkjs.
//!
//! An element of a prime field is a decimal string, and one of Fp2 a list of two. A point is a list
//! of three projective coordinates, of which the last is one, or zero at infinity.

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_ec::{AffineRepr, short_weierstrass::Affine};
use ark_ff::{AdditiveGroup, Field, PrimeField, Zero};
use ark_groth16::{Groth16, PreparedVerifyingKey, Proof, VerifyingKey, prepare_verifying_key};
use bucketworks_client::ark::Curve;
use num_bigint::BigUint;
use serde_json::{Value, json};

use super::Groups;
use crate::Error;

/// What snarkjs calls its two curves.
pub(super) const BN254: &str = "bn128";
pub(super) const BLS12_381: &str = "bls12381";

/// Parsing a decimal takes quadratic time. The widest element has 115 digits.
const MAX_DIGITS: usize = 200;

/// The contents of `proof.json` and `public.json`.
pub(super) fn write<E: Groups>(
    proof: &Proof<E>,
    public: &[E::ScalarField],
    curve: &str,
) -> [String; 2] {
    let proof = json!({
        "pi_a": write_point(proof.a),
        "pi_b": write_point(proof.b),
        "pi_c": write_point(proof.c),
        "protocol": "groth16",
        "curve": curve,
    });
    let public = public.iter().map(|input| write_element(*input)).collect();
    [proof, public].map(|value| format!("{value:#}\n"))
}

fn write_element<F: Field>(element: F) -> Value {
    let decimal = |coefficient: F::BasePrimeField| coefficient.into_bigint().to_string();
    let list: Value = element.to_base_prime_field_elements().map(decimal).collect();
    if F::extension_degree() == 1 { list[0].clone() } else { list }
}

fn write_point<C: Curve>(point: Affine<C>) -> Value {
    let (zero, one) = (C::BaseField::ZERO, C::BaseField::ONE);
    let coordinates = point.xy().map_or([zero, one, zero], |(x, y)| [x, y, one]);
    coordinates.map(write_element).into_iter().collect()
}

/// Whether a proof is right. Its points may be any, though a pairing means nothing outside the groups.
pub(super) fn holds<E: Groups>(
    key: &PreparedVerifyingKey<E>,
    proof: &Proof<E>,
    public: &[E::ScalarField],
) -> Result<bool, Error> {
    let members = is_member(&proof.a) && is_member(&proof.b) && is_member(&proof.c);
    Ok(members && Groth16::<E>::verify_proof(key, proof, public)?)
}

fn is_member<C: Curve>(point: &Affine<C>) -> bool {
    point.is_on_curve() && point.is_in_correct_subgroup_assuming_on_curve()
}

/// Whether a Groth16 proof is right, as `snarkjs groth16 verify` tells, on BN254 or BLS12-381. The
/// arguments are the contents of `verification_key.json`, `public.json` and `proof.json`.
///
/// It is an error if one of them has another form, if a number is not below its modulus, if a point
/// of the key is outside its group, or if the key is for another count of public inputs.
pub fn verify_snarkjs(key: &str, public: &str, proof: &str) -> Result<bool, Error> {
    let parse = |what, text: &str| {
        text.parse::<Value>().map_err(|error| Error::Mismatch(format!("{what}: {error}")))
    };
    let (key, proof) = (parse("the verification key", key)?, parse("the proof", proof)?);
    let public = parse("the public inputs", public)?;
    for (what, value) in [("the verification key", &key), ("the proof", &proof)] {
        if value["protocol"] != "groth16" {
            return Err(Error::Mismatch(format!("{what}: its `protocol` is not `groth16`")));
        }
    }
    match key["curve"].as_str() {
        Some(BN254) => verify::<Bn254>(&key, &public, &proof),
        Some(BLS12_381) => verify::<Bls12_381>(&key, &public, &proof),
        _ => Err(Error::Mismatch(format!(
            "the verification key: its `curve` is neither `{BN254}` nor `{BLS12_381}`"
        ))),
    }
}

fn verify<E: Groups>(key: &Value, public: &Value, proof: &Value) -> Result<bool, Error> {
    let refuse = |problem: &str| Error::Mismatch(problem.to_owned());
    let key = read_key::<E>(key).ok_or_else(|| {
        refuse("the verification key: a point is missing, or is not in its group")
    })?;
    let proof = read_proof::<E>(proof)
        .ok_or_else(|| refuse("the proof: a point is missing, or is malformed"))?;
    let public = read_list(public, read_element).ok_or_else(|| {
        refuse("the public inputs: expected a list of decimal strings below the group order")
    })?;
    let (given, expected) = (public.len(), key.gamma_abc_g1.len() - 1);
    if given != expected {
        return Err(refuse(&format!(
            "there are {given} public inputs, but the key is for {expected}"
        )));
    }
    holds(&prepare_verifying_key(&key), &proof, &public)
}

fn read_key<E: Groups>(key: &Value) -> Option<VerifyingKey<E>> {
    let in_g1 = |value: &Value| read_point(value).filter(is_member);
    let in_g2 = |name: &str| read_point(&key[name]).filter(is_member);
    Some(VerifyingKey {
        alpha_g1: in_g1(&key["vk_alpha_1"])?,
        beta_g2: in_g2("vk_beta_2")?,
        gamma_g2: in_g2("vk_gamma_2")?,
        delta_g2: in_g2("vk_delta_2")?,
        gamma_abc_g1: read_list(&key["IC"], in_g1).filter(|points| !points.is_empty())?,
    })
}

fn read_proof<E: Groups>(proof: &Value) -> Option<Proof<E>> {
    let (a, c) = (read_point(&proof["pi_a"])?, read_point(&proof["pi_c"])?);
    Some(Proof { a, b: read_point(&proof["pi_b"])?, c })
}

fn read_list<T>(list: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    list.as_array()?.iter().map(read).collect()
}

fn read_element<F: Field>(value: &Value) -> Option<F> {
    let coefficient = |value: &Value| {
        let digits = value.as_str().filter(|digits| digits.len() <= MAX_DIGITS)?;
        F::BasePrimeField::from_bigint(digits.parse::<BigUint>().ok()?.try_into().ok()?)
    };
    match F::extension_degree() {
        1 => coefficient(value).map(F::from_base_prime_field),
        _ => F::from_base_prime_field_elems(read_list(value, coefficient)?),
    }
}

/// It need not be on the curve. Some tools leave the last coordinate out.
fn read_point<C: Curve>(value: &Value) -> Option<Affine<C>> {
    match read_list(value, read_element::<C::BaseField>)?[..] {
        [x, y] => Some(Affine::new_unchecked(x, y)),
        [x, y, z] if z == Field::ONE => Some(Affine::new_unchecked(x, y)),
        [_, _, z] if z.is_zero() => Some(Affine::identity()),
        _ => None,
    }
}
