//! Having the allocator keep the pages that a coordinator's connections use over and over.
//!
//! HTTP/2 allocates a buffer for each frame of 1 MiB. By default glibc gives such memory back as soon
//! as about two are free, and faulting it in again takes a fifth of a coordinator's CPU time.

/// Blocks of up to 8 MiB come from the heaps, and each heap keeps up to 16 MiB that is free.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the standard library cannot tune the allocator")]
pub(crate) fn keep_free_pages() {
    // SAFETY: The calls take no pointers, and `main` makes them before it starts any thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

/// Other allocators have no such settings.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn keep_free_pages() {}
