//! Where configs come from. Each source publishes a `SourceState` whenever it changes.

pub mod bootstrap;
pub mod cluster;
pub mod directory;
pub mod scan;

use tokio::sync::watch;

use crate::render::SourceState;

fn publish(states: &watch::Sender<SourceState>, state: SourceState) {
    states.send_if_modified(|known| {
        let changed = *known != state;
        if changed {
            *known = state;
        }
        changed
    });
}
