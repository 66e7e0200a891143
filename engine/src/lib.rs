//! Multi-scalar multiplication on one machine. By default it runs on the CPU, in the SIMD lanes of
//! an instruction set that is chosen at run time. The feature `gpu` adds CUDA and OpenCL.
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
//! This package is stable. Running time depends on the scalars.

mod engine;

pub use bucketworks_backend::{BackendKind, Bases, Cancel, Error, Form, Options};
pub use bucketworks_curves::{
    Check, Error as InputError, Group, PointEncoding, PointFault, ScalarEncoding,
};
pub use engine::Engine;
