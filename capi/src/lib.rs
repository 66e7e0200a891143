//! The C library. `include/bucketworks.h` is its stable interface, and `docs/c.md` its manual.
//!
//! - [`exports`] has the functions of the header, which only convert arguments and results.
//! - [`provider`] sends each MSM to the engine or to the [`cluster`].
//! - [`segments`] and [`known_sets`] recognise points that the cluster already has.
//! - [`transforms`] runs NTTs, always in this process.
//!
//! No Rust item of this package is stable.

mod cancel;
mod cluster;
mod error;
#[expect(unsafe_code, reason = "it takes pointers from C")]
mod exports;
#[expect(unsafe_code, reason = "it takes pointers from C")]
mod foreign;
mod known_sets;
#[expect(unsafe_code, reason = "it checks a lifetime at run time")]
mod loan;
mod provider;
mod segments;
mod terms;
mod transforms;
