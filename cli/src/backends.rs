//! The flags that choose what does the arithmetic, and the backends that they make.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use bucketworks_engine::{Backend, BackendKind, Cpu, Form, Options};
use bucketworks_gpu::{self as gpu, Api, Fallback, Gpu};
use bytesize::ByteSize;

use crate::flags::variant;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Choice {
    /// A GPU if one works, and otherwise the CPU's fastest
    Auto,
    /// Any CPU
    Portable,
    /// Four lanes of AVX2
    Avx2,
    /// Eight lanes of AVX-512 IFMA
    Ifma,
    /// An NVIDIA GPU
    Cuda,
    /// Any OpenCL device
    Opencl,
}

#[derive(clap::Args, Clone)]
pub(crate) struct Engine {
    /// What does the arithmetic
    #[arg(
        long,
        env = "BUCKETWORKS_BACKEND",
        value_enum,
        default_value = "auto",
        ignore_case = true
    )]
    backend: Choice,
    /// The curve model for bls12-377-g1
    #[arg(long, env = "BUCKETWORKS_FORM", default_value_t, value_parser = variant::<Form>(), ignore_case = true)]
    form: Form,
    /// CPU threads for arithmetic, per worker [default: the cores, shared among the workers]
    #[arg(long, value_name = "N", env = "BUCKETWORKS_THREADS")]
    threads: Option<NonZeroUsize>,
    /// Which GPU, from 0
    #[arg(long, value_name = "N", env = "BUCKETWORKS_DEVICE", default_value = "0")]
    device: usize,
    /// The GPU memory to take, per worker [default: 80% of what is free]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_DEVICE_MEMORY")]
    device_memory: Option<ByteSize>,
    /// Where compiled GPU kernels are kept [default: `bucketworks` in the user's cache directory]
    #[arg(long, value_name = "DIR", env = "BUCKETWORKS_KERNEL_CACHE")]
    kernel_cache: Option<PathBuf>,
}

/// A worker's backends, which all hold bases in the same form.
pub(crate) struct Lanes {
    pub(crate) large: Arc<dyn Backend>,
    pub(crate) small: Arc<dyn Backend>,
    pub(crate) builder: Arc<dyn Backend>,
    /// The tables that fit beside the bases, where they are computed on.
    pub(crate) table_room: u64,
}

impl Engine {
    /// The backends of one of `workers` in this process. They would only take turns on one card,
    /// so under `auto` just a lone worker looks for it.
    pub(crate) fn lanes(&self, workers: NonZeroUsize) -> Result<Lanes> {
        let (options, alone) = (self.options(workers)?, workers == NonZeroUsize::MIN);
        let cpu = Arc::new(Cpu::new(&options)?);
        let gpu = match self.api() {
            Some(api) => Some(Gpu::new(api, &self.gpu_options(), cpu.clone())?),
            None if self.backend == Choice::Auto && alone => gpu::find(&self.gpu_options(), &cpu),
            None => None,
        };
        let Some(gpu) = gpu else {
            let (small, builder) = (Arc::new(Cpu::new(&options)?), Arc::new(background(options)?));
            return Ok(Lanes { large: cpu, small, builder, table_room: u64::MAX });
        };
        let table_room = gpu.resident_bytes() / 2;
        let large: Arc<dyn Backend> = match self.backend {
            Choice::Auto => Arc::new(Fallback::new(gpu, cpu)),
            _ => Arc::new(gpu),
        };
        Ok(Lanes { small: large.clone(), builder: large.clone(), large, table_room })
    }

    /// An engine that has this process to itself.
    pub(crate) fn local(&self) -> Result<bucketworks_engine::Engine> {
        Ok(bucketworks_engine::Engine::on(self.lanes(NonZeroUsize::MIN)?.large))
    }

    /// The GPU that was asked for, or else the one that `auto` would take.
    pub(crate) fn gpu(&self) -> Result<Gpu> {
        if let Some(api) = self.api() {
            return self.card(api);
        }
        let found = (self.backend == Choice::Auto)
            .then_some(self.cpu()?)
            .and_then(|cpu| gpu::find(&self.gpu_options(), &cpu));
        found.context("no GPU is in use; `--backend cuda` or `--backend opencl` says why")
    }

    pub(crate) fn card(&self, api: Api) -> Result<Gpu> {
        Ok(Gpu::new(api, &self.gpu_options(), self.cpu()?)?)
    }

    fn cpu(&self) -> Result<Arc<Cpu>> {
        Ok(Arc::new(Cpu::new(&self.options(NonZeroUsize::MIN)?)?))
    }

    fn api(&self) -> Option<Api> {
        match self.backend {
            Choice::Cuda => Some(Api::Cuda),
            Choice::Opencl => Some(Api::OpenCl),
            _ => None,
        }
    }

    fn options(&self, workers: NonZeroUsize) -> Result<Options> {
        let share = NonZeroUsize::new(std::thread::available_parallelism()?.get() / workers);
        let mut options = Options::default();
        (options.form, options.threads) =
            (self.form, self.threads.or(share).or(Some(NonZeroUsize::MIN)));
        options.backend = match self.backend {
            Choice::Portable => BackendKind::Portable,
            Choice::Avx2 => BackendKind::Avx2,
            Choice::Ifma => BackendKind::Ifma,
            Choice::Auto | Choice::Cuda | Choice::Opencl => BackendKind::Auto,
        };
        Ok(options)
    }

    fn gpu_options(&self) -> gpu::Options {
        let cache =
            self.kernel_cache.clone().or_else(|| Some(dirs::cache_dir()?.join("bucketworks")));
        gpu::Options {
            device: self.device,
            memory: self.device_memory.map(|size| size.0),
            cache,
            form: self.form,
        }
    }
}

/// An engine whose threads get a tenth of a core that tasks want too. On Linux, each thread has its
/// own priority and passes it to those that it starts.
fn background(options: Options) -> Result<Cpu> {
    let start = std::thread::spawn(move || {
        #[cfg(target_os = "linux")]
        rustix::process::nice(10)?;
        Ok(Cpu::new(&options)?)
    });
    start.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
