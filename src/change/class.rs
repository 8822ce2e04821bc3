//! Whom a change reaches, by the rules of OpenShift's node daemon.

use serde::Serialize;
use serde_json::{Value, json};

use super::compare::{Difference, canonical, compare};
use crate::document::Node;
use crate::ignition::v3;
use crate::resource::Settings;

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
    pub fn read(object: &Node) -> Result<Self, String> {
        if object.text_at(&["kind"]) != "MachineConfiguration" {
            return Err("the policy must be a MachineConfiguration".into());
        }
        let Some(listed) = object.dig(&["spec", "irreconcilableValidationOverrides", "storage"]) else {
            return Ok(Self::default());
        };
        let section = |name: &Node| {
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
pub type Side<'a> = (&'a v3::Config, &'a Settings);

pub fn classify(old: Side<'_>, new: Side<'_>, policy: &Policy) -> Vec<Change> {
    let mut changes = differences(old, new, policy);
    // The daemon refuses any update to a config that holds one of these, new or not.
    for file in new.0.storage.files.iter().filter(|_| !changes.is_empty()).collect::<Vec<_>>() {
        let why = match () {
            () if &*file.path == FORCE_FILE => "no config may hold the daemon's force file",
            () if !file.append.is_empty() => "the daemon cannot apply a config in which any file has `append`",
            () => continue,
        };
        let of_file = |change: &&mut Change| {
            change.difference.keys().starts_with(&["storage", "files"]) && change.difference.item() == Some(&file.path)
        };
        let own: Vec<_> = changes.iter_mut().filter(of_file).collect();
        if own.is_empty() {
            let path = vec![("storage".into(), None), ("files".into(), Some(file.path.to_string()))];
            changes.push(Change {
                class: Class::Blocked,
                why,
                difference: Difference { path, old: json!(file), new: json!(file) },
            });
        } else {
            own.into_iter().for_each(|change| (change.class, change.why) = (Class::Blocked, why));
        }
    }
    changes
}

/// The differences that no update carries to a running node.
pub fn install_time_changes(old: Side<'_>, new: Side<'_>) -> Vec<Difference> {
    let lasting = |change: &Change| {
        change.class != Class::ReachesRunningNodes && change.difference.keys().first() != Some(&"ignition")
    };
    differences(old, new, &Policy::default()).into_iter().filter(lasting).map(|change| change.difference).collect()
}

fn differences(old: Side<'_>, new: Side<'_>, policy: &Policy) -> Vec<Change> {
    let found = compare(&whole(old), &whole(new));
    // `core` is compared field by field even when it is new, and its name is then no change.
    let found = found.into_iter().filter(|difference| difference.keys() != ["passwd", "users", "name"]);
    let changes = found.map(|difference| {
        let (class, why) = class_of(&difference, new.0, policy);
        Change { class, why, difference }
    });
    changes.collect()
}

fn whole((config, settings): Side<'_>) -> Value {
    let mut settings = settings.clone();
    if settings.kernel_type.is_empty() {
        settings.kernel_type = "default".into();
    }
    let mut value = canonical(config);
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
