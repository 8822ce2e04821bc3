//! Role labels that do not do what they seem to. Any role makes a pool, so nothing else would show a slip.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::check::Scope;
use super::{Located, ManifestSet};
use crate::document::text::printable;
use crate::document::{At, Code, Diagnostic, Findings, Severity};
use crate::resource::{MachineConfig, ROLE_LABEL};

const USUAL: [&str; 3] = ["master", "worker", "arbiter"];

/// Warns of misspelt roles, and of MachineConfigs that no pool selects.
pub(super) fn check(set: &ManifestSet, scope: Scope) -> Vec<Diagnostic> {
    let slips = slips(set);
    let mut all = Vec::new();
    for member in &set.configs {
        let Some(origin) = &member.origin else { continue };
        let role = member.config.role();
        if let Some((role, meant)) = role.and_then(|role| slips.get_key_value(role)) {
            let message = format!("the role `{}` makes a pool of its own", printable(role));
            let hint = format!("did you mean `{}`? If not, declare a MachineConfigPool of this name", printable(meant));
            all.push(at_role(origin, Severity::Warning, &message).with_code(Code::RoleTypo).with_hint(hint));
        }
        let message = match (role, scope) {
            _ if set.is_selected(member) => continue,
            (None, Scope::File) => "this MachineConfig has no role label",
            (None, Scope::Directory) => "this MachineConfig has no role label, so no pool selects it",
            (Some(_), _) => "no pool selects this MachineConfig",
        };
        let hint = format!("label it `{ROLE_LABEL}: worker`, or match it in a pool's machineConfigSelector");
        all.push(at_role(origin, Severity::Warning, message).with_code(Code::Unselected).with_hint(hint));
    }
    all
}

/// Notes each custom pool that takes `worker`'s configs only because no MachineConfigPool says otherwise.
pub(super) fn implied_pools(set: &ManifestSet) -> Vec<Diagnostic> {
    let mut seen: HashSet<&str> = declared(set).chain(slips(set).into_keys()).chain(USUAL).collect();
    let mut notes = Vec::new();
    for member in &set.configs {
        let (Some(role), Some(origin)) = (member.config.role(), &member.origin) else { continue };
        if set.pools.contains_key(role) && seen.insert(role) {
            let message =
                format!("no MachineConfigPool declares `{role}`, so it takes the `worker` configs and then its own");
            let hint = format!("a cluster implies no pools; declare one that selects the roles `worker` and `{role}`");
            notes.push(at_role(origin, Severity::Note, &message).with_code(Code::ImpliedPool).with_hint(hint));
        }
    }
    notes
}

fn declared(set: &ManifestSet) -> impl Iterator<Item = &str> {
    set.files.iter().flat_map(|file| &file.pools).map(|pool| pool.name.as_str())
}

/// Maps each undeclared role that is one typo from a better established one to that one.
fn slips(set: &ManifestSet) -> BTreeMap<&str, &str> {
    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for role in set.configs.iter().filter_map(|member| member.config.role()) {
        *uses.entry(role).or_default() += 1;
    }
    uses.extend(declared(set).chain(USUAL).map(|role| (role, usize::MAX)));
    // Two words that are one typo apart become equal when at most one letter is dropped from each.
    let mut by_remainder: HashMap<String, Vec<&str>> = HashMap::new();
    for role in uses.keys().filter(|role| role.is_ascii() && role.len() <= 63) {
        for remainder in remainders(role) {
            by_remainder.entry(remainder).or_default().push(role);
        }
    }
    let standing = |role: &'_ str| (uses[role], std::cmp::Reverse(role.to_owned()));
    let mut slips = BTreeMap::new();
    for role in uses.keys().filter(|role| uses[*role] != usize::MAX && role.is_ascii() && role.len() <= 63) {
        let near = remainders(role).filter_map(|remainder| by_remainder.get(&remainder)).flatten();
        let better = near.filter(|other| standing(other) > standing(role) && is_typo(role, other));
        if let Some(meant) = better.max_by_key(|other| standing(other)) {
            slips.insert(*role, *meant);
        }
    }
    slips
}

fn remainders(role: &str) -> impl Iterator<Item = String> {
    let role = role.to_ascii_lowercase();
    (0..=role.len()).map(move |index| [&role[..index], role.get(index + 1..).unwrap_or_default()].concat())
}

fn is_typo(one: &str, other: &str) -> bool {
    let (one, other) = (one.to_ascii_lowercase(), other.to_ascii_lowercase());
    if one == other {
        return true;
    }
    // Roles that come in a series, such as `rack1` and `rack2` or `zone-a` and `zone-b`, differ on purpose,
    // and so do short words such as `cpu` and `gpu`.
    let long_words = |role: &str| -> String {
        let words = role.split(|letter: char| !letter.is_ascii_alphabetic());
        words.filter(|word| word.len() > 3).collect::<Vec<_>>().join("-")
    };
    let only_separators_differ = one.replace(['_', '.', '-'], "") == other.replace(['_', '.', '-'], "");
    let (own, theirs) = (long_words(&one), long_words(&other));
    strsim::damerau_levenshtein(&one, &other) == 1 && (only_separators_differ || own != theirs)
}

/// Points at the role label, or at the labels if there is none.
fn at_role(config: &Located<MachineConfig>, severity: Severity, message: &str) -> Diagnostic {
    let metadata = At::Root.key("metadata");
    let labels = metadata.key("labels");
    let at = if config.value.role().is_some() { labels.key(ROLE_LABEL) } else { labels };
    config.locate(Findings::default().add(severity, &at, message))
}
