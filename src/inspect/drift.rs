//! Nodes whose install-time settings differ from what their pool would give a new node.

use std::collections::HashMap;

use serde::Serialize;

use crate::document::Element;
use crate::document::text::printable;
use crate::ignition::compare::Difference;
use crate::ignition::v3;
use crate::inspect::diff;
use crate::k8s::{ApiError, Cause, Cluster, kind};
use crate::resource::release::Feature;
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

/// Why a node cannot be compared with its pool.
#[derive(Debug, Clone, thiserror::Error)]
enum Unknown {
    #[error("no pool selects the node")]
    NoPool,
    #[error("several custom pools select the node")]
    SeveralPools,
    #[error("the pool has no rendered config")]
    NotRendered,
    #[error(
        "the node has no firstPivotConfig annotation, which OpenShift gives only to nodes that join on {} or later",
        Feature::FirstPivotConfig.since()
    )]
    NoFirstConfig,
    #[error("MachineConfig {0} no longer exists; `oc adm prune renderedmachineconfigs` deletes first-boot configs too")]
    Pruned(String),
    #[error("{name} is invalid: {faults}")]
    Invalid { name: String, faults: String },
}

type Rendered = Result<(v3::Config, DaemonSettings), Unknown>;
type Comparison = Result<Vec<String>, Unknown>;

pub async fn survey(cluster: &Cluster) -> Result<Vec<NodeDrift>, ApiError> {
    let pools = cluster.list(&kind::POOLS, |object| Pool::read(object).0).await?;
    let nodes = cluster.list(&kind::NODES, |node| read_node(node, &pools)).await?;
    let (mut reports, unread_reports) = match cluster.list(&kind::MACHINE_CONFIG_NODES, read_report).await {
        Ok(reports) => (reports.into_iter().collect(), None),
        Err(failure) if failure.cause == Cause::Absent => (HashMap::new(), None),
        Err(failure) if failure.cause == Cause::Forbidden => (HashMap::new(), Some(failure)),
        Err(failure) => return Err(failure),
    };
    let mut comparer = Comparer { cluster, configs: HashMap::new(), comparisons: HashMap::new() };
    let mut surveyed = Vec::new();
    for (mut node, pool) in nodes.into_iter().flatten() {
        let comparison = match (pool, &node.booted_with, &node.target) {
            (Err(unknown), ..) => Err(unknown),
            (_, None, _) => Err(Unknown::NoFirstConfig),
            (_, _, None) => Err(Unknown::NotRendered),
            (Ok(()), Some(booted), Some(target)) => comparer.compare(booted, target).await?,
        };
        let reported = reports.remove(&node.node).unwrap_or_default();
        match comparison {
            Ok(found) if !found.is_empty() => node.differences = found,
            _ if !reported.is_empty() => node.differences = reported,
            Ok(_) => node.state = State::Current,
            // An empty report proves nothing, since it is the same where the feature is off.
            Err(unknown) => match &unread_reports {
                Some(failure) => node.reason = Some(format!("{unknown}; and {failure}")),
                None => node.reason = Some(unknown.to_string()),
            },
        }
        if !node.differences.is_empty() {
            node.state = State::Drifted;
        }
        surveyed.push(node);
    }
    Ok(surveyed)
}

/// Returns what the Node itself says, and whether it has a pool. A Windows node gets no Ignition config at all.
fn read_node(node: &Element, pools: &[Pool]) -> Option<(NodeDrift, Result<(), Unknown>)> {
    if node.text_at(&["metadata", "labels", "kubernetes.io/os"]) == "windows" {
        return None;
    }
    let labels = node.dig(&["metadata", "labels"]).into_iter().flat_map(Element::entries);
    let labels = labels.map(|label| (label.key.to_string(), label.node.text().map_or("", |text| text).into()));
    let pool = pool_of(&labels.collect(), pools);
    let filled = |text: &str| (!text.is_empty()).then(|| printable(text));
    let drift = NodeDrift {
        node: name_of(node).into(),
        pool: pool.as_ref().ok().map(|pool| pool.name.clone()),
        state: State::Unknown,
        booted_with: filled(annotation(node, FIRST_CONFIG)),
        differences: Vec::new(),
        target: pool.as_ref().ok().and_then(|pool| filled(&pool.target.name)),
        reason: None,
    };
    Some((drift, pool.map(|_| ())))
}

/// Returns a node's name, and the fields that its daemon says differ. Their values are left out, as they can be keys.
fn read_report(object: &Element) -> (String, Vec<String>) {
    let changes = object.dig(&["status", "irreconcilableChanges"]).map_or(&[][..], Element::items);
    let describe =
        |change: &Element| format!("{}: the node reports a difference", printable(change.text_at(&["fieldPath"])));
    (name_of(object).into(), changes.iter().map(describe).collect())
}

/// OpenShift's rule is master, else the one custom pool, else worker.
fn pool_of<'a>(labels: &Labels, pools: &'a [Pool]) -> Result<&'a Pool, Unknown> {
    let selecting: Vec<_> = pools.iter().filter(|pool| pool.node_selector.selects(labels)).collect();
    let named = |name: &str| selecting.iter().find(|pool| pool.name == name).copied();
    let custom: Vec<_> = selecting.iter().filter(|pool| !matches!(&*pool.name, "master" | "worker")).collect();
    match (named("master"), &custom[..]) {
        (Some(master), _) => Ok(master),
        (None, [only]) => Ok(only),
        (None, []) => named("worker").ok_or(Unknown::NoPool),
        (None, _) => Err(Unknown::SeveralPools),
    }
}

/// Fetches each rendered config once, and compares each pair once.
struct Comparer<'a> {
    cluster: &'a Cluster,
    configs: HashMap<String, Rendered>,
    comparisons: HashMap<(String, String), Comparison>,
}

impl Comparer<'_> {
    async fn compare(&mut self, booted: &str, target: &str) -> Result<Comparison, ApiError> {
        self.fetch(booted).await?;
        self.fetch(target).await?;
        let comparison = self.comparisons.entry((booted.into(), target.into())).or_insert_with(|| {
            match (&self.configs[booted], &self.configs[target]) {
                (Ok(old), Ok(new)) => {
                    let found = diff::install_time_changes((&old.0, &old.1), (&new.0, &new.1));
                    Ok(found.iter().map(Difference::summary).collect())
                }
                (Err(unknown), _) | (_, Err(unknown)) => Err(unknown.clone()),
            }
        });
        Ok(comparison.clone())
    }

    async fn fetch(&mut self, name: &str) -> Result<(), ApiError> {
        if self.configs.contains_key(name) {
            return Ok(());
        }
        let rendered = match self.cluster.get(&kind::MACHINE_CONFIGS, name).await?.as_ref().map(MachineConfig::read) {
            None => Err(Unknown::Pruned(name.into())),
            Some((_, findings)) if findings.has_errors() => {
                Err(Unknown::Invalid { name: name.into(), faults: findings.summary() })
            }
            Some((config, _)) => Ok((config.ignition.unwrap_or_default(), config.settings)),
        };
        self.configs.insert(name.into(), rendered);
        Ok(())
    }
}
