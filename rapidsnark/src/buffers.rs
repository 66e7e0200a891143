//! How rapidsnark's callers pass bytes in, and get text and errors back.
//!
//! Each function refuses NULL by the argument's name. Any other pointer must be valid, as the header
//! demands, until the exported function returns.

use std::{
    ffi::{CStr, c_char, c_int, c_ulonglong, c_void},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::NonNull,
};

use bucketworks_client::Group;
use bucketworks_provers::groth16::SnarkjsProof;
use serde_json::Value;

use crate::error::{Error, Result};

/// What `groth16_proof_size` gives. Any proof on BN254 fits, with its NUL.
pub(crate) const PROOF_SIZE: usize = 810;

/// The eight coordinates of a proof on BLS12-381 have up to 115 digits each, and not 77.
const BLS12_381_PROOF_SIZE: usize = PROOF_SIZE + 8 * (115 - 77);

/// A buffer that any list of this many public inputs fits.
pub(crate) fn public_size(inputs: usize) -> c_ulonglong {
    82 * inputs as c_ulonglong + 4
}

pub(crate) fn not_null<T>(name: &str, pointer: *const T) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::other(format_args!("`{name}` is NULL")))
}

/// # Safety
///
/// `start` is NULL, or has `size` bytes that stay as they are during `'a`.
pub(crate) unsafe fn input<'a>(
    name: &str,
    start: *const c_void,
    size: c_ulonglong,
) -> Result<&'a [u8]> {
    let too_long = |_| Error::other(format_args!("`{name}` cannot have {size} bytes"));
    let (start, size) = (not_null(name, start)?, isize::try_from(size).map_err(too_long)?);
    // SAFETY: It is not NULL, so it has that many bytes.
    Ok(unsafe { std::slice::from_raw_parts(start.as_ptr().cast(), size as usize) })
}

/// # Safety
///
/// `start` is NULL, or a string that ends in NUL and stays as it is during `'a`.
pub(crate) unsafe fn string<'a>(name: &str, start: *const c_char) -> Result<&'a CStr> {
    // SAFETY: It is not NULL, so it is such a string.
    not_null(name, start).map(|start| unsafe { CStr::from_ptr(start.as_ptr()) })
}

/// # Safety
///
/// `buffer` has room for the text and a NUL.
unsafe fn write_string(buffer: NonNull<c_char>, text: &str) {
    // SAFETY: The buffer has that room, and the text is the library's own.
    unsafe {
        buffer.as_ptr().copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
        buffer.add(text.len()).write(0);
    }
}

/// Runs the body of an exported function, and returns zero or its error's code. As much of the
/// message as fits goes to `message`, with a NUL. No panic gets past it.
///
/// # Safety
///
/// `message` is NULL, or has room for `size` bytes.
pub(crate) unsafe fn report(
    message: *mut c_char,
    size: c_ulonglong,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    // A panic's text is on stderr already. It stays out of the message, which must hold no scalar.
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let Err(error) =
        outcome.unwrap_or_else(|_| Err(Error::other("the library has a bug; see stderr")))
    else {
        return 0;
    };
    if let Some((buffer, room)) = NonNull::new(message).zip(size.checked_sub(1)) {
        let end = error.message.floor_char_boundary(room.try_into().unwrap_or(usize::MAX));
        // SAFETY: The buffer has room for one byte more than this.
        unsafe { write_string(buffer, &error.message[..end]) };
    }
    error.code
}

/// The caller's buffers for a proof and for its public inputs, each with the variable that holds
/// its size. They are checked before the work, and written only after it.
pub(crate) struct ProofBuffers([(NonNull<c_char>, NonNull<c_ulonglong>); 2]);

impl ProofBuffers {
    pub(crate) fn new(
        (proof, proof_size): (*mut c_char, *mut c_ulonglong),
        (public, public_size): (*mut c_char, *mut c_ulonglong),
    ) -> Result<Self> {
        Ok(Self([
            (not_null("proof_buffer", proof)?, not_null("proof_size", proof_size)?),
            (not_null("public_buffer", public)?, not_null("public_size", public_size)?),
        ]))
    }

    /// Writes both as compact JSON, and their lengths. If either does not fit, it writes neither,
    /// and the sizes become those with which the same call will succeed. Each proof is random and so
    /// is its length, so its size is then that of the longest.
    ///
    /// # Safety
    ///
    /// Each size can be read and written, and its buffer has room for that many bytes.
    pub(crate) unsafe fn write(self, made: &SnarkjsProof, group: Group) -> Result<()> {
        let (mut proof, public): (Value, Value) = (made.proof.parse()?, made.public.parse()?);
        // rapidsnark's proofs do not name their curve.
        proof.as_object_mut().and_then(|fields| fields.remove("curve"));
        let texts = [proof.to_string(), public.to_string()];
        // SAFETY: The sizes can be read.
        let given = self.0.map(|(_, size)| unsafe { size.read() });
        if texts.iter().zip(given).any(|(text, size)| text.len() as c_ulonglong >= size) {
            let longest = if group == Group::Bn254G1 { PROOF_SIZE } else { BLS12_381_PROOF_SIZE };
            let needed = [longest, texts[1].len() + 1];
            for ((_, size), needed) in self.0.into_iter().zip(needed) {
                // SAFETY: The size can be written.
                unsafe { size.write(needed as c_ulonglong) };
            }
            return Err(Error::short_buffer(format!(
                "the proof and its public inputs need buffers of {} and {} bytes, but have {} and {}",
                needed[0], needed[1], given[0], given[1]
            )));
        }
        for ((buffer, size), text) in self.0.into_iter().zip(texts) {
            // SAFETY: The buffer is longer than the text, and the size can be written.
            unsafe {
                write_string(buffer, &text);
                size.write(text.len() as c_ulonglong);
            }
        }
        Ok(())
    }
}
