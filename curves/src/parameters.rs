//! A group's constants as plain integers, read or derived from its arkworks crate.

use ark_ec::{AffineRepr, scalar_mul::double_and_add_affine, short_weierstrass::Affine};
use ark_ff::{Field, PrimeField, Zero};
use num_bigint::{BigInt, BigUint};

use crate::{
    Group,
    arithmetic::{ArkCurve, BasePrime},
};

/// The curve `y^2 = x^3 + ax + b` over `Fp[u] / (u^degree - nonresidue)`.
#[derive(Debug)]
pub struct Parameters {
    /// The prime p.
    pub modulus: BigUint,
    /// `(p - 1) / 2` in 64-bit words, lowest first.
    pub(crate) half_modulus_words: Vec<u64>,
    /// The 64-bit words that p needs.
    pub field_words: usize,
    /// The degree of the coordinate field over Fp.
    pub degree: usize,
    /// The value of `u^degree`, which is small in every supported field.
    pub nonresidue: i32,
    /// The coefficients of a, lowest first.
    pub a: Vec<BigUint>,
    /// The coefficients of b, lowest first.
    pub b: Vec<BigUint>,
    /// The order r of the group.
    pub order: BigUint,
    /// r in 64-bit words, lowest first.
    pub order_words: Vec<u64>,
    /// Whether every point of the curve is in the group.
    pub prime_order: bool,
}

fn integer<F: PrimeField>(element: F) -> BigUint {
    element.into_bigint().into()
}

impl Parameters {
    pub(crate) fn of<C: ArkCurve>() -> Self {
        let degree = C::BaseField::extension_degree() as usize;
        let u = (0..degree).map(|power| BasePrime::<C>::from(power == 1));
        let u = C::BaseField::from_base_prime_field_elems(u).expect("one element per degree");
        let power = u.pow([degree as u64]).to_base_prime_field_elements().next();
        let nonresidue = (-32..=32).find(|&small| Some(BasePrime::<C>::from(small)) == power);
        Self {
            modulus: BasePrime::<C>::MODULUS.into(),
            half_modulus_words: BasePrime::<C>::MODULUS_MINUS_ONE_DIV_TWO.as_ref().to_vec(),
            field_words: BasePrime::<C>::MODULUS.as_ref().len(),
            degree,
            nonresidue: nonresidue.expect("a small nonresidue"),
            a: C::COEFF_A.to_base_prime_field_elements().map(integer).collect(),
            b: C::COEFF_B.to_base_prime_field_elements().map(integer).collect(),
            order: C::ScalarField::MODULUS.into(),
            order_words: C::ScalarField::MODULUS.as_ref().to_vec(),
            prime_order: C::cofactor_is_one(),
        }
    }
}

/// The map `(x, y) -> (beta x, y)`, which multiplies the group by some lambda.
#[derive(Debug)]
pub struct Endomorphism {
    /// A cube root of one in Fp.
    pub beta: BigUint,
    /// Two short vectors `(a, b)` with `a + b lambda = 0 (mod r)`, and determinant r.
    pub basis: [[BigInt; 2]; 2],
}

impl Endomorphism {
    /// Derives the group's, which the curves with `a = 0` have.
    pub fn of(group: Group) -> Option<Self> {
        group.arithmetic().endomorphism()
    }

    pub(crate) fn derive<C: ArkCurve>() -> Option<Self> {
        fn cube_root_of_one<F: PrimeField>() -> Option<F> {
            Some(((-F::from(3u8)).sqrt()? - F::one()) / F::from(2u8))
        }
        if !C::COEFF_A.is_zero() {
            return None;
        }
        let (root, lambda) =
            (cube_root_of_one::<BasePrime<C>>()?, cube_root_of_one::<C::ScalarField>()?);
        let image = double_and_add_affine(&C::GENERATOR, lambda.into_bigint());
        let (x, y) = C::GENERATOR.xy()?;
        let beta = [root, root.square()]
            .into_iter()
            .find(|beta| image == Affine::new_unchecked(x.mul_by_base_prime_field(beta), y))?;
        let order: BigUint = C::ScalarField::MODULUS.into();
        Some(Self { beta: integer(beta), basis: short_basis(order.into(), integer(lambda).into()) })
    }
}

/// Euclid's algorithm on r and lambda, stopped halfway (Gallant, Lambert and Vanstone, section 4).
fn short_basis(order: BigInt, lambda: BigInt) -> [[BigInt; 2]; 2] {
    let step = |[a, b]: &[BigInt; 2], [c, d]: &[BigInt; 2]| [a % c, b - a / c * d];
    let (mut long, mut short) = ([order.clone(), BigInt::ZERO], [lambda, BigInt::from(-1)]);
    while short[0].pow(2) >= order {
        let next = step(&long, &short);
        long = std::mem::replace(&mut short, next);
    }
    let next = step(&long, &short);
    let other = std::cmp::min_by_key(long, next, |[a, b]| a * a + b * b);
    if &short[0] * &other[1] > &short[1] * &other[0] { [short, other] } else { [other, short] }
}

/// The map from `y^2 = x^3 + 1` to `-X^2 + Y^2 = 1 + d X^2 Y^2`: with `u = s (x + 1)`,
/// `X = t (x + 1) / y` and `Y = (u - 1) / (u + 1)`.
#[derive(Debug)]
pub struct Edwards {
    /// `1 / sqrt(3)`, which takes the curve to Montgomery form.
    pub s: BigUint,
    /// The factor that makes the Edwards coefficient a equal to -1.
    pub t: BigUint,
    /// The Edwards coefficient d.
    pub d: BigUint,
}

impl Edwards {
    pub(crate) fn of<F: PrimeField>() -> Option<Self> {
        let (two, three) = (F::from(2u8), F::from(3u8));
        let root = three.sqrt()?.inverse()?;
        [root, -root].into_iter().find_map(|s| {
            let (a, d) = (two / s - three, -two / s - three);
            Some(Self { s: integer(s), t: integer((-a).sqrt()?), d: integer(-d / a) })
        })
    }
}
