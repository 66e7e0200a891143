//! The functions of `bucketworks.h`, which documents them. Each is safe to call as that header says:
//! a pointer is NULL or valid, a handle is not freed while in use, and no input changes in a call.

use std::{
    ffi::{c_char, c_int, c_void},
    time::Duration,
};

use bucketworks_client::{Check, Group, InputError};
use bucketworks_curves::PointCodec;
use bucketworks_embedding::Settings;
use bucketworks_ntt::Element;

use crate::{
    cancel::CancelFlag,
    error::{Error, Result},
    foreign::{
        SumBuffer, bytes, bytes_mut, create, free, guard, handle, named, quietly, required, text,
    },
    provider::{MsmProvider, RangeMsm, RegisteredBases},
    terms::{PointSlice, ScalarSlice},
    transforms::CosetName,
};

/// `BUCKETWORKS_TRUSTED`.
const TRUSTED: u32 = 1;
/// `BUCKETWORKS_INVERSE`.
const INVERSE: u32 = 1;

/// `bucketworks_msm`.
#[repr(C)]
struct MsmArguments {
    size: usize,
    bases: *const RegisteredBases,
    base_offset: usize,
    scalar_encoding: *const c_char,
    scalars: *const c_void,
    scalars_bytes: usize,
    sum_encoding: *const c_char,
    sum: *mut c_void,
    sum_bytes: usize,
}

/// Runs a call on a provider, under the caller's flag if there is one.
fn call<T>(
    provider: Option<&MsmProvider>,
    cancel: Option<&CancelFlag>,
    call: impl FnOnce(&MsmProvider, &CancelFlag) -> Result<T>,
) -> Result<T> {
    let provider = provider.ok_or_else(|| Error::invalid("`provider` is NULL"))?;
    let never = CancelFlag::default();
    let cancel = cancel.unwrap_or(&never);
    cancel.around(|| call(provider, cancel))
}

#[unsafe(no_mangle)]
extern "C" fn bucketworks_error_code(error: Option<&Error>) -> c_int {
    error.map_or(0, |error| error.code as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn bucketworks_error_message(error: Option<&Error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_error_free(error: *mut Error) {
    // SAFETY: The caller gives up an error of this library.
    unsafe { free(error) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_open(
    settings: *const *const c_char,
    provider: *mut *mut MsmProvider,
) -> *mut Error {
    let open = || {
        let mut entries = Vec::new();
        // SAFETY: A list that is not NULL has strings up to the NULL that ends it.
        unsafe {
            while !settings.is_null() && !settings.add(entries.len()).read().is_null() {
                entries.push(text("settings", settings.add(entries.len()).read())?);
            }
        }
        MsmProvider::open(Settings::from_list(&entries).map_err(Error::invalid)?)
    };
    // SAFETY: The caller has room for a handle there.
    unsafe { create("provider", provider, open) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_open_from_env(provider: *mut *mut MsmProvider) -> *mut Error {
    let open = || MsmProvider::open(Settings::from_env().map_err(Error::invalid)?);
    // SAFETY: The caller has room for a handle there.
    unsafe { create("provider", provider, open) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_close(provider: *mut MsmProvider) {
    // SAFETY: The caller gives up a provider that no call is using.
    unsafe { free(provider) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_cancel_new(
    timeout_ms: u64,
    cancel: *mut *mut CancelFlag,
) -> *mut Error {
    let make = || match timeout_ms {
        0 => Ok(CancelFlag::default()),
        _ => CancelFlag::with_timeout(Duration::from_millis(timeout_ms)),
    };
    // SAFETY: The caller has room for a handle there.
    unsafe { create("cancel", cancel, make) }
}

#[unsafe(no_mangle)]
extern "C" fn bucketworks_cancel_raise(cancel: Option<&CancelFlag>) {
    quietly(|| Ok(cancel.map(CancelFlag::raise)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_cancel_free(cancel: *mut CancelFlag) {
    // SAFETY: The caller gives up a flag that no call is using.
    unsafe { free(cancel) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_point_bytes(
    group: *const c_char,
    encoding: *const c_char,
) -> usize {
    quietly(|| {
        // SAFETY: The caller passes two strings.
        let (group, encoding) = unsafe { (named("group", group)?, named("encoding", encoding)?) };
        Ok(PointCodec::new(group, encoding)?.point_bytes())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_scalar_bytes(group: *const c_char) -> usize {
    // SAFETY: The caller passes a string.
    quietly(|| unsafe { named("group", group) }.map(Group::scalar_bytes))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_msm_points(
    provider: Option<&MsmProvider>,
    cancel: Option<&CancelFlag>,
    group: *const c_char,
    point_encoding: *const c_char,
    points: *const c_void,
    points_bytes: usize,
    scalar_encoding: *const c_char,
    scalars: *const c_void,
    scalars_bytes: usize,
    sum_encoding: *const c_char,
    sum: *mut c_void,
    sum_bytes: usize,
) -> *mut Error {
    guard(|| {
        // SAFETY: The caller passes strings, and buffers of these lengths that outlast the call.
        let (points, scalars, out) = unsafe {
            let group = named("group", group)?;
            let points = bytes("points", points, points_bytes)?;
            let scalars = bytes("scalars", scalars, scalars_bytes)?;
            (
                PointSlice::new(group, named("point_encoding", point_encoding)?, points)?,
                ScalarSlice::new(group, named("scalar_encoding", scalar_encoding)?, scalars)?,
                SumBuffer::new(group, named("sum_encoding", sum_encoding)?, sum, sum_bytes)?,
            )
        };
        let raw = call(provider, cancel, |provider, cancel| {
            provider.msm_points(cancel, points, scalars)
        })?;
        // SAFETY: The buffer outlasts the call, and the inputs are not read again.
        unsafe { out.write(&raw) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_register(
    provider: Option<&MsmProvider>,
    cancel: Option<&CancelFlag>,
    group: *const c_char,
    encoding: *const c_char,
    points: *const c_void,
    points_bytes: usize,
    flags: u32,
    bases: *mut *mut RegisteredBases,
) -> *mut Error {
    let register = || {
        let check = match flags {
            0 => Check::Subgroup,
            TRUSTED => Check::Curve,
            _ => return Err(Error::invalid(format!("`flags` is {flags}, which is not known"))),
        };
        // SAFETY: The caller passes strings, and a buffer of this length that outlasts the call.
        let points = unsafe {
            let points = bytes("points", points, points_bytes)?;
            PointSlice::new(named("group", group)?, named("encoding", encoding)?, points)?
        };
        call(provider, cancel, |provider, cancel| provider.register(cancel, points, check))
    };
    // SAFETY: The caller has room for a handle there.
    unsafe { create("bases", bases, register) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_bases_free(bases: *mut RegisteredBases) {
    // SAFETY: The caller gives up bases that no call is using.
    unsafe { free(bases) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_compute(
    provider: Option<&MsmProvider>,
    cancel: Option<&CancelFlag>,
    msms: *const MsmArguments,
    count: usize,
) -> *mut Error {
    guard(|| {
        if count == 0 {
            return Err(Error::invalid("a batch needs at least one MSM"));
        }
        // SAFETY: The array has an entry, and every version of the struct starts with its size.
        let stride = unsafe { required("msms", msms)?.cast::<usize>().read() };
        let read = |index: usize| {
            // SAFETY: The array has `count` entries of `stride` bytes, which outlast the call.
            let entry =
                unsafe { read_msm(msms.wrapping_byte_add(index.wrapping_mul(stride)), stride) };
            entry.map_err(|error| error.in_batch(index, count))
        };
        let (msms, outs): (Vec<_>, Vec<_>) = (0..count).map(read).collect::<Result<_>>()?;
        let sums = call(provider, cancel, |provider, cancel| provider.batch(cancel, &msms))?;
        for (out, raw) in outs.iter().zip(&sums) {
            // SAFETY: The buffer outlasts the call, and the inputs are not read again.
            unsafe { out.write(raw) };
        }
        Ok(())
    })
}

/// Reads one entry of a batch. A caller that was compiled with a later header has a larger struct,
/// which is accepted while it leaves the fields that this version lacks at zero.
///
/// # Safety
///
/// `entry` has `stride` bytes, and the pointers in it are NULL or valid during `'a`.
unsafe fn read_msm<'a>(
    entry: *const MsmArguments,
    stride: usize,
) -> Result<(RangeMsm<'a>, SumBuffer)> {
    const KNOWN: usize = size_of::<MsmArguments>();
    let wrong_size = || Error::invalid("`size` is not sizeof(bucketworks_msm)");
    // The upper bound refuses a size that was never set before it is trusted.
    if !(KNOWN..=4096).contains(&stride) {
        return Err(wrong_size());
    }
    // SAFETY: The entry has `stride` bytes, which include the known fields.
    let (msm, whole) = unsafe { (entry.read_unaligned(), bytes("msms", entry.cast(), stride)?) };
    if msm.size != stride {
        return Err(wrong_size());
    }
    if whole[KNOWN..].iter().any(|&byte| byte != 0) {
        return Err(Error::invalid("it sets a field that this version of the library lacks"));
    }
    // SAFETY: The entry holds a handle, strings, and buffers of the lengths beside them.
    unsafe {
        let bases = handle("bases", msm.bases)?;
        let scalars = bytes("scalars", msm.scalars, msm.scalars_bytes)?;
        let scalars =
            ScalarSlice::new(bases.group, named("scalar_encoding", msm.scalar_encoding)?, scalars)?;
        let encoding = named("sum_encoding", msm.sum_encoding)?;
        let out = SumBuffer::new(bases.group, encoding, msm.sum, msm.sum_bytes)?;
        Ok((RangeMsm { bases, offset: msm.base_offset, scalars }, out))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bucketworks_ntt(
    provider: *const MsmProvider,
    group: *const c_char,
    encoding: *const c_char,
    root: *const Element,
    shift: *const Element,
    flags: u32,
    elements: *mut c_void,
    elements_bytes: usize,
) -> *mut Error {
    guard(|| {
        if flags & !INVERSE != 0 {
            return Err(Error::invalid(format!("`flags` is {flags}, which is not known")));
        }
        // SAFETY: The caller passes a provider, strings, two scalars of the group, whose size is checked
        // before they are read, and a buffer of this length that is the call's alone.
        let (provider, coset, elements) = unsafe {
            let (group, encoding) = (named("group", group)?, named("encoding", encoding)?);
            CosetName::check_field(group, encoding)?;
            let (root, shift) = (required("root", root)?.read(), required("shift", shift)?.read());
            let size = InputError::whole("scalar", elements_bytes as u64, size_of::<Element>(), 0)?
                as usize;
            let coset = CosetName { group, encoding, size, root, shift };
            (handle("provider", provider)?, coset, bytes_mut("elements", elements, elements_bytes)?)
        };
        provider.transforms.run(&coset, flags == INVERSE, elements.as_chunks_mut().0)
    })
}
