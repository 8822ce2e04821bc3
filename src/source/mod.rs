//! Where configs come from. Each source publishes a `SourceState` whenever it changes.

pub mod bootstrap;
pub mod cluster;
mod credentials;
pub mod directory;
pub mod fleet;
mod fleet_files;
mod inputs;
pub mod last_good;
pub mod local_files;
pub mod scan;
mod scanned_file;
pub mod starter;

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{Mutex, watch};

pub use self::inputs::{Inputs, SourceState};
use crate::fs::{BuildFollower, Unsettled};
use crate::telemetry::{Impact, Problem};

/// A source is where configs come from, ready to be followed.
pub struct Source {
    /// The newest state. Files have been read once already, and a cluster has not.
    pub states: watch::Receiver<SourceState>,
    /// Follows the source for as long as the future is polled. The supervisor calls it again if that future ends or
    /// panics, so each call starts afresh.
    pub follow: Box<dyn FnMut() -> BoxFuture<'static, ()> + Send>,
}

impl Source {
    /// `next_state` makes each of the follower's results, with the state that stands, into the next state.
    fn of_files<T: Send + 'static>(
        follower: BuildFollower<T>,
        first: SourceState,
        next_state: impl FnMut(Result<T, Unsettled>, &SourceState) -> SourceState + Send + 'static,
    ) -> Self {
        let (publisher, states) = watch::channel(first);
        // These outlive a future that panics, so the next one still knows the last good state.
        let shared = Arc::new(Mutex::new((follower, next_state, publisher)));
        let follow = move || -> BoxFuture<'static, ()> {
            let shared = shared.clone();
            Box::pin(async move {
                let (follower, next_state, publisher) = &mut *shared.lock().await;
                loop {
                    let result = follower.next().await;
                    let state = next_state(result, &publisher.borrow());
                    publish(publisher, state);
                }
            })
        };
        Self { states, follow: Box::new(follow) }
    }
}

impl SourceState {
    /// Returns this state with the news that its files will not stand still.
    fn waiting_for(&self, part: &'static str, unsettled: &Unsettled) -> Self {
        let problems = match self.inputs {
            Some(_) => {
                let waiting = Problem::stale(part, format!("{unsettled}, so changes wait"));
                self.blocking_problems().chain([waiting]).collect()
            }
            None => vec![Problem::blocking(part, format!("{unsettled}, so nothing is served yet"))],
        };
        Self { inputs: self.inputs.clone(), problems }
    }

    fn blocking_problems(&self) -> impl Iterator<Item = Problem> {
        self.problems.iter().filter(|problem| problem.impact == Impact::Blocking).cloned()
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
