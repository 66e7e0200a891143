//! Calls libbucketworks for a hook. `bucketworks link` compiles this into the hooked crate.
//!
//! The library reads points and scalars as they lie in memory, but Rust promises no layout, and a
//! type does not say which curve it is. So each type must first pass a trial: the library computes
//! a small MSM in each group of the right size, until its sum has the same bytes as the crate's own.
//! Another curve, another order of fields or another form of numbers would give other bytes.

// The hooked crate may be `no_std`.
extern crate std;

use core::{
    any::TypeId,
    ffi::{CStr, c_char, c_int, c_void},
    mem::{MaybeUninit, size_of, size_of_val},
    ptr, slice,
};
use std::{
    string::String,
    sync::{Mutex, PoisonError},
    vec::Vec,
};

/// Shorter MSMs stay with the crate, so a program that only verifies seldom opens the library.
const FEWEST_TERMS: usize = 24;

const GROUPS: &[&CStr] = &[/* @GROUPS@ */];

// These codes and functions are those of bucketworks.h.
const INVALID_POINT: c_int = 2;
const INVALID_SCALAR: c_int = 3;

unsafe extern "C" {
    fn bucketworks_error_code(error: *const c_void) -> c_int;
    fn bucketworks_error_message(error: *const c_void) -> *const c_char;
    fn bucketworks_error_free(error: *mut c_void);
    fn bucketworks_open(settings: *const *const c_char, provider: *mut *mut c_void) -> *mut c_void;
    fn bucketworks_open_from_env(provider: *mut *mut c_void) -> *mut c_void;
    fn bucketworks_close(provider: *mut c_void);
    fn bucketworks_point_bytes(group: *const c_char, encoding: *const c_char) -> usize;
    fn bucketworks_scalar_bytes(group: *const c_char) -> usize;
    fn bucketworks_msm_points(
        provider: *const c_void,
        cancel: *const c_void,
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
    ) -> *mut c_void;
}

/// Says whether a call of the library succeeded, and frees its error. A term that the library does
/// not take is left to the crate. Any other failure panics, since an MSM cannot return an error.
unsafe fn succeeded(error: *mut c_void) -> bool {
    if error.is_null() {
        return true;
    }
    // SAFETY: the caller passes an error of the library, which is read before it is freed.
    let (code, message): (c_int, String) = unsafe {
        let message = CStr::from_ptr(bucketworks_error_message(error)).to_string_lossy().into();
        let code = bucketworks_error_code(error);
        bucketworks_error_free(error);
        (code, message)
    };
    assert!(code == INVALID_POINT || code == INVALID_SCALAR, "bucketworks: {}", message);
    false
}

#[derive(Clone, Copy)]
struct Provider(*mut c_void);

// SAFETY: any number of threads may use a provider at once.
unsafe impl Send for Provider {}

impl Provider {
    /// The provider that the environment describes. If it fails to open, the next call tries again.
    fn shared() -> Self {
        static SHARED: Mutex<Provider> = Mutex::new(Provider(ptr::null_mut()));
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.0.is_null() {
            // SAFETY: the pointer is valid for a write.
            unsafe { succeeded(bucketworks_open_from_env(&mut shared.0)) };
        }
        *shared
    }

    fn msm<Point, Scalar>(
        self,
        group: &CStr,
        terms: &Terms<'_, Point, Scalar>,
    ) -> Option<MaybeUninit<Point>> {
        let (mut sum, montgomery) = (MaybeUninit::<Point>::uninit(), c"montgomery".as_ptr());
        // SAFETY: the provider is open, and each buffer comes with its own size.
        let done = unsafe {
            succeeded(bucketworks_msm_points(
                self.0,
                ptr::null(),
                group.as_ptr(),
                montgomery,
                terms.points.as_ptr().cast(),
                size_of_val(terms.points),
                terms.scalar_encoding.as_ptr(),
                terms.scalars.as_ptr().cast(),
                size_of_val(terms.scalars),
                montgomery,
                sum.as_mut_ptr().cast(),
                size_of::<Point>(),
            ))
        };
        done.then_some(sum)
    }
}

/// The input of an MSM, with as many points as scalars.
pub(super) struct Terms<'a, Point, Scalar> {
    pub(super) points: &'a [Point],
    pub(super) scalars: &'a [Scalar],
    pub(super) scalar_encoding: &'static CStr,
}

/// Finds the group in which the library gets `expected` from `sample`. The sample should have a
/// point at infinity, and a scalar of full size.
pub(super) fn trial<Point, Scalar>(
    sample: Terms<'_, Point, Scalar>,
    expected: Point,
) -> Option<&'static CStr> {
    // SAFETY: the names end in NUL.
    let sizes = |group: &CStr| unsafe {
        let point = bucketworks_point_bytes(group.as_ptr(), c"montgomery".as_ptr());
        (point, bucketworks_scalar_bytes(group.as_ptr()))
    };
    // SAFETY: this reads only a point that is as small as its coordinates, which has no padding.
    let bytes = |point: *const Point| unsafe {
        slice::from_raw_parts(point.cast::<u8>(), size_of::<Point>()).to_vec()
    };
    // A provider of its own keeps the trial off the cluster, and out of the verbose log.
    let (mut provider, settings) = (ptr::null_mut(), [c"threads=1".as_ptr(), ptr::null()]);
    // SAFETY: the list ends in NULL, and the pointer is valid for a write.
    unsafe { succeeded(bucketworks_open(settings.as_ptr(), &mut provider)) };
    let agrees = |group: &&CStr| {
        sizes(group) == (size_of::<Point>(), size_of::<Scalar>())
            && Provider(provider).msm(group, &sample).is_some_and(|sum| {
                // Every group would agree on infinity, which is all zeros.
                let sum = bytes(sum.as_ptr());
                sum == bytes(&expected) && sum.iter().any(|&byte| byte != 0)
            })
    };
    let group = GROUPS.iter().copied().find(agrees);
    // SAFETY: no call is using the provider.
    unsafe { bucketworks_close(provider) };
    group
}

/// The group that should compute an MSM of this many terms on the curve `C`, if there is one.
/// `trial` runs once for each curve.
pub(super) fn group<C: 'static>(
    terms: usize,
    trial: fn() -> Option<&'static CStr>,
) -> Option<&'static CStr> {
    static TRIED: Mutex<Vec<(TypeId, Option<&CStr>)>> = Mutex::new(Vec::new());
    if terms < FEWEST_TERMS {
        return None;
    }
    let mut tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, group)) = tried.iter().find(|(curve, _)| *curve == TypeId::of::<C>()) {
        return group;
    }
    let group = trial();
    tried.push((TypeId::of::<C>(), group));
    group
}

/// The sum, or `None` if a point is off the curve or a number is not reduced.
///
/// # Safety
///
/// `trial` must have found `group` for these types.
pub(super) unsafe fn msm<Point, Scalar>(
    group: &CStr,
    terms: Terms<'_, Point, Scalar>,
) -> Option<Point> {
    // SAFETY: the library wrote a point, in the layout that the trial has shown `Point` to have.
    Provider::shared().msm(group, &terms).map(|sum| unsafe { sum.assume_init() })
}
