//! `librapidsnark`. `include/rapidsnark.h` is its stable interface, and `docs/circom.md` its manual.
//!
//! - `exports` has the functions of the header, which only convert arguments and results.
//! - `buffers` has rapidsnark's conventions for results and errors.
//! - `prover` proves with one key, on the cluster or in process.
//! - `last_key` serves callers that bring their key again for each proof.
//!
//! No Rust item of this package is stable.

#[expect(unsafe_code, reason = "it takes pointers from C")]
mod buffers;
mod error;
#[expect(unsafe_code, reason = "it takes pointers from C")]
mod exports;
mod last_key;
mod prover;
