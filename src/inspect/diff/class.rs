//! Whom a change reaches, by the rules of OpenShift's node daemon.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::compare::{Difference, canonical, compare};
use crate::document::Element;
use crate::ignition::{self, Spec, v3};
use crate::resource::{DaemonSettings, HostConfig};

const FORCE_FILE: &str = "/run/machine-config-daemon-force";
const OVERRIDES: [(&str, &str); 3] = [("Disks", "disks"), ("FileSystems", "filesystems"), ("Raid", "raid")];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    ReachesRunningNodes,
    NewNodesOnly,
    Blocked,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub class: Class,
    pub why: &'static str,
    pub difference: Difference,
}

/// The storage sections that a cluster lets differ between old and new nodes.
#[derive(Debug, Clone, Default)]
pub struct Policy(Vec<&'static str>);

impl Policy {
    pub fn read(object: &Element) -> Result<Self, String> {
        if object.text_at(&["kind"]) != "MachineConfiguration" {
            return Err("the policy must be a MachineConfiguration".into());
        }
        let Some(listed) = object.dig(&["spec", "irreconcilableValidationOverrides", "storage"]) else {
            return Ok(Self::default());
        };
        let section = |name: &Element| {
            OVERRIDES
                .iter()
                .find(|(known, _)| name.text().is_some_and(|name| **name == **known))
                .map(|(_, section)| *section)
        };
        let sections = listed
            .items()
            .iter()
            .map(section)
            .collect::<Option<_>>()
            .filter(|_| listed.text().is_none() && !listed.is_map());
        sections.map(Self).ok_or_else(|| {
            "spec.irreconcilableValidationOverrides.storage must be a list of Disks, FileSystems and Raid".into()
        })
    }
}

/// One side of a comparison.
pub type Side<'a> = (&'a v3::Config, &'a DaemonSettings);

pub fn classify(old: Side<'_>, new: Side<'_>, policy: &Policy) -> Vec<Change> {
    let mut changes = differences(old, new, policy);
    // The daemon refuses any update to a config that holds one of these, new or not.
    let fatal = new.0.storage.files.iter().filter(|_| !changes.is_empty()).filter_map(|file| match () {
        () if &*file.path == FORCE_FILE => Some((file, "no config may hold the daemon's force file")),
        () if !file.append.is_empty() => {
            Some((file, "the daemon cannot apply a config in which any file has `append`"))
        }
        () => None,
    });
    let mut fatal: IndexMap<_, _> = fatal.map(|(file, why)| (file.path.to_string(), (file, why, false))).collect();
    for change in changes.iter_mut().filter(|change| change.difference.keys().starts_with(&["storage", "files"])) {
        if let Some((_, why, reported)) = change.difference.item().and_then(|path| fatal.get_mut(path)) {
            (change.class, change.why, *reported) = (Class::Blocked, why, true);
        }
    }
    for (path, (file, why, _)) in fatal.into_iter().filter(|(_, (.., reported))| !reported) {
        let path = vec![("storage".into(), None), ("files".into(), Some(path))];
        changes.push(Change {
            class: Class::Blocked,
            why,
            difference: Difference { path, old: json!(file), new: json!(file) },
        });
    }
    changes
}

/// By HostConfig. Each reaches only a machine that has yet to boot.
pub fn host_changes(old: &[Arc<HostConfig>], new: &[Arc<HostConfig>]) -> Vec<Change> {
    let described = |host: &Arc<HostConfig>| {
        let matches =
            host.identities.iter().map(ToString::to_string).chain(host.networks.iter().map(ToString::to_string));
        json!({
            "name": host.name, "pools": host.pools, "match": matches.collect::<Vec<_>>(), "allowOverride": host.allow_override,
            "hostTokenOnly": host.host_token_only, "config": host.overlay.as_ref().ok().map(canonical), "valid": host.overlay.is_ok(),
        })
    };
    let [old, new] = [old, new].map(|hosts| json!({"hostConfigs": hosts.iter().map(described).collect::<Value>()}));
    let why = "an overlay is applied only at first boot";
    compare(&old, &new).into_iter().map(|difference| Change { class: Class::NewNodesOnly, why, difference }).collect()
}

/// The differences that no update carries to a running node.
pub fn install_time_changes(old: Side<'_>, new: Side<'_>) -> Vec<Difference> {
    let lasting = |change: &Change| {
        change.class != Class::ReachesRunningNodes && change.difference.keys().first() != Some(&"ignition")
    };
    differences(old, new, &Policy::default()).into_iter().filter(lasting).map(|change| change.difference).collect()
}

fn differences(old: Side<'_>, new: Side<'_>, policy: &Policy) -> Vec<Change> {
    let spec = old.0.spec().max(new.0.spec());
    let found = compare(&whole(old, spec), &whole(new, spec));
    // `core` is compared field by field even when it is new, and its name is then no change.
    let found = found.into_iter().filter(|difference| difference.keys() != ["passwd", "users", "name"]);
    let changes = found.map(|difference| {
        let (class, why) = class_of(&difference, new.0, policy);
        Change { class, why, difference }
    });
    changes.collect()
}

/// In `spec`, since a field can mean something else in an older one.
fn whole((config, settings): Side<'_>, spec: Spec) -> Value {
    let mut settings = settings.clone();
    if settings.kernel_type.is_empty() {
        settings.kernel_type = "default".into();
    }
    let mut value = canonical(&ignition::merge(vec![config.clone(), v3::Config::empty(spec)]));
    value["spec"] = json!(settings);
    value
}

fn class_of(difference: &Difference, new: &v3::Config, policy: &Policy) -> (Class, &'static str) {
    const APPLIED: (Class, &str) = (Class::ReachesRunningNodes, "the node's daemon applies it");
    match difference.keys()[..] {
        ["spec", "fips"] => (Class::Blocked, "FIPS mode is fixed at installation"),
        ["spec" | "systemd", ..] | ["storage", "files", ..] => APPLIED,
        ["passwd", "users", "sshAuthorizedKeys" | "passwordHash"] if difference.item() == Some("core") => APPLIED,
        ["storage", "links", ..] if new.storage.links.is_empty() => APPLIED,
        ["storage", "luks", ..] => {
            (Class::NewNodesOnly, "OpenShift lets it through unchecked, and only Ignition applies it")
        }
        ["ignition", ..] => (Class::NewNodesOnly, "it only steers Ignition at first boot"),
        ["storage", section, ..] if policy.0.contains(&section) => {
            (Class::NewNodesOnly, "irreconcilableValidationOverrides allows it")
        }
        ["storage", "disks" | "filesystems" | "raid", ..] => {
            (Class::Blocked, "irreconcilableValidationOverrides does not list this section")
        }
        ["passwd", ..] => (Class::Blocked, "the daemon changes only core's SSH keys and password hash"),
        ["kernelArguments", ..] => (Class::Blocked, "use the MachineConfig's spec.kernelArguments instead"),
        _ => (Class::Blocked, "the daemon cannot change directories or links"),
    }
}
