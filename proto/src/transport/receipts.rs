//! Telling a client that its bytes are still arriving.
//!
//! While an upload crawls over a slow link, the client's ping waits behind it, and so does the answer
//! to the server's. hyper sends no second ping before the first is answered, so the client would hear
//! nothing. The way back is free, though, and the server sends a *receipt* along it: an empty frame
//! of a type that HTTP/2 does not define, which every peer must ignore. hyper has no call for that,
//! so it is written between hyper and TLS.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

/// A frame's header: a length of 0, the type, no flags, and stream 0.
const RECEIPT: &[u8] = &[0, 0, 0, 0xf0, 0, 0, 0, 0, 0];

/// A socket, with TLS or without.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The server's end of an HTTP/2 connection.
pub(super) struct WithReceipts {
    stream: Box<dyn Stream>,
    /// A receipt is due when bytes arrive this long after the last write.
    interval: Duration,
    /// There is none before the server's settings, which must be its first frame.
    last_write: Option<Instant>,
    due: bool,
    /// The rest of a receipt that has been started. Nothing else may be written before it.
    unsent: &'static [u8],
}

impl WithReceipts {
    pub(super) fn new(stream: Box<dyn Stream>, interval: Duration) -> Self {
        Self { stream, interval, last_write: None, due: false, unsent: &[] }
    }

    fn wrote(&mut self) {
        (self.last_write, self.due) = (Some(Instant::now()), false);
    }

    fn finish_receipt(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.unsent = &self.unsent[count..],
            }
            self.wrote();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for WithReceipts {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.due = self.last_write.is_some_and(|time| time.elapsed() >= self.interval);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WithReceipts {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.finish_receipt(context))?;
        let count = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.wrote();
        Poll::Ready(Ok(count))
    }

    /// h2 flushes whenever it has read all that there is, and only when it has written whole frames.
    /// So this is where a receipt fits.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.due && self.unsent.is_empty() {
            self.unsent = RECEIPT;
        }
        ready!(self.finish_receipt(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connected for WithReceipts {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// What a client gets from a server that reads before each of its two frames and between them.
    /// The pipe holds less than a receipt, so the server starts its second frame in the middle of one.
    async fn received(interval: Duration) -> Vec<u8> {
        let (server, mut client) = duplex(8);
        let mut server = WithReceipts::new(Box::new(server), interval);
        client.write_all(b"abc").await.unwrap();
        server.read_u8().await.unwrap();
        server.flush().await.unwrap();
        server.write_all(b"first").await.unwrap();
        server.flush().await.unwrap();
        server.read_u8().await.unwrap();
        server.flush().now_or_never();
        server.read_u8().await.unwrap();
        let (rest, mut bytes) = (async move { server.write_all(b"second").await }, Vec::new());
        tokio::try_join!(rest, client.read_to_end(&mut bytes)).unwrap();
        bytes
    }

    #[tokio::test]
    async fn a_receipt_goes_whole_between_frames_and_only_when_it_is_due() {
        assert_eq!(received(Duration::ZERO).await, [b"first", RECEIPT, b"second"].concat());
        assert_eq!(received(Duration::MAX).await, b"firstsecond");
    }
}
