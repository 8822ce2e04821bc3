//! A TCP stream that can be read ahead, and that gives up on a peer who stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// Room for a ClientHello with a post-quantum key share.
const READ_AHEAD: usize = 2048;

pub struct Socket {
    stream: TcpStream,
    unread: Vec<u8>,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    has_written: bool,
}

impl Socket {
    pub fn new(stream: TcpStream, patience: Duration) -> Self {
        Self { stream, unread: Vec::new(), patience, stalled: None, has_written: false }
    }

    /// Reads more into `unread`. False once the peer has gone.
    pub async fn read_ahead(&mut self) -> bool {
        // The buffer is made only when there is something to read, so silence costs no memory.
        while self.stream.readable().await.is_ok() {
            self.unread.reserve(READ_AHEAD);
            match self.stream.try_read_buf(&mut self.unread) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome.is_ok_and(|count| count > 0),
            }
        }
        false
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    pub fn skip(&mut self, count: usize) {
        self.unread = self.unread.split_off(count.min(self.unread.len()));
    }

    /// The kernel may still hold the end of a body, which would be lost with a pod's network.
    pub async fn close_when_delivered(self) {
        if self.has_written
            && SockRef::from(&self.stream).set_linger(Some(self.patience)).is_ok()
            && let Ok(stream) = self.stream.into_std()
        {
            _ = tokio::task::spawn_blocking(move || drop(stream)).await;
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, out);
        }
        let count = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread[..count]);
        self.skip(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(outcome) = Pin::new(&mut self.stream).poll_write_vectored(context, slices) {
            (self.stalled, self.has_written) = (None, true);
            return Poll::Ready(outcome);
        }
        let patience = self.patience;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context));
        // A reset frees the kernel's buffers too.
        _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
