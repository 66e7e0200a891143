//! NVIDIA's compiler, which is loaded at run time and needs no card.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};

use bucketworks_backend::Error;
use cudarc::nvrtc::{result, sys};

use super::failed;

#[cfg_attr(not(test), expect(dead_code, reason = "the tests read the PTX and the registers"))]
pub(crate) struct Compiled {
    /// Machine code. An older driver would reject newer PTX.
    pub(crate) cubin: Vec<u8>,
    pub(crate) ptx: String,
    pub(crate) log: String,
}

/// Its major and minor version. cudarc panics on any call if the library is missing, so this comes first.
pub(crate) fn version() -> Result<(i32, i32), Error> {
    // SAFETY: the probe runs only the initialisers of NVIDIA's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Device(
            "NVRTC is missing; put libnvrtc.so.12 or libnvrtc.so.13 on the library path".to_owned(),
        ));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result().map_err(failed("start NVRTC"))?;
    if major < 12 {
        return Err(Error::Device(format!(
            "NVRTC {major}.{minor} is too old; put version 12 or 13 first on the library path"
        )));
    }
    Ok((major, minor))
}

/// Compiles for a compute capability, such as 89.
pub(crate) fn compile(source: &str, capability: i32) -> Result<Compiled, Error> {
    version()?;
    let source = CString::new(source).map_err(failed("pass the source on"))?;
    let program = result::create_program(&source, None).map_err(failed("start NVRTC"))?;
    let text = |bytes: Vec<c_char>| {
        bytes
            .into_iter()
            .map(|byte| char::from(byte as u8))
            .filter(|&one| one != '\0')
            .collect::<String>()
    };
    let options = [&format!("--gpu-architecture=sm_{capability}"), "--ptxas-options=-v"];
    // SAFETY: `program` and its source live until the last call, and the cubin has the stated size.
    unsafe {
        let compiled = result::compile_program(program, &options);
        let log = result::get_program_log(program).map(text).unwrap_or_default();
        let outputs = compiled.and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut cubin = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
            Ok((cubin, text(result::get_ptx(program)?)))
        });
        result::destroy_program(program).ok();
        let (cubin, ptx) = outputs.map_err(|error| {
            failed(format!("compile for sm_{capability}"))(format!("{error}: {log}"))
        })?;
        Ok(Compiled { cubin, ptx, log })
    }
}
