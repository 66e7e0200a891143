//! The server side of a connection, with TLS, gRPC health and reflection.

use std::{io, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use super::{
    CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, MAX_STREAMS, PING_INTERVAL, PING_TIMEOUT, SILENCE_LIMIT,
    STREAM_WINDOW, receipts::WithReceipts, silence::WatchedSocket,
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

/// How a server proves itself, and whose certificates it accepts. tonic's own TLS would leave no
/// place from which to send receipts.
#[derive(Clone)]
pub struct ServerTls(TlsAcceptor);

impl ServerTls {
    /// All three are in PEM. With a `client_ca`, every client must show a certificate from it.
    pub fn new(
        chain: &str,
        key: &str,
        client_ca: Option<&str>,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let certificates = |pem: &str| {
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()
        };
        #[allow(deprecated, reason = "it lacks post-quantum exchanges, but is what tonic uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem)?);
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                certificates(chain)?,
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

async fn accept(socket: io::Result<TcpStream>, tls: Option<ServerTls>) -> io::Result<WithReceipts> {
    let socket = WatchedSocket::new(socket?, SILENCE_LIMIT);
    let Some(ServerTls(acceptor)) = tls else {
        return Ok(WithReceipts::new(Box::new(socket), RECEIPT_INTERVAL));
    };
    let socket = tokio::io::BufReader::with_capacity(TLS_READ_BYTES, socket);
    let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await??;
    Ok(WithReceipts::new(Box::new(stream), RECEIPT_INTERVAL))
}

/// Each handshake is a task of its own, so one that stalls delays no other. tonic skips the errors.
fn connections(
    listener: TcpListener,
    tls: Option<ServerTls>,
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
    tls: Option<ServerTls>,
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
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MAX_STREAMS)
        .max_frame_size(FRAME)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        // A cancelled job resets all its tasks at once, and the default of 20 would drop the connection.
        .http2_max_pending_accept_reset_streams(Some(4 * MAX_STREAMS as usize))
        .add_routes(routes)
        .serve_with_incoming_shutdown(connections(listener, tls), shutdown)
        .await?;
    Ok(())
}
