//! The SDK's own threads for converting points.
//!
//! A caller may wait for the SDK on every thread of rayon's global pool. Work that the SDK queued
//! there would then never run.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

pub(crate) fn install<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("bucketworks-{index}"));
        builder.build().expect("the process can start threads")
    });
    POOL.install(work)
}
