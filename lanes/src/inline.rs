//! Loops and closures that are certain to be inlined.
//!
//! An intrinsic becomes an instruction only inside a function that is compiled for its instruction
//! set. Generic code gets there by being inlined, all the way up, into an [`enter!`](crate::enter).

/// A closure that is inlined.
#[macro_export]
macro_rules! inlined {
    ($closure:expr) => {
        #[inline(always)]
        $closure
    };
}

/// Runs the body in a function of its own, compiled for the instruction set of a field or vector.
#[macro_export]
macro_rules! enter {
    ($owner:expr, $body:expr) => {
        $owner.enter(
            #[inline(always)]
            || $body,
        )
    };
}

/// `std::array::from_fn`, inlined.
#[macro_export]
macro_rules! build {
    (|$index:pat_param| $item:expr) => {
        $crate::inline::from_fn(
            #[inline(always)]
            |$index: usize| $item,
        )
    };
}

/// What [`build!`](crate::build) calls. Unlike its namesake in `std`, it is always inlined.
#[inline(always)]
pub fn from_fn<T: Copy, const N: usize>(mut item: impl FnMut(usize) -> T) -> [T; N] {
    let mut items = [item(0); N];
    for (index, slot) in items.iter_mut().enumerate().skip(1) {
        *slot = item(index);
    }
    items
}

/// Repeats the body with a constant index. The compiler will not unroll an outer loop by itself,
/// and only straight-line code keeps the columns in registers.
#[macro_export]
macro_rules! unroll {
    ($index:ident < $count:expr, $body:block) => {
        $crate::unroll!(@ $index, $count, $body,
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
