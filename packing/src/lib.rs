//! Scalars as they travel: packed, so that zeros, ones and other short values take little room.
//!
//! The message `bucketworks.v1.Packing` specifies the form. Each scalar has a *kind* of two bits,
//! which says whether it is zero, one, *short* or *full*. The short ones and the full ones follow in
//! sections of their own. The full ones thus look like scalars that are not packed, and a coordinator
//! checks, cuts and relays a [`Piece`] without unpacking it.
//!
//! This package is internal: any release may change it, but not the form.

mod kinds;
mod order;
mod piece;
#[cfg(test)]
mod tests;

pub use order::Order;
pub use piece::{Malformed, Packing, Piece};
