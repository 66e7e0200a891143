//! Reading the list of URLs that a client is given.

use std::net::SocketAddr;

use bucketworks_proto::{Failure, transport};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::{ConnectOptions, Error};

/// A URL in which the scheme is spelled out. A token leaves this machine in clear text only if the
/// URL says so.
fn with_scheme(url: &str, options: &ConnectOptions) -> String {
    if url.contains("://") {
        return url.to_owned();
    }
    let local = url.starts_with("localhost:")
        || url.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    let secure = options.ca.is_some() || (options.token.is_some() && !local);
    format!("{}://{url}", if secure { "https" } else { "http" })
}

/// Where one URL leads.
#[derive(Debug)]
pub(crate) struct Destination {
    pub(super) endpoint: Endpoint,
    /// What to look up. A Unix socket, where a proxy may listen, has nothing.
    pub(super) host_and_port: Option<String>,
}

/// Parses a list of URLs that are separated by commas.
pub(crate) fn destinations(
    urls: &str,
    options: &ConnectOptions,
) -> Result<Vec<Destination>, Error> {
    let destination = |url: &str| {
        let url = with_scheme(url.trim(), options);
        let scheme = url.split("://").next().unwrap_or_default().to_ascii_lowercase();
        let is_socket = url.starts_with("unix://");
        let tls = match (&*scheme, &options.ca) {
            ("http" | "unix", None) => None,
            ("https", None) => Some(ClientTlsConfig::new().with_native_roots()),
            ("https", Some(pem)) => {
                Some(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
            }
            ("http" | "unix", Some(_)) => {
                Err(Failure::invalid("a CA is given, but an `http` URL would not use TLS"))?
            }
            _ => Err(Failure::invalid(format!("{url} is neither `http` nor `https`")))?,
        };
        transport::endpoint(url)
            .and_then(|plain| tls.into_iter().try_fold(plain, transport::with_tls))
            .map(|endpoint| {
                let host_and_port = (!is_socket).then(|| host_and_port(&endpoint));
                Destination { endpoint, host_and_port }
            })
            .map_err(|error| Error::Connect { url: urls.to_owned(), source: error.into() })
    };
    urls.split(',').map(destination).collect()
}

fn host_and_port(endpoint: &Endpoint) -> String {
    let uri = endpoint.uri();
    let usual_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual_port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_makes_tls_the_default_beyond_loopback() {
        let options = ConnectOptions { token: Some("secret".to_owned()), ..Default::default() };
        let plain = |url| with_scheme(url, &options).starts_with("http://");
        assert!(
            ["127.0.0.1:7400", "localhost:7400", "http://host.invalid:7400"].into_iter().all(plain)
        );
        assert!(!plain("host.invalid:7400"));
    }

    #[test]
    fn a_mistyped_scheme_does_not_mean_clear_text() {
        for url in ["htps://127.0.0.1:1", "grpc://127.0.0.1:1"] {
            let refusal = destinations(url, &Default::default()).unwrap_err();
            assert_eq!(refusal.to_string(), format!("{url} is neither `http` nor `https`"));
        }
    }

    #[test]
    fn a_url_without_a_port_has_that_of_its_scheme() {
        let all =
            destinations("a.invalid, [::1]:7400,HTTP://b.invalid/", &Default::default()).unwrap();
        let hosts: Vec<_> = all.into_iter().filter_map(|one| one.host_and_port).collect();
        assert_eq!(hosts, ["a.invalid:80", "[::1]:7400", "b.invalid:80"]);
        assert_eq!(host_and_port(&Endpoint::from_static("https://c.invalid")), "c.invalid:443");
    }
}
