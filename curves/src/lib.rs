//! The groups that Bucketworks computes in: their constants, encodings and validation.
//!
//! Everything above this crate sees a [`Group`] and bytes. Points travel between crates in the
//! `raw` encoding and scalars in `le`; arkworks does the arithmetic behind one object-safe trait.
//!
//! This package is internal: any release may change it, except for the types that
//! `bucketworks-client` and `bucketworks-engine` re-export.
//!
//! Two of those types have methods for the other packages alone. Their documentation is hidden, so
//! that it does not appear among the stable API:
//!
//! | Method | Does |
//! |---|---|
//! | `Group::parameters` | Gives the curve's [`Parameters`] |
//! | `Group::edwards` | Derives its [`Edwards`] form, if it has one |
//! | `Group::combine` | Adds [`Partial`] sums |
//! | `Group::from_xyzz` | Turns a GPU's projective points into `raw` ones |
//! | `Error::whole` | Counts the points or scalars in some bytes, and refuses one that is cut off |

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
pub use group::{Group, Partial, has_larger_y, negate};
pub use id::{BasesId, CHUNK_POINTS, Digest, chunk_count, chunk_range};
pub use parameters::{Edwards, Endomorphism, Parameters};
pub use points::{Check, Given, PointCodec, PointEncoding};
pub use scalars::{ScalarCodec, ScalarEncoding};
