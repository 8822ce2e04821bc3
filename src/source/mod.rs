//! Where configs come from. Each source publishes a `SourceState` whenever it changes.

pub mod bootstrap;
pub mod cluster;
pub mod directory;
mod inputs;
pub mod local_files;
pub mod scan;

use futures::future::BoxFuture;
use tokio::sync::watch;

pub use self::inputs::{Inputs, SourceState};

/// A source is where configs come from, ready to be followed.
pub struct Source {
    /// The newest state. Files have been read once already, and a cluster has not.
    pub states: watch::Receiver<SourceState>,
    /// Follows the source for as long as the future is polled. The supervisor calls it again if that future ends or
    /// panics, so each call starts afresh.
    pub follow: Box<dyn FnMut() -> BoxFuture<'static, ()> + Send>,
}

impl Source {
    fn followed_by_its_own_thread(states: watch::Receiver<SourceState>) -> Self {
        Self { states, follow: Box::new(|| Box::pin(std::future::pending())) }
    }
}

fn publish(states: &watch::Sender<SourceState>, state: SourceState) {
    states.send_if_modified(|known| {
        let changed = *known != state;
        if changed {
            *known = state;
        }
        changed
    });
}
