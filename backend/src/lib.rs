//! What does the arithmetic of an MSM.
//!
//! - [`Backend`] is the contract. A backend loads bases as [`Stripe`]s and sums a [`Task`] over
//!   them, until it is done or its [`Cancel`] is raised.
//! - [`Cpu`] implements it by Pippenger's method with batched affine additions, several at a time
//!   in SIMD lanes. `bucketworks-gpu` has the other implementation.
//! - [`EncodedTerms`] are bases that serve one MSM, and stay in their caller's memory.
//! - [`Digits`] split a sum for an audit.
//! - A [`Planner`] chooses the [`Layout`] of a precomputed [`Table`], and a [`Builder`] makes it.
//! - A [`Runner`] does all of that for whole sets of [`Bases`], where a worker goes by stripes.
//! - A [`Lockstep`] lends the CPU's batched additions to other packages.
//!
//! This package is internal: any release may change it, except for the types that
//! `bucketworks-engine` re-exports.
//!
//! # Terms
//!
//! A [`Stripe`] is a chunk of consecutive bases in a backend's own form. On the CPU each point is a
//! *row* of 64-bit words. A *multiplier* is an implementation of field multiplication (portable,
//! AVX2 or AVX-512 IFMA), except in a table, where it is a small factor. A *kernel* adds batches of
//! one group's points on one multiplier.

mod backend;
mod bases;
mod cancel;
mod cpu;
mod digits;
mod encoded;
mod error;
mod kernel;
mod known_answer;
mod options;
mod pages;
mod pippenger;
mod rows;
mod runner;
mod subgroup;
mod table;
#[cfg(test)]
mod tests;
mod tuning;

pub use backend::{Backend, Outcome, Span, Stripe, Task};
pub use bases::Bases;
pub use bucketworks_curves::{
    Check, Error as InputError, Group, PointEncoding, PointFault, ScalarEncoding,
};
pub use cancel::{Cancel, CancelOnDrop, Pause};
pub use cpu::{
    Cpu,
    lockstep::{Lockstep, PointList},
};
pub use digits::Digits;
pub use encoded::{EncodedPoints, EncodedTerms, decode_scalars};
pub use error::Error;
pub use options::{BackendKind, Form, Options};
pub use pippenger::uniform_cost;
pub use runner::Runner;
pub use table::{Builder, Column, Constraints, Copies, Layout, Multipliers, Plan, Planner, Table};
pub use tuning::Tuning;
