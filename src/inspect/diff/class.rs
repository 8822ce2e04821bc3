//! Whom a change reaches, by the rules of OpenShift's controller and of its daemon on each node.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Policy, Rule};
use crate::ignition::compare::{Difference, canonical, compare, compare_in_order};
use crate::ignition::{self, Spec, v3};
use crate::resource::{DaemonSettings, HostConfig};

const FORCE_FILE: &str = "/run/machine-config-daemon-force";
const CORE: &str = "core";
/// OpenShift compares these sections as they are written, so another order is a change.
const ORDERED_SECTIONS: &[&[&str]] = &[
    &["passwd"],
    &["kernelArguments"],
    &["storage", "disks"],
    &["storage", "filesystems"],
    &["storage", "raid"],
    &["storage", "directories"],
    &["storage", "links"],
];

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub rule: Rule,
    pub difference: Difference,
}

/// The `spec` of a rendered MachineConfig.
pub type NodeSpec<'a> = (&'a v3::Config, &'a DaemonSettings);

/// OpenShift accepts the update exactly when none of the changes is blocked.
pub fn classify(old: NodeSpec<'_>, new: NodeSpec<'_>, policy: &Policy) -> Vec<Change> {
    let [before, after] = comparable(old, new);
    let mut differences = compare_in_order(&before, &after, ORDERED_SECTIONS);
    // `core` is compared field by field even when it is new, so its name is news only if it has no field.
    if differences.iter().any(|difference| is_of_core(difference) && !is_user_name(difference)) {
        differences.retain(|difference| !is_user_name(difference));
    }
    let mut changes = Vec::new();
    for difference in differences {
        changes.push(Change { rule: rule_for(&difference, new.0, policy), difference });
    }
    block_refused_files(new.0, &mut changes);
    changes
}

/// Lists the changes for machines that have no daemon, where nothing is blocked and nothing is updated.
pub fn first_boot_changes(old: &v3::Config, new: &v3::Config) -> Vec<Change> {
    let settings = DaemonSettings::default();
    let differences = differences_in_meaning((old, &settings), (new, &settings));
    differences.into_iter().map(|difference| Change { rule: Rule::FIRST_BOOT, difference }).collect()
}

/// Lists the changes to HostConfigs. Each reaches only a machine that has yet to boot.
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
    compare(&old, &new).into_iter().map(|difference| Change { rule: Rule::HOST_CONFIG, difference }).collect()
}

/// Lists the differences that no update carries to a running node.
pub fn install_time_changes(old: NodeSpec<'_>, new: NodeSpec<'_>) -> Vec<Difference> {
    let mut differences = differences_in_meaning(old, new);
    differences.retain(|difference| !is_applied(difference) && difference.keys().first() != Some(&"ignition"));
    differences
}

fn differences_in_meaning(old: NodeSpec<'_>, new: NodeSpec<'_>) -> Vec<Difference> {
    let [before, after] = comparable(old, new);
    let mut differences = compare(&before, &after);
    differences.retain(|difference| !is_user_name(difference));
    differences
}

/// Puts both sides into the newer of their specs, since a field can mean something else in an older one.
fn comparable(old: NodeSpec<'_>, new: NodeSpec<'_>) -> [Value; 2] {
    let spec = old.0.spec().max(new.0.spec());
    [old, new].map(|(config, settings)| {
        let mut settings = settings.clone();
        if settings.kernel_type.is_empty() {
            settings.kernel_type = "default".into();
        }
        let mut value = canonical(&ignition::merge(vec![config.clone(), v3::Config::empty(spec)]));
        value["spec"] = json!(settings);
        value
    })
}

fn is_of_core(difference: &Difference) -> bool {
    difference.keys().starts_with(&["passwd", "users"]) && difference.item() == Some(CORE)
}

fn is_user_name(difference: &Difference) -> bool {
    difference.keys() == ["passwd", "users", "name"]
}

/// Whether the daemon writes this field to a running node, once an update has been accepted.
fn is_applied(difference: &Difference) -> bool {
    match difference.keys()[..] {
        ["spec", "fips"] => false,
        ["spec" | "systemd", ..] | ["storage", "files", ..] => true,
        ["passwd", "users", "sshAuthorizedKeys" | "passwordHash"] => is_of_core(difference),
        _ => false,
    }
}

fn rule_for(difference: &Difference, new: &v3::Config, policy: &Policy) -> Rule {
    let keys = difference.keys();
    if keys.starts_with(&["passwd", "users"])
        && let Some(refusal) = users_refusal(&new.passwd.users)
    {
        return refusal;
    }
    match keys[..] {
        _ if is_applied(difference) => Rule::APPLIED,
        ["spec", ..] => Rule::FIPS,
        ["passwd", "users", ..] if is_of_core(difference) => Rule::USER_FIELD_REMOVED,
        ["passwd", "users", ..] => Rule::USER_REMOVED,
        ["passwd", ..] => Rule::GROUPS,
        ["kernelArguments", ..] => Rule::KERNEL_ARGUMENTS,
        ["storage", "luks", ..] => Rule::LUKS,
        ["storage", "directories", ..] => Rule::DIRECTORIES,
        ["storage", "links", ..] if new.storage.links.is_empty() => Rule::LINKS_REMOVED,
        ["storage", "links", ..] => Rule::LINKS,
        ["storage", section, ..] if policy.allows(section) => Rule::STORAGE_OVERRIDE,
        ["storage", ..] => Rule::STORAGE,
        _ => Rule::IGNITION_SECTION,
    }
}

/// When any user differs, OpenShift judges the whole new list, and not what changed in it.
fn users_refusal(users: &[v3::User]) -> Option<Rule> {
    if users.iter().any(|user| &*user.name != CORE) {
        return Some(Rule::OTHER_USER);
    }
    let core = users.last()?;
    if core.password_hash.is_none() && core.ssh_authorized_keys.is_empty() {
        return Some(Rule::CORE_CREDENTIALS);
    }
    let rest =
        v3::User { name: Default::default(), password_hash: None, ssh_authorized_keys: Vec::new(), ..core.clone() };
    (rest != v3::User::default()).then_some(Rule::CORE_FIELDS)
}

/// OpenShift refuses a config that holds one of these files, whether or not that file has changed.
fn block_refused_files(new: &v3::Config, changes: &mut Vec<Change>) {
    let mut refused = IndexMap::new();
    for file in &new.storage.files {
        if let Some(rule) = file_refusal(file, new.spec()) {
            refused.insert(&*file.path, (file, rule));
        }
    }
    let mut unchanged = refused.clone();
    for change in changes.iter_mut().filter(|change| change.difference.keys().starts_with(&["storage", "files"])) {
        let path = change.difference.item().unwrap_or_default();
        if let Some((_, rule)) = refused.get(path) {
            change.rule = *rule;
            unchanged.swap_remove(path);
        }
    }
    for (path, (file, rule)) in unchanged {
        let path = vec![("storage".into(), None), ("files".into(), Some(path.into()))];
        changes.push(Change { rule, difference: Difference { path, old: json!(file), new: json!(file) } });
    }
}

fn file_refusal(file: &v3::File, spec: Spec) -> Option<Rule> {
    if !file.append.is_empty() {
        Some(Rule::FILE_APPEND)
    } else if &*file.path == FORCE_FILE {
        Some(Rule::FORCE_FILE)
    } else if spec < Spec::V3_6 && file.mode.is_some_and(|mode| mode > 0o777) {
        Some(Rule::FILE_MODE)
    } else {
        None
    }
}
