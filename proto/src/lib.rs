//! The gRPC APIs: generated messages, their checked conversions, and the transport that every
//! party sets up alike.
//!
//! This package is internal: any release may change it, except for the `bucketworks.v1` files and
//! the types that `bucketworks-client` re-exports. The feature `server` adds what only a coordinator
//! or a worker needs, which is all internal.

mod convert;
mod failure;
mod job;
mod reader;
pub mod transport;

pub use failure::{Failure, Reason, from_status};
pub use job::{CheckedJob, CheckedMsm, KeptBases, MsmBases, among};
pub use reader::{Item, Reader, Request, StreamPart, piece_items, pieces};

/// The public API.
#[allow(missing_docs)]
pub mod v1 {
    tonic::include_proto!("bucketworks.v1");

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.bin"));
}

/// The API between coordinators and workers.
pub mod worker {
    /// Its current version.
    #[allow(missing_docs)]
    pub mod v1 {
        tonic::include_proto!("bucketworks.worker.v1");

        /// Raised by any change that an older coordinator or worker would misread.
        pub const PROTOCOL: u32 = 2;

        /// The size of the largest message, which is a whole chunk of the largest points.
        pub const MAX_MESSAGE_BYTES: usize = 10 << 20;

        /// For gRPC reflection.
        pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/worker.bin"));
    }
}

/// prost needs `Debug`, and a derived one would print scalars.
macro_rules! opaque_debug {
    ($($message:ty),*) => {$(
        impl std::fmt::Debug for $message {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}
opaque_debug!(
    v1::ComputeRequest,
    v1::compute_request::Part,
    worker::v1::RunTaskRequest,
    worker::v1::run_task_request::Part
);
