//! The HTTP side: listeners, the routes for nodes, and the admin address.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::metrics;
use super::routes::boots;
use crate::auth::Access;
use crate::pki::Identity;
use crate::server::snapshot::View;
use crate::telemetry::Problem;

/// The state that every route shares.
pub struct Server {
    /// The serving command's name.
    pub mode: &'static str,
    pub started: Timestamp,
    pub views: watch::Receiver<Arc<View>>,
    pub access: Access,
    pub identity: Option<watch::Sender<Arc<Identity>>>,
    /// Problems that are not the source's, by part.
    pub faults: watch::Sender<BTreeMap<&'static str, Problem>>,
    pub metrics: metrics::Metrics,
    pub boots: boots::RecentBoots,
}

impl Server {
    pub fn new(
        mode: &'static str,
        views: watch::Receiver<Arc<View>>,
        access: Access,
        identity: Option<Identity>,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            mode,
            started: Timestamp::now(),
            views,
            access,
            identity: identity.map(|identity| watch::Sender::new(Arc::new(identity))),
            faults: watch::Sender::default(),
            metrics: metrics::Metrics::new()?,
            boots: boots::RecentBoots::default(),
        })
    }

    /// Shows a problem on the admin address until its part is `recovered`, and logs it once.
    pub fn report(&self, problem: Problem) {
        self.faults.send_modify(|faults| {
            if faults.get(problem.part) != Some(&problem) {
                tracing::error!(part = problem.part, "{}", problem.message);
                faults.insert(problem.part, problem);
            }
        });
    }

    pub fn recovered(&self, part: &str) {
        self.faults.send_modify(|faults| _ = faults.remove(part));
    }

    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }
}
