//! A real device that keeps a diary, and can be made to skip a kernel, to wait or to fail.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bucketworks_backend::{BackendKind, Error};

use super::{cpu, opencl};
use crate::{
    Gpu, Options,
    device::{About, Argument, Buffer, Compiler, Device, Program, Queue, opencl::OpenCl},
};

pub(super) struct Spy {
    pub(super) device: OpenCl,
    pub(super) diary: Arc<Mutex<Vec<String>>>,
    pub(super) skipped: &'static str,
    pub(super) broken: Arc<AtomicBool>,
    /// Compiling waits while this is held.
    pub(super) gate: Arc<Mutex<()>>,
    /// Launching `accumulate` waits while this is held.
    pub(super) adding: Arc<Mutex<()>>,
    /// There is no room for the stacks of new kernels.
    pub(super) cramped: Arc<AtomicBool>,
}

impl Spy {
    pub(super) fn new() -> Option<Self> {
        let (diary, broken, gate, adding, cramped) = Default::default();
        Some(Self { device: opencl()?, diary, skipped: "", broken, gate, adding, cramped })
    }

    fn note(&mut self, event: &str) -> Result<&mut OpenCl, Error> {
        self.diary.lock().unwrap().push(event.to_owned());
        if self.broken.load(Relaxed) {
            Err(Error::Device("out of memory".to_owned()))
        } else {
            Ok(&mut self.device)
        }
    }

    pub(super) fn gpu(self, options: &Options) -> Result<Gpu, Error> {
        Gpu::on(Box::new(self), BackendKind::OpenCl, options, cpu())
    }
}

struct SpyCompiler {
    compiler: Arc<dyn Compiler>,
    diary: Arc<Mutex<Vec<String>>>,
    gate: Arc<Mutex<()>>,
}

impl Compiler for SpyCompiler {
    fn name(&self) -> String {
        self.compiler.name()
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        self.diary.lock().unwrap().push("compile".to_owned());
        drop(self.gate.lock());
        self.compiler.compile(source)
    }
}

impl Device for Spy {
    fn about(&self) -> &About {
        self.device.about()
    }

    fn compiler(&self) -> Arc<dyn Compiler> {
        let (diary, gate) = (self.diary.clone(), self.gate.clone());
        Arc::new(SpyCompiler { compiler: self.device.compiler(), diary, gate })
    }

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error> {
        self.device.load(binary)
    }

    fn reserve_stacks(&mut self, _: Program) -> Result<(), Error> {
        let cramped = self.cramped.load(Relaxed);
        if cramped { Err(Error::Device("no room for stacks".to_owned())) } else { Ok(()) }
    }

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error> {
        self.device.allocate(bytes)
    }

    fn write(&mut self, buffer: Buffer, offset: usize, parts: &[&[u8]]) -> Result<(), Error> {
        self.note("write")?.write(buffer, offset, parts)
    }

    fn read(
        &mut self,
        queue: Queue,
        buffer: Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        self.note("wait")?.read(queue, buffer, offset, bytes)
    }

    fn launch(
        &mut self,
        queue: Queue,
        program: Program,
        kernel: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error> {
        if kernel == self.skipped {
            return Ok(());
        }
        self.note(kernel)?;
        if kernel == "accumulate" {
            drop(self.adding.lock());
        }
        self.device.launch(queue, program, kernel, blocks, arguments)
    }

    fn finish(&mut self, queue: Queue) -> Result<(), Error> {
        self.note("wait")?.finish(queue)
    }
}
