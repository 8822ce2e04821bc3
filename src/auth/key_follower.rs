//! The token keys, followed on disk. A broken change keeps the last good ones.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tracing::info;

use super::token::Keys;
use crate::fs::{Follower, shown};
use crate::runtime::UnusableFile;
use crate::runtime::supervisor::Supervisor;
use crate::telemetry::{Problem, Problems};

const TOKEN_KEYS: &str = "token keys";

pub struct KeyFollower {
    path: PathBuf,
    file: Follower,
    keys: watch::Sender<Arc<Keys>>,
}

impl KeyFollower {
    /// Reads the keys into `keys` now.
    pub fn start(path: PathBuf, keys: &watch::Sender<Arc<Keys>>) -> Result<Self, UnusableFile> {
        let follower = Self { file: Follower::new(vec![path.clone()]), path, keys: keys.clone() };
        follower.load()?;
        Ok(follower)
    }

    pub fn follow(self, supervisor: &mut Supervisor, problems: Arc<Problems>) {
        let follower = Arc::new(Mutex::new(self));
        supervisor.keep_running(TOKEN_KEYS, move || {
            let follower = follower.clone();
            let problems = problems.clone();
            async move {
                let mut follower = follower.lock().await;
                loop {
                    follower.file.changed().await;
                    follower.reload(&problems);
                }
            }
        });
    }

    fn reload(&self, problems: &Problems) {
        match self.load() {
            Ok(()) => {
                info!(ids = self.keys.borrow().ids().join(" "), "reloaded the token keys");
                problems.recovered(TOKEN_KEYS);
            }
            Err(cause) => {
                problems.report(Problem::stale(TOKEN_KEYS, format!("keeping the last good token keys: {cause}")));
            }
        }
    }

    fn load(&self) -> Result<(), UnusableFile> {
        let bytes = self.file.contents()[0].as_deref().map_err(UnusableFile::new)?;
        let unusable = |cause| UnusableFile::new(format!("cannot use {}: {cause}", shown(&self.path)));
        self.keys.send_replace(Arc::new(Keys::parse(bytes).map_err(unusable)?));
        Ok(())
    }
}
