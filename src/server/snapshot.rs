//! What is served: one whole state of the source, built off the async threads and swapped in one step.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tracing::{debug, debug_span, error, info, warn};

use crate::fleet::Fleet;
use crate::refusal::Refusal;
use crate::render::{NodeConfig, PoolInput};
use crate::runtime::supervisor::TaskResult;
use crate::source::{Inputs, SourceState};
use crate::telemetry::{Impact, Problem};

/// A view is what requests and the status page see.
#[derive(Default)]
pub struct View {
    /// There is none until the source has been read once.
    pub snapshot: Option<Arc<Snapshot>>,
    /// These are the newest inputs, if they break a pool and so are not the ones served.
    pub rejected: Option<Arc<Rejected>>,
    pub problems: Vec<Problem>,
    /// Since then, a problem may have kept changes from being served.
    pub stale_since: Option<Timestamp>,
}

pub struct Snapshot {
    pub inputs: Inputs,
    pub pools: BTreeMap<String, Result<Arc<BuiltPool>, Refusal>>,
    pub built_at: Timestamp,
}

pub struct Rejected {
    inputs: Inputs,
    /// Each pool that is served and that these inputs would break, with the reason.
    pub pools: BTreeMap<String, Refusal>,
}

pub struct BuiltPool {
    /// The rendered MachineConfig's name.
    pub name: String,
    pub why: &'static str,
    pub config: NodeConfig,
}

/// Builds a view for each state of the source.
pub async fn keep_built(mut states: watch::Receiver<SourceState>, views: watch::Sender<Arc<View>>) -> TaskResult {
    loop {
        let (state, previous) = (states.borrow_and_update().clone(), views.borrow().clone());
        let views = views.clone();
        // The previous view is freed on that thread too, since it can be large.
        let build = tokio::task::spawn_blocking(move || drop(views.send_replace(Arc::new(previous.after(&state)))));
        build.await.or(Err("building the responses panicked, so the previous ones stay"))?;
        states.changed().await?;
    }
}

impl View {
    pub fn fleet(&self) -> Option<&Arc<Fleet>> {
        self.snapshot.as_ref()?.fleet()
    }

    /// The view that follows this one when the source is in `state`.
    pub fn after(&self, state: &SourceState) -> Self {
        let (snapshot, rejected) = match &state.inputs {
            Some(inputs) => self.build(inputs),
            None => (self.snapshot.clone(), self.rejected.clone()),
        };
        log_problems(&self.problems, &state.problems);
        let stale = rejected.is_some() || state.problems.iter().any(|problem| problem.impact != Impact::Optional);
        let stale_since = stale.then(|| self.stale_since.unwrap_or_else(Timestamp::now));
        Self { snapshot, rejected, problems: state.problems.clone(), stale_since }
    }

    fn build(&self, inputs: &Inputs) -> (Option<Arc<Snapshot>>, Option<Arc<Rejected>>) {
        let previous = self.snapshot.as_deref();
        if previous.is_some_and(|previous| previous.inputs == *inputs) {
            return (self.snapshot.clone(), None);
        }
        if self.rejected.as_ref().is_some_and(|rejected| rejected.inputs == *inputs) {
            return (self.snapshot.clone(), self.rejected.clone());
        }
        let next = Snapshot::build(inputs.clone(), previous);
        let broken = previous.map(|previous| next.broken_since(previous)).unwrap_or_default();
        if broken.is_empty() || !inputs.keep_last_good {
            next.log_changes(previous);
            return (Some(Arc::new(next)), None);
        }
        // Keeping only the broken pool would serve it with the new hosts, a state that the source was never in.
        for (pool, refusal) in &broken {
            let (reason, detail) = (refusal.reason.as_str(), &*refusal.detail);
            let config = previous.and_then(|previous| previous.served(pool)).map(|good| good.name.as_str());
            error!(pool, reason, detail, config, "a change is broken, so the last good config stays");
        }
        (self.snapshot.clone(), Some(Arc::new(Rejected { inputs: next.inputs, pools: broken })))
    }
}

impl Snapshot {
    pub fn fleet(&self) -> Option<&Arc<Fleet>> {
        self.inputs.fleet.as_ref()
    }

    pub fn has_pool(&self, name: &str) -> bool {
        self.pools.contains_key(name) || self.fleet().is_some_and(|fleet| fleet.pools.contains_key(name))
    }

    fn served(&self, pool: &str) -> Option<&BuiltPool> {
        self.pools.get(pool)?.as_deref().ok()
    }

    fn build(inputs: Inputs, previous: Option<&Snapshot>) -> Self {
        let mut pools = BTreeMap::new();
        for (name, input) in &inputs.pools {
            let unchanged = previous.filter(|previous| previous.inputs.pools.get(name) == Some(input));
            let pool = match unchanged.and_then(|previous| previous.pools.get(name)) {
                Some(pool) => pool.clone(),
                None => input.clone().and_then(|input| BuiltPool::build(name, &input)),
            };
            pools.insert(name.clone(), pool);
        }
        Self { inputs, pools, built_at: Timestamp::now() }
    }

    fn broken_since(&self, previous: &Snapshot) -> BTreeMap<String, Refusal> {
        let once_served = self.pools.iter().filter(|(name, _)| previous.served(name).is_some());
        once_served.filter_map(|(name, pool)| Some((name.clone(), pool.as_ref().err()?.clone()))).collect()
    }

    fn log_changes(&self, previous: Option<&Snapshot>) {
        if let Some(fleet) = self.fleet() {
            let (pools, hosts) = (fleet.pools.len(), fleet.inventory.hosts.len());
            info!(fleet = &*fleet.definition.name, pools, hosts, "serving");
        }
        for (pool, built) in &self.pools {
            if previous.is_some_and(|previous| previous.inputs.pools.get(pool) == self.inputs.pools.get(pool)) {
                continue;
            }
            match built {
                Ok(built) => info!(pool, config = built.name, "serving"),
                Err(Refusal { reason, detail }) => {
                    warn!(pool, reason = reason.as_str(), detail = &**detail, "pool cannot be served");
                }
            }
        }
    }
}

impl BuiltPool {
    fn build(pool: &str, input: &PoolInput) -> Result<Arc<Self>, Refusal> {
        let _span = debug_span!("build", pool, config = input.name).entered();
        let start = std::time::Instant::now();
        let config = NodeConfig::build(input)?;
        debug!(bytes = input.machine_config.len(), micros = start.elapsed().as_micros() as u64, "built the pool");
        Ok(Arc::new(Self { name: input.name.clone(), why: input.why, config }))
    }
}

fn log_problems(before: &[Problem], now: &[Problem]) {
    for Problem { part, message, impact, .. } in now.iter().filter(|problem| !before.contains(problem)) {
        match impact {
            Impact::Blocking => error!(part, "{message}"),
            _ => warn!(part, "{message}"),
        }
    }
    for gone in before.iter().filter(|old| now.iter().all(|problem| problem.part != old.part)) {
        info!(part = gone.part, "recovered");
    }
}
