//! A socket that fails once its peer has sent nothing for too long.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Interval, MissedTickBehavior, interval_at},
};

/// The checks that a time limit is divided into. Counting checks, and not time, keeps a process
/// that was suspended from blaming its peers when it wakes.
const CHECKS: u32 = 15;
/// Far more than the pings, receipts and replies that arrive while one frame is being written.
const MOST_UNREAD: usize = 64 << 10;

/// One task must do both its reading and its writing, as in an HTTP/2 connection.
pub(super) struct WatchedSocket {
    socket: TcpStream,
    limit: Duration,
    checks: Interval,
    /// The bytes that have been read.
    read: u64,
    /// The bytes that had arrived by the last check, read or not.
    arrived: u64,
    /// The checks in a row that have found nothing new.
    silent_checks: u32,
}

impl WatchedSocket {
    pub(super) fn new(socket: TcpStream, limit: Duration) -> Self {
        let mut checks = interval_at(Instant::now() + limit / CHECKS, limit / CHECKS);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { socket, limit, checks, read: 0, arrived: 0, silent_checks: 0 }
    }

    /// What a read or a write returns when the socket is not ready for it.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        while self.checks.poll_tick(context).is_ready() {
            let arrived = self.read + self.unread(context) as u64;
            self.silent_checks = if arrived > self.arrived { 0 } else { self.silent_checks + 1 };
            self.arrived = self.arrived.max(arrived);
        }
        if self.silent_checks < CHECKS {
            return Poll::Pending;
        }
        let message = format!("the peer has sent nothing for {:?}", self.limit);
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, message)))
    }

    /// h2 stops reading while it cannot write a ping or the answer to one, so on a slow link a live
    /// peer's bytes may wait in the kernel.
    fn unread(&self, context: &mut Context<'_>) -> usize {
        let mut buffer = Vec::with_capacity(MOST_UNREAD);
        match self.socket.poll_peek(context, &mut ReadBuf::uninit(buffer.spare_capacity_mut())) {
            Poll::Ready(Ok(count)) => count,
            _ => 0,
        }
    }
}

impl AsyncRead for WatchedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let result = Pin::new(&mut self.socket).poll_read(context, buffer);
        self.read += (buffer.filled().len() - before) as u64;
        if result.is_pending() { self.wait(context) } else { result }
    }
}

impl AsyncWrite for WatchedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        if result.is_pending() { self.wait(context) } else { result }
    }

    /// Without this, h2 would copy more of what it sends.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, copy, repeat},
        net::TcpListener,
        time::sleep,
    };

    use super::*;

    const LIMIT: Duration = Duration::from_millis(150);

    async fn pair() -> (WatchedSocket, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (far, _) = listener.accept().await.unwrap();
        far.set_nodelay(true).unwrap();
        (WatchedSocket::new(near, LIMIT), far)
    }

    #[tokio::test]
    async fn a_read_fails_when_nothing_comes() {
        let (start, (mut near, _far)) = (Instant::now(), pair().await);
        let error = near.read_u8().await.unwrap_err();
        assert_eq!(error.to_string(), "the peer has sent nothing for 150ms");
        assert!(start.elapsed() >= LIMIT);
    }

    /// Both sides run on one thread and one clock, so a slow machine delays them alike.
    #[tokio::test]
    async fn a_blocked_write_lasts_as_long_as_the_peer_sends() {
        let ((mut near, mut far), mut zeros) = (pair().await, repeat(0));
        let mut writing = std::pin::pin!(copy(&mut zeros, &mut near));
        let sending = async {
            for _ in 0..3 * CHECKS {
                far.write_u8(0).await.unwrap();
                sleep(LIMIT / CHECKS).await;
            }
        };
        tokio::select! { early = &mut writing => panic!("{early:?}"), () = sending => {} }
        assert_eq!(writing.await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
