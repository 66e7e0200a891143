//! A card through NVIDIA's driver, which is loaded at run time.
#![allow(unsafe_code)]

use std::sync::Arc;

use bucketworks_backend::Error;
use cudarc::{
    driver::{
        CudaContext, CudaModule, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
        sys::{self, CUdevice_attribute::*, CUlimit::CU_LIMIT_STACK_SIZE},
    },
    nvrtc::Ptx,
};

use super::{
    About, Argument, Buffer, Compiler, Device, Program, Queue, failed, no_such, nvrtc::Nvrtc,
    staging::Staging,
};
use crate::{
    arithmetic::emit::Syntax,
    source::{BLOCK, POINT_KERNELS},
};

/// A launch of `accumulate` fills the card this many times. On an H100, one takes 4% longer, and
/// more than two lose in merging what they gain.
const WAVES: u32 = 2;

pub(crate) struct Cuda {
    about: About,
    compiler: Arc<Nvrtc>,
    context: Arc<CudaContext>,
    /// By [`Queue`].
    streams: [Arc<CudaStream>; 2],
    staging: Staging,
    buffers: Vec<CudaSlice<u8>>,
    modules: Vec<Arc<CudaModule>>,
}

/// cudarc panics on any call if the driver is missing, so this comes first.
pub(crate) fn is_installed() -> bool {
    // SAFETY: the probe runs only the initialisers of NVIDIA's library.
    unsafe { sys::is_culib_present() }
}

impl Cuda {
    pub(crate) fn open(index: usize) -> Result<Self, Error> {
        if !is_installed() {
            return Err(Error::Device(
                "NVIDIA's driver is missing: there is no libcuda.so.1".to_owned(),
            ));
        }
        let count = CudaContext::device_count().map_err(failed("start CUDA"))? as usize;
        if index >= count {
            return Err(no_such("CUDA", index, count));
        }
        let mut driver = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut driver) }.result().map_err(failed("start CUDA"))?;
        let doing = || format!("open CUDA device {index}");
        let context = CudaContext::new(index).map_err(failed(doing()))?;
        let (major, minor) = context.compute_capability().map_err(failed(doing()))?;
        let compiler = Arc::new(Nvrtc::open(driver / 1000, 10 * major + minor)?);
        let open = || {
            // SAFETY: no buffer exists yet. `Device` leaves the order of the two streams to its caller.
            unsafe { context.disable_event_tracking() };
            let free_bytes = context.mem_get_info()?.0 as u64;
            let about = About {
                name: context.name()?,
                syntax: Syntax::Ptx,
                processor: false,
                free_bytes,
                largest_buffer: free_bytes,
            };
            // A lower number is a higher priority.
            let streams = [context.new_stream_with_priority(-1)?, context.new_stream()?];
            let (staging, (buffers, modules)) = (Staging::new(&context)?, Default::default());
            Ok::<_, DriverError>(Self {
                about,
                compiler,
                context,
                streams,
                staging,
                buffers,
                modules,
            })
        };
        open().map_err(failed(doing()))
    }
}

impl Device for Cuda {
    fn about(&self) -> &About {
        &self.about
    }

    fn compiler(&self) -> Arc<dyn Compiler> {
        self.compiler.clone()
    }

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error> {
        let load = || {
            let module = self.context.load_module(Ptx::from_binary(binary.to_vec()))?;
            let kernel = module.load_function("accumulate")?;
            let blocks = kernel.occupancy_max_active_blocks_per_multiprocessor(BLOCK, 0, None)?;
            let units = self.context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
            Ok::<_, DriverError>((module, WAVES * BLOCK * blocks * units as u32))
        };
        let (module, threads) = load().map_err(failed("load the kernels"))?;
        self.modules.push(module);
        Ok(Program { index: self.modules.len() - 1, threads })
    }

    /// The driver gives the largest stack frame to every thread that the card can hold, whatever a
    /// launch needs. Asking for that room now makes a lack of it a clear error, before any task.
    fn reserve_stacks(&mut self, program: Program) -> Result<(), Error> {
        let module = &self.modules[program.index];
        self.context.bind_to_thread().map_err(failed("load the kernels"))?;
        let measure = || {
            let frame = POINT_KERNELS.iter().try_fold(0, |frame, kernel| {
                module.load_function(kernel)?.local_size_bytes().map(|bytes| bytes.max(frame))
            })?;
            let threads = self.context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                * self.context.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
            let reserved = self.context.get_limit(CU_LIMIT_STACK_SIZE)?;
            Ok::<_, DriverError>((frame as usize, threads as usize, reserved))
        };
        let (frame, threads, reserved) = measure().map_err(failed("load the kernels"))?;
        if frame <= reserved {
            return Ok(());
        }
        let bytes = frame * threads;
        tracing::info!("the kernels' stacks take {bytes} bytes of device memory");
        self.context.set_limit(CU_LIMIT_STACK_SIZE, frame).map_err(failed(format!(
            "take {bytes} bytes for the kernels' stacks, beyond the device memory that is set aside"
        )))
    }

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error> {
        // SAFETY: any bits are valid bytes.
        let buffer = unsafe { self.streams[Queue::Adding as usize].alloc(bytes) };
        self.buffers
            .push(buffer.map_err(failed(format!("allocate {bytes} bytes of device memory")))?);
        // The allocation is ordered in one stream, and the other may use it next.
        self.finish(Queue::Adding).map(|()| Buffer(self.buffers.len() - 1))
    }

    fn write(
        &mut self,
        Buffer(buffer): Buffer,
        offset: usize,
        parts: &[&[u8]],
    ) -> Result<(), Error> {
        let target = self.buffers[buffer].slice_mut(offset..);
        let stream = &self.streams[Queue::Sorting as usize];
        self.staging.write(stream, target, parts).map_err(failed("copy to the device"))
    }

    fn read(
        &mut self,
        queue: Queue,
        Buffer(buffer): Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        let range = self.buffers[buffer].slice(offset..offset + bytes.len());
        let copied = self.streams[queue as usize].memcpy_dtoh(&range, bytes);
        copied.map_err(failed("copy from the device")).and_then(|()| self.finish(queue))
    }

    fn launch(
        &mut self,
        queue: Queue,
        program: Program,
        kernel: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error> {
        // This may be the thread's first call, and cudarc finds a function without binding.
        self.context.bind_to_thread().map_err(failed(format!("launch `{kernel}`")))?;
        let function = self.modules[program.index]
            .load_function(kernel)
            .map_err(failed(format!("find `{kernel}`")))?;
        let mut launch = self.streams[queue as usize].launch_builder(&function);
        for argument in arguments {
            match argument {
                Argument::Buffer(Buffer(buffer)) => launch.arg(&self.buffers[*buffer]),
                Argument::Word(word) => launch.arg(word),
            };
        }
        let shape = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the pipeline passes what each kernel takes, which OpenCL checks in its tests, and
        // leaves none running when it returns, so none outlives its buffers.
        unsafe { launch.launch(shape) }.map(drop).map_err(failed(format!("launch `{kernel}`")))
    }

    fn finish(&mut self, queue: Queue) -> Result<(), Error> {
        self.streams[queue as usize].synchronize().map_err(failed("run the kernels"))
    }
}
