//! Products of limb vectors, as columns of partial products with no carries between them.
//!
//! Column k of `a * b` is the sum of `a[i] * b[k - i]`. A *split* multiplier (AVX-512 IFMA) returns
//! a product in two halves, and adds each high half to the next column, so there are 2L columns.
//! The caller makes sure that none overflows.

use crate::{enter, inlined, unroll, vector::Vector};

/// The low and the high L columns.
pub(super) type Columns<V, const L: usize> = [[V; L]; 2];

/// Adds `factor * limbs` to the columns from the first on.
#[inline(always)]
pub(super) fn add_row<V: Vector>(columns: &mut [V], factor: V, limbs: &[V]) {
    for (j, limb) in limbs.iter().enumerate() {
        let limb = limb.fetch();
        columns[j] = columns[j].add_low(factor, limb);
        if V::SPLIT {
            columns[j + 1] = columns[j + 1].add_high(factor, limb);
        }
    }
}

#[inline(always)]
pub(super) fn product<V: Vector, const L: usize>(a: &[V; L], b: &[V; L]) -> Columns<V, L> {
    if const { !V::SPLIT && L == 14 } {
        karatsuba::<V, L, 7>(a, b, inlined!(|a, b| schoolbook(a, b)))
    } else if const { !V::SPLIT && L == 28 } {
        karatsuba::<V, L, 14>(a, b, inlined!(|a, b| half_product(a, b)))
    } else {
        schoolbook(a, b)
    }
}

#[inline(always)]
pub(super) fn square<V: Vector, const L: usize>(a: &[V; L]) -> Columns<V, L> {
    if const { !V::SPLIT && L == 28 } {
        karatsuba::<V, L, 14>(a, a, inlined!(|a, _| half_square(a)))
    } else {
        triangle(a)
    }
}

/// One of the three half-size products of a 28-limb product. It is a call, since three inlined
/// copies would not fit the instruction cache.
#[inline(always)]
fn half_product<V: Vector>(a: &[V; 14], b: &[V; 14]) -> Columns<V, 14> {
    enter!(a[0], { karatsuba::<V, 14, 7>(a, b, inlined!(|a, b| schoolbook(a, b)),) })
}

#[inline(always)]
fn half_square<V: Vector>(a: &[V; 14]) -> Columns<V, 14> {
    enter!(a[0], triangle(a))
}

#[inline(always)]
fn schoolbook<V: Vector, const L: usize>(a: &[V; L], b: &[V; L]) -> Columns<V, L> {
    let mut columns = [[a[0].splat(0); L]; 2];
    unroll!(i < L, {
        add_row(&mut columns.as_flattened_mut()[i..], a[i].fetch(), b);
    });
    columns
}

/// Adds row i of a square, in which each cross product appears once: `L (L + 1) / 2`
/// multiplications in all. A doubled limb would not fit a split multiplier, so that doubles whole
/// columns instead, and they must hold nothing but earlier rows.
#[inline(always)]
pub(super) fn add_square_row<V: Vector, const L: usize>(columns: &mut [V], a: &[V; L], i: usize) {
    let limb = a[i].fetch();
    add_row(&mut columns[2 * i + 1..], if V::SPLIT { limb } else { limb + limb }, &a[i + 1..]);
    let (mut low, mut high) = (columns[2 * i], columns[2 * i + 1]);
    if V::SPLIT {
        (low, high) = (low + low, high + high);
    }
    (columns[2 * i], columns[2 * i + 1]) = (low.add_low(limb, limb), high.add_high(limb, limb));
}

#[inline(always)]
fn triangle<V: Vector, const L: usize>(a: &[V; L]) -> Columns<V, L> {
    let mut columns = [[a[0].splat(0); L]; 2];
    unroll!(i < L, {
        add_square_row(columns.as_flattened_mut(), a, i);
    });
    columns
}

/// Three products of H limbs for one of 2H. The sums of halves must fit the multiplier. The middle
/// product may wrap, since what is left after the subtractions is a true column again.
#[inline(always)]
fn karatsuba<V: Vector, const L: usize, const H: usize>(
    a: &[V; L],
    b: &[V; L],
    multiply: impl Fn(&[V; H], &[V; H]) -> Columns<V, H>,
) -> Columns<V, L> {
    let (a, b) = (a.as_chunks::<H>().0, b.as_chunks::<H>().0);
    let (mut a_sum, mut b_sum) = (a[0], b[0]);
    for j in 0..H {
        (a_sum[j], b_sum[j]) = (a_sum[j] + a[1][j], b_sum[j] + b[1][j]);
    }
    let (low, high, middle) =
        (multiply(&a[0], &b[0]), multiply(&a[1], &b[1]), multiply(&a_sum, &b_sum));
    let mut columns = [[a_sum[0]; L]; 2];
    for j in 0..H {
        let shared = low[1][j] - high[0][j];
        columns[0][j] = low[0][j];
        columns[0][H + j] = middle[0][j] - low[0][j] + shared;
        columns[1][j] = middle[1][j] - high[1][j] - shared;
        columns[1][H + j] = high[1][j];
    }
    columns
}
