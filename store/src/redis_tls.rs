//! Certificates for the link to Redis, which under TLS asks its clients for one by default.

use redis::{ClientTlsConfig, TlsCertificates};
use tokio::sync::watch;

use crate::{Store, medium::StoreMedium};

/// The authority that signs the certificate of Redis, and the client certificate to show it.
#[derive(Clone)]
pub struct RedisTls(pub(crate) TlsCertificates);

impl RedisTls {
    /// Takes the authority's certificate, and the client's chain and key, all in PEM. With no
    /// authority, the system's are trusted.
    pub fn new(ca: Option<&str>, identity: Option<(&str, &str)>) -> Self {
        let client_tls = identity.map(|(chain, key)| ClientTlsConfig {
            client_cert: chain.into(),
            client_key: key.into(),
        });
        Self(TlsCertificates { client_tls, root_cert: ca.map(Vec::from) })
    }
}

impl Store {
    /// Sets the certificates for TLS, if the store is in Redis. Each new connection takes their
    /// latest value. Calls after the first do nothing.
    pub fn use_redis_tls(&self, tls: &watch::Receiver<RedisTls>) {
        if let StoreMedium::Redis(connections) = &*self.medium {
            connections.iter().for_each(|connection| connection.use_tls(tls));
        }
    }
}
