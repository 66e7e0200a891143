//! A card through NVIDIA's driver, which is loaded at run time.
#![allow(unsafe_code)]

use std::sync::Arc;

use bucketworks_backend::Error;
use cudarc::{
    driver::{
        CudaContext, CudaModule, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
        sys::{self, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    },
    nvrtc::Ptx,
};

use super::{About, Argument, Buffer, Device, Program, failed, no_such, nvrtc};
use crate::{arithmetic::emit::Syntax, source::BLOCK};

pub(crate) struct Cuda {
    about: About,
    capability: i32,
    kernels: Arc<CudaStream>,
    copies: Arc<CudaStream>,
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
        let (version, mut driver) = (nvrtc::version()?, 0);
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut driver) }.result().map_err(failed("start CUDA"))?;
        if version.0 > driver / 1000 {
            return Err(Error::Device(format!(
                "NVRTC {} is newer than the driver, which is for CUDA {}",
                version.0,
                driver / 1000
            )));
        }
        let open = || {
            let context = CudaContext::new(index)?;
            // SAFETY: no buffer exists yet. `Device` leaves the order of the two streams to its caller.
            unsafe { context.disable_event_tracking() };
            let ((major, minor), free_bytes) =
                (context.compute_capability()?, context.mem_get_info()?.0 as u64);
            let about = About {
                name: context.name()?,
                compiler: format!("NVRTC {version:?} for sm_{major}{minor}"),
                syntax: Syntax::Ptx,
                processor: false,
                units: context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
                free_bytes,
                largest_buffer: free_bytes,
            };
            let (kernels, copies) = (context.new_stream()?, context.new_stream()?);
            let (buffers, modules) = Default::default();
            Ok::<_, DriverError>(Self {
                about,
                capability: 10 * major + minor,
                kernels,
                copies,
                buffers,
                modules,
            })
        };
        open().map_err(failed(format!("open CUDA device {index}")))
    }
}

impl Device for Cuda {
    fn about(&self) -> &About {
        &self.about
    }

    fn compile(&mut self, source: &str) -> Result<Vec<u8>, Error> {
        Ok(nvrtc::compile(source, self.capability)?.cubin)
    }

    fn load(&mut self, binary: &[u8]) -> Result<Program, Error> {
        let module = self.kernels.context().load_module(Ptx::from_binary(binary.to_vec()));
        self.modules.push(module.map_err(failed("load the kernels"))?);
        Ok(Program(self.modules.len() - 1))
    }

    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Error> {
        // SAFETY: any bits are valid bytes.
        let buffer = unsafe { self.kernels.alloc(bytes) };
        self.buffers
            .push(buffer.map_err(failed(format!("allocate {bytes} bytes of device memory")))?);
        // The allocation is ordered in one stream, and the other may use it next.
        self.finish().map(|()| Buffer(self.buffers.len() - 1))
    }

    fn write(&mut self, Buffer(buffer): Buffer, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let mut range = self.buffers[buffer].slice_mut(offset..offset + bytes.len());
        let copied = self.copies.memcpy_htod(bytes, &mut range);
        copied.and_then(|()| self.copies.synchronize()).map_err(failed("copy to the device"))
    }

    fn read(
        &mut self,
        Buffer(buffer): Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        let range = self.buffers[buffer].slice(offset..offset + bytes.len());
        self.kernels.memcpy_dtoh(&range, bytes).map_err(failed("copy from the device"))?;
        self.finish()
    }

    fn launch(
        &mut self,
        Program(module): Program,
        kernel: &str,
        blocks: u32,
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let function = self.modules[module]
            .load_function(kernel)
            .map_err(failed(format!("find `{kernel}`")))?;
        let mut launch = self.kernels.launch_builder(&function);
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
        // buffers are freed only behind the kernels in their stream.
        unsafe { launch.launch(shape) }.map(drop).map_err(failed(format!("launch `{kernel}`")))
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.kernels.synchronize().map_err(failed("run the kernels"))
    }
}
