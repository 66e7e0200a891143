//! What can be chosen about an engine.

use std::num::NonZeroUsize;

/// The multiplier that does the field arithmetic.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum BackendKind {
    /// The fastest that this CPU has and that passes its known-answer test.
    #[default]
    Auto,
    /// 64-bit words, on any CPU.
    Portable,
    /// Four lanes of AVX2.
    Avx2,
    /// Eight lanes of AVX-512 IFMA.
    Ifma,
}

/// The curve model that `bls12-377-g1` is computed in. Every other group has only one.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Form {
    /// Whichever measures faster.
    #[default]
    Auto,
    /// Short Weierstrass, with batched affine additions.
    Weierstrass,
    /// Twisted Edwards, with no inversions. Bases whose subgroup check was skipped stay in
    /// Weierstrass form.
    Edwards,
}

/// How to set up an [`Engine`](crate::Engine). Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The multiplier.
    pub backend: BackendKind,
    /// The curve model.
    pub form: Form,
    /// Threads of the engine's own. By default it uses the caller's rayon pool.
    pub threads: Option<NonZeroUsize>,
    #[doc(hidden)]
    pub tuning: Tuning,
}

/// Overrides for choices that the engine makes by cost, so that tests and benchmarks can take any
/// path at any size. `None` leaves a choice to the engine. Not stable.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The width of every window, from 1 to 22 bits.
    pub window: Option<u32>,
    /// Additions per inversion.
    pub batch: Option<usize>,
    pub signed_digits: bool,
    pub gap_reduction: Option<bool>,
    pub glv: Option<bool>,
    /// Whether threads that share a window take parts of its buckets.
    pub parts: Option<bool>,
    /// Use every column of a table, even where fewer would be faster.
    pub whole_table: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            window: None,
            batch: None,
            signed_digits: true,
            gap_reduction: None,
            glv: None,
            parts: None,
            whole_table: false,
        }
    }
}
