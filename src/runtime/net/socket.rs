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
pub(super) const TRIES: u32 = 4;

pub struct Socket {
    /// There is none while a transfer has it, or after one has failed.
    stream: Option<TcpStream>,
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
        Self { stream: Some(stream), unread: Vec::new(), patience, stall: None, has_written: false }
    }

    /// Reads more into `unread`. False once the peer has gone.
    pub async fn read_ahead(&mut self) -> bool {
        // The buffer is made only when there is something to read, so silence costs no memory.
        let Some(stream) = &self.stream else { return false };
        while stream.readable().await.is_ok() {
            self.unread.reserve(READ_AHEAD);
            match stream.try_read_buf(&mut self.unread) {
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

    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// Takes the stream from the async threads, so that they are not woken for each piece of a file.
    pub fn lend(&mut self) -> io::Result<std::net::TcpStream> {
        self.stream.take().ok_or(io::ErrorKind::NotConnected)?.into_std()
    }

    pub fn take_back(&mut self, stream: std::net::TcpStream) -> io::Result<()> {
        self.stream = Some(TcpStream::from_std(stream)?);
        Ok(())
    }

    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        Ok(Pin::new(self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?))
    }

    /// The kernel reports room only once a third of its buffer is free, which takes a slow reader minutes. So
    /// progress is found by trying to write.
    fn poll_stalled_write(&mut self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let pause = self.patience / TRIES;
        let stall = self.stall.get_or_insert_with(|| Stall { since: Instant::now(), next_try: Box::pin(sleep(pause)) });
        let socket = SockRef::from(self.stream.as_ref().ok_or(io::ErrorKind::NotConnected)?);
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

    /// The kernel may still hold the end of a body, which would be lost with a pod's network.
    pub async fn close_when_delivered(self) {
        if self.has_written
            && let Some(stream) = self.stream
            && SockRef::from(&stream).set_linger(Some(self.patience)).is_ok()
            && let Ok(stream) = stream.into_std()
        {
            _ = tokio::task::spawn_blocking(move || drop(stream)).await;
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return self.stream()?.poll_read(context, out);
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
        let outcome = match self.stream()?.poll_write_vectored(context, slices) {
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
        self.stream()?.poll_shutdown(context)
    }
}
