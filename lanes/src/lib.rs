//! Prime-field arithmetic on several independent elements at once, one in each SIMD lane.
//!
//! The modulus is data, so this package knows no curve. A curve's base field and its scalar field
//! are both a [`Prime`](field::prime::Prime), made from a modulus and a *multiplier* of its size,
//! which is an implementation of [`Field`](field::Field) for one instruction set.
//!
//! | Module | Holds |
//! |---|---|
//! | [`vector`] | The register operations, once for each instruction set |
//! | [`field`] | The multipliers, and the prime and extension fields over them |
//! | [`sizes`] | Which multiplier to take for an instruction set and a size of modulus |
//! | [`inline`] | The macros that get a caller's loop compiled for the instruction set |
//!
//! Everything that a loop calls is generic and `#[inline(always)]`, so it is compiled in the
//! package that uses it. Inversion and the test for zero take a time that depends on the values.
//!
//! This package is internal: any release may change it.

pub mod field;
pub mod inline;
pub mod sizes;
pub mod vector;
