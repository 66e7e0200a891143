//! TLS between servers and from their clients, with certificates that can be replaced at any time.
//!
//! A server holds a [`watch::Receiver`] of its settings and reads it at each handshake, so a
//! connection that is open keeps what it started with. tonic's own TLS allows no such change, and
//! would leave no place from which to send receipts.

use std::{io, sync::Arc, time::SystemTime};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName,
        pem::{self, PemObject},
    },
    server::WebPkiClientVerifier,
    sign::CertifiedKey,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use super::HANDSHAKE_TIMEOUT;

/// Why some PEM cannot be used.
type PemError = Box<dyn std::error::Error + Send + Sync>;

const HTTP2: &[u8] = b"h2";

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum exchanges, but is what tonic uses")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The parser's own error may quote a line, and so a private key.
fn malformed(_: pem::Error) -> PemError {
    "it is not well-formed PEM; are its line breaks intact?".into()
}

/// All those in some PEM, in order.
pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, PemError> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(malformed)
}

fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>, PemError> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(malformed)
}

fn roots(pem: &str) -> Result<RootCertStore, PemError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    Ok(roots)
}

/// Fails unless the key is usable, and is that of the chain's first certificate. Both are in PEM.
pub fn check_identity(chain: &str, key: &str) -> Result<(), PemError> {
    CertifiedKey::from_der(certificates(chain)?, private_key(key)?, &provider())?;
    Ok(())
}

/// How a server proves itself, and whose certificates it accepts.
#[derive(Clone)]
pub struct ServerTls {
    acceptor: TlsAcceptor,
    /// When its own certificate expires, if that is known.
    pub expiry: Option<SystemTime>,
}

impl ServerTls {
    /// All three are in PEM. With a `client_ca`, every client must show a certificate from it.
    pub fn new(chain: &str, key: &str, client_ca: Option<&str>) -> Result<Self, PemError> {
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                WebPkiClientVerifier::builder_with_provider(roots(pem)?.into(), provider())
                    .build()?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(chain)?, private_key(key)?)?;
        config.alpn_protocols = vec![HTTP2.to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), expiry: None })
    }

    /// Whether a caller that connects now must refuse it.
    pub fn has_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry < SystemTime::now())
    }
}

/// How a coordinator proves itself to workers, and whose certificates it accepts.
#[derive(Clone)]
pub struct ClientTls(TlsConnector);

impl ClientTls {
    /// The authority, and any chain with its key, are in PEM.
    pub fn new(ca: &str, identity: Option<(&str, &str)>) -> Result<Self, PemError> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots(ca)?);
        let mut config = match identity {
            Some((chain, key)) => {
                config.with_client_auth_cert(certificates(chain)?, private_key(key)?)?
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![HTTP2.to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

async fn in_time<T>(handshake: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, "the TLS handshake took too long");
    timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(late)?
}

pub(super) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
    tls: &watch::Receiver<ServerTls>,
    socket: S,
) -> io::Result<server::TlsStream<S>> {
    let handshake = tls.borrow().acceptor.accept(socket);
    in_time(handshake).await
}

/// The server's certificate must be valid for `host`.
pub(super) async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
    tls: &watch::Receiver<ClientTls>,
    host: &str,
    socket: S,
) -> io::Result<client::TlsStream<S>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let handshake = tls.borrow().0.connect(name, socket);
    in_time(handshake).await
}
