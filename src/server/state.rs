//! The state that every route and task of a server shares.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::admin::recent::RecentRequests;
use super::fleet_state::{FleetOptions, FleetState, Surroundings};
use super::metrics::Metrics;
use super::snapshot::View;
use super::workers::Workers;
use crate::auth::Access;
use crate::machines::{Tracker, Unavailable};
use crate::pki::Identity;
use crate::runtime::supervisor::TaskHealth;
use crate::telemetry::Problems;
use crate::telemetry::metrics::Registry;

pub struct Server {
    /// The serving command's name.
    pub mode: &'static str,
    pub started: Timestamp,
    pub views: watch::Sender<Arc<View>>,
    pub access: Access,
    /// The certificate and its key. There are none when the TLS port is off.
    pub identity: Option<watch::Sender<Arc<Identity>>>,
    /// The problems that are neither the source's nor a task's.
    pub problems: Arc<Problems>,
    pub tasks: Arc<TaskHealth>,
    pub metrics: Metrics,
    pub recent: RecentRequests,
    pub workers: Workers,
    /// Only `serve` has one.
    pub fleet: Option<Arc<FleetState>>,
}

impl Server {
    pub fn new(
        mode: &'static str,
        first: View,
        access: Access,
        identity: Option<Identity>,
    ) -> prometheus::Result<Self> {
        let metrics = Metrics::new()?;
        Ok(Self {
            mode,
            started: Timestamp::now(),
            views: watch::Sender::new(Arc::new(first)),
            access,
            identity: identity.map(|identity| watch::Sender::new(Arc::new(identity))),
            problems: Arc::default(),
            tasks: TaskHealth::new(&metrics.registry)?,
            metrics,
            recent: RecentRequests::default(),
            workers: Workers::default(),
            fleet: None,
        })
    }

    pub fn with_fleet(self, options: Option<FleetOptions>, secure_port: Option<u16>) -> Self {
        let surroundings = Surroundings {
            views: self.views.subscribe(),
            certificate: self.identity.as_ref().map(watch::Sender::subscribe),
            problems: self.problems.clone(),
            registry: Registry(self.metrics.registry.0.clone()),
        };
        Self { fleet: options.map(|options| FleetState::new(options, surroundings, secure_port)), ..self }
    }

    pub fn fleet_state(&self) -> Result<&FleetState, Unavailable> {
        self.fleet.as_deref().ok_or(Unavailable)
    }

    pub fn tracker(&self) -> Result<&Arc<Tracker>, Unavailable> {
        self.fleet_state()?.tracker().ok_or(Unavailable)
    }

    /// A directory that has not stood still yet may turn out to be one.
    pub fn may_be_a_fleet(&self) -> bool {
        match &self.views.borrow().snapshot {
            Some(snapshot) => snapshot.fleet().is_some(),
            None => self.mode == "serve",
        }
    }

    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }
}
