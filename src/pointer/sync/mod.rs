//! `pointer sync`: keeps user-data Secrets in step with the server's CA bundle, its pools and its keys.

mod events;
mod health;
mod pass;
mod plan;
mod secret;
pub mod service;

use std::sync::Arc;
use std::time::Duration;

pub use health::Health;
pub use pass::{Outcome, State};
use tokio::sync::watch;
use tracing::{error, info};

use self::events::Announcer;
use self::pass::Reconciler;
use crate::auth::token::Keys;
use crate::ignition::Spec;
use crate::k8s::{Cluster, Watches, kind};
use crate::resource::{ControllerConfig, resource_version};

const BUNDLE_CONFIG_MAP: &str = "machine-config-server-ca";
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

pub async fn once(cluster: Cluster, settings: SyncOptions, keys: KeySource) -> Result<Vec<Outcome>, String> {
    cluster.probe().await?;
    let announcer = (!settings.dry_run).then(|| Announcer::new(&cluster, &settings.namespace));
    let outcomes = Reconciler::new(cluster, settings).pass(keys.map(|keys| keys.borrow().clone())).await?;
    if let Some(mut announcer) = announcer {
        announcer.announce(&outcomes).await;
    }
    Ok(outcomes)
}

/// Runs until it is dropped, which is safe at any moment: each write stands alone.
pub async fn run(cluster: Cluster, settings: SyncOptions, mut keys: KeySource, health: &Health) {
    // The watches only say when to look. Each pass reads afresh.
    let mut watches = Watches::new(&cluster);
    watches.add(kind::SECRETS.within(&settings.namespace).metadata(500), None, resource_version);
    watches.add(kind::POOLS.metadata(500), None, |_| ());
    watches.add(kind::CONFIG_MAPS.metadata(1), Some(BUNDLE_CONFIG_MAP), resource_version);
    watches.add(kind::CONTROLLER_CONFIGS, Some(ControllerConfig::NAME), |object| ControllerConfig::read(object).0);
    let mut changes = watches.changes.subscribe();
    let mut announcer = Announcer::new(&cluster, &settings.namespace);
    let resync = RESYNC.min(settings.token_lifetime / 4);
    let reconciler = Reconciler::new(cluster, settings);
    let mut last_error = None;
    loop {
        changes.mark_unchanged();
        let pass = reconciler.pass(keys.as_mut().map(|keys| keys.borrow_and_update().clone())).await;
        health.record(&pass);
        match (&pass, std::mem::replace(&mut last_error, pass.as_ref().err().cloned())) {
            (Err(cause), earlier) if earlier.as_ref() != Some(cause) => error!("{cause}"),
            (Ok(_), Some(_)) => info!("syncing again"),
            _ => {}
        }
        if let Ok(outcomes) = &pass {
            announcer.announce(outcomes).await;
        }
        let settled = pass.is_ok_and(|outcomes| outcomes.iter().all(|outcome| outcome.state != State::Failed));
        tokio::select! {
            _ = changes.changed() => {}
            Some(Ok(())) = async { Some(keys.as_mut()?.changed().await) } => {}
            () = tokio::time::sleep(if settled { resync } else { RETRY }) => {}
        }
        tokio::time::sleep(DEBOUNCE).await;
    }
}
