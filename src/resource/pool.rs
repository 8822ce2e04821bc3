//! MachineConfigPool.

use super::ROLE_LABEL;
use super::fields::Fields;
use super::selector::Selector;
use crate::document::{Data, Element, Findings, Severity};

const SPEC_KEYS: &[&str] = &[
    "machineConfigSelector",
    "nodeSelector",
    "paused",
    "maxUnavailable",
    "configuration",
    "pinnedImageSets",
    "osImageStream",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    pub machine_config_selector: Selector,
    pub node_selector: Selector,
    /// `spec.configuration`: what the pool is moving to.
    pub target: Configuration,
    /// `status.configuration`: what all its nodes last reached.
    pub current: Configuration,
    pub updated_nodes: i64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Configuration {
    pub name: String,
    /// The MachineConfigs that were merged into it.
    pub sources: Vec<String>,
}

impl Pool {
    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        spec.only(SPEC_KEYS, Severity::Warning);
        let configuration = |section| Configuration {
            name: object.text_at(&[section, "configuration", "name"]).into(),
            sources: object
                .dig(&[section, "configuration", "source"])
                .map_or(&[][..], Element::items)
                .iter()
                .map(|source| source.text_at(&["name"]).into())
                .collect(),
        };
        let pool = Self {
            name: super::name_of(object).into(),
            machine_config_selector: Selector::read(spec.object("machineConfigSelector")),
            node_selector: Selector::read(spec.object("nodeSelector")),
            target: configuration("spec"),
            current: configuration("status"),
            updated_nodes: match object.dig(&["status", "updatedMachineCount"]) {
                Some(Element { data: Data::Int(count), .. }) => *count,
                _ => 0,
            },
        };
        (pool, findings)
    }

    /// The pool of a role that has no MachineConfigPool of its own.
    pub fn implied(role: &str) -> Self {
        let roles = if matches!(role, "master" | "arbiter") { &[role][..] } else { &["worker", role] };
        Self { name: role.into(), machine_config_selector: Selector::any_of(ROLE_LABEL, roles), ..Self::default() }
    }

    /// What a new node gets, and why. The target is trusted only once a node has reached it.
    pub fn for_new_nodes(&self) -> (&Configuration, &'static str) {
        match self.updated_nodes {
            1.. => (&self.target, "it is the pool's spec.configuration, and a node has updated to it"),
            _ => (
                &self.current,
                "it is the pool's status.configuration, since no node has updated to spec.configuration",
            ),
        }
    }
}
