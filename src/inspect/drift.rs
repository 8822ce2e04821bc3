//! Nodes whose install-time settings differ from what their pool would give a new node.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use crate::document::Element;
use crate::document::text::printable;
use crate::ignition::v3;
use crate::inspect::diff;
use crate::k8s::{ApiError, Cluster, kind};
use crate::resource::{DaemonSettings, Labels, MachineConfig, Pool, annotation, name_of};

const FIRST_CONFIG: &str = "machineconfiguration.openshift.io/firstPivotConfig";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    Drifted,
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeDrift {
    pub node: String,
    pub pool: Option<String>,
    pub state: State,
    pub booted_with: Option<String>,
    pub differences: Vec<String>,
    pub target: Option<String>,
    /// Why the state is unknown.
    pub reason: Option<String>,
}

/// A rendered config, or why it cannot be compared.
type Fetched = Rc<Result<(v3::Config, DaemonSettings), String>>;

pub async fn survey(cluster: &Cluster) -> Result<Vec<NodeDrift>, ApiError> {
    let pools = cluster.list(&kind::POOLS, |object| Pool::read(object).0).await?;
    let mut nodes = cluster.list(&kind::NODES, |node| NodeDrift::unknown(node, &pools)).await?;
    let (mut configs, mut compared) = (HashMap::new(), HashMap::new());
    for node in nodes.iter_mut().filter(|node| node.reason.is_none()) {
        let (Some(booted), Some(target)) = (&node.booted_with, &node.target) else { continue };
        let (old, new) = (fetch(cluster, booted, &mut configs).await?, fetch(cluster, target, &mut configs).await?);
        let outcome = compared.entry((booted.clone(), target.clone())).or_insert_with(|| differences(&old, &new));
        match outcome.clone() {
            Ok(found) if found.is_empty() => node.state = State::Current,
            Ok(found) => (node.state, node.differences) = (State::Drifted, found),
            Err(reason) => node.reason = Some(reason),
        }
    }
    Ok(nodes)
}

impl NodeDrift {
    fn unknown(node: &Element, pools: &[Pool]) -> Self {
        let labels = node.dig(&["metadata", "labels"]).into_iter().flat_map(Element::entries);
        let labels = labels.map(|label| (label.key.to_string(), label.node.text().map_or("", |text| text).into()));
        let pool = pool_of(&labels.collect(), pools);
        let filled = |text: &str| (!text.is_empty()).then(|| printable(text));
        let booted_with = filled(annotation(node, FIRST_CONFIG));
        let target = pool.ok().and_then(|pool| filled(&pool.target.name));
        let reason = match (pool, &booted_with, &target) {
            (_, None, _) => Some("the node has no firstPivotConfig annotation"),
            (Err(reason), ..) => Some(reason),
            (_, _, None) => Some("the pool has no rendered config"),
            _ => None,
        };
        let (pool, reason) = (pool.ok().map(|pool| pool.name.clone()), reason.map(Into::into));
        Self {
            node: name_of(node).into(),
            pool,
            state: State::Unknown,
            booted_with,
            differences: Vec::new(),
            target,
            reason,
        }
    }
}

/// OpenShift's rule: master, else the one custom pool, else worker.
fn pool_of<'a>(labels: &Labels, pools: &'a [Pool]) -> Result<&'a Pool, &'static str> {
    let selecting: Vec<_> = pools.iter().filter(|pool| pool.node_selector.selects(labels)).collect();
    let named = |name: &str| selecting.iter().find(|pool| pool.name == name).copied();
    let custom: Vec<_> = selecting.iter().filter(|pool| !matches!(&*pool.name, "master" | "worker")).collect();
    match (named("master"), &custom[..]) {
        (Some(master), _) => Ok(master),
        (None, [only]) => Ok(only),
        (None, []) => named("worker").ok_or("no pool selects the node"),
        (None, _) => Err("several custom pools select the node"),
    }
}

async fn fetch(cluster: &Cluster, name: &str, known: &mut HashMap<String, Fetched>) -> Result<Fetched, ApiError> {
    if let Some(known) = known.get(name) {
        return Ok(known.clone());
    }
    let read = match cluster.get(&kind::MACHINE_CONFIGS, name).await?.as_ref().map(MachineConfig::read) {
        None => Err(format!("MachineConfig {name} no longer exists")),
        Some((_, findings)) if findings.has_errors() => Err(format!("{name} is invalid: {}", findings.summary())),
        Some((config, _)) => Ok((config.ignition.unwrap_or_default(), config.settings)),
    };
    Ok(known.entry(name.into()).or_insert(read.into()).clone())
}

fn differences(old: &Fetched, new: &Fetched) -> Result<Vec<String>, String> {
    let (old, new) = ((**old).as_ref().map_err(String::clone)?, (**new).as_ref().map_err(String::clone)?);
    let found = diff::install_time_changes((&old.0, &old.1), (&new.0, &new.1));
    Ok(found.iter().map(diff::Difference::summary).collect())
}
