//! Following a few small files whose names are known, such as a certificate and its key.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{BuildFollower, Recorder};

/// Contents that do not look whole must stand still for this long.
const SETTLE_IN_DOUBT: Duration = Duration::from_secs(3);

/// This is a file's contents, or a sentence that says why it could not be read.
pub type Contents = Result<Vec<u8>, String>;

type LooksUnfinished = fn(&Contents) -> bool;

/// A follower holds the settled contents of a fixed list of files.
pub struct Follower {
    files: BuildFollower<Vec<Contents>>,
    accepted: Vec<Contents>,
    looks_unfinished: Arc<OnceLock<LooksUnfinished>>,
}

impl Follower {
    /// Reads the files as they are now, since the server may have just made them itself.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let looks_unfinished = Arc::new(OnceLock::<LooksUnfinished>::new());
        let (count, check) = (paths.len(), looks_unfinished.clone());
        // A file that has never looked whole, such as one that is absent for good, delays no other.
        let mut has_looked_whole = vec![false; count];
        let mut previous: Option<Vec<Contents>> = None;
        let (files, first) = BuildFollower::start(move |recorder: &mut Recorder| {
            let read = |path: &PathBuf| recorder.read_argument(path).map_err(|error| error.to_string());
            let contents: Vec<_> = paths.iter().map(read).collect();
            match (previous.replace(contents.clone()), check.get()) {
                (None, _) => recorder.settle = Duration::ZERO,
                (Some(previous), Some(looks_unfinished)) => {
                    for ((old, new), was_whole) in previous.iter().zip(&contents).zip(&mut has_looked_whole) {
                        *was_whole |= !looks_unfinished(old);
                        if (*was_whole || new != old) && looks_unfinished(new) {
                            recorder.doubt(SETTLE_IN_DOUBT);
                        }
                    }
                }
                (Some(_), None) => {}
            }
            contents
        });
        let accepted = first.unwrap_or_else(|unsettled| vec![Err(unsettled.to_string()); count]);
        Self { files, accepted, looks_unfinished }
    }

    /// Waits longer before it accepts a change for which `looks_unfinished` holds.
    pub fn doubting(self, looks_unfinished: LooksUnfinished) -> Self {
        _ = self.looks_unfinished.set(looks_unfinished);
        self
    }

    pub fn contents(&self) -> &[Contents] {
        &self.accepted
    }

    /// Waits until the files differ from `contents` and have settled. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        loop {
            match self.files.next().await {
                Ok(contents) if contents == self.accepted => {}
                Ok(contents) => {
                    self.accepted = contents;
                    return;
                }
                Err(unsettled) => tracing::warn!("{unsettled}, so its earlier contents stay"),
            }
        }
    }
}
