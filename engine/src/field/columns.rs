//! Products of limb vectors, as columns of partial products with no carries between them.
//!
//! Column k of `a * b` is the sum of `a[i] * b[k - i]`. A split multiplier adds each high half to
//! the next column, so there are 2L columns. The caller makes sure that none overflows.

use crate::vector::Vector;

/// Repeats the body with a constant index. The compiler will not unroll an outer loop by itself,
/// and only straight-line code keeps the columns in registers.
macro_rules! unroll {
    ($index:ident < $count:expr, $body:block) => {
        unroll!(@ $index, $count, $body,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {{
        const { assert!($count <= 30) };
        $(if const { $value < $count } {
            let $index: usize = std::convert::identity($value);
            $body
        })*
    }};
}
pub(super) use unroll;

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
        karatsuba::<V, L, 7>(
            a,
            b,
            #[inline(always)]
            |a, b| schoolbook(a, b),
        )
    } else if const { !V::SPLIT && L == 28 } {
        karatsuba::<V, L, 14>(
            a,
            b,
            #[inline(always)]
            |a, b| half_product(a, b),
        )
    } else {
        schoolbook(a, b)
    }
}

#[inline(always)]
pub(super) fn square<V: Vector, const L: usize>(a: &[V; L]) -> Columns<V, L> {
    if const { !V::SPLIT && L == 28 } {
        karatsuba::<V, L, 14>(
            a,
            a,
            #[inline(always)]
            |a, _| half_square(a),
        )
    } else {
        triangle(a)
    }
}

/// A call rather than three copies, which would not fit the instruction cache.
#[inline(always)]
fn half_product<V: Vector>(a: &[V; 14], b: &[V; 14]) -> Columns<V, 14> {
    a[0].enter(
        #[inline(always)]
        || {
            karatsuba::<V, 14, 7>(
                a,
                b,
                #[inline(always)]
                |a, b| schoolbook(a, b),
            )
        },
    )
}

#[inline(always)]
fn half_square<V: Vector>(a: &[V; 14]) -> Columns<V, 14> {
    a[0].enter(
        #[inline(always)]
        || triangle(a),
    )
}

#[inline(always)]
fn schoolbook<V: Vector, const L: usize>(a: &[V; L], b: &[V; L]) -> Columns<V, L> {
    let mut columns = [[a[0].splat(0); L]; 2];
    unroll!(i < L, {
        add_row(&mut columns.as_flattened_mut()[i..], a[i].fetch(), b);
    });
    columns
}

/// Squares with each cross product taken once: `L (L + 1) / 2` multiplications.
#[inline(always)]
fn triangle<V: Vector, const L: usize>(a: &[V; L]) -> Columns<V, L> {
    let mut halves = [[a[0].splat(0); L]; 2];
    let columns = halves.as_flattened_mut();
    unroll!(i < L, {
        // A doubled limb would not fit a split multiplier, so it doubles the columns instead.
        let limb = a[i].fetch();
        add_row(&mut columns[2 * i + 1..], if V::SPLIT { limb } else { limb + limb }, &a[i + 1..]);
        let (mut low, mut high) = (columns[2 * i], columns[2 * i + 1]);
        if V::SPLIT {
            (low, high) = (low + low, high + high);
        }
        (columns[2 * i], columns[2 * i + 1]) = (low.add_low(limb, limb), high.add_high(limb, limb));
    });
    halves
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
