//! `pointer sync`: keeps user-data Secrets in step with the server's CA bundle, its pools and its keys.

mod bundle;
mod contest;
mod events;
mod health;
mod outcome;
mod pass;
mod plan;
mod secret;
pub mod service;

use std::sync::Arc;
use std::time::Duration;

pub use bundle::CaBundle;
pub use health::Health;
pub use outcome::{Outcome, State, SyncError};
pub use secret::{HandsOff, UserDataSecret};
use tokio::sync::watch;
use tracing::{error, info};

use self::events::Announcer;
use self::pass::Reconciler;
use crate::auth::token::Keys;
use crate::ignition::Spec;
use crate::k8s::{Cluster, Watches, kind};
use crate::resource::{ControllerConfig, resource_version};

/// Changes that come in a burst, our own writes among them, share one pass.
const DEBOUNCE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);
const RESYNC: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct SyncOptions {
    pub namespace: String,
    /// Older stubs are lifted to it.
    pub spec: Option<Spec>,
    /// The server's scheme, host and port, for a new stub with nothing to be derived from.
    pub origin: Option<String>,
    pub token_lifetime: Duration,
    pub dry_run: bool,
}

pub type KeySource = Option<watch::Receiver<Arc<Keys>>>;

pub async fn once(cluster: Cluster, options: SyncOptions, keys: KeySource) -> Result<Vec<Outcome>, SyncError> {
    cluster.probe().await?;
    let announcer = (!options.dry_run).then(|| Announcer::new(&cluster, &options.namespace));
    let outcomes = Reconciler::new(cluster, options).pass(keys.map(|keys| keys.borrow().clone())).await?;
    if let Some(mut announcer) = announcer {
        announcer.announce(&outcomes).await;
    }
    Ok(outcomes)
}

/// Runs until one of its watches dies or it is dropped, which is safe at any moment: each write stands alone.
pub async fn run(cluster: Cluster, options: SyncOptions, keys: KeySource, health: &Health) {
    // The watches only say when to look. Each pass reads afresh.
    let mut watches = Watches::new(&cluster);
    watches.add(kind::SECRETS.within(&options.namespace).metadata(500), None, resource_version);
    watches.add(kind::POOLS.metadata(500), None, |_| ());
    watches.add(kind::CONFIG_MAPS.metadata(1), Some(bundle::CONFIG_MAP), resource_version);
    watches.add(kind::CONTROLLER_CONFIGS, Some(ControllerConfig::NAME), |object| ControllerConfig::read(object).0);
    let changes = watches.changes();
    tokio::select! {
        () = keep_in_step(cluster, options, keys, changes, health) => {}
        () = watches.ended() => {}
    }
}

async fn keep_in_step(
    cluster: Cluster,
    options: SyncOptions,
    mut keys: KeySource,
    mut changes: watch::Receiver<()>,
    health: &Health,
) {
    let mut announcer = Announcer::new(&cluster, &options.namespace);
    let resync = RESYNC.min(options.token_lifetime / 4);
    let reconciler = Reconciler::new(cluster, options);
    let mut last_error = None;
    loop {
        changes.mark_unchanged();
        let pass = reconciler.pass(keys.as_mut().map(|keys| keys.borrow_and_update().clone())).await;
        health.record(&pass);
        let is_settled = match pass {
            Ok(outcomes) => {
                if last_error.take().is_some() {
                    info!("syncing again");
                }
                announcer.announce(&outcomes).await;
                outcomes.iter().all(|outcome| outcome.state != State::Failed)
            }
            Err(cause) => {
                if last_error.as_ref() != Some(&cause) {
                    error!("{cause}");
                }
                last_error = Some(cause);
                false
            }
        };
        tokio::select! {
            changed = changes.changed() => {
                if changed.is_err() {
                    return;
                }
            }
            () = new_keys(&mut keys) => {}
            () = tokio::time::sleep(if is_settled { resync } else { RETRY }) => {}
        }
        tokio::time::sleep(DEBOUNCE).await;
    }
}

/// Never completes if there are no keys, or if nothing follows their file any more.
async fn new_keys(keys: &mut KeySource) {
    if let Some(keys) = keys
        && keys.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
