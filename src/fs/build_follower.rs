//! Following the files that a result is built from, off the async threads.

use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::{Mutex, mpsc};

use super::rebuilder::Rebuilder;
use super::{Recorder, Unsettled};

/// A build follower runs a build again whenever something that it read changes. It hands over a result only if all
/// that was read is one state that stood still.
///
/// The build also runs on files that are half written, and that result is dropped. So it must leave logging and
/// other effects to whoever receives the result.
pub struct BuildFollower<T> {
    /// This lock is tokio's because a panic does not poison it.
    rebuilder: Arc<Mutex<Rebuilder<T>>>,
    running: Option<Running<T>>,
}

struct Running<T> {
    thread: JoinHandle<()>,
    results: mpsc::Receiver<Result<T, Unsettled>>,
}

impl<T: Send + 'static> BuildFollower<T> {
    /// Makes the first result on this thread. That waits for files that have only just changed to settle.
    pub fn start(build: impl FnMut(&mut Recorder) -> T + Send + 'static) -> (Self, Result<T, Unsettled>) {
        let mut rebuilder = Rebuilder::new(build);
        loop {
            if let Some(first) = rebuilder.step() {
                return (Self { rebuilder: Arc::new(Mutex::new(rebuilder)), running: None }, first);
            }
        }
    }

    /// Waits for the next result, which may equal the last. Cancelling the wait loses nothing.
    ///
    /// A panic in the build is raised here, and the next call builds afresh.
    pub async fn next(&mut self) -> Result<T, Unsettled> {
        loop {
            let running = self.running.get_or_insert_with(|| Running::start(self.rebuilder.clone()));
            if let Some(result) = running.results.recv().await {
                return result;
            }
            if let Some(Err(panic)) = self.running.take().map(|ended| ended.thread.join()) {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

impl<T: Send + 'static> Running<T> {
    fn start(rebuilder: Arc<Mutex<Rebuilder<T>>>) -> Self {
        let (sender, results) = mpsc::channel(1);
        let thread = std::thread::spawn(move || {
            let mut rebuilder = rebuilder.blocking_lock();
            while !sender.is_closed() {
                if let Some(result) = rebuilder.step() {
                    _ = sender.blocking_send(result);
                }
            }
        });
        Self { thread, results }
    }
}
