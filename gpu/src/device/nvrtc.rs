//! NVIDIA's compiler, which is loaded at run time and needs no card.
//!
//! A driver runs only what the NVRTC of its own major version, or of an older one, has compiled. So
//! the library is opened by its versioned name, and a newer one on the same path does no harm.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int, c_void},
    ptr,
};

use bucketworks_backend::Error;
use libloading::{Library, Symbol};

use super::{Compiler, failed};

/// The major versions that compile the kernels, newest first.
const VERSIONS: [i32; 2] = [13, 12];

type Handle = *mut c_void;

pub(crate) struct Nvrtc {
    library: Library,
    version: (c_int, c_int),
    /// The compute capability to compile for, such as 89.
    capability: i32,
}

#[cfg_attr(not(test), expect(dead_code, reason = "the tests read the PTX and the registers"))]
pub(crate) struct Compiled {
    /// Machine code. An older driver would reject newer PTX.
    pub(crate) cubin: Vec<u8>,
    pub(crate) ptx: String,
    pub(crate) log: String,
}

/// Calls a function of `nvrtc.h`, given the types of its parameters. It is for an `unsafe` block.
macro_rules! call {
    ($library:expr, $name:expr, ($($argument:expr => $type:ty),*)) => {
        $library.get($name).map_err(failed("start NVRTC")).and_then(
            |function: Symbol<'_, unsafe extern "C" fn($($type),*) -> c_int>| {
                match function($($argument),*) {
                    0 => Ok(()),
                    code => Err(Error::Device(format!("{} failed with error {code}", $name))),
                }
            },
        )
    };
}

impl Nvrtc {
    /// The newest one on the library path that a driver of this major version can follow.
    pub(crate) fn open(driver: i32, capability: i32) -> Result<Self, Error> {
        let usable = VERSIONS.into_iter().filter(|&major| major <= driver);
        let names: Vec<_> = usable.map(|major| format!("libnvrtc.so.{major}")).collect();
        // SAFETY: loading runs only the initialisers of NVIDIA's library.
        let library = names.iter().find_map(|name| unsafe { Library::new(name.as_str()) }.ok());
        let library = library.ok_or_else(|| {
            Error::Device(match names.is_empty() {
                true => {
                    format!("the driver is for CUDA {driver}, and the kernels need 12 or later")
                }
                false => {
                    format!("NVRTC is missing; put {} on the library path", names.join(" or "))
                }
            })
        })?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live integers.
        unsafe {
            call!(library, "nvrtcVersion", (&mut major => *mut c_int, &mut minor => *mut c_int))?
        };
        Ok(Self { library, version: (major, minor), capability })
    }

    pub(crate) fn build(&self, source: &str) -> Result<Compiled, Error> {
        let text = |text: &str| CString::new(text).map_err(failed("pass the source on"));
        let (source, target) = (text(source)?, text(&format!("-arch=sm_{}", self.capability))?);
        let options = [target.as_ptr(), c"--ptxas-options=-v".as_ptr()];
        let (library, mut program) = (&self.library, ptr::null_mut());
        // SAFETY: these are the signatures in `nvrtc.h`. The strings outlive the program, and each
        // output goes to a buffer of the size that NVRTC has just stated.
        unsafe {
            call!(library, "nvrtcCreateProgram", (
                &mut program => *mut Handle, source.as_ptr() => *const c_char,
                ptr::null() => *const c_char, 0 => c_int,
                ptr::null() => *const *const c_char, ptr::null() => *const *const c_char
            ))?;
            let output = |what: &str| {
                let (name, mut size) = (format!("nvrtcGet{what}Size"), 0);
                call!(library, name.as_str(), (program => Handle, &mut size => *mut usize))?;
                let (name, mut bytes) = (format!("nvrtcGet{what}"), vec![0; size]);
                call!(library, name.as_str(), (program => Handle, bytes.as_mut_ptr() => *mut u8))?;
                Ok::<_, Error>(bytes)
            };
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', "");
            let compiled = call!(library, "nvrtcCompileProgram", (
                program => Handle, options.len() as c_int => c_int,
                options.as_ptr() => *const *const c_char
            ));
            let log = output("ProgramLog").map(text).unwrap_or_default();
            let outputs = compiled.and_then(|()| Ok((output("CUBIN")?, text(output("PTX")?))));
            call!(library, "nvrtcDestroyProgram", (&mut program => *mut Handle)).ok();
            let (cubin, ptx) = outputs.map_err(|error| match error {
                Error::Device(cause) => {
                    failed(format!("compile with {}", self.name()))(format!("{cause}: {log}"))
                }
                error => error,
            })?;
            Ok(Compiled { cubin, ptx, log })
        }
    }
}

impl Compiler for Nvrtc {
    fn name(&self) -> String {
        format!("NVRTC {}.{} for sm_{}", self.version.0, self.version.1, self.capability)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        self.build(source).map(|compiled| compiled.cubin)
    }
}
