//! Choosing between the CPU and a GPU, for an engine and for a worker alike.
//!
//! A GPU that is asked for by name must work, and its errors reach the caller. One that `Auto`
//! finds has the CPU behind it.

use std::sync::Arc;

use bucketworks_backend::{Backend, BackendKind, Check, Cpu, Error, Group, Options};

use crate::{Fallback, Gpu, KINDS, device};

/// The backend that some options lead to.
pub struct Choice {
    /// What does the arithmetic.
    pub backend: Arc<dyn Backend>,
    /// The bytes of bases and tables that stay on the GPU, or `None` if the CPU was chosen.
    pub resident_bytes: Option<u64>,
    /// They name the CPU backend that was chosen.
    cpu_options: Options,
    gpu: Option<Gpu>,
    fallback: Option<Fallback>,
}

impl Choice {
    /// The same backend with threads of its own, if the options gave a number of them. It shares the
    /// GPU, and can use any bases that the first has loaded.
    pub fn on_new_threads(&self) -> Result<Arc<dyn Backend>, Error> {
        let cpu = Arc::new(Cpu::new(&self.cpu_options)?);
        Ok(backend(self.fallback.as_ref(), self.gpu.as_ref(), cpu))
    }

    /// Compiles a GPU's kernels for such bases now, which can take a minute, so that loading the
    /// first of them does not. A failure shows when they are used.
    pub fn compile(&self, group: Group, check: Check) {
        if let Some(gpu) = self.gpu.as_ref().filter(|gpu| gpu.name() == self.backend.name()) {
            gpu.compile(group, check).ok();
        }
    }
}

/// Starts the backend that `options` ask for, once it has passed a known-answer test.
pub fn choose(options: &Options) -> Result<Choice, Error> {
    let (cpu, cpu_options) = cpu(options)?;
    let gpu = gpu(options, &cpu)?;
    let fallback = gpu.clone().filter(|_| options.backend == BackendKind::Auto);
    let fallback = fallback.map(|gpu| Fallback::new(gpu, cpu.clone()));
    let backend = backend(fallback.as_ref(), gpu.as_ref(), cpu);
    let resident_bytes = gpu.as_ref().map(Gpu::resident_bytes);
    Ok(Choice { backend, resident_bytes, cpu_options, gpu, fallback })
}

fn backend(fallback: Option<&Fallback>, gpu: Option<&Gpu>, cpu: Arc<Cpu>) -> Arc<dyn Backend> {
    match (fallback, gpu) {
        (Some(fallback), _) => Arc::new(fallback.with_cpu(cpu)),
        (None, Some(gpu)) => Arc::new(gpu.with_cpu(cpu)),
        (None, None) => cpu,
    }
}

/// The GPU that [`choose`] would take, if any, without a fallback.
pub fn open(options: &Options) -> Result<Option<Gpu>, Error> {
    gpu(options, &cpu(options)?.0)
}

/// The CPU backend, and options that name it. A GPU needs one too, to validate points and to build
/// tables.
fn cpu(options: &Options) -> Result<(Arc<Cpu>, Options), Error> {
    let mut options = options.clone();
    if !Cpu::KINDS.contains(&options.backend) {
        options.backend = BackendKind::Auto;
    }
    let cpu = Cpu::new(&options)?;
    options.backend = cpu.kind();
    Ok((Arc::new(cpu), options))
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
            .and_then(|gpu| gpu.outruns(cpu.speed()).map(|()| gpu));
        gpu.inspect_err(|error| tracing::warn!(%error, "going on without {kind}")).ok()
    })
}
