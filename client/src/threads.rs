//! The SDK's own threads for converting points and scalars.
//!
//! A caller may wait for the SDK on every thread of rayon's global pool. Work that the SDK queued
//! there would then never run.

use std::sync::LazyLock;

use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("bucketworks-{index}"));
    builder.build().expect("the process can start threads")
});

pub(crate) fn install<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    POOL.install(work)
}

/// Runs `work` on the calling thread, and what it spawns on the SDK's.
pub(crate) fn scope<'a>(work: impl FnOnce(&Scope<'a>)) {
    POOL.in_place_scope(work);
}

pub(crate) fn count() -> usize {
    POOL.current_num_threads()
}
