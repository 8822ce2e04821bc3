//! The part of a server that only a fleet has: the machines' state, and what a machine needs to report back.

mod origin;
mod trust;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use prometheus::{Histogram, HistogramOpts};
use tokio::sync::watch;

pub use self::origin::covers;
pub use self::trust::{Authorities, AuthoritySource};
use super::Server;
use super::routes::request::NodeRequest;
use crate::document::Text;
use crate::fleet::Host;
use crate::machines::check_in::REPORT_PATH;
use crate::machines::{Tracker, Unavailable};
use crate::refusal::{Reason, Refusal};
use crate::resource::HostId;
use crate::runtime::supervisor::{Supervisor, TaskResult};
use crate::telemetry::Problem;

const READY_BUCKETS: [f64; 11] = [15.0, 30.0, 60.0, 120.0, 180.0, 300.0, 450.0, 600.0, 900.0, 1800.0, 3600.0];
const REPORTS_A_MINUTE: u32 = 20;

/// The flags of `serve` that matter once its directory is a fleet.
pub struct FleetOptions {
    pub state_dir: PathBuf,
    pub boot_deadline: Duration,
    /// This is a DNS name or an IP address, without brackets.
    pub advertise: Option<String>,
    pub bind_address: Option<IpAddr>,
    /// There is none when the TLS port is off.
    pub authorities: Option<AuthoritySource>,
}

/// `start` and `bootstrap` have no options, and nothing else is made until a fleet is served.
#[derive(Default)]
pub struct FleetState {
    pub options: Option<FleetOptions>,
    /// This is the TLS port's number. For port 0 it is set once the kernel has chosen.
    pub secure_port: OnceLock<u16>,
    active: OnceLock<Option<Active>>,
}

struct Active {
    tracker: Arc<Tracker>,
    authorities: watch::Sender<Option<Arc<Authorities>>>,
    /// These are the start of the current minute, and each machine's reports in it.
    reports: Mutex<(Instant, HashMap<Text, u32>)>,
}

/// An installation is all that an installer needs to erase a disk and say how it went.
pub struct Installation {
    pub disk: Text,
    pub report_url: String,
    /// It goes into `Authorization: Bearer`.
    pub credential: String,
}

impl FleetState {
    pub fn new(options: Option<FleetOptions>, secure_port: Option<u16>) -> Self {
        let secure_port = secure_port.filter(|port| *port != 0).map(OnceLock::from).unwrap_or_default();
        Self { options, secure_port, active: OnceLock::new() }
    }
}

impl From<Unavailable> for Refusal {
    fn from(error: Unavailable) -> Self {
        Reason::StateUnavailable.because(error.to_string())
    }
}

impl Server {
    /// There is none unless a fleet is served.
    pub fn tracker(&self) -> Option<&Arc<Tracker>> {
        self.active().map(|active| &active.tracker)
    }

    /// Returns the CAs that a machine must trust to reach the TLS port. There are none if it is off, or in no fleet.
    pub fn authorities(&self) -> Option<Arc<Authorities>> {
        self.active()?.authorities.borrow().clone()
    }

    /// Returns the disk that this request's machine may be installed on now. On any doubt there is none.
    pub async fn disk_to_install(&self, host: &Host, named: &[HostId]) -> Option<Text> {
        self.tracker()?.disk_to_install(host, named).await
    }

    /// Each call counts as an attempt and supersedes the last, so it is only for a request that gets an installer.
    pub async fn begin_installation(
        &self,
        host: &Host,
        request: &NodeRequest,
        peer: IpAddr,
    ) -> Result<Installation, Refusal> {
        let report_url = self.secure_origin(request)? + REPORT_PATH;
        let begun = self.tracker().ok_or(Unavailable)?.begin_installation(host, &request.hosts, peer).await?;
        let (disk, credential) =
            begun.ok_or_else(|| Reason::NotArmed.because("this machine is not armed; `machines install` arms it"))?;
        Ok(Installation { disk, report_url, credential })
    }

    /// Counts a report, and returns whether the machine is within its rate.
    pub(super) fn may_report(&self, name: &Text) -> bool {
        let Some(active) = self.active() else { return false };
        let mut reports = active.reports.lock().unwrap_or_else(PoisonError::into_inner);
        if reports.0.elapsed() >= Duration::from_secs(60) {
            *reports = (Instant::now(), HashMap::new());
        }
        let count = reports.1.entry(name.clone()).or_default();
        *count = count.saturating_add(1);
        *count <= REPORTS_A_MINUTE
    }

    /// Waits until what was observed is written, if anything ever was.
    pub(super) async fn flush_machines(&self) {
        if let Some(Some(active)) = self.fleet_state.active.get() {
            active.tracker.flush().await;
        }
    }

    fn active(&self) -> Option<&Active> {
        if let Some(active) = self.fleet_state.active.get() {
            return active.as_ref();
        }
        let options = self.fleet_state.options.as_ref()?;
        self.view().snapshot.as_ref()?.fleet()?;
        let activate = || {
            let report = |cause| self.problems.report(Problem::optional("state", format!("no state is kept: {cause}")));
            self.activate(options).map_err(report).ok()
        };
        self.fleet_state.active.get_or_init(activate).as_ref()
    }

    fn activate(&self, options: &FleetOptions) -> Result<Active, Box<dyn std::error::Error>> {
        let help = "Time from a machine's first request of a boot until it checked in as ready.";
        let histogram = HistogramOpts::new("machine_ready_seconds", help).buckets(READY_BUCKETS.into());
        let time_to_ready = self.metrics.registry.add(Histogram::with_opts(histogram)?)?;
        let (state_dir, problems) = (options.state_dir.clone(), self.problems.clone());
        let tracker = Arc::new(Tracker::new(state_dir, options.boot_deadline, problems, time_to_ready)?);
        tracker.set_fleet_stale(self.view().stale_since.is_some());
        // The task that follows the file reports a failure.
        let authorities = options.authorities.as_ref().and_then(|source| source.read().ok()).map(Arc::new);
        let reports = Mutex::new((Instant::now(), HashMap::new()));
        Ok(Active { tracker, authorities: watch::Sender::new(authorities), reports })
    }
}

/// The task sleeps until the directory is a fleet.
pub(super) fn keep(supervisor: &mut Supervisor, server: Arc<Server>) {
    if server.fleet_state.options.is_some() {
        // A fleet's first request should not be the one to read the key and the CAs.
        server.active();
        supervisor.keep_running("machines", move || run(server.clone()));
    }
}

async fn run(server: Arc<Server>) -> TaskResult {
    server.views.subscribe().wait_for(|view| view.snapshot.as_ref().is_some_and(|all| all.fleet().is_some())).await?;
    let Some(active) = server.active() else { return std::future::pending().await };
    tokio::select! {
        biased;
        ended = follow_fleet(&server, &active.tracker) => ended,
        ended = active.tracker.clone().keep_writing() => Ok(ended?),
        ended = trust::follow(&server, &active.authorities) => ended,
    }
}

async fn follow_fleet(server: &Server, tracker: &Tracker) -> TaskResult {
    let (mut views, mut followed) = (server.views.subscribe(), None);
    loop {
        let (snapshot, is_stale) = {
            let view = views.borrow_and_update();
            (view.snapshot.clone(), view.stale_since.is_some())
        };
        tracker.set_fleet_stale(is_stale);
        if let Some(snapshot) = snapshot.filter(|snapshot| followed != Some(snapshot.built_at))
            && let Some(fleet) = snapshot.fleet()
        {
            followed = Some(snapshot.built_at);
            tracker.follow(fleet.clone(), snapshot.built_at.as_millisecond());
            if fleet.definition.check_in && server.identity.is_none() {
                let message = "checkIn needs TLS, so no machine will become ready; turn --secure-port on";
                server.problems.report(Problem::optional("check-in", message));
            } else {
                server.problems.recovered("check-in");
            }
        }
        views.changed().await?;
    }
}
