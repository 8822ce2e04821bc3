//! The controller as a service: its keys, its admin address and its shutdown.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use tokio::sync::watch;

use crate::auth::key_follower::KeyFollower;
use crate::auth::token::Keys;
use crate::k8s::Cluster;
use crate::pointer::sync::{self, Health, KeySource, SyncOptions};
use crate::runtime::StartError;
use crate::runtime::admin::{self, AdminAddress};
use crate::runtime::response;
use crate::runtime::routes::{Open, Routes};
use crate::runtime::signals::Signals;
use crate::runtime::supervisor::{Supervisor, TaskHealth};
use crate::telemetry::Problems;
use crate::telemetry::metrics::Registry;

/// The keys of `--token-key-file`, if it was given.
pub struct SyncKeys(Option<(KeyFollower, watch::Receiver<Arc<Keys>>)>);

impl SyncKeys {
    pub fn read(path: Option<PathBuf>) -> Result<Self, StartError> {
        let Some(path) = path else { return Ok(Self(None)) };
        let (sender, keys) = watch::channel(Arc::default());
        Ok(Self(Some((KeyFollower::start(path, &sender)?, keys))))
    }

    pub fn source(&self) -> KeySource {
        self.0.as_ref().map(|(_, keys)| keys.clone())
    }
}

struct Service {
    health: Health,
    problems: Arc<Problems>,
    tasks: Arc<TaskHealth>,
    task_metrics: Registry,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(
    cluster: Cluster,
    options: SyncOptions,
    keys: SyncKeys,
    address: AdminAddress,
) -> Result<(), StartError> {
    let mut signals = Signals::listen()?;
    let task_metrics = Registry::new()?;
    let tasks = TaskHealth::new(&task_metrics)?;
    let mut supervisor = Supervisor::new(tasks.clone());
    let service = Arc::new(Service { health: Health::new()?, problems: Arc::default(), tasks, task_metrics });

    let router = Routes::new()
        .route("/healthz", Open, get(async || ()))
        .route("/readyz", Open, get(readiness))
        .route("/metrics", Open, get(metrics))
        .into_router(service.clone());
    let admin = admin::open(address, router, &mut supervisor)?.map(|address| address.to_string());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = options.namespace, admin, "syncing pointers");

    let key_source = keys.source();
    if let Some((key_file, _)) = keys.0 {
        key_file.follow(&mut supervisor, service.problems.clone());
    }
    let controller = supervisor.supervised("controller", move || {
        let (cluster, options, keys, service) = (cluster.clone(), options.clone(), key_source.clone(), service.clone());
        async move {
            sync::run(cluster, options, keys, &service.health).await;
            Ok(())
        }
    });
    tokio::select! {
        () = controller => {}
        () = signals.stop_requested() => {}
    }
    supervisor.shut_down().await;
    tracing::info!("stopped");
    Ok(())
}

async fn readiness(State(service): State<Arc<Service>>) -> Response {
    let (last_pass, failed_tasks) = (service.health.last.borrow().clone(), service.tasks.problems.list());
    let ready = last_pass.is_ok() && failed_tasks.is_empty();
    let mut notes = last_pass.unwrap_or_else(|cause| vec![cause.to_string()]);
    notes.extend(failed_tasks.into_iter().chain(service.problems.list()).map(|problem| problem.message));
    response::readiness(ready, notes)
}

async fn metrics(State(service): State<Arc<Service>>) -> Response {
    response::metrics(&[service.health.gather(), service.task_metrics.0.gather()].concat())
}
