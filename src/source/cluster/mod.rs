//! `start`: inputs from a cluster's API and the mounted bootstrap token.

mod assembler;
pub mod choice;
mod chooser;
mod credentials;
mod layering;
mod problems;
mod reading;
mod registry;
mod stores;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use self::assembler::Assembler;
use self::chooser::{Choices, Chooser, Memory};
use self::credentials::TokenDir;
pub use self::reading::{ClusterReading, read_release};
use self::stores::Stores;
use crate::k8s::{Cluster, Watches};
use crate::source::{Inputs, SourceState};
use crate::telemetry::{Impact, Problem};

/// Changes that come in a burst, such as thousands of HostConfigs, share one rebuild.
const PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct ClusterOptions {
    /// The value of `--payload-version`.
    pub payload_version: Option<String>,
    /// The API's address as nodes reach it.
    pub apiserver_url: String,
    pub token_dir: PathBuf,
    pub provisioning: Option<String>,
}

pub fn open(cluster: Cluster, options: ClusterOptions) -> super::Source {
    let (sender, states) = watch::channel(SourceState::default());
    let memory = Arc::new(Memory::default());
    super::Source {
        states,
        follow: Box::new(move || Box::pin(follow(cluster.clone(), options.clone(), memory.clone(), sender.clone()))),
    }
}

/// Runs until it is dropped or one of its watches dies.
async fn follow(cluster: Cluster, options: ClusterOptions, memory: Arc<Memory>, states: watch::Sender<SourceState>) {
    let mut watches = Watches::new(&cluster);
    let stores = Stores::watch(&mut watches, &options);
    if options.payload_version.is_some() {
        memory.note_release(&stores.release());
    }
    let (chosen, mut choices) = watch::channel(Choices::default());
    let choosing = Chooser::new(cluster, stores.clone(), memory).run(watches.changes(), chosen);
    let (mut changes, outage) = (watches.changes(), watches.outage());
    let mut token_dir = TokenDir::new(&options.token_dir);
    let mut assembler = Assembler::new(options, stores);
    let mut inherited = states.borrow().inputs.clone();
    // Nothing in this loop waits for the API, so the token is followed through an outage.
    let assembling = async {
        loop {
            let (mut state, is_synced) = {
                let chosen = choices.borrow_and_update();
                let is_synced = assembler.is_synced(&chosen);
                (assembler.state(&chosen, &token_dir), is_synced)
            };
            keep_until_synced(&mut state, is_synced, &mut inherited);
            if let Some(outage) = outage.borrow().clone() {
                let impact = if state.inputs.is_some() { Problem::stale } else { Problem::blocking };
                state.problems.insert(0, impact("API", outage.message));
            }
            super::publish(&states, state);
            tokio::time::sleep(PAUSE).await;
            let changed = tokio::select! {
                changed = changes.changed() => changed,
                changed = choices.changed() => changed,
                () = token_dir.changed() => Ok(()),
            };
            if changed.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = choosing => {}
        () = assembling => {}
        () = watches.ended() => {}
    }
}

/// Goes on serving what an earlier run published, until this run knows as much.
fn keep_until_synced(state: &mut SourceState, is_synced: bool, inherited: &mut Option<Inputs>) {
    if is_synced && state.inputs.is_some() {
        *inherited = None;
    }
    if inherited.is_some() {
        state.inputs.clone_from(inherited);
        for problem in state.problems.iter_mut().filter(|problem| problem.impact == Impact::Blocking) {
            problem.impact = Impact::Stale;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refusal::Reason;

    fn inputs(pool: &str) -> Option<Inputs> {
        Some(Inputs::of_pools([(pool.into(), Err(Reason::PoolNotRendered.because("")))].into()))
    }

    #[test]
    fn a_restarted_source_serves_what_it_had_until_it_has_synced() {
        let mut inherited = inputs("earlier");
        let mut step = |fresh, is_synced| {
            let mut state = SourceState { inputs: fresh, problems: vec![Problem::blocking("API", "down")] };
            keep_until_synced(&mut state, is_synced, &mut inherited);
            (state.inputs.and_then(|inputs| inputs.pools.into_keys().next()), state.problems[0].impact)
        };
        assert_eq!(step(None, true), (Some("earlier".into()), Impact::Stale));
        assert_eq!(step(inputs("partial"), false), (Some("earlier".into()), Impact::Stale));
        assert_eq!(step(inputs("fresh"), true), (Some("fresh".into()), Impact::Blocking));
        assert_eq!(step(inputs("later"), false), (Some("later".into()), Impact::Blocking));
    }
}
