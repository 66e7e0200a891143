//! All that is asked of a driver: compile, allocate, copy and launch. Everything else is shared, so
//! what runs on a CPU's OpenCL is what runs on a card.

use bucketworks_backend::Error;

use crate::arithmetic::emit::Syntax;

pub(crate) mod cuda;
pub(crate) mod nvrtc;
pub(crate) mod opencl;

/// Device memory, by the order of its allocation. It lasts as long as the device.
#[derive(Clone, Copy)]
pub(crate) struct Buffer(usize);

/// A loaded binary, by the order of its loading.
#[derive(Clone, Copy)]
pub(crate) struct Program(usize);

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
    /// All that a binary depends on, beside its source.
    pub(crate) compiler: String,
    pub(crate) syntax: Syntax,
    /// It is really the CPU.
    pub(crate) processor: bool,
    /// Its multiprocessors.
    pub(crate) units: u32,
    pub(crate) free_bytes: u64,
    pub(crate) largest_buffer: u64,
}

/// Kernels run in the order of their launches, beside the host and beside writes.
pub(crate) trait Device: Send {
    fn about(&self) -> &About;

    fn compile(&mut self, source: &str) -> Result<Vec<u8>, Error>;

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error>;

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error>;

    /// Returns once the bytes are there. No kernel that is under way may use that range.
    fn write(&mut self, buffer: Buffer, offset: usize, bytes: &[u8]) -> Result<(), Error>;

    /// Waits for the kernels first.
    fn read(&mut self, buffer: Buffer, offset: usize, bytes: &mut [u8]) -> Result<(), Error>;

    /// Starts a kernel on this many blocks. It must take these arguments, and stay within them.
    fn launch(
        &mut self,
        program: Program,
        kernel: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error>;

    /// Waits for the kernels.
    fn finish(&mut self) -> Result<(), Error>;
}

/// Says what a driver was doing when it failed.
fn failed<E: std::fmt::Display>(doing: impl std::fmt::Display) -> impl FnOnce(E) -> Error {
    move |error| Error::Device(format!("cannot {doing}: {error}"))
}

/// Refuses a device's number, given how many there are.
fn no_such(api: &str, index: usize, count: usize) -> Error {
    Error::Device(format!("there is no {api} device {index}; this machine has {count}"))
}
