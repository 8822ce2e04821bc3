//! Sending part of a file, on a thread of its own.
//!
//! `sendfile` waits for the disk, which an async thread must never do. Tokio's blocking threads build configs, so
//! downloads do not use those either.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::socket::TRIES;

const STACK_BYTES: usize = 128 << 10;
/// Further transfers get a lower priority. That costs CPU in switches, so it is not done to the first few.
const AT_FULL_PRIORITY: usize = 8;

static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub struct Transfer {
    pub file: File,
    pub range: Range<u64>,
    /// The turn bounds the number of threads, and ends with the transfer.
    pub turn: Option<OwnedSemaphorePermit>,
}

/// It resolves to the stream and the number of bytes sent.
pub(super) type Running = oneshot::Receiver<io::Result<(TcpStream, u64)>>;

impl Transfer {
    pub(super) fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn start(self, stream: TcpStream, patience: Duration) -> io::Result<Running> {
        let (done, running) = oneshot::channel();
        std::thread::Builder::new().name("download".into()).stack_size(STACK_BYTES).spawn(move || {
            if RUNNING.fetch_add(1, Ordering::Relaxed) >= AT_FULL_PRIORITY {
                give_way_to_configs();
            }
            let outcome = self.send(&stream, patience).map(|()| (stream, self.length()));
            RUNNING.fetch_sub(1, Ordering::Relaxed);
            drop(self.turn);
            _ = done.send(outcome);
        })?;
        Ok(running)
    }

    fn send(&self, stream: &TcpStream, patience: Duration) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        // As in `Socket`, a slow reader's progress is found by trying again.
        stream.set_write_timeout(Some(patience / TRIES))?;
        let (mut offset, mut last_progress) = (self.range.start, Instant::now());
        while offset < self.range.end {
            let count = (self.range.end - offset).min(1 << 30) as usize;
            match send_some(stream, &self.file, offset, count) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(sent) => (offset, last_progress) = (offset + sent as u64, Instant::now()),
                Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Err(error);
                }
                Err(_) if last_progress.elapsed() < patience => {}
                Err(_) => {
                    _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
                    return Err(ErrorKind::TimedOut.into());
                }
            }
        }
        stream.set_nonblocking(true)
    }
}

#[cfg(target_os = "linux")]
fn send_some(stream: &TcpStream, file: &File, mut offset: u64, count: usize) -> io::Result<usize> {
    Ok(rustix::fs::sendfile(stream, file, Some(&mut offset), count)?)
}

#[cfg(not(target_os = "linux"))]
fn send_some(mut stream: &TcpStream, file: &File, offset: u64, count: usize) -> io::Result<usize> {
    let mut buffer = vec![0; count.min(64 << 10)];
    let read = std::os::unix::fs::FileExt::read_at(file, &mut buffer, offset)?;
    io::Write::write(&mut stream, &buffer[..read])
}

/// Only Linux gives each thread a priority of its own.
fn give_way_to_configs() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(10);
    }
}
