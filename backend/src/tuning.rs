//! Forcing the choices of the CPU backend.

use crate::Options;

/// Overrides for choices that the CPU backend makes by cost, so that tests and benchmarks can take any
/// path at any size. `None` leaves a choice to the backend.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The width of every window, from 1 to 22 bits.
    pub window: Option<u32>,
    /// Additions per inversion.
    pub batch: Option<usize>,
    /// Whether digits are signed, which halves the buckets.
    pub signed_digits: bool,
    /// Whether Luo's gap method runs before the buckets are folded.
    pub gap_reduction: Option<bool>,
    /// Whether the GLV endomorphism splits long scalars in two.
    pub glv: Option<bool>,
    /// Whether windows are cut into parts.
    pub parts: Option<bool>,
    /// Whether bases that share a scalar are added up first. With a table they never are.
    pub merge_repeats: Option<bool>,
    /// Use every column of a table, even where fewer would be faster.
    pub whole_table: bool,
    /// No window crosses a multiple of this many bits. The window's width must not be forced too.
    pub(crate) digit_bits: Option<u32>,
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
            merge_repeats: None,
            whole_table: false,
            digit_bits: None,
        }
    }
}

impl Tuning {
    /// The tuning of some options. It is not a public field, because [`Options`] is part of the
    /// stable API.
    pub fn of(options: &mut Options) -> &mut Self {
        &mut options.tuning
    }
}
