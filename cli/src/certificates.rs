//! The certificates of one link: reading them, checking that they can work, and noting their expiry.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, anyhow, bail};
use bucketworks_proto::transport::tls;
use tokio::sync::watch;
use x509_parser::{certificate::Validity, parse_x509_certificate, time::ASN1Time};

use crate::{
    reload::{Reloader, Texts},
    security::check_pem,
};

/// The files of one link. The chain and the authority have the names of their flags beside them.
pub(crate) struct CertificateFiles {
    /// What the log and the metrics call them together.
    pub(crate) name: &'static str,
    pub(crate) chain: (&'static str, Option<PathBuf>),
    pub(crate) key: Option<PathBuf>,
    pub(crate) authority: (&'static str, Option<PathBuf>),
}

/// What those files hold, in PEM.
#[derive(Default)]
pub(crate) struct Certificates<'a> {
    /// A chain, and the private key of its first certificate.
    pub(crate) identity: Option<(&'a str, &'a str)>,
    /// That of the first certificate.
    pub(crate) expiry: Option<SystemTime>,
    pub(crate) authority: Option<&'a str>,
}

/// Those of the certificates in a file, of which there is at least one. A bundle of authorities may
/// also hold some that nothing can read any more.
fn validities(path: &Path, pem: &str) -> Result<Vec<Validity>> {
    check_pem(path, pem, "CERTIFICATE")?;
    let all = tls::certificates(pem).map_err(|error| anyhow!("{}: {error}", path.display()))?;
    let readable = all.iter().filter_map(|der| parse_x509_certificate(der).ok());
    let validities: Vec<_> = readable.map(|(_, parsed)| parsed.validity().clone()).collect();
    if validities.is_empty() {
        bail!("{}: no certificate in it can be read", path.display());
    }
    Ok(validities)
}

/// A certificate that is not valid now must not replace another. At the start it is all there is.
fn check_dates(path: &Path, validity: &Validity, replacing: bool) -> Result<()> {
    let problem = match ASN1Time::now() {
        now if now < validity.not_before => format!("is not valid until {}", validity.not_before),
        now if now > validity.not_after => format!("expired on {}", validity.not_after),
        _ => return Ok(()),
    };
    let message = format!("{}: the certificate {problem}", path.display());
    if replacing {
        bail!(message);
    }
    tracing::error!("{message}");
    Ok(())
}

fn expiry(validity: &Validity) -> i64 {
    validity.not_after.timestamp()
}

impl CertificateFiles {
    /// What `make` gives for the certificates, now and after each change.
    pub(crate) fn watch<T: Send + Sync + 'static>(
        self,
        reloader: &mut Reloader,
        make: impl Fn(Certificates<'_>) -> Result<T> + Send + 'static,
    ) -> Result<watch::Receiver<T>> {
        let paths = [&self.chain.1, &self.key, &self.authority.1];
        let paths: Vec<_> = paths.into_iter().flatten().cloned().collect();
        let (name, gauges) = (self.name, reloader.expiry.clone());
        reloader.watch(name, paths.iter().map(PathBuf::as_path), move |texts, replacing| {
            let mut expiries = Vec::new();
            let made = make(self.check(texts, replacing, &mut expiries)?)?;
            for (flag, time) in expiries {
                gauges.with_label_values(&[flag]).set(time);
            }
            Ok(made)
        })
    }

    /// Also notes when each file expires: a chain with its first certificate to do so, and a bundle
    /// of authorities with its last.
    fn check<'a>(
        &self,
        texts: &'a Texts,
        replacing: bool,
        expiries: &mut Vec<(&'static str, i64)>,
    ) -> Result<Certificates<'a>> {
        let mut certificates = Certificates::default();
        if let ((flag, Some(chain)), Some(key)) = (&self.chain, &self.key) {
            let validities = validities(chain, &texts[chain])?;
            check_pem(key, &texts[key], "PRIVATE KEY")?;
            tls::check_identity(&texts[chain], &texts[key]).map_err(|error| {
                anyhow!("cannot set TLS up with {} and {}: {error}", chain.display(), key.display())
            })?;
            check_dates(chain, &validities[0], replacing)?;
            let seconds = expiry(&validities[0]).try_into().unwrap_or(0);
            certificates.expiry = UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
            certificates.identity = Some((&texts[chain], &texts[key]));
            expiries.extend(validities.iter().map(expiry).min().map(|time| (*flag, time)));
        }
        if let (flag, Some(authority)) = &self.authority {
            let validities = validities(authority, &texts[authority])?;
            certificates.authority = Some(&texts[authority]);
            expiries.extend(validities.iter().map(expiry).max().map(|time| (*flag, time)));
        }
        Ok(certificates)
    }
}
