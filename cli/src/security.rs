//! TLS and tokens on the servers, and the refusal to listen beyond loopback without them.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use bucketworks_coordinator::Tokens;
use bucketworks_proto::transport::{ClientTls, ServerTls};
use bucketworks_store::RedisTls;
use tokio::sync::watch::Receiver;

use crate::{
    certificates::CertificateFiles,
    reload::{Reloader, Texts},
};

/// A file of text, without the byte-order mark that some editors add.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A PEM file that has a block of this kind.
pub(crate) fn read_pem(path: &Path, kind: &str) -> Result<String> {
    let pem = read_text(path)?;
    check_pem(path, &pem, kind)?;
    Ok(pem)
}

/// Fails unless a file's text has a PEM block of this kind.
pub(crate) fn check_pem(path: &Path, text: &str, kind: &str) -> Result<()> {
    let found = text.contains(&format!("{kind}-----"));
    ensure!(found, "{}: there is no PEM {kind} in it", path.display());
    Ok(())
}

fn unusable(error: Box<dyn std::error::Error + Send + Sync>) -> anyhow::Error {
    anyhow!(error).context("cannot set TLS up")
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
        client_ca: Option<PathBuf>,
        reloader: &mut Reloader,
    ) -> Result<Option<Receiver<ServerTls>>> {
        ensure!(
            self.insecure
                || address.ip().to_canonical().is_loopback()
                || (self.tls_cert.is_some() && callers.1),
            "{address} is beyond loopback, which needs `--tls-cert`, `--tls-key` and `{}`, or else `--insecure`",
            callers.0
        );
        let files = CertificateFiles {
            name: "server",
            chain: ("tls-cert", self.tls_cert.clone()),
            key: self.tls_key.clone(),
            authority: ("client-ca", client_ca),
        };
        let watch = || {
            files.watch(reloader, |certificates| {
                let (chain, key) = certificates.identity.context("there is no `--tls-key`")?;
                let mut tls =
                    ServerTls::new(chain, key, certificates.authority).map_err(unusable)?;
                tls.expiry = certificates.expiry;
                Ok(tls)
            })
        };
        self.tls_cert.is_some().then(watch).transpose()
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
    pub(crate) fn tls(
        &self,
        address: SocketAddr,
        reloader: &mut Reloader,
    ) -> Result<Option<Receiver<ServerTls>>> {
        self.listener.tls(address, ("--tokens", self.tokens.is_some()), None, reloader)
    }

    pub(crate) fn tokens(&self, reloader: &mut Reloader) -> Result<Option<Receiver<Tokens>>> {
        let Some(path) = &self.tokens else { return Ok(None) };
        let own = path.clone();
        let parse =
            move |texts: &Texts, _| texts[&own].parse().with_context(|| own.display().to_string());
        reloader.watch("tokens", [path.as_path()], parse).map(Some)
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
    pub(crate) fn load(&self, reloader: &mut Reloader) -> Result<Option<Receiver<ClientTls>>> {
        let files = CertificateFiles {
            name: "workers",
            chain: ("client-cert", self.client_cert.clone()),
            key: self.client_key.clone(),
            authority: ("worker-ca", self.worker_ca.clone()),
        };
        let watch = || {
            files.watch(reloader, |certificates| {
                let authority = certificates.authority.context("there is no `--worker-ca`")?;
                ClientTls::new(authority, certificates.identity).map_err(unusable)
            })
        };
        self.worker_ca.is_some().then(watch).transpose()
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
    pub(crate) fn load(
        &self,
        address: SocketAddr,
        reloader: &mut Reloader,
    ) -> Result<Option<Receiver<ServerTls>>> {
        let callers = ("--client-ca", self.client_ca.is_some());
        self.listener.tls(address, callers, self.client_ca.clone(), reloader)
    }
}

/// Any server, towards Redis.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Security")]
pub(crate) struct RedisSecurity {
    /// Trust this CA for a `rediss://` URL, instead of the system's
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_REDIS_CA")]
    redis_ca: Option<PathBuf>,
    /// The certificate chain to show Redis
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_REDIS_CERT", requires = "redis_key")]
    redis_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_REDIS_KEY", requires = "redis_cert")]
    redis_key: Option<PathBuf>,
}

impl RedisSecurity {
    pub(crate) fn load(&self, reloader: &mut Reloader) -> Result<Option<Receiver<RedisTls>>> {
        let files = CertificateFiles {
            name: "redis",
            chain: ("redis-cert", self.redis_cert.clone()),
            key: self.redis_key.clone(),
            authority: ("redis-ca", self.redis_ca.clone()),
        };
        let watch = || files.watch(reloader, |pem| Ok(RedisTls::new(pem.authority, pem.identity)));
        (self.redis_ca.is_some() || self.redis_cert.is_some()).then(watch).transpose()
    }
}
