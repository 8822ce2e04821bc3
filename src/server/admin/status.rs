//! The server's state at one moment: the JSON of `/status`, and what the page and metrics are made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::auth::AuthMode;
use crate::document::Text;
use crate::document::text::printable;
use crate::fleet::Fleet;
use crate::ignition::Spec;
use crate::machines::State;
use crate::pki::certificate::Summary;
use crate::refusal::Refusal;
use crate::render::HostIndex;
use crate::server::Server;
use crate::server::event::Event;
use crate::server::snapshot::{BuiltPool, View};
use crate::telemetry::{Impact, Problem};

const INVALID_HOSTS_SHOWN: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: &'static str,
    pub mode: &'static str,
    pub started: String,
    pub ready: bool,
    pub source: SourceStatus,
    pub problems: Vec<Problem>,
    pub pools: Vec<PoolStatus>,
    pub host_configs: HostStatus,
    pub certificate: Option<Summary>,
    pub auth: AuthMode,
    /// The first one signs.
    pub token_key_ids: Vec<String>,
    pub recent_boots: Vec<Arc<Event>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetStatus {
    pub name: Text,
    pub hosts: usize,
    pub check_in: bool,
    /// The number of machines in each state. It is absent while the state cannot be read.
    pub machines: Option<BTreeMap<State, usize>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    pub synced: bool,
    pub last_change: Option<String>,
    pub stale_seconds: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    pub name: String,
    pub config: Option<String>,
    pub why: Option<&'static str>,
    pub refusal: Option<Refusal>,
    pub rejected_change: Option<Refusal>,
    pub specs: Vec<SpecStatus>,
}

#[derive(Serialize)]
pub struct SpecStatus {
    pub spec: Spec,
    pub servable: bool,
    pub obstacle: Option<String>,
}

#[derive(Default, Serialize)]
pub struct HostStatus {
    pub total: usize,
    pub invalid: usize,
    /// These say what is wrong with the first few.
    pub faults: Vec<String>,
}

impl Status {
    pub fn of(server: &Server) -> Self {
        let view = server.view();
        let snapshot = view.snapshot.as_deref();
        let pools = PoolStatus::all(&view);
        let mut problems = [view.problems.clone(), server.problems.list(), server.tasks.problems.list()].concat();
        let blocked = problems.iter().any(|problem| problem.impact == Impact::Blocking);
        if snapshot.is_some() && !blocked && pools.iter().all(|pool| pool.refusal.is_some()) {
            problems.push(Problem::blocking("pools", "no pool can be served"));
        }
        Self {
            version: env!("CARGO_PKG_VERSION"),
            mode: server.mode,
            started: format!("{:.0}", server.started),
            ready: snapshot.is_some() && problems.iter().all(|problem| problem.impact != Impact::Blocking),
            source: SourceStatus {
                synced: snapshot.is_some(),
                last_change: snapshot.map(|snapshot| format!("{:.0}", snapshot.built_at)),
                stale_seconds: view.stale_since.map(|since| Timestamp::now().duration_since(since).as_secs().max(1)),
            },
            problems,
            pools,
            host_configs: snapshot.map(|snapshot| HostStatus::of(&snapshot.inputs.hosts)).unwrap_or_default(),
            certificate: server.identity.as_ref().map(|identity| identity.borrow().certificate.clone()),
            auth: server.access.mode,
            token_key_ids: server.access.keys.borrow().ids().into_iter().map(String::from).collect(),
            recent_boots: server.recent.newest_first(),
            fleet: snapshot.and_then(|snapshot| snapshot.fleet()).map(|fleet| FleetStatus {
                name: fleet.definition.name.clone(),
                hosts: fleet.inventory.hosts.len(),
                check_in: fleet.definition.check_in,
                machines: None,
            }),
        }
    }

    /// Returns one line for each thing that is amiss.
    pub fn notes(&self) -> Vec<String> {
        let unsynced = (!self.source.synced).then(|| "blocking: the source has not been read yet".to_owned());
        let problems = self.problems.iter().map(|problem| format!("{}: {}", problem.impact.as_str(), problem.message));
        let pools = self.pools.iter().filter_map(|pool| {
            let refused = pool.refusal.as_ref().map(|refusal| format!("pool {} is not served: {refusal}", pool.name));
            let kept = |refusal| format!("pool {} serves its last good config: {refusal}", pool.name);
            refused.or(pool.rejected_change.as_ref().map(kept))
        });
        unsynced.into_iter().chain(problems).chain(pools).chain(self.host_configs.faults.clone()).collect()
    }
}

impl PoolStatus {
    fn all(view: &View) -> Vec<Self> {
        let Some(snapshot) = &view.snapshot else { return Vec::new() };
        if let Some(fleet) = snapshot.fleet() {
            return fleet.pools.keys().map(|name| Self::of_fleet(fleet, name)).collect();
        }
        let rejected = |name: &String| view.rejected.as_ref()?.pools.get(name).cloned();
        snapshot.pools.iter().map(|(name, pool)| Self::of(name, pool.as_deref(), rejected(name))).collect()
    }

    /// Each host has a config of its own, so the pool's first stands for them all.
    fn of_fleet(fleet: &Fleet, name: &str) -> Self {
        let obstacles = fleet.obstacles(name);
        let spec = |spec: &Spec| {
            let obstacle = obstacles.as_ref().ok().and_then(|obstacles| obstacles.get(spec)).cloned();
            SpecStatus { spec: *spec, servable: obstacles.is_ok() && obstacle.is_none(), obstacle }
        };
        Self {
            name: name.into(),
            config: fleet.config_name_of_sample(name).map(|config| config.to_string()),
            why: Some("it is the merge of the pool's configs, for its first host"),
            specs: Spec::served().iter().map(spec).collect(),
            // A pool that waits for its first row has nothing wrong with it.
            refusal: None,
            rejected_change: None,
        }
    }

    fn of(name: &str, pool: Result<&BuiltPool, &Refusal>, rejected_change: Option<Refusal>) -> Self {
        let built = pool.ok();
        let spec = |spec: &Spec| {
            let obstacle = built.and_then(|built| built.config.obstacle(*spec));
            SpecStatus { spec: *spec, servable: built.is_some() && obstacle.is_none(), obstacle }
        };
        Self {
            name: name.into(),
            config: built.map(|built| built.name.clone()),
            why: built.map(|built| built.why),
            refusal: pool.err().cloned(),
            rejected_change,
            specs: Spec::served().iter().map(spec).collect(),
        }
    }
}

impl HostStatus {
    fn of(hosts: &HostIndex) -> Self {
        let invalid = || hosts.all().iter().filter_map(|host| Some((&host.name, host.overlay.as_ref().err()?)));
        let shown = invalid().take(INVALID_HOSTS_SHOWN);
        let faults = shown.map(|(name, cause)| format!("HostConfig {} is invalid: {cause}", printable(name))).collect();
        Self { total: hosts.all().len(), invalid: invalid().count(), faults }
    }
}
