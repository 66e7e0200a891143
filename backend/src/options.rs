//! What can be chosen about an engine.

use std::{num::NonZeroUsize, path::PathBuf};

use crate::Tuning;

/// What does the arithmetic.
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
    /// The fastest that this CPU has and that passes its known-answer test. With
    /// [`Options::prefer_gpu`], a GPU comes before those.
    #[default]
    Auto,
    /// 64-bit words, on any CPU.
    Portable,
    /// Four lanes of AVX2.
    Avx2,
    /// Eight lanes of AVX-512 IFMA.
    Ifma,
    /// An NVIDIA GPU, through its driver and NVRTC.
    Cuda,
    /// Any OpenCL 1.2 device.
    OpenCl,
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

/// How to set up an engine. Start from the default, which is the fastest backend of the CPU.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What does the arithmetic.
    pub backend: BackendKind,
    /// The curve model.
    pub form: Form,
    /// The number of threads to start for the engine. By default it uses the caller's rayon pool.
    pub threads: Option<NonZeroUsize>,
    /// Whether [`BackendKind::Auto`] takes a GPU, if one works and is not a CPU behind OpenCL.
    /// Should that GPU fail later, the CPU does its work from then on.
    pub prefer_gpu: bool,
    /// Which GPU, counting from zero.
    pub device: usize,
    /// The bytes to take of the GPU's memory. By default, four fifths of those that are free.
    pub device_memory: Option<u64>,
    /// A directory in which compiled GPU kernels are kept. By default, each engine compiles them.
    pub kernel_cache: Option<PathBuf>,
    pub(crate) tuning: Tuning,
}
