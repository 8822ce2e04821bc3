//! Knowing when a response has been written whole, which is later than when hyper takes its last piece.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

type Callback = Box<dyn FnOnce() + Send>;

/// The callbacks that wait for one connection's buffers to empty. They are dropped uncalled if it breaks first.
#[derive(Clone, Default)]
pub struct Delivery(Arc<Mutex<Vec<Callback>>>);

impl Delivery {
    pub fn when_written(&self, callback: impl FnOnce() + Send + 'static) {
        self.0.lock().push(Box::new(callback));
    }

    pub(super) fn watching<S>(&self, stream: S) -> Watched<S> {
        Watched { stream, delivery: self.clone() }
    }
}

/// hyper flushes a stream only once it has emptied its own buffer into it.
pub(super) struct Watched<S> {
    stream: S,
    delivery: Delivery,
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        let waiting = std::mem::take(&mut *self.delivery.0.lock());
        for callback in waiting {
            callback();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, out)
    }
}
