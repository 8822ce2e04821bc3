//! Finished responses, rebuilt off the async threads whenever a source's inputs change.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tracing::{error, info, warn};

use crate::refusal::Refusal;
use crate::render::{NodeConfig, PoolInput};
use crate::source::{Inputs, SourceState};
use crate::telemetry::{Impact, Problem};

/// What requests and the status page see.
#[derive(Default)]
pub struct View {
    /// Absent until the source has been read once.
    pub snapshot: Option<Arc<Snapshot>>,
    pub problems: Vec<Problem>,
    /// Since when a problem may have kept changes from being served.
    pub stale_since: Option<Timestamp>,
}

pub struct Snapshot {
    pub inputs: Inputs,
    pub pools: BTreeMap<String, Pool>,
    pub built_at: Timestamp,
}

#[derive(Clone)]
pub struct Pool {
    pub served: Result<Arc<Built>, Refusal>,
    /// Why the newest inputs are not the ones served.
    pub rejected: Option<Refusal>,
}

pub struct Built {
    pub name: String,
    pub why: &'static str,
    pub config: NodeConfig,
}

/// Follows the source until it ends. One thread builds everything, so each build reuses the last one's memory.
pub fn keep_built(source: watch::Receiver<SourceState>, views: watch::Sender<Arc<View>>) -> io::Result<()> {
    let runtime = tokio::runtime::Handle::current();
    std::thread::Builder::new().name("builder".into()).spawn(move || runtime.block_on(follow(source, views))).map(drop)
}

async fn follow(mut source: watch::Receiver<SourceState>, views: watch::Sender<Arc<View>>) {
    loop {
        let SourceState { inputs, problems } = source.borrow_and_update().clone();
        let previous = views.borrow().clone();
        let mut snapshot = previous.snapshot.clone();
        if let Some(inputs) = inputs.filter(|inputs| snapshot.as_ref().is_none_or(|built| built.inputs != *inputs)) {
            match catch_unwind(AssertUnwindSafe(|| Snapshot::build(inputs, snapshot.as_deref()))) {
                Ok(built) => snapshot = Some(Arc::new(built)),
                Err(_) => error!("building the responses failed, so the previous ones stay"),
            }
        }
        log_problems(&previous.problems, &problems);
        let stale = problems.iter().any(|problem| problem.impact != Impact::Optional)
            || snapshot.iter().flat_map(|snapshot| snapshot.pools.values()).any(|pool| pool.rejected.is_some());
        let stale_since = stale.then(|| previous.stale_since.unwrap_or_else(Timestamp::now));
        views.send_replace(Arc::new(View { snapshot, problems, stale_since }));
        drop(previous);
        if source.changed().await.is_err() {
            return;
        }
    }
}

impl Snapshot {
    fn build(inputs: Inputs, previous: Option<&Snapshot>) -> Self {
        let pool = |(name, input): (&String, &Result<PoolInput, Refusal>)| {
            let earlier = previous.and_then(|previous| previous.pools.get(name).zip(previous.inputs.pools.get(name)));
            let pool = match earlier {
                Some((pool, earlier_input)) if earlier_input == input => pool.clone(),
                _ => Pool::build(name, input, earlier.map(|(pool, _)| pool).filter(|_| inputs.keep_last_good)),
            };
            (name.clone(), pool)
        };
        Self { pools: inputs.pools.iter().map(pool).collect(), inputs, built_at: Timestamp::now() }
    }
}

impl Pool {
    fn build(pool: &str, input: &Result<PoolInput, Refusal>, fallback: Option<&Pool>) -> Self {
        let built = input.as_ref().map_err(Refusal::clone).and_then(|input| {
            Ok(Arc::new(Built { config: NodeConfig::build(input)?, name: input.name.clone(), why: input.why }))
        });
        match (built, fallback.and_then(|pool| pool.served.clone().ok())) {
            (Ok(built), _) => {
                info!(pool, config = built.name, "serving");
                Self { served: Ok(built), rejected: None }
            }
            (Err(refusal), Some(good)) => {
                let (reason, detail) = (refusal.reason.as_str(), &*refusal.detail);
                error!(pool, reason, detail, config = good.name, "a change is broken, so the last good config stays");
                Self { served: Ok(good), rejected: Some(refusal) }
            }
            (Err(refusal), None) => {
                warn!(pool, reason = refusal.reason.as_str(), detail = &*refusal.detail, "pool cannot be served");
                Self { served: Err(refusal), rejected: None }
            }
        }
    }
}

fn log_problems(before: &[Problem], now: &[Problem]) {
    for Problem { part, message, impact } in now.iter().filter(|problem| !before.contains(problem)) {
        match impact {
            Impact::Blocking => error!(part, "{message}"),
            _ => warn!(part, "{message}"),
        }
    }
    for gone in before.iter().filter(|old| now.iter().all(|problem| problem.part != old.part)) {
        info!(part = gone.part, "recovered");
    }
}
