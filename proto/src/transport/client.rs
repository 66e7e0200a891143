//! The client side of a connection.

use std::{io, net::SocketAddr, time::Duration};

use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Error};

use super::{
    CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, PING_INTERVAL, PING_TIMEOUT, SILENCE_LIMIT,
    STREAM_WINDOW, silence::WatchedSocket,
};

/// Long enough for one lost SYN, which is sent again after a second.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The HTTP/2 settings for a URL. Only the channels of a [`Peer`] notice a server that has vanished.
pub fn endpoint(url: String) -> Result<Endpoint, Error> {
    Ok(Endpoint::from_shared(url)?
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true))
}

/// The same endpoint with TLS, whose handshake has a time limit.
pub fn with_tls(endpoint: Endpoint, tls: ClientTlsConfig) -> Result<Endpoint, Error> {
    endpoint.tls_config(tls.timeout(HANDSHAKE_TIMEOUT))
}

/// A server at one address, to which any number of connections can be opened.
#[derive(Clone)]
pub struct Peer {
    endpoint: Endpoint,
    address: SocketAddr,
    /// TLS that is not the endpoint's, and the host for which the server's certificate must be valid.
    #[cfg(feature = "server")]
    tls: Option<(tokio::sync::watch::Receiver<super::ClientTls>, String)>,
}

impl Peer {
    /// The endpoint's host is never looked up. It is the `:authority`, and the name that TLS verifies.
    pub fn new(endpoint: Endpoint, address: SocketAddr) -> Self {
        Self {
            endpoint,
            address,
            #[cfg(feature = "server")]
            tls: None,
        }
    }

    /// One that must prove to be `host`. Each connection takes the certificates of its moment.
    #[cfg(feature = "server")]
    pub fn with_tls(
        address: SocketAddr,
        host: &str,
        tls: tokio::sync::watch::Receiver<super::ClientTls>,
    ) -> Result<Self, Error> {
        // Only requests are told of the TLS. tonic would add its own to an `https` endpoint.
        let origin = Endpoint::from_shared(format!("https://{address}"))?.uri().clone();
        let endpoint = endpoint(format!("http://{address}"))?.origin(origin);
        Ok(Self { endpoint, address, tls: Some((tls, host.to_owned())) })
    }

    /// A channel with a TCP connection of its own, which its clones share. It connects at its first
    /// call, and at the next one after a failure.
    pub fn channel(&self) -> Channel {
        let address = self.address;
        #[cfg(feature = "server")]
        if let Some(secured) = self.tls.clone() {
            return self.endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
                let (tls, host) = secured.clone();
                async move {
                    let socket = connect(address).await?.into_inner();
                    super::tls::connect(&tls, &host, socket).await.map(TokioIo::new)
                }
            }));
        }
        self.endpoint.connect_with_connector_lazy(tower::service_fn(move |_| connect(address)))
    }
}

async fn connect(address: SocketAddr) -> io::Result<TokioIo<WatchedSocket>> {
    let late = |_| {
        let message = format!("no connection was made in {CONNECT_TIMEOUT:?}");
        io::Error::new(io::ErrorKind::TimedOut, message)
    };
    let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.map_err(late)??;
    socket.set_nodelay(true)?;
    Ok(TokioIo::new(WatchedSocket::new(socket, SILENCE_LIMIT)))
}
