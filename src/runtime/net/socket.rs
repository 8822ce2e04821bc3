//! A TCP stream that can be read ahead, and that gives up on a peer who stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// Room for a ClientHello with a post-quantum key share.
const READ_AHEAD: usize = 2048;
/// A stalled write is tried this many times before the peer is given up on.
const TRIES: u32 = 4;

pub struct Socket {
    stream: TcpStream,
    unread: Vec<u8>,
    patience: Duration,
    stall: Option<Stall>,
    has_written: bool,
}

/// A write is waiting for room.
struct Stall {
    since: Instant,
    next_try: Pin<Box<Sleep>>,
}

impl Socket {
    pub fn new(stream: TcpStream, patience: Duration) -> Self {
        Self { stream, unread: Vec::new(), patience, stall: None, has_written: false }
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

    /// The kernel reports room only once a third of its buffer is free, which takes a slow reader minutes. So
    /// progress is found by trying to write.
    fn poll_stalled_write(&mut self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let pause = self.patience / TRIES;
        let stall = self.stall.get_or_insert_with(|| Stall { since: Instant::now(), next_try: Box::pin(sleep(pause)) });
        let socket = SockRef::from(&self.stream);
        loop {
            ready!(stall.next_try.as_mut().poll(context));
            match socket.send_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
            if stall.since.elapsed() >= self.patience {
                // A reset frees the kernel's buffers too.
                _ = socket.set_linger(Some(Duration::ZERO));
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            stall.next_try.set(sleep(pause));
        }
    }

    /// No client can take a reset for the end of a body.
    pub fn reset(self) {
        _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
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
        let outcome = match Pin::new(&mut self.stream).poll_write_vectored(context, slices) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => ready!(self.poll_stalled_write(context, slices)),
        };
        self.stall = None;
        self.has_written = true;
        Poll::Ready(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// A TCP stream has no buffer of its own.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
