//! The part of a server that only a fleet has: the machines' state, and what a machine needs to report back.

mod ejector;
mod origin;
mod rollout;
mod trust;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts};
use tokio::sync::watch;

use self::ejector::Ejector;
pub use self::origin::{UsedAddress, covers};
use self::rollout::Driver;
pub use self::rollout::Hook;
pub use self::trust::{Authorities, AuthoritySource};
use super::snapshot::View;
use crate::bmc::Bmcs;
use crate::machines::credential::Signer;
use crate::machines::{self, ReadyImages, Served, StatePlace, Tracker, TrackerOptions};
use crate::pki::Identity;
use crate::runtime::supervisor::{Supervisor, TaskResult};
use crate::telemetry::metrics::Registry;
use crate::telemetry::{Impact, Problem, Problems};

const READY_BUCKETS: [f64; 11] = [15.0, 30.0, 60.0, 120.0, 180.0, 300.0, 450.0, 600.0, 900.0, 1800.0, 3600.0];
const REPORTS_A_MINUTE: u32 = 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// The flags of `serve` that matter once its directory is a fleet.
pub struct FleetOptions {
    pub state_dir: PathBuf,
    pub state: StatePlace,
    pub boot_deadline: Duration,
    pub rollout_hook: Option<Hook>,
    /// This is a DNS name or an IP address, without brackets.
    pub advertise: Option<String>,
    pub bind_address: Option<IpAddr>,
    /// There is none when the TLS port is off.
    pub authorities: Option<AuthoritySource>,
}

/// These are the parts of the server that a fleet's state follows, or reports to.
pub struct Surroundings {
    pub views: watch::Receiver<Arc<View>>,
    /// There is none when the TLS port is off.
    pub certificate: Option<watch::Receiver<Arc<Identity>>>,
    pub problems: Arc<Problems>,
    pub registry: Registry,
}

/// `start` and `bootstrap` have none, and that of `serve` makes nothing until a fleet is served.
pub struct FleetState {
    options: FleetOptions,
    surroundings: Surroundings,
    /// This is the TLS port's number. For port 0 it is set once the kernel has chosen.
    pub secure_port: OnceLock<u16>,
    /// There are none without a boot port.
    pub images: watch::Sender<Option<Arc<ReadyImages>>>,
    active: OnceLock<Option<Active>>,
}

struct Active {
    tracker: Arc<Tracker>,
    bmcs: Arc<Bmcs>,
    authorities: watch::Sender<Option<Arc<Authorities>>>,
    /// These are the start of the current minute, and each machine's reports in it.
    reports: Mutex<(Instant, HashMap<String, u32>)>,
}

impl FleetState {
    pub fn new(options: FleetOptions, surroundings: Surroundings, secure_port: Option<u16>) -> Arc<Self> {
        let secure_port = secure_port.filter(|port| *port != 0).map(OnceLock::from).unwrap_or_default();
        Arc::new(Self { options, surroundings, secure_port, images: watch::Sender::default(), active: OnceLock::new() })
    }

    /// The task sleeps until the directory is a fleet.
    pub fn keep(self: Arc<Self>, supervisor: &mut Supervisor) {
        // A fleet's first request should not be the one to read the key and the CAs.
        self.active();
        supervisor.keep_running("machines", move || self.clone().run());
    }

    /// There is none unless a fleet is served.
    pub fn tracker(&self) -> Option<&Arc<Tracker>> {
        self.active().map(|active| &active.tracker)
    }

    /// There are none unless a fleet is served.
    pub fn bmcs(&self) -> Option<&Arc<Bmcs>> {
        self.active().map(|active| &active.bmcs)
    }

    /// Returns the CAs that a machine must trust to reach the TLS port. There are none if it is off, or in no fleet.
    pub fn authorities(&self) -> Option<Arc<Authorities>> {
        self.active()?.authorities.borrow().clone()
    }

    /// Counts a report, and returns whether the machine is within its rate.
    pub fn may_report(&self, name: String) -> bool {
        let Some(active) = self.active() else { return false };
        let mut reports = active.reports.lock();
        if reports.0.elapsed() >= Duration::from_secs(60) {
            *reports = (Instant::now(), HashMap::new());
        }
        let count = reports.1.entry(name).or_default();
        *count = count.saturating_add(1);
        *count <= REPORTS_A_MINUTE
    }

    /// Writes what was observed, if anything ever was.
    pub async fn shut_down(&self) {
        if let Some(Some(active)) = self.active.get() {
            active.tracker.shut_down().await;
        }
    }

    fn active(&self) -> Option<&Active> {
        if let Some(active) = self.active.get() {
            return active.as_ref();
        }
        self.surroundings.views.borrow().fleet()?;
        let report = |cause| {
            self.surroundings.problems.report(Problem::optional("state", format!("no state is kept: {cause}")));
        };
        self.active.get_or_init(|| self.activate().map_err(report).ok()).as_ref()
    }

    fn activate(&self) -> Result<Active, Box<dyn std::error::Error>> {
        let help = "Time from a machine's first request of a boot until it checked in as ready.";
        let histogram = HistogramOpts::new("machine_ready_seconds", help).buckets(READY_BUCKETS.into());
        let views = self.surroundings.views.clone();
        let images = self.images.subscribe();
        let tracker = Tracker::new(TrackerOptions {
            store: self.options.state.for_server(LOCK_PATIENCE),
            signer: Signer::new(&self.options.state_dir)?,
            served: Box::new(move || served(&views.borrow(), images.borrow().clone())),
            clock: Box::new(machines::now),
            boot_deadline: self.options.boot_deadline,
            has_rollout_hook: self.options.rollout_hook.is_some(),
            problems: self.surroundings.problems.clone(),
            time_to_ready: self.surroundings.registry.add(Histogram::with_opts(histogram)?)?,
        });
        // The task that follows the file reports a failure.
        let authorities = self.options.authorities.as_ref().and_then(|source| source.read().ok()).map(Arc::new);
        let reports = Mutex::new((Instant::now(), HashMap::new()));
        let tracker = Arc::new(tracker);
        let bmcs = Arc::new(Bmcs::new(tracker.clone()));
        Ok(Active { tracker, bmcs, authorities: watch::Sender::new(authorities), reports })
    }

    async fn run(self: Arc<Self>) -> TaskResult {
        self.surroundings.views.clone().wait_for(|view| view.fleet().is_some()).await?;
        let Some(active) = self.active() else { return std::future::pending().await };
        let source = self.options.authorities.as_ref();
        let hook = self.options.rollout_hook.clone();
        let driver = Arc::new(Driver { tracker: active.tracker.clone(), bmcs: active.bmcs.clone(), hook });
        let ejector = Arc::new(Ejector { tracker: active.tracker.clone(), bmcs: active.bmcs.clone() });
        tokio::select! {
            biased;
            ended = self.follow_changes(&active.tracker) => ended,
            ended = active.tracker.clone().keep_writing() => Ok(ended?),
            ended = driver.keep_driving() => ended,
            ended = ejector.keep_ejecting() => ended,
            ended = trust::follow(source, &active.authorities, &self.surroundings.problems) => ended,
        }
    }

    async fn follow_changes(&self, tracker: &Tracker) -> TaskResult {
        let Surroundings { views, certificate, problems, .. } = &self.surroundings;
        let mut views = views.clone();
        let mut images = self.images.subscribe();
        loop {
            let checks_in = views.borrow_and_update().fleet().is_some_and(|fleet| fleet.definition.check_in);
            if checks_in && certificate.is_none() {
                let message = "checkIn needs TLS, so no machine will become ready; turn --secure-port on";
                problems.report(Problem::optional("check-in", message));
            } else {
                problems.recovered("check-in");
            }
            tracker.wake();
            tokio::select! {
                changed = views.changed() => changed?,
                changed = images.changed() => changed?,
            }
        }
    }
}

fn served(view: &View, images: Option<Arc<ReadyImages>>) -> Option<Served> {
    let cause = view.problems.iter().find(|problem| problem.impact != Impact::Optional);
    let stale_because = cause.map_or("/readyz says why", |problem| &problem.message);
    Some(Served {
        fleet: view.fleet()?.clone(),
        read_at: view.snapshot.as_ref()?.built_at.as_millisecond(),
        stale_because: view.stale_since.map(|_| stale_because.to_owned()),
        images,
    })
}
