//! What `libbucketworks` and `librapidsnark` both need, to run inside another program.
//!
//! This package is internal: any release may change it.

use std::time::Duration;

pub mod log;
mod settings;

pub use settings::Settings;

/// How long the cluster is left alone after an outage, so that not every call waits for its retries.
pub const OUTAGE_PAUSE: Duration = Duration::from_secs(60);

/// Blocks SIGPIPE on this thread, and so on the threads that it starts.
///
/// Writing to a socket that its peer has closed raises that signal, which ends a C program by
/// default. Only the library's own threads write to sockets, so the program's handling of it can
/// stay as it is.
#[expect(unsafe_code, reason = "the standard library cannot block a signal")]
pub fn block_sigpipe() {
    let mut signals = std::mem::MaybeUninit::uninit();
    // SAFETY: The first call initialises the set, and the last changes only this thread's mask.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}
