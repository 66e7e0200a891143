//! Connections for bulk data between peers that may be slow or may vanish.
//!
//! A peer is dead when no byte has come from it for [`SILENCE_LIMIT`]. HTTP/2's usual test, a ping
//! that gets no answer in time, cannot tell dead from slow: behind the 4 MiB of one upload, a ping
//! needs 17 s to cross a link of 2 Mbit/s. So pings only keep an idle connection from falling silent,
//! and a server that is receiving an upload says so with a receipt.

use std::time::Duration;

mod client;
#[cfg(feature = "server")]
mod receipts;
#[cfg(feature = "server")]
mod server;
mod silence;
#[cfg(feature = "server")]
pub mod tls;

pub use client::{Peer, endpoint, with_tls};
#[cfg(feature = "server")]
pub use server::{ServeError, serve};
#[cfg(feature = "server")]
pub use tls::{ClientTls, ServerTls};

/// The defaults allow 1 MiB in flight, which is 100 MB/s at a round trip of 10 ms.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_STREAMS: u32 = 256;
/// Credit returns only when a body is read. With room for every stream's window, one that waits
/// unread cannot stall the others on its connection.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (CONNECTION_STREAMS + 1);

const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// hyper needs one. It is too long to fail a connection on which anything arrives.
const PING_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
