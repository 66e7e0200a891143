//! Choosing between the CPU and a GPU, for an engine and for a worker alike.
//!
//! A GPU that is asked for by name must work, and its errors reach the caller. One that `Auto`
//! finds has the CPU behind it.

use std::sync::Arc;

use bucketworks_backend::{Backend, BackendKind, Cpu, Error, Options};

use crate::{Fallback, Gpu, KINDS, device, probation};

/// The backend that some options lead to.
pub struct Choice {
    /// What does the arithmetic.
    pub backend: Arc<dyn Backend>,
    /// The bytes of bases and tables that stay on the GPU, or `None` if the CPU was chosen.
    pub resident_bytes: Option<u64>,
}

/// Starts the backend that `options` ask for, once it has passed a known-answer test.
pub fn choose(options: &Options) -> Result<Choice, Error> {
    let cpu = cpu(options)?;
    let Some(gpu) = gpu(options, &cpu)? else {
        return Ok(Choice { backend: cpu, resident_bytes: None });
    };
    let resident_bytes = Some(gpu.resident_bytes());
    let backend: Arc<dyn Backend> = match options.backend {
        BackendKind::Auto => Arc::new(Fallback::new(gpu, cpu)),
        _ => Arc::new(gpu),
    };
    Ok(Choice { backend, resident_bytes })
}

/// The GPU that [`choose`] would take, if any, without a fallback.
pub fn open(options: &Options) -> Result<Option<Gpu>, Error> {
    gpu(options, &cpu(options)?)
}

/// A GPU needs the CPU too, to validate points and to build tables.
fn cpu(options: &Options) -> Result<Arc<Cpu>, Error> {
    let mut options = options.clone();
    if KINDS.contains(&options.backend) {
        options.backend = BackendKind::Auto;
    }
    Cpu::new(&options).map(Arc::new)
}

fn gpu(options: &Options, cpu: &Arc<Cpu>) -> Result<Option<Gpu>, Error> {
    match options.backend {
        BackendKind::Auto if options.prefer_gpu => Ok(find(options, cpu)),
        kind if KINDS.contains(&kind) => Gpu::new(kind, &options.into(), cpu.clone()).map(Some),
        _ => Ok(None),
    }
}

/// The first card that works, is not really the CPU, and is faster than the CPU, which a laptop's
/// integrated one may not be. Why a card is passed over is logged.
fn find(options: &Options, cpu: &Arc<Cpu>) -> Option<Gpu> {
    let present = |kind: &BackendKind| match kind {
        BackendKind::Cuda => device::cuda::is_installed(),
        _ => device::opencl::is_card(options.device),
    };
    KINDS.into_iter().filter(present).find_map(|kind| {
        let gpu = Gpu::new(kind, &options.into(), cpu.clone())
            .and_then(|gpu| probation::outruns(&gpu, cpu.speed()).map(|()| gpu));
        gpu.inspect_err(|error| tracing::warn!(%error, "going on without {kind}")).ok()
    })
}
