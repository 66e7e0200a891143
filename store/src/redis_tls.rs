//! Certificates for the link to Redis, which under TLS asks its clients for one by default.

use redis::{ClientTlsConfig, TlsCertificates};
use tokio::sync::watch;

use crate::{Store, medium::StoreMedium};

/// Whom a Redis must be, and what to show it.
#[derive(Clone)]
pub struct RedisTls(pub(crate) TlsCertificates);

impl RedisTls {
    /// The authority, and any chain with its key, are in PEM. With no authority, the system's count.
    pub fn new(ca: Option<&str>, identity: Option<(&str, &str)>) -> Self {
        let client_tls = identity.map(|(chain, key)| ClientTlsConfig {
            client_cert: chain.into(),
            client_key: key.into(),
        });
        Self(TlsCertificates { client_tls, root_cert: ca.map(Vec::from) })
    }
}

impl Store {
    /// If it is in Redis, each new connection takes the latest of these certificates. Only the first
    /// call counts.
    pub fn use_redis_tls(&self, tls: &watch::Receiver<RedisTls>) {
        if let StoreMedium::Redis(connections) = &*self.medium {
            connections.iter().for_each(|connection| connection.use_tls(tls));
        }
    }
}
