//! The server side of a connection, with TLS, gRPC health and reflection.

use std::{io, time::Duration};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use super::{
    CONNECTION_STREAMS, CONNECTION_WINDOW, PING_INTERVAL, PING_TIMEOUT, SILENCE_LIMIT,
    STREAM_WINDOW,
    receipts::WithReceipts,
    silence::WatchedSocket,
    tls::{self, ServerTls},
};

const FRAME: u32 = 1 << 20;
/// rustls asks its socket for as little as 4 KiB at a time, and each system call costs more than
/// decrypting that.
const TLS_READ_BYTES: usize = 128 << 10;
/// A little more than the interval of pings, so that an idle connection carries no receipts.
const RECEIPT_INTERVAL: Duration = Duration::from_secs(6);

/// Why a server cannot start, or stopped before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// Its registry already has its metrics.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    /// The listener or the HTTP/2 server failed.
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
    /// A worker's device has failed. Only a restart can tell whether it works again.
    #[error("{0}")]
    Device(String),
    /// The built-in descriptors are unreadable.
    #[error(transparent)]
    Reflection(#[from] tonic_reflection::server::Error),
}

async fn accept(
    socket: io::Result<TcpStream>,
    tls: Option<watch::Receiver<ServerTls>>,
) -> io::Result<WithReceipts> {
    let socket = WatchedSocket::new(socket?, SILENCE_LIMIT);
    let Some(tls) = tls else {
        return Ok(WithReceipts::new(Box::new(socket), RECEIPT_INTERVAL));
    };
    let socket = tokio::io::BufReader::with_capacity(TLS_READ_BYTES, socket);
    Ok(WithReceipts::new(Box::new(tls::accept(&tls, socket).await?), RECEIPT_INTERVAL))
}

/// Each handshake is a task of its own, so one that stalls delays no other. tonic skips the errors.
fn connections(
    listener: TcpListener,
    tls: Option<watch::Receiver<ServerTls>>,
) -> impl Stream<Item = io::Result<WithReceipts>> {
    TcpIncoming::from(listener)
        .with_nodelay(Some(true))
        .map(move |socket| tokio::spawn(accept(socket, tls.clone())))
        .buffer_unordered(usize::MAX)
        .map(|joined| joined?)
}

/// Serves `routes`, with gRPC health and reflection, until `shutdown` and the end of the calls in
/// progress.
pub async fn serve(
    listener: TcpListener,
    tls: Option<watch::Receiver<ServerTls>>,
    routes: Routes,
    descriptors: &'static [u8],
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<(), ServeError> {
    serve_boxed(listener, tls, routes, descriptors, shutdown.boxed()).await
}

/// A generic or `async` function is compiled where it is called, and the command line is optimised
/// only lightly. This one is neither, so HTTP/2 and TLS are compiled here, once and fully optimised.
fn serve_boxed(
    listener: TcpListener,
    tls: Option<watch::Receiver<ServerTls>>,
    routes: Routes,
    descriptors: &'static [u8],
    shutdown: BoxFuture<'static, ()>,
) -> BoxFuture<'static, Result<(), ServeError>> {
    Box::pin(async move {
        let (mut reporter, health) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(descriptors)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = routes
            .add_service(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let shutdown = async move {
            shutdown.await;
            reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
            // This ends the watch streams, which would otherwise hold the server open.
            reporter.clear_service_status("").await;
        };
        Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(CONNECTION_STREAMS)
            .max_frame_size(FRAME)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            // A cancelled job resets all its tasks at once, and the default of 20 would drop the connection.
            .http2_max_pending_accept_reset_streams(Some(4 * CONNECTION_STREAMS as usize))
            .add_routes(routes)
            .serve_with_incoming_shutdown(connections(listener, tls), shutdown)
            .await?;
        Ok(())
    })
}
