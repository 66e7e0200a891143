//! TLS and tokens on the servers, and the refusal to listen beyond loopback without them.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use bucketworks_coordinator::Tokens;
use bucketworks_proto::transport::ServerTls;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// A file of text, without the byte-order mark that some editors add.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A PEM file that has a block of this kind.
pub(crate) fn read_pem(path: &Path, kind: &str) -> Result<String> {
    let pem = read_text(path)?;
    ensure!(
        pem.contains(&format!("{kind}-----")),
        "{}: there is no PEM {kind} in it",
        path.display()
    );
    Ok(pem)
}

/// A certificate chain and its private key.
fn identity(
    certificate: &Option<PathBuf>,
    key: &Option<PathBuf>,
) -> Result<Option<(String, String)>> {
    let Some((certificate, key)) = certificate.as_ref().zip(key.as_ref()) else { return Ok(None) };
    Ok(Some((read_pem(certificate, "CERTIFICATE")?, read_pem(key, "PRIVATE KEY")?)))
}

fn authority(path: &Path) -> Result<String> {
    read_pem(path, "CERTIFICATE")
}

/// What any server has.
#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct ListenerFlags {
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS or without checking who calls
    #[arg(long, env = "BUCKETWORKS_INSECURE")]
    insecure: bool,
}

impl ListenerFlags {
    /// `callers` is the flag that says who may call, and whether it was given.
    fn tls(
        &self,
        address: SocketAddr,
        callers: (&str, bool),
        client_ca: Option<&str>,
    ) -> Result<Option<ServerTls>> {
        let identity = identity(&self.tls_cert, &self.tls_key)?;
        ensure!(
            self.insecure
                || address.ip().to_canonical().is_loopback()
                || (identity.is_some() && callers.1),
            "{address} is beyond loopback, which needs `--tls-cert`, `--tls-key` and `{}`, or else `--insecure`",
            callers.0
        );
        let tls = identity.map(|(chain, key)| ServerTls::new(&chain, &key, client_ca));
        tls.transpose().map_err(|error| anyhow!(error).context("cannot set TLS up"))
    }
}

/// A coordinator, towards its clients.
#[derive(clap::Args)]
pub(crate) struct CoordinatorSecurity {
    #[command(flatten)]
    listener: ListenerFlags,
    /// Accept only the bearer tokens in this file. Each line is `compute TOKEN`, `prove TOKEN` or `manage TOKEN`, and may go on with `label=NAME` and `max-priority=high|normal|low`
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_TOKENS")]
    tokens: Option<PathBuf>,
}

impl CoordinatorSecurity {
    pub(crate) fn load(&self, address: SocketAddr) -> Result<(Option<ServerTls>, Option<Tokens>)> {
        let parse =
            |path: &Path| read_text(path)?.parse().with_context(|| path.display().to_string());
        let tokens = self.tokens.as_deref().map(parse).transpose()?;
        Ok((self.listener.tls(address, ("--tokens", tokens.is_some()), None)?, tokens))
    }
}

/// A coordinator, towards its workers.
#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct WorkerLinkSecurity {
    /// Use TLS to the workers, and trust this CA. Each needs a certificate for its `--worker` host
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_WORKER_CA")]
    worker_ca: Option<PathBuf>,
    /// The certificate chain to show the workers
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_CLIENT_CERT", requires_all = ["client_key", "worker_ca"])]
    client_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_CLIENT_KEY", requires = "client_cert")]
    client_key: Option<PathBuf>,
}

impl WorkerLinkSecurity {
    pub(crate) fn load(&self) -> Result<Option<ClientTlsConfig>> {
        let Some(ca) = &self.worker_ca else { return Ok(None) };
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority(ca)?));
        let identity = identity(&self.client_cert, &self.client_key)?;
        let identity = identity.map(|(chain, key)| Identity::from_pem(chain, key));
        Ok(Some(identity.into_iter().fold(tls, ClientTlsConfig::identity)))
    }
}

/// A worker, towards its coordinators.
#[derive(clap::Args)]
pub(crate) struct WorkerSecurity {
    #[command(flatten)]
    listener: ListenerFlags,
    /// Accept only coordinators with a certificate from this CA
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_CLIENT_CA", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
}

impl WorkerSecurity {
    pub(crate) fn load(&self, address: SocketAddr) -> Result<Option<ServerTls>> {
        let ca = self.client_ca.as_deref().map(authority).transpose()?;
        self.listener.tls(address, ("--client-ca", ca.is_some()), ca.as_deref())
    }
}
