//! The state that every route and task of a server shares.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::admin::recent::RecentRequests;
use super::fleet_state::FleetState;
use super::metrics::Metrics;
use super::snapshot::View;
use super::workers::Workers;
use crate::auth::Access;
use crate::pki::Identity;
use crate::runtime::supervisor::TaskHealth;
use crate::telemetry::Problems;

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
    pub fleet_state: FleetState,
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
            fleet_state: FleetState::default(),
        })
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
