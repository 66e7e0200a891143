//! One suite for every multiplier and modulus, against big integers, at the edges of its bounds.

use std::{collections::BTreeSet, io::Write};

use bucketworks_curves::{Group, reference};
use num_bigint::BigUint;

use super::{
    Field,
    prime::{Prime, offsets},
    radix::integer,
};
use crate::{
    build,
    sizes::{Broad, Portable, Sizes},
    vector::{Mask, plain::Plain},
};

/// Elements by their representation, which is their value times R.
struct Suite<F: Field> {
    f: Prime<F>,
    p: BigUint,
    /// `1 / R`.
    unit: BigUint,
}

impl<F: Field> Suite<F> {
    fn elem(&self, lanes: &[BigUint]) -> F::Elem {
        let words = Prime::<F>::PAIR_WORDS;
        let mut rows = vec![0; F::LANES * words];
        for (row, value) in rows.chunks_mut(words).zip(lanes) {
            super::radix::pack::<F>(|_, at| integer(value)[at], row);
        }
        self.f.load(&rows, &offsets::<F>(0, F::LANES, words))[1]
    }

    fn check(&self, what: &str, elem: F::Elem, expected: impl Fn(usize) -> BigUint) {
        let words = Prime::<F>::PAIR_WORDS;
        let mut rows = vec![0; F::LANES * words];
        let elem = if self.f.stores_any_element() { elem } else { self.f.mul(&elem, &self.f.one) };
        self.f.store([&elem, &elem], &mut rows, &offsets::<F>(0, F::LANES, words));
        for (lane, row) in rows.chunks(words).enumerate() {
            let bytes: Vec<u8> =
                F::RADIX.unpack(row)[0].iter().flat_map(|word| word.to_le_bytes()).collect();
            let found = BigUint::from_bytes_le(&bytes);
            assert!(found < &self.p * 3u8, "{what} is out of bounds");
            assert_eq!(
                found % &self.p,
                expected(lane) % &self.p,
                "{what}, lane {lane}, p = {}",
                self.p
            );
        }
    }

    fn operations(&self, a: &[BigUint], b: &[BigUint], negate: Mask) {
        let (f, p, unit) = (&self.f, &self.p, &self.unit);
        let (x, y) = (self.elem(a), self.elem(b));
        let minus = |value: &BigUint| p * 3u8 - value;
        let signed = |i: usize| if negate >> i & 1 == 1 { minus(&a[i]) } else { a[i].clone() } + minus(&b[i]);
        let difference = f.signed_sub(&x, negate, &y);

        self.check("product", f.mul(&difference, &x), |i| signed(i) * &a[i] * unit);
        self.check("square", f.reduce(&f.square(&x)), |i| &a[i] * &a[i] * unit);
        let mut fused = f.zero;
        f.mul_into(&difference, &x, [&y], &mut fused);
        self.check("product less one", fused, |i| signed(i) * &a[i] * unit + minus(&b[i]));
        f.square_into(&x, [&x, &y], &mut fused);
        self.check("square less two", fused, |i| {
            &a[i] * &a[i] * unit + minus(&a[i]) + minus(&b[i])
        });
        for factor in [1, 3, 17, 32] {
            self.check("scale", f.scale(&difference, factor), |i| signed(i) * factor);
        }
        let mut wide = f.product(&f.add(&x, &y), &x);
        f.accumulate(&mut wide, &f.product(&f.sub(&x, &y), &y));
        let sum = |i: usize| ((&a[i] + &b[i]) * &a[i] + (&a[i] + minus(&b[i])) * &b[i]) * unit;
        let (mut one_term, mut two_terms) = (f.zero, f.zero);
        f.reduce_into(&wide, [&y], &mut one_term);
        f.reduce_into(&wide, [&x, &y], &mut two_terms);
        self.check("one term", one_term, |i| sum(i) + minus(&b[i]));
        self.check("two terms", two_terms, |i| sum(i) + minus(&a[i]) + minus(&b[i]));

        let zeros = (0..F::LANES).map(|i| Mask::from(signed(i) % p == BigUint::ZERO) << i).sum();
        assert_eq!(f.zeros(&difference), zeros);
        if a.iter().all(|value| value % p != BigUint::ZERO) {
            self.check("inverse", f.invert(&x), |i| (&a[i] * unit * unit).modinv(p).unwrap());
        }
    }
}

/// Takes a group's scalars from their `le` encoding to lanes, multiplies neighbours, and reads
/// the products back. The last vector is not full.
fn scalars<F: Field>(group: Group) {
    let (order, size) = (&group.parameters().order, group.scalar_bytes());
    let (f, pairs) = (Prime::<F>::new(order, 1).unwrap(), 19);
    let scalars = reference::uniform_scalars(group, 2, 2 * pairs);
    let mut rows = f.import(&scalars, 1);
    for index in 0..pairs.div_ceil(F::LANES) {
        let offsets = offsets::<F>(index, pairs, Prime::<F>::PAIR_WORDS);
        let [a, b] = f.load(&rows, &offsets);
        f.store([&f.mul(&a, &b), &f.invert(&b)], &mut rows, &offsets);
    }
    let integers = |bytes: &[u8]| bytes.chunks(size).map(BigUint::from_bytes_le).collect();
    let (given, found): (Vec<_>, Vec<_>) = (integers(&scalars), integers(&f.export(rows, 1)));
    let expected = given.as_chunks().0.iter();
    let expected = expected.flat_map(|[a, b]| [a * b % order, b.modinv(order).unwrap()]);
    assert_eq!(found, expected.collect::<Vec<_>>(), "{group}");
}

fn edges<F: Field>(p: &BigUint, degree: usize) {
    let (f, p) = (Prime::<F>::new(p, degree).unwrap(), p.clone());
    let suite = Suite { f, unit: F::RADIX.power().modinv(&p).unwrap(), p: p.clone() };

    let (one, bound) = (BigUint::from(1u8), &p * if F::LANES == 1 { 1u8 } else { 3 });
    let bound = if suite.f.stores_any_element() { bound } else { &one << 256 };
    let low_limb = &one << F::RADIX.bits;
    let mut values =
        vec![BigUint::ZERO, one.clone(), low_limb.clone(), &p - 1u8, &p - &low_limb, &bound - 1u8];
    values.extend([&p, &(&p * 2u8), &(&p + 1u8)].map(|value| value % &bound));
    values.extend([0, 1, 2].map(|lower| (&one << (bound.bits() - 1 - lower)) - 1u8));
    let random = reference::uniform_scalars(Group::Mnt4_753G1, 1, 22);
    values.extend(random.chunks(192).map(|bytes| BigUint::from_bytes_le(bytes) % &bound));

    for i in 0..values.len() {
        for j in 0..values.len() {
            let lanes =
                |start: usize| -> [usize; 8] { build!(|lane| (start + lane) % values.len()) };
            let [a, b] = [i, j].map(|start| lanes(start).map(|index| values[index].clone()));
            for negate in [0b1010_0110, 0b0101_1001] {
                suite.operations(&a[..F::LANES], &b[..F::LANES], negate);
            }
        }
    }
}

/// Calls a function with the multiplier for a modulus's size.
macro_rules! sized {
    ($sizes:ident, $modulus:expr, $function:ident($($argument:expr),*)) => {
        match $modulus.bits().div_ceil(64) {
            4 => $function::<$sizes::Bits255>($($argument),*),
            5 => $function::<$sizes::Bits298>($($argument),*),
            6 => $function::<$sizes::Bits381>($($argument),*),
            _ => $function::<$sizes::Bits761>($($argument),*),
        }
    };
}

/// The base field and the scalar field of every group. In a cycle of curves, they swap.
fn every_modulus<S: Sizes>() {
    if S::Bits255::new(&Group::Bn254G1.parameters().modulus, 1).is_none() {
        let name = std::any::type_name::<S>();
        return writeln!(std::io::stderr(), "skipped: this CPU cannot run {name}").unwrap();
    }
    let moduli = Group::ALL
        .iter()
        .flat_map(|group| [&group.parameters().modulus, &group.parameters().order]);
    for modulus in moduli.collect::<BTreeSet<_>>() {
        let over = Group::ALL.iter().map(|group| group.parameters());
        let degree = over.filter(|curve| curve.modulus == *modulus).map(|curve| curve.degree).max();
        sized!(S, modulus, edges(modulus, degree.unwrap_or(1)));
    }
    for &group in Group::ALL {
        sized!(S, group.parameters().order, scalars(group));
    }
}

#[test]
fn portable() {
    every_modulus::<Portable>();
}

#[test]
fn ifma_stand_in() {
    every_modulus::<Broad<Plain>>();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn avx2() {
    every_modulus::<crate::sizes::Narrow<crate::vector::avx2::Avx2>>();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn ifma() {
    every_modulus::<Broad<crate::vector::ifma::Ifma>>();
}
