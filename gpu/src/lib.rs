//! The backend on a GPU: one kernel source, on CUDA or OpenCL. Both drivers are loaded at
//! run time, so nothing is needed to build it. The choice between a GPU and the CPU is here too.
//!
//! This package is internal: any release may change it.

use std::path::PathBuf;

use bucketworks_backend::{BackendKind, Form};

mod arena;
mod arithmetic;
mod backend;
mod binaries;
mod card;
mod choice;
mod chunks;
mod device;
mod fallback;
mod model;
mod pipeline;
mod probation;
mod programs;
mod queue;
mod source;
mod suite;
#[cfg(test)]
mod tests;
mod windows;

pub use backend::Gpu;
pub use choice::{Choice, choose, open};
use fallback::Fallback;
pub use pipeline::{Profile, STAGES};

/// The backends that are GPUs, in the order in which they are tried.
pub const KINDS: [BackendKind; 2] = [BackendKind::Cuda, BackendKind::OpenCl];

/// Which card to use, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Its number among the API's devices.
    pub device: usize,
    /// The bytes to take of it. By default, four fifths of those that are free.
    pub memory: Option<u64>,
    /// Where compiled kernels are kept.
    pub cache: Option<PathBuf>,
    /// The curve model. `Auto` is Edwards where there is one.
    pub form: Form,
}

impl From<&bucketworks_backend::Options> for Options {
    fn from(options: &bucketworks_backend::Options) -> Self {
        let cache = options.kernel_cache.clone();
        Self { device: options.device, memory: options.device_memory, cache, form: options.form }
    }
}
