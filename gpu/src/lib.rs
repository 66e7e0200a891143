//! The engine's backend on a GPU: one kernel source, on CUDA or OpenCL. Both drivers are loaded at
//! run time, so nothing is needed to build it. This crate is internal.

use std::{path::PathBuf, sync::Arc};

use bucketworks_engine::{Cpu, Form};

mod arena;
mod arithmetic;
mod backend;
mod binaries;
mod card;
mod device;
mod fallback;
mod model;
mod pipeline;
mod probation;
mod source;
mod suite;
#[cfg(test)]
mod tests;
mod windows;

pub use backend::Gpu;
pub use fallback::Fallback;
pub use pipeline::{Profile, STAGES};

/// A way to a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// NVIDIA's driver, with NVRTC.
    Cuda,
    /// Any vendor's OpenCL 1.2.
    OpenCl,
}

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

/// The card, if there is one that works and is not really the CPU. Why one does not is logged.
pub fn find(options: &Options, cpu: &Arc<Cpu>) -> Option<Gpu> {
    let present = |api: &Api| match api {
        Api::Cuda => device::cuda::is_installed(),
        Api::OpenCl => device::opencl::is_card(options.device),
    };
    [Api::Cuda, Api::OpenCl].into_iter().filter(present).find_map(|api| {
        let gpu = Gpu::new(api, options, cpu.clone());
        gpu.inspect_err(|error| tracing::warn!(%error, "going on without {api:?}")).ok()
    })
}
