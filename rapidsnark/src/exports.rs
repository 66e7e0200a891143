//! The functions of `rapidsnark.h`, which documents them. Each is safe to call as that header says:
//! a pointer is NULL or valid, a prover is not destroyed while in use, and no input changes in a call.

use std::{
    ffi::{OsStr, c_char, c_int, c_ulong, c_ulonglong, c_void},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use bucketworks_provers::groth16::{ZkeyFile, verify_snarkjs};

use crate::{
    buffers::{self, PROOF_SIZE, ProofBuffers, input, not_null, report, string},
    error::{Error, Result},
    last_key,
    prover::Prover,
};

/// The verifier's codes in the header.
const VALID_PROOF: c_int = 0;
const INVALID_PROOF: c_int = 1;
const VERIFIER_ERROR: c_int = 2;

/// Does something with the key at a path, and puts the path before any error.
///
/// # Safety
///
/// `path` is NULL, or a string that ends in NUL.
unsafe fn at_path<T>(path: *const c_char, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    // SAFETY: The caller passes such a string.
    let path = Path::new(OsStr::from_bytes(unsafe { string("zkey_path", path) }?.to_bytes()));
    work(path).map_err(|error| error.about(path.display()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_public_size_for_zkey_buf(
    zkey_buffer: *const c_void,
    zkey_size: c_ulonglong,
    public_size: *mut c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes buffers of these sizes, and room for a size. The key is not copied,
    // but nothing that refers to it outlasts this call.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let key = ZkeyFile::from_bytes(input("zkey_buffer", zkey_buffer, zkey_size)?)?;
            not_null("public_size", public_size)?.write(buffers::public_size(key.public_inputs()));
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_public_size_for_zkey_file(
    zkey_path: *const c_char,
    public_size: *mut c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes a string, room for a size, and a buffer of this size.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let key = at_path(zkey_path, |path| Ok(ZkeyFile::open(path)?))?;
            not_null("public_size", public_size)?.write(buffers::public_size(key.public_inputs()));
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn groth16_proof_size(proof_size: Option<&mut std::mem::MaybeUninit<c_ulonglong>>) {
    if let Some(proof_size) = proof_size {
        proof_size.write(PROOF_SIZE as c_ulonglong);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover_create(
    prover_object: *mut *mut Prover,
    zkey_buffer: *const c_void,
    zkey_size: c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes room for a handle, and buffers of these sizes.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let handle = not_null("prover_object", prover_object)?;
            let key = ZkeyFile::from_bytes(input("zkey_buffer", zkey_buffer, zkey_size)?.to_vec())?;
            handle.write(Box::into_raw(Box::new(Prover::new(key)?)));
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover_create_zkey_file(
    prover_object: *mut *mut Prover,
    zkey_path: *const c_char,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes room for a handle, a string, and a buffer of this size.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let handle = not_null("prover_object", prover_object)?;
            let prover = at_path(zkey_path, |path| Prover::new(ZkeyFile::open(path)?))?;
            handle.write(Box::into_raw(Box::new(prover)));
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover_prove(
    prover_object: *const Prover,
    wtns_buffer: *const c_void,
    wtns_size: c_ulonglong,
    proof_buffer: *mut c_char,
    proof_size: *mut c_ulonglong,
    public_buffer: *mut c_char,
    public_size: *mut c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes a live prover, and buffers of the sizes beside them.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let prover = not_null("prover_object", prover_object)?.as_ref();
            let out = ProofBuffers::new((proof_buffer, proof_size), (public_buffer, public_size))?;
            out.write(&prover.prove(input("wtns_buffer", wtns_buffer, wtns_size)?)?, prover.group)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover_destroy(prover_object: *mut Prover) {
    // SAFETY: The caller gives up a prover that no call is using, and there is no message.
    unsafe {
        report(std::ptr::null_mut(), 0, || {
            drop(Box::from_raw(not_null("prover_object", prover_object)?.as_ptr()));
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover(
    zkey_buffer: *const c_void,
    zkey_size: c_ulonglong,
    wtns_buffer: *const c_void,
    wtns_size: c_ulonglong,
    proof_buffer: *mut c_char,
    proof_size: *mut c_ulonglong,
    public_buffer: *mut c_char,
    public_size: *mut c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes buffers of the sizes beside them.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let out = ProofBuffers::new((proof_buffer, proof_size), (public_buffer, public_size))?;
            let wtns = input("wtns_buffer", wtns_buffer, wtns_size)?;
            let prover = last_key::prover(input("zkey_buffer", zkey_buffer, zkey_size)?.into())?;
            out.write(&prover.prove(wtns)?, prover.group)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_prover_zkey_file(
    zkey_path: *const c_char,
    wtns_buffer: *const c_void,
    wtns_size: c_ulonglong,
    proof_buffer: *mut c_char,
    proof_size: *mut c_ulonglong,
    public_buffer: *mut c_char,
    public_size: *mut c_ulonglong,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulonglong,
) -> c_int {
    // SAFETY: The caller passes a string, and buffers of the sizes beside them.
    unsafe {
        report(error_msg, error_msg_maxsize, || {
            let out = ProofBuffers::new((proof_buffer, proof_size), (public_buffer, public_size))?;
            let wtns = input("wtns_buffer", wtns_buffer, wtns_size)?;
            let prover = at_path(zkey_path, |path| last_key::prover(std::fs::read(path)?.into()))?;
            out.write(&prover.prove(wtns)?, prover.group)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn groth16_verify(
    proof: *const c_char,
    inputs: *const c_char,
    verification_key: *const c_char,
    error_msg: *mut c_char,
    error_msg_maxsize: c_ulong,
) -> c_int {
    let mut verdict = VERIFIER_ERROR;
    // SAFETY: The caller passes three strings, and a buffer of this size.
    unsafe {
        report(error_msg, error_msg_maxsize as c_ulonglong, || {
            let text = |name, start| {
                string(name, start)?.to_str().map_err(|error| Error::from(error).about(name))
            };
            let (proof, inputs) = (text("proof", proof)?, text("inputs", inputs)?);
            let holds = verify_snarkjs(text("verification_key", verification_key)?, inputs, proof)?;
            verdict = if holds { VALID_PROOF } else { INVALID_PROOF };
            Ok(())
        });
    }
    verdict
}
