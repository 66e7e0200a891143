//! HTTP/2 settings for bulk data between peers that may vanish.

use std::time::Duration;

use tonic::transport::Endpoint;

#[cfg(feature = "server")]
mod server;

#[cfg(feature = "server")]
pub use server::{ServeError, serve};

/// The defaults allow 1 MiB in flight, which is 100 MB/s at a round trip of 10 ms.
const STREAM_WINDOW: u32 = 4 << 20;
const MAX_STREAMS: u32 = 256;
/// Credit returns only when a body is read. With room for every stream's window, one that waits
/// unread cannot stall the others on its connection.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (MAX_STREAMS + 1);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// The client side of a connection.
pub fn endpoint(url: String) -> Result<Endpoint, tonic::transport::Error> {
    Ok(Endpoint::from_shared(url)?
        .connect_timeout(Duration::from_secs(2))
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true))
}
