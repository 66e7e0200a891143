//! The groups that Bucketworks computes in: their constants, encodings and validation.
//!
//! Everything above this crate sees a [`Group`] and bytes. Points travel between crates in the
//! `raw` encoding and scalars in `le`; arkworks does the arithmetic behind one object-safe trait.
//!
//! This crate is internal. Only the items that `bucketworks-client` and `bucketworks-engine`
//! re-export are stable.

mod arithmetic;
#[cfg(feature = "reference")]
pub mod cases;
mod error;
mod group;
mod id;
mod parameters;
mod points;
#[cfg(feature = "reference")]
pub mod reference;
mod scalars;
mod subgroup;
pub mod typed;

pub use error::{Error, PointFault};
pub use group::{Group, Partial};
pub use id::{BasesId, CHUNK_POINTS, Digest, chunk_count, chunk_range};
pub use parameters::{Edwards, Endomorphism, Parameters};
pub use points::{Check, PointCodec, PointEncoding};
pub use scalars::{ScalarCodec, ScalarEncoding};
