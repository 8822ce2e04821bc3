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
    /// Blocks until there is a first result. That waits for files that have only just changed to settle.
    ///
    /// Every build runs on the one thread, so that glibc can give it the memory that earlier results have freed.
    pub fn start(build: impl FnMut(&mut Recorder) -> T + Send + 'static) -> (Self, Result<T, Unsettled>) {
        let mut follower = Self { rebuilder: Arc::new(Mutex::new(Rebuilder::new(build))), running: None };
        let first = futures::executor::block_on(follower.next());
        (follower, first)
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::panic::AssertUnwindSafe;
    use std::path::Path;

    use futures::FutureExt;

    use super::*;

    /// Another test's `request_reload` may repeat a result, and a busy machine may report a wait.
    async fn next_other_than<T: PartialEq + Send + 'static>(follower: &mut BuildFollower<T>, old: &T) -> T {
        loop {
            match follower.next().await {
                Ok(result) if result != *old => return result,
                _ => {}
            }
        }
    }

    fn text(recorder: &mut Recorder, path: &Path) -> String {
        recorder.read(path).map_or_else(|_| "absent".into(), |bytes| String::from_utf8(bytes).unwrap())
    }

    #[tokio::test]
    async fn a_file_that_a_build_discovers_is_followed_even_while_it_is_absent() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        fs::write(root.join("index"), "deep/named").unwrap();
        let (mut follower, first) = BuildFollower::start(move |recorder| {
            let named = text(recorder, &root.join("index"));
            text(recorder, &root.join(named))
        });
        let first = first.unwrap();
        assert_eq!(first, "absent");
        fs::create_dir(folder.path().join("deep")).unwrap();
        fs::write(folder.path().join("deep/named"), "here").unwrap();
        assert_eq!(next_other_than(&mut follower, &first).await, "here");
    }

    #[test]
    fn a_build_during_which_a_symlink_went_and_came_back_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        for release in ["v1", "v2"] {
            fs::create_dir(root.join(release)).unwrap();
            fs::write(root.join(release).join("a"), release).unwrap();
            fs::write(root.join(release).join("b"), release).unwrap();
        }
        symlink("v1", root.join("current")).unwrap();
        let mut disturbed_builds = 0..3;
        let (_, first) = BuildFollower::start(move |recorder| {
            let point = |release: &str| {
                symlink(release, root.join("next")).unwrap();
                fs::rename(root.join("next"), root.join("current")).unwrap();
            };
            let a = text(recorder, &root.join("current/a"));
            if disturbed_builds.next().is_none() {
                return a + &text(recorder, &root.join("current/b"));
            }
            point("v2");
            let b = text(recorder, &root.join("current/b"));
            point("v1");
            a + &b
        });
        assert_eq!(first.unwrap(), "v1v1");
    }

    #[test]
    fn files_that_never_stand_still_give_no_first_result() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_owned();
        let (_, first) = BuildFollower::start(move |recorder| {
            let longer = text(recorder, &path) + "x";
            fs::write(&path, longer).unwrap();
        });
        assert_eq!(first.unwrap_err().path, file.path());
    }

    #[tokio::test]
    async fn a_panic_reaches_the_caller_and_the_next_call_builds_again() {
        let mut builds = 0;
        let (mut follower, first) = BuildFollower::start(move |recorder| {
            builds += 1;
            assert!(builds != 2, "the second build panics");
            (builds, recorder.distrusts_caches())
        });
        assert_eq!(first.unwrap(), (1, true));
        crate::fs::request_reload();
        assert!(AssertUnwindSafe(follower.next()).catch_unwind().await.is_err());
        assert_eq!(follower.next().await.unwrap(), (3, true));
    }
}
