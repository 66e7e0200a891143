//! The server side of a connection, with gRPC health and reflection.

use tokio::net::TcpListener;
use tonic::{
    service::Routes,
    transport::{Server, ServerTlsConfig, server::TcpIncoming},
};

use super::{CONNECTION_WINDOW, MAX_STREAMS, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW};

const FRAME: u32 = 1 << 20;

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

/// Serves `routes`, with gRPC health and reflection, until `shutdown` and the end of the calls in
/// progress.
pub async fn serve(
    listener: TcpListener,
    tls: Option<ServerTlsConfig>,
    routes: Routes,
    descriptors: &'static [u8],
    shutdown: impl Future<Output = ()>,
) -> Result<(), ServeError> {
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
    tls.into_iter()
        .try_fold(Server::builder(), Server::tls_config)?
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MAX_STREAMS)
        .max_frame_size(FRAME)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        // A cancelled job resets all its tasks at once, and the default of 20 would drop the connection.
        .http2_max_pending_accept_reset_streams(Some(4 * MAX_STREAMS as usize))
        .add_routes(routes)
        .serve_with_incoming_shutdown(
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            shutdown,
        )
        .await?;
    Ok(())
}
