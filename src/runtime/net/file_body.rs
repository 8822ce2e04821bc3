//! A part of a file as a response's body.
//!
//! Each piece is copied out, and handed on only if the file is still as it was when it was opened. `sendfile` would be
//! cheaper, but it leaves the file's own pages in the socket, where a later write changes them unseen.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Patch;
use crate::fs::Stamp;

/// This is all the memory that a download holds. Smaller pieces cost more CPU.
const PIECE_BYTES: u64 = 112 << 10;

/// However slow the disk, downloads take only this many of the blocking threads, which also build configs.
static DISK_READS: Semaphore = Semaphore::const_new(16);

/// It ends in an error if the file changes. It has one buffer, so it goes on only once its last piece is dropped.
pub struct FileBody {
    file: Arc<OpenFile>,
    remaining: Range<u64>,
    patches: Vec<Patch>,
    /// This does nothing until it is polled, so the answer to HEAD costs no read.
    next_piece: BoxFuture<'static, io::Result<Vec<u8>>>,
    _turn: Option<OwnedSemaphorePermit>,
}

struct OpenFile {
    file: File,
    stamp: Stamp,
}

/// A piece gives its buffer back to the body once the connection has written it.
struct Piece {
    buffer: Vec<u8>,
    give_back: Option<oneshot::Sender<Vec<u8>>>,
}

impl FileBody {
    /// `stamp` is the state of the file that may be sent. The `turn` ends with the body.
    pub fn new(file: File, stamp: Stamp, range: Range<u64>, turn: Option<OwnedSemaphorePermit>) -> Self {
        let file = Arc::new(OpenFile { file, stamp });
        let next_piece = Box::pin(file.clone().read_start_of(range.clone(), Vec::new()));
        Self { file, remaining: range, patches: Vec::new(), next_piece, _turn: turn }
    }

    pub fn with_patches(self, patches: Vec<Patch>) -> Self {
        Self { patches, ..self }
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.remaining.is_empty() {
            return Poll::Ready(None);
        }
        let mut buffer = ready!(self.next_piece.as_mut().poll(context))?;
        for patch in &self.patches {
            patch.lay_over(&mut buffer, self.remaining.start);
        }
        self.remaining.start += buffer.len() as u64;

        let (give_back, given_back) = oneshot::channel();
        let file = self.file.clone();
        let remaining = self.remaining.clone();
        self.next_piece =
            Box::pin(async move { file.read_start_of(remaining, given_back.await.unwrap_or_default()).await });
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(Piece { buffer, give_back: Some(give_back) })))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining.end - self.remaining.start)
    }
}

impl OpenFile {
    async fn read_start_of(self: Arc<Self>, range: Range<u64>, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
        buffer.resize(PIECE_BYTES.min(range.end - range.start) as usize, 0);
        if read_from_memory(&self.file, &mut buffer, range.start) {
            return self.ensure_unchanged().map(|()| buffer);
        }
        // The permit moves into the thread, so that a client who hangs up does not give it back early.
        let permit = DISK_READS.acquire().await;
        let reading = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let outcome = self.file.read_exact_at(&mut buffer, range.start);
            self.ensure_unchanged().and(outcome).map(|()| buffer)
        });
        reading.await?
    }

    /// The kernel sets a file's times before it changes a byte, so this vouches for all that was read before it.
    fn ensure_unchanged(&self) -> io::Result<()> {
        if Stamp::from(self.file.metadata()?) != self.stamp {
            return Err(io::Error::other("the file changed while it was being sent"));
        }
        Ok(())
    }
}

/// Says whether the page cache could fill the buffer. It never waits for a disk, so an async thread may call it.
#[cfg(target_os = "linux")]
fn read_from_memory(file: &File, buffer: &mut [u8], offset: u64) -> bool {
    let wanted = buffer.len();
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, rustix::io::ReadWriteFlags::NOWAIT)
        == Ok(wanted)
}

#[cfg(not(target_os = "linux"))]
fn read_from_memory(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if let Some(body) = self.give_back.take() {
            _ = body.send(std::mem::take(&mut self.buffer));
        }
    }
}
