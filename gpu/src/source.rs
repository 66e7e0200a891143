//! One group's program: its constants, its generated arithmetic, and the kernels that all share.

use bucketworks_curves::Group;
use num_bigint::BigUint;

use crate::{
    arithmetic::{Prime, emit::Syntax},
    model::Model,
};

/// Threads in a block.
pub(crate) const BLOCK: u32 = 128;
/// The counts that one thread of a scan adds.
pub(crate) const RUN: u32 = 32;
/// The carries that one thread of a merge adds.
pub(crate) const FAN: u32 = 4;

/// The kernels that add points, and so may have a stack frame.
pub(crate) const POINT_KERNELS: [&str; 3] = ["accumulate", "merge", "fold"];

/// An initialiser of `count` 32-bit words.
fn words(value: &BigUint, count: usize) -> String {
    let digits = value.iter_u32_digits().chain(std::iter::repeat(0)).take(count);
    format!("{{{}}}", digits.map(|digit| format!("{digit:#x}u")).collect::<Vec<_>>().join(", "))
}

/// The type `fp` and its arithmetic. If `compact`, there is one copy of the multiplication.
pub(crate) fn prime(group: Group, syntax: Syntax, compact: bool) -> String {
    let limbs = 2 * group.parameters().field_words;
    let (prime, alignment) = (
        Prime::new(&group.parameters().modulus, limbs),
        if limbs.is_multiple_of(4) { 16 } else { 8 },
    );
    [
        &format!("#define BLOCK {BLOCK}\n#define LIMBS {limbs}\n#define ALIGNMENT {alignment}\n")[..],
        &format!("#define COMPACT {}\n", u8::from(compact)),
        include_str!("kernels/dialect.c"),
        &prime.add().emit("fp", "LARGE fp fp_add(fp a, fp b)", syntax),
        &prime.subtract().emit("fp", "LARGE fp fp_sub(fp a, fp b)", syntax),
        &prime.square().emit("fp", "LARGE fp fp_square(fp a)", syntax),
        &prime.round(&[['a', 'b']]).emit("total", "INLINE total fp_round(total t, fp a, fp b)", syntax),
        &prime.round(&[['a', 'b'], ['c', 'd']]).emit(
            "total",
            "INLINE total fp_dot_round(total t, fp a, fp b, fp c, fp d)",
            syntax,
        ),
        &prime.settle().emit("fp", "INLINE fp fp_settle(total t)", syntax),
        include_str!("kernels/product.c"),
    ]
    .concat()
}

/// The blocks of `accumulate` that a multiprocessor should hold. Of its 65,536 registers, four leave
/// each thread 128 and three 168, which the narrow fields fit but for a few words.
fn resident_blocks(degree: usize, limbs: usize) -> u32 {
    match (degree, limbs) {
        (1, ..=8) => 4,
        (1, ..=12) => 3,
        _ => 1,
    }
}

/// A processor that stands in for a card gains nothing from inlining, and takes long over it.
pub(crate) fn program(Model { group, edwards }: Model, syntax: Syntax, processor: bool) -> String {
    let parameters = group.parameters();
    let (modulus, degree, limbs) =
        (&parameters.modulus, parameters.degree, 2 * parameters.field_words);
    let element = |coefficients: &[BigUint]| {
        let coefficient =
            |k: usize| coefficients.get(k).map_or(BigUint::ZERO, |c| (c << (32 * limbs)) % modulus);
        let coefficients = (0..degree).map(|k| format!("{{{}}}", words(&coefficient(k), limbs)));
        format!("{{{{{}}}}}", coefficients.collect::<Vec<_>>().join(", "))
    };
    let scalar_words = group.scalar_bytes() / 4;
    let mut constants = vec![
        ("RESIDENT_BLOCKS", resident_blocks(degree, limbs).to_string()),
        ("RUN", RUN.to_string()),
        ("FAN", FAN.to_string()),
        ("DEGREE", degree.to_string()),
        ("NONRESIDUE", parameters.nonresidue.to_string()),
        ("ZERO", element(&[])),
        ("ONE", element(&[1u8.into()])),
        ("SCALAR_WORDS", scalar_words.to_string()),
        ("ORDER", words(&parameters.order, scalar_words)),
    ];
    if parameters.a.iter().any(|coefficient| *coefficient != BigUint::ZERO) {
        constants.push(("COEFFICIENT_A", element(&parameters.a)));
    }
    constants.extend(group.edwards().map(|form| ("TWICE_D", element(&[form.d * 2u8]))));
    [
        &constants
            .iter()
            .map(|(name, value)| format!("#define {name} {value}\n"))
            .collect::<String>()[..],
        &prime(group, syntax, processor || limbs > 12 || degree > 2),
        include_str!("kernels/field.c"),
        if edwards { include_str!("kernels/edwards.c") } else { include_str!("kernels/xyzz.c") },
        include_str!("kernels/sort.c"),
        include_str!("kernels/buckets.c"),
    ]
    .concat()
}
