//! The flags that choose what does the arithmetic, and the backends that they make.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use bucketworks_backend::Backend;
use bucketworks_engine::{BackendKind, Engine, Form, Options};
use bucketworks_gpu::{self as gpu, Gpu};
use bucketworks_worker::{Compile, NewThreads};
use bytesize::ByteSize;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

use crate::flags::variant;

fn backend() -> impl TypedValueParser<Value = BackendKind> {
    let value = |&kind: &BackendKind| {
        PossibleValue::new(<&str>::from(kind)).help(match kind {
            BackendKind::Auto => "A GPU if one works, and otherwise the CPU's fastest",
            BackendKind::Portable => "Any CPU",
            BackendKind::Avx2 => "Four lanes of AVX2",
            BackendKind::Ifma => "Eight lanes of AVX-512 IFMA",
            BackendKind::Cuda => "An NVIDIA GPU",
            BackendKind::OpenCl => "Any OpenCL device",
            _ => "",
        })
    };
    PossibleValuesParser::new(BackendKind::VARIANTS.iter().map(value)).try_map(|name| name.parse())
}

#[derive(clap::Args, Clone)]
pub(crate) struct EngineFlags {
    /// What does the arithmetic
    #[arg(long, env = "BUCKETWORKS_BACKEND", default_value_t, value_parser = backend(), ignore_case = true)]
    backend: BackendKind,
    /// The curve model for bls12-377-g1
    #[arg(long, env = "BUCKETWORKS_FORM", default_value_t, value_parser = variant::<Form>(), ignore_case = true)]
    form: Form,
    /// CPU threads for arithmetic, per worker [default: the cores, shared among the workers]
    #[arg(long, value_name = "N", env = "BUCKETWORKS_THREADS")]
    pub(crate) threads: Option<NonZeroUsize>,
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

/// What one worker computes on.
pub(crate) struct WorkerBackends {
    /// The backend for large tasks of normal priority, which also describes the worker.
    pub(crate) large: Arc<dyn Backend>,
    pub(crate) new_threads: NewThreads,
    pub(crate) compile: Option<Compile>,
    /// The tables that fit beside the bases, where they are computed on.
    pub(crate) table_room: u64,
}

impl EngineFlags {
    /// The backends of one of `workers` in this process.
    pub(crate) fn worker(&self, workers: NonZeroUsize) -> Result<WorkerBackends> {
        let choice = Arc::new(gpu::choose(&self.options(workers)?)?);
        let compile = choice.resident_bytes.map(|_| -> Compile {
            let choice = choice.clone();
            Arc::new(move |group, check| choice.compile(group, check))
        });
        Ok(WorkerBackends {
            large: choice.backend.clone(),
            table_room: choice.resident_bytes.map_or(u64::MAX, |bytes| bytes / 2),
            new_threads: Arc::new(move || choice.on_new_threads()),
            compile,
        })
    }

    /// An engine that has this process to itself.
    pub(crate) fn local(&self) -> Result<Engine> {
        Ok(Engine::new(&self.options(NonZeroUsize::MIN)?)?)
    }

    /// The GPU that was asked for, or else the one that `auto` would take.
    pub(crate) fn gpu(&self) -> Result<Gpu> {
        let found = gpu::open(&self.options(NonZeroUsize::MIN)?)?;
        found.context("no GPU is in use; `--backend cuda` or `--backend opencl` says why")
    }

    /// The GPU that these flags would give with another backend.
    pub(crate) fn gpu_through(&self, backend: BackendKind) -> Result<Gpu> {
        Self { backend, ..self.clone() }.gpu()
    }

    /// For one of `workers` in this process. They would only take turns on one GPU, so under `auto`
    /// just a lone worker looks for it.
    fn options(&self, workers: NonZeroUsize) -> Result<Options> {
        let share = NonZeroUsize::new(std::thread::available_parallelism()?.get() / workers);
        let mut options = Options::default();
        (options.backend, options.form) = (self.backend, self.form);
        options.threads = self.threads.or(share).or(Some(NonZeroUsize::MIN));
        options.prefer_gpu = workers == NonZeroUsize::MIN;
        options.device = self.device;
        options.device_memory = self.device_memory.map(|size| size.0);
        options.kernel_cache =
            self.kernel_cache.clone().or_else(|| Some(dirs::cache_dir()?.join("bucketworks")));
        Ok(options)
    }
}
