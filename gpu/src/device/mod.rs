//! All that is asked of a driver: compile, allocate, copy and launch. Everything else is shared, so
//! what runs on a CPU's OpenCL is what runs on a card.

use std::sync::Arc;

use bucketworks_backend::Error;

use crate::arithmetic::emit::Syntax;

pub(crate) mod cuda;
pub(crate) mod nvrtc;
pub(crate) mod opencl;
mod staging;

/// Device memory, by the order of its allocation. It lasts as long as the device.
#[derive(Clone, Copy)]
pub(crate) struct Buffer(usize);

/// A loaded binary.
#[derive(Clone, Copy)]
pub(crate) struct Program {
    /// Its place in the order of loading.
    index: usize,
    /// The threads of its `accumulate` kernel that fill the device evenly.
    pub(crate) threads: u32,
}

/// The kernels of one queue run in the order of their launches, beside the host and the other queue.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    /// It has the writes too, and goes first when both queues wait for room on the device.
    Sorting,
    Adding,
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Buffer(Buffer),
    Word(u32),
}

impl From<Buffer> for Argument {
    fn from(buffer: Buffer) -> Self {
        Self::Buffer(buffer)
    }
}

impl From<u32> for Argument {
    fn from(word: u32) -> Self {
        Self::Word(word)
    }
}

#[derive(Clone)]
pub(crate) struct About {
    pub(crate) name: String,
    pub(crate) syntax: Syntax,
    /// It is really the CPU.
    pub(crate) processor: bool,
    pub(crate) free_bytes: u64,
    pub(crate) largest_buffer: u64,
}

/// It is apart from its [`Device`], so that tasks go on while another group's kernels compile.
pub(crate) trait Compiler: Send + Sync {
    /// All that a binary depends on, beside its source.
    fn name(&self) -> String;

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error>;
}

pub(crate) trait Device: Send {
    fn about(&self) -> &About;

    fn compiler(&self) -> Arc<dyn Compiler>;

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error>;

    /// Takes the memory that a program needs to run, if that is beyond its buffers.
    fn reserve_stacks(&mut self, _: Program) -> Result<(), Error> {
        Ok(())
    }

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error>;

    /// Lays the parts end to end, and returns once they are there. No kernel that is under way may
    /// use that range.
    fn write(&mut self, buffer: Buffer, offset: usize, parts: &[&[u8]]) -> Result<(), Error>;

    /// Waits for the queue's kernels first.
    fn read(
        &mut self,
        queue: Queue,
        buffer: Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error>;

    /// Starts a kernel on this many blocks. It must take these arguments, and stay within them.
    fn launch(
        &mut self,
        queue: Queue,
        program: Program,
        kernel: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error>;

    /// Waits for the queue's kernels.
    fn finish(&mut self, queue: Queue) -> Result<(), Error>;
}

/// Says what a driver was doing when it failed.
fn failed<E: std::fmt::Display>(doing: impl std::fmt::Display) -> impl FnOnce(E) -> Error {
    move |error| Error::Device(format!("cannot {doing}: {error}"))
}

/// Refuses a device's number, given how many there are.
fn no_such(api: &str, index: usize, count: usize) -> Error {
    Error::Device(format!("there is no {api} device {index}; this machine has {count}"))
}
