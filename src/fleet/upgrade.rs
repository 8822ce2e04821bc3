//! What would change if a `v1alpha1` fleet said `v1beta1`.

use std::collections::BTreeMap;

use super::build::{BuildOptions, build};
use super::definition::{FleetVersion, is_fleet};
use super::files::FleetFiles;
use super::grouped_findings::HostFindings;
use super::secrets::SecretUse;
use super::{Fleet, Host};
use crate::document::{Code, Diagnostic, Element, Severity, Source};
use crate::resource::{self, OWN_GROUP};

/// Each key is here with what its new default does, and with the value that keeps the old one.
const DEFAULTS: [(&str, &str, &str); 3] = [
    ("armFor", "an arming ends after 24 hours", "forever"),
    ("strangers", "a machine with no row and no defaultPool goes on to its disk, and does not wait", "wait"),
    ("checkIn", "each machine's config gains a unit that reports to the server", "false"),
];
/// Each rule is here with its cure.
const RULES: [(&str, &str); 3] = [
    ("a removable install disk is refused", "set `installer.allowRemovable` in a pool that installs to one"),
    (
        "a listed MAC that comes with another serial or UUID than its row's is refused",
        "correct the row when a card or a board is replaced",
    ),
    (
        "`machines install` needs a terminal or `--yes`, and a state directory that a server has used",
        "add `--yes` and `--state-dir` in scripts",
    ),
];

/// `source` is `fleet.yaml`. What would break or reach a machine is a warning, and the rest are notes.
pub fn changes_in_v1beta1(source: Source, files: &mut dyn FleetFiles) -> Vec<Diagnostic> {
    let options = BuildOptions { ssh_keys: Vec::new(), secrets: SecretUse::StandIn, os: None };
    let object = resource::objects(&source.text).unwrap_or_default().into_iter().find(is_fleet).unwrap_or_default();
    let Some(version) = object.get("apiVersion").map(|version| version.span.range()) else { return Vec::new() };
    let mut text = source.text.clone();
    text.replace_range(version.clone(), &format!("\"{OWN_GROUP}/v1beta1\""));
    let Ok(upgraded) = Source::new(&source.name, text.as_bytes()) else { return Vec::new() };

    let (Some(old), old_findings) = build(source, files, &options) else { return Vec::new() };
    let at_version = |severity, message: &str| {
        old.definition.finding_at(version.start, severity, message).with_code(Code::VersionChange)
    };
    if old.definition.version == FleetVersion::V1beta1 {
        return vec![at_version(Severity::Note, "this fleet is v1beta1 already")];
    }
    let (new, new_findings) = build(upgraded, files, &options);
    let mut changes = added_findings(&old_findings, new_findings);
    let mut by_change: BTreeMap<_, HostFindings> = BTreeMap::new();
    for host in &old.inventory.hosts {
        for (change, hint) in host_changes(&old, new.as_ref(), host) {
            let warning = at_version(Severity::Warning, &format!("in v1beta1, {change}")).with_hint(hint);
            by_change.entry(change).or_default().add(&host.name, &warning);
        }
    }
    changes.extend(by_change.into_values().flat_map(HostFindings::finish));
    let notes = general_changes(&object).into_iter();
    changes.extend(
        notes.map(|(change, hint)| at_version(Severity::Note, &format!("in v1beta1, {change}")).with_hint(hint)),
    );
    changes
}

fn added_findings(old: &[Diagnostic], new: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut added = new;
    added.retain(|finding| !old.contains(finding));
    for finding in &mut added {
        let kind = if finding.is_error() { "an error" } else { "a finding" };
        finding.message = format!("in v1beta1 this is {kind}: {}", finding.message);
        finding.code = Code::VersionChange;
        if finding.is_error() {
            finding.severity = Severity::Warning;
        }
    }
    added
}

/// Returns each change with its cure. There is no `new` fleet if it would have an error.
fn host_changes(old: &Fleet, new: Option<&Fleet>, host: &Host) -> Vec<(&'static str, &'static str)> {
    const RENAME: &str = "rename the column if it is meant only for templates";
    let mut changes = Vec::new();
    if old.inventory.cell(host, "image").is_some() {
        changes.push(("the cell under `image` chooses the image", RENAME));
    }
    if old.inventory.cell(host, "kernel_arguments").is_some() {
        changes.push(("the cell under `kernelArguments` takes the place of the pool's arguments", RENAME));
    } else if new.is_some_and(|new| !new.definition.pools[&host.pool].kernel_templates.is_empty()) {
        changes.push(("the pool's `kernelArguments` are filled in", "to keep a brace, use `{% raw %}`"));
    }
    let config_name = |fleet: &Fleet| fleet.config_name_of(&host.identities);
    if new.is_some_and(|new| config_name(new) != config_name(old)) {
        changes.push(("the config changes, because the `bmc…` columns reach no template", RENAME));
    }
    changes
}

fn general_changes(fleet: &Element) -> Vec<(&'static str, String)> {
    let unset = DEFAULTS.into_iter().filter(|(key, ..)| fleet.dig(&["spec", key]).is_none());
    let defaults = unset.map(|(key, change, old)| (change, format!("to keep today's behaviour, set `{key}: {old}`")));
    defaults.chain(RULES.map(|(rule, cure)| (rule, cure.to_owned()))).collect()
}
