//! Turns what C passes into Rust's types, and Rust's results and panics into what C expects.
//!
//! Each function that takes a pointer refuses NULL by the argument's name. Any other pointer must
//! be valid, as the header demands, until the exported function returns.

use std::{
    ffi::{CStr, c_char, c_void},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::{self, NonNull},
    str::FromStr,
};

use bucketworks_client::{Group, PointEncoding};
use bucketworks_curves::PointCodec;

use crate::error::{Error, ErrorCode, Result};

/// Runs the body of an exported function, and returns NULL or its error. No panic gets past it.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> *mut Error {
    // A panic's text is on stderr already. It stays out of the error, which must hold no scalar.
    let panicked = |_| Err(Error::new(ErrorCode::Internal, "the library has a bug; see stderr"));
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) {
        Ok(()) => ptr::null_mut(),
        Err(error) => Box::into_raw(Box::new(error)),
    }
}

/// Runs the body of an exported function that has no error to return. A failure gives the default.
pub(crate) fn quietly<T: Default>(body: impl FnOnce() -> Result<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).ok().and_then(Result::ok).unwrap_or_default()
}

pub(crate) fn required<T>(name: &str, pointer: *const T) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::invalid(format!("`{name}` is NULL")))
}

/// # Safety
///
/// `pointer` is NULL or a handle that is not freed during `'a`.
pub(crate) unsafe fn handle<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    // SAFETY: It is not NULL, so it is a live handle.
    required(name, pointer).map(|pointer| unsafe { pointer.as_ref() })
}

/// Makes a value, and writes a handle to it.
///
/// # Safety
///
/// `out` is NULL or can be written.
pub(crate) unsafe fn create<T>(
    name: &str,
    out: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> *mut Error {
    guard(|| {
        let (out, value) = (required(name, out)?, Box::new(make()?));
        // SAFETY: It is not NULL, so it can be written.
        unsafe { out.write(Box::into_raw(value)) };
        Ok(())
    })
}

/// # Safety
///
/// `pointer` is NULL or a box that this library gave out, and nothing uses it again.
pub(crate) unsafe fn free<T>(pointer: *mut T) {
    quietly(|| {
        // SAFETY: It is not NULL, so it is a box that the caller gives back.
        required("handle", pointer).map(|pointer| drop(unsafe { Box::from_raw(pointer.as_ptr()) }))
    });
}

/// # Safety
///
/// `pointer` is NULL or a string that ends in NUL and stays as it is during `'a`.
pub(crate) unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    required(name, pointer)?;
    // SAFETY: It is not NULL, so it is such a string.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|_| Error::invalid(format!("`{name}` is not UTF-8")))
}

/// The group or encoding that a string names.
///
/// # Safety
///
/// As [`text`].
pub(crate) unsafe fn named<T: FromStr>(name: &str, pointer: *const c_char) -> Result<T> {
    // SAFETY: The caller promises what `text` needs.
    let text = unsafe { text(name, pointer) }?;
    text.parse().map_err(|_| Error::invalid(format!("`{name}` is {text:?}, which is not known")))
}

/// # Safety
///
/// `pointer` is NULL, or has `length` bytes that stay as they are during `'a`.
pub(crate) unsafe fn bytes<'a>(
    name: &str,
    pointer: *const c_void,
    length: usize,
) -> Result<&'a [u8]> {
    if length == 0 {
        return Ok(&[]);
    }
    if isize::try_from(length).is_err() {
        return Err(Error::invalid(format!("`{name}` cannot have {length} bytes")));
    }
    let start = required(name, pointer)?.cast();
    // SAFETY: It is not NULL, so it has that many bytes, which need no alignment.
    Ok(unsafe { NonNull::slice_from_raw_parts(start, length).as_ref() })
}

/// # Safety
///
/// `pointer` is NULL, or has `length` bytes that nothing else reads or writes during `'a`.
pub(crate) unsafe fn bytes_mut<'a>(
    name: &str,
    pointer: *mut c_void,
    length: usize,
) -> Result<&'a mut [u8]> {
    // SAFETY: The caller promises more than `bytes` needs.
    if unsafe { bytes(name, pointer, length) }?.is_empty() {
        return Ok(&mut []);
    }
    // SAFETY: `bytes` saw that it is not NULL and not too long, and its slice is gone.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), length) })
}

/// Where a sum goes. It is checked before the MSM runs, and written only after all have.
pub(crate) struct SumBuffer {
    codec: PointCodec,
    start: NonNull<u8>,
}

impl SumBuffer {
    pub(crate) fn new(
        group: Group,
        encoding: PointEncoding,
        sum: *mut c_void,
        length: usize,
    ) -> Result<Self> {
        let codec = PointCodec::new(group, encoding)?;
        let size = codec.point_bytes();
        if length != size {
            return Err(Error::invalid(format!(
                "`sum_bytes` is {length}, and a {group} point in `{encoding}` has {size}"
            )));
        }
        Ok(Self { codec, start: required("sum", sum)?.cast() })
    }

    /// # Safety
    ///
    /// The buffer can still be written, and no slice that overlaps it is in use.
    pub(crate) unsafe fn write(&self, raw: &[u8]) {
        let size = self.codec.point_bytes();
        let point = &self.codec.encode(raw)[..size];
        // SAFETY: `new` saw that the buffer has `size` bytes, and `point` is this function's own.
        unsafe { ptr::copy_nonoverlapping(point.as_ptr(), self.start.as_ptr(), size) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_without_its_text() {
        let error = guard(|| panic!("a secret"));
        // SAFETY: `guard` gave out this box.
        let error = unsafe { Box::from_raw(required("error", error).unwrap().as_ptr()) };
        assert_eq!(error.code, ErrorCode::Internal);
        assert!(!error.to_string().contains("secret"));
        assert_eq!(quietly::<usize>(|| panic!("again")), 0);
    }
}
