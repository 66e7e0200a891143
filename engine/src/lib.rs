//! Multi-scalar multiplication on one machine's CPU: Pippenger's method with batched affine
//! additions, several at a time in SIMD lanes. The instruction set is chosen at run time.
//!
//! ```
//! use bucketworks_engine::{Check, Engine, Group, Options, PointEncoding, ScalarEncoding};
//!
//! let word = |value: u8| [&[value][..], &[0; 31]].concat();
//! let generator = [word(1), word(2)].concat();
//!
//! let engine = Engine::new(&Options::default())?;
//! let points = generator.repeat(2);
//! let bases = engine.bases(Group::Bn254G1, PointEncoding::Raw, &points, Check::Subgroup)?;
//! let sum = engine.msm_bytes(&bases, 0, ScalarEncoding::Le, &[word(2), word(3)].concat())?;
//! assert_eq!(sum, engine.msm_bytes(&bases, 1, ScalarEncoding::Le, &word(5))?);
//! # Ok::<(), bucketworks_engine::Error>(())
//! ```
//!
//! The documented items are stable. Running time depends on the scalars.

mod backend;
mod cpu;
mod engine;
mod error;
mod field;
mod kernel;
mod known_answer;
mod options;
mod pippenger;
mod table;
#[cfg(test)]
mod tests;
mod vector;

pub use bucketworks_curves::{
    Check, Error as InputError, Group, PointEncoding, PointFault, ScalarEncoding,
};
pub use engine::{Bases, Engine};
pub use error::Error;
pub use options::{BackendKind, Form, Options};
#[doc(hidden)]
pub use {
    backend::{Backend, Cancel, Outcome, Span, Stripe, Task},
    cpu::Cpu,
    options::Tuning,
    pippenger::uniform_cost,
    table::{Builder, Column, Constraints, Copies, Layout, Multipliers, Plan, Planner, Table},
};
