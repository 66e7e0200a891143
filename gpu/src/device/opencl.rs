//! A device through OpenCL, which is loaded at run time.
#![allow(unsafe_code)]

use std::{collections::HashMap, ptr, sync::Arc};

use bucketworks_backend::Error;
use opencl3::{
    command_queue::CommandQueue,
    context::Context,
    device::{self, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU},
    error_codes::ClError,
    kernel::{Kernel, create_program_kernels},
    memory::{self, CL_MEM_READ_WRITE, ClMem},
    platform, program,
    types::CL_BLOCKING,
};

use super::{About, Argument, Buffer, Compiler, Device, Program, Queue, failed, no_such};
use crate::{arithmetic::emit::Syntax, source::BLOCK};

/// OpenCL does not say how many threads a compute unit holds. This many fill any card's several
/// times over, so that little of it idles behind the last of them.
const THREADS_PER_UNIT: u32 = 3072;

pub(crate) struct OpenCl {
    about: About,
    units: u32,
    /// By [`Queue`].
    queues: [CommandQueue; 2],
    buffers: Vec<memory::Buffer<u8>>,
    programs: Vec<HashMap<String, Kernel>>,
    driver: Arc<Driver>,
}

struct Driver {
    name: String,
    context: Context,
}

impl Compiler for Driver {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        let built = program::Program::create_and_build_from_source(&self.context, source, "");
        let binaries = built.map_err(failed("compile the kernels"))?.get_binaries();
        Ok(binaries.map_err(failed("take the compiled kernels"))?.concat())
    }
}

fn is_processor(device: &device::Device) -> bool {
    device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

/// The devices of every platform that can list its own. Those that are really the CPU come last.
fn devices() -> Result<Vec<device::Device>, Error> {
    let missing = |error| {
        Error::Device(format!(
            "no OpenCL driver is installed, or libOpenCL.so.1 is missing ({error})"
        ))
    };
    let ids = platform::get_platforms().map_err(missing)?.into_iter().flat_map(|platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL);
        ids.inspect_err(|error| tracing::warn!(%error, "passing over an OpenCL platform"))
            .unwrap_or_default()
    });
    let mut devices: Vec<_> = ids.map(device::Device::new).collect();
    devices.sort_by_key(is_processor);
    Ok(devices)
}

/// Whether the device with this number is there, and is not the CPU.
pub(crate) fn is_card(index: usize) -> bool {
    devices().is_ok_and(|devices| devices.get(index).is_some_and(|device| !is_processor(device)))
}

impl OpenCl {
    pub(crate) fn open(index: usize) -> Result<Self, Error> {
        let devices = devices()?;
        let device = devices.get(index).ok_or_else(|| no_such("OpenCL", index, devices.len()))?;
        let open = || {
            let about = About {
                name: device.name()?,
                syntax: Syntax::Portable,
                processor: is_processor(device),
                // OpenCL does not say how much is free.
                free_bytes: device.global_mem_size()?,
                largest_buffer: device.max_mem_alloc_size()?,
            };
            let context = Context::from_device(device)?;
            let queue = || CommandQueue::create_default(&context, 0);
            let (queues, (buffers, programs)) = ([queue()?, queue()?], Default::default());
            let name = format!("OpenCL {} on {}", device.driver_version()?, about.name);
            let (units, driver) = (device.max_compute_units()?, Arc::new(Driver { name, context }));
            Ok::<_, ClError>(Self { about, units, queues, buffers, programs, driver })
        };
        open().map_err(failed(format!("open OpenCL device {index}")))
    }
}

impl Device for OpenCl {
    fn about(&self) -> &About {
        &self.about
    }

    fn compiler(&self) -> Arc<dyn Compiler> {
        self.driver.clone()
    }

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error> {
        let context = &self.driver.context;
        let program = program::Program::create_and_build_from_binary(context, &[binary], "");
        let named = |kernel: Kernel| Ok((kernel.function_name()?, kernel));
        let kernels = program
            .and_then(|program| create_program_kernels(&program)?.into_iter().map(named).collect());
        self.programs.push(kernels.map_err(failed("load the kernels"))?);
        Ok(Program {
            index: self.programs.len() - 1,
            threads: THREADS_PER_UNIT * self.units.max(1),
        })
    }

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error> {
        // SAFETY: no host memory is lent to the buffer.
        let buffer = unsafe {
            memory::Buffer::create(&self.driver.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut())
        };
        self.buffers
            .push(buffer.map_err(failed(format!("allocate {bytes} bytes of device memory")))?);
        // A driver may allocate only at the first use.
        let buffer = Buffer(self.buffers.len() - 1);
        self.write(buffer, 0, &[&[0]]).map(|()| buffer)
    }

    fn write(
        &mut self,
        Buffer(buffer): Buffer,
        mut offset: usize,
        parts: &[&[u8]],
    ) -> Result<(), Error> {
        let (buffer, queue) = (&mut self.buffers[buffer], &self.queues[Queue::Sorting as usize]);
        let copied = parts.iter().try_for_each(|part| {
            // SAFETY: the call blocks for as long as it reads `part`, and the driver checks the range.
            unsafe { queue.enqueue_write_buffer(buffer, CL_BLOCKING, offset, part, &[]) }?;
            offset += part.len();
            Ok(())
        });
        copied.and_then(|()| queue.finish()).map_err(failed("copy to the device"))
    }

    fn read(
        &mut self,
        queue: Queue,
        Buffer(buffer): Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        let (buffer, queue) = (&self.buffers[buffer], &self.queues[queue as usize]);
        // SAFETY: the call blocks for as long as it writes `bytes`, and the driver checks the range.
        let copy = unsafe { queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, bytes, &[]) };
        copy.map(drop).map_err(failed("copy from the device"))
    }

    fn launch(
        &mut self,
        queue: Queue,
        program: Program,
        name: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let (kernel, block) = (&self.programs[program.index][name], BLOCK as usize);
        let (threads, queue) = (blocks as usize * block, &self.queues[queue as usize]);
        // SAFETY: the driver checks the arguments' count and sizes, and keeps buffers that are in
        // use. The pipeline's kernels stay within them, which Oclgrind checks in its tests.
        let launched = unsafe {
            let set = arguments.iter().zip(0..).try_for_each(|(argument, place)| match argument {
                Argument::Buffer(Buffer(buffer)) => {
                    kernel.set_arg(place, &self.buffers[*buffer].get())
                }
                Argument::Word(word) => kernel.set_arg(place, word),
            });
            set.and_then(|()| {
                queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &threads, &block, &[])
            })
        };
        launched.and_then(|_| queue.flush()).map_err(failed(format!("launch `{name}`")))
    }

    fn finish(&mut self, queue: Queue) -> Result<(), Error> {
        self.queues[queue as usize].finish().map_err(failed("run the kernels"))
    }
}
