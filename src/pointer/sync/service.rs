//! Wiring for the controller: its keys, its admin address and its shutdown.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use tokio::sync::watch;

use crate::k8s::Cluster;
use crate::pointer::sync::{self, Health, KeySource, SyncOptions};
use crate::server::admin::listener::{self as admin, AdminAddress};
use crate::server::reload::KeyFile;
use crate::server::routes::response;
use crate::server::signals::Signals;

/// Reads the keys now, and follows them for as long as the runtime lasts.
pub fn follow_keys(path: Option<PathBuf>) -> Result<KeySource, String> {
    let Some(path) = path else { return Ok(None) };
    let (sender, keys) = watch::channel(Arc::default());
    let mut file = KeyFile::start(path, &sender)?;
    tokio::spawn(async move {
        loop {
            file.reloaded().await.unwrap_or_else(|message| tracing::error!("{message}"));
        }
    });
    Ok(Some(keys))
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(
    cluster: Cluster,
    settings: SyncOptions,
    keys: KeySource,
    address: AdminAddress,
) -> Result<(), String> {
    let mut signals = Signals::listen()?;
    let health = Arc::new(Health::new().map_err(|error| error.to_string())?);
    let router = Router::new()
        .route("/healthz", get(async || ()))
        .route("/readyz", get(readiness))
        .route("/metrics", get(async |State(health): State<Arc<Health>>| response::metrics(&health.gather())))
        .with_state(health.clone());
    let admin = admin::start(address, router)?.map(|address| address.to_string());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = settings.namespace, admin, "syncing pointers");
    tokio::select! {
        () = sync::run(cluster, settings, keys, &health) => {}
        () = signals.next() => tracing::info!("stopped"),
    }
    Ok(())
}

async fn readiness(State(health): State<Arc<Health>>) -> Response {
    let last = health.last.borrow().clone();
    response::readiness(last.is_ok(), last.unwrap_or_else(|cause| vec![cause]))
}
