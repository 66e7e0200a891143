//! The arithmetic by which a client verifies an MSM that it did not compute.
//!
//! The bases `P_i` are in a group of prime order r, with generator Q. The client has two secrets for
//! them, in a [`SetKey`]: a *factor* k, which is one of 2^64 values, and a *mask* `m_i` for each
//! base, which is uniform modulo r.
//!
//! 1. Once, a [`Tagger`] makes the *tags* `T_i = k P_i + m_i Q`, which the cluster keeps as one
//!    more set of bases.
//! 2. For scalars `x_i`, the cluster returns both `A = sum x_i P_i` and `B = sum x_i T_i`.
//! 3. The client computes the [`MaskSum`] `s = sum x_i m_i`, which takes no points. It
//!    [accepts](SetKey::accepts) if A is in the group and `B = k A + s Q`.
//!
//! **Right answers always pass,** since the tags are linear in the bases and the masks.
//!
//! **A wrong A passes with probability at most 1 / (2^64 - f), after f failed checks.**
//!
//! - The tags say nothing about k. Whatever k is, `m_i Q` is uniform in the group and is used in one
//!   tag alone, so the tags are uniform and independent. The scalars do not depend on k either.
//! - Let the cluster answer `A + D` and `B + E`, where it may know the right A and B. That passes
//!   exactly if D is in the group and `E = k D`. If D is not zero it generates the group, so at most
//!   one k fits, and the answer is one guess at k.
//! - The client shows only whether an answer passed. With `D = 0` that does not depend on k, and a
//!   failed guess rules out no other value. So k stays uniform over at least `2^64 - f` values.
//!
//! Each MSM has a check of its own, so errors cannot cancel across a batch, and an answer to other
//! scalars or other bases is just another D. The one assumption is that BLAKE3's keyed output, from
//! which k and the masks come, cannot be told from random bytes.
//!
//! **What a caller must keep to.** Each of these mistakes lets the cluster forge sums.
//!
//! - Tag only points of the group. No mask covers a part of small order l, which shows k modulo l.
//! - Never tag two different points at one position with one key. The difference of their tags is k
//!   times their own, from which 2^32 steps find k. A key is therefore bound to its set's id.
//! - Never show a mask sum or the point that a check expected. With B, either gives `k A`.
//!
//! The tag of infinity is infinity and its mask counts as zero, so a set that is mostly infinity
//! stays cheap for the cluster. The client must therefore remember the set's [`Infinities`].
//!
//! The idea is that of Khabbazian's 2G2T (arXiv 2602.23464), and the formulas and the argument are
//! our own reconstruction. They have had no outside review.
//!
//! This package is internal: any release may change it. Users keep keys and tags, however, so the
//! tags that a secret gives may never change.

mod factor;
mod infinities;
mod masks;
mod set_key;
mod tagger;
#[cfg(test)]
mod tests;

pub use infinities::Infinities;
pub use set_key::{MaskSum, SetKey};
pub use tagger::Tagger;
