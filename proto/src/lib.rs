//! The gRPC APIs: generated messages, their checked conversions, and the transport that every
//! party sets up alike.
//!
//! This package is internal: any release may change it, except for the `bucketworks.v1` files and
//! the types that `bucketworks-client` re-exports. The feature `server` adds what only a coordinator
//! or a worker needs, which is all internal.

#[cfg(feature = "server")]
mod allowance;
#[cfg(feature = "server")]
mod buffers;
mod convert;
mod failure;
mod job;
#[cfg(feature = "server")]
mod messages;
#[cfg(feature = "server")]
mod reader;
mod request;
pub mod transport;

#[cfg(feature = "server")]
pub use buffers::{Buffer, Buffers};
pub use failure::{Failure, Reason, from_status};
pub use job::{CheckedJob, CheckedMsm, KeptBases, MsmBases, among};
#[cfg(feature = "server")]
pub use messages::ReadDirectly;
#[cfg(feature = "server")]
pub use reader::{Reader, cut_off, surplus};
pub use request::{Item, Request, SendDirectly, StreamPart, piece_items, pieces};

/// The public API.
#[allow(missing_docs)]
pub mod v1 {
    tonic::include_proto!("bucketworks.v1");

    /// The size of the largest message.
    pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

    /// The size of a job's `join_key`.
    pub const JOIN_KEY_BYTES: usize = 16;

    /// The most streams that one job has, with its first.
    pub const MAX_STREAMS: usize = 16;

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
        pub const PROTOCOL: u32 = 4;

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
    v1::ComputeInPiecesRequest,
    v1::compute_in_pieces_request::Part,
    v1::SendPiecesRequest,
    v1::send_pieces_request::Part,
    v1::ScalarPiece,
    v1::Packing,
    worker::v1::RunTaskRequest,
    worker::v1::run_task_request::Part
);
