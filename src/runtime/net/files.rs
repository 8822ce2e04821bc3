//! Response bodies that go from a file to the socket without passing through this process.
//!
//! hyper writes only bytes. So a `FileBody` gives it as many placeholder bytes as the file has, and `FileWriter`, which
//! lies between hyper and the socket, knows those by their address and sends the file in their place. Nobody reads the
//! placeholder, so it takes no memory.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket::Socket;
use super::transfer::{Running, Transfer};

static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 16 << 20]);

/// The files that one plain connection has yet to send, in the order of its responses.
#[derive(Clone, Default)]
pub struct FileQueue(Arc<Mutex<VecDeque<Transfer>>>);

pub struct FileBody {
    queue: FileQueue,
    /// It joins the queue only when hyper asks for the body, which it never does for HEAD.
    transfer: Option<Transfer>,
    remaining: u64,
}

pub(super) struct FileWriter<'a> {
    socket: &'a mut Socket,
    queue: FileQueue,
    running: Option<Running>,
    /// This many placeholder bytes stand for what has been sent already.
    sent: u64,
}

impl FileQueue {
    pub fn body(&self, transfer: Transfer) -> FileBody {
        FileBody { queue: self.clone(), remaining: transfer.length(), transfer: Some(transfer) }
    }

    pub(super) fn writing_to<'a>(&self, socket: &'a mut Socket) -> FileWriter<'a> {
        FileWriter { socket, queue: self.clone(), running: None, sent: 0 }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Transfer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.remaining == 0 {
            return Poll::Ready(None);
        }
        if let Some(transfer) = self.transfer.take() {
            self.queue.lock().push_back(transfer);
        }
        let count = self.remaining.min(PLACEHOLDER.len() as u64);
        self.remaining -= count;
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&PLACEHOLDER[..count as usize])))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}

impl FileWriter<'_> {
    fn poll_send_file(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let running = match &mut self.running {
            Some(running) => running,
            None => {
                let transfer = self.queue.lock().pop_front().ok_or(io::ErrorKind::InvalidData)?;
                self.running.insert(transfer.start(self.socket.lend()?, self.socket.patience())?)
            }
        };
        let outcome = ready!(Pin::new(running).poll(context));
        self.running = None;
        let (stream, sent) = outcome.map_err(io::Error::other)??;
        self.sent = sent;
        Poll::Ready(self.socket.take_back(stream))
    }
}

impl AsyncWrite for FileWriter<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let has_file = self.sent > 0 || self.running.is_some() || !self.queue.lock().is_empty();
        let is_placeholder = |slice: &IoSlice<'_>| has_file && PLACEHOLDER.as_ptr_range().contains(&slice.as_ptr());
        let (plain, rest) = slices.split_at(slices.iter().position(is_placeholder).unwrap_or(slices.len()));
        let Some(placeholder) = rest.first().filter(|_| plain.iter().all(|slice| slice.is_empty())) else {
            return Pin::new(&mut *self.socket).poll_write_vectored(context, plain);
        };
        if self.sent == 0 {
            ready!(self.poll_send_file(context))?;
        }
        let count = self.sent.min(placeholder.len() as u64);
        self.sent -= count;
        Poll::Ready(Ok(count as usize))
    }

    /// Otherwise hyper would copy the placeholder into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_shutdown(context)
    }
}

impl AsyncRead for FileWriter<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // The end of the transfer wakes this task.
        if self.running.is_some() {
            return Poll::Pending;
        }
        Pin::new(&mut *self.socket).poll_read(context, out)
    }
}
