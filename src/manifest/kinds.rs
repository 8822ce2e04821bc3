//! Telling which documents are ours.

use crate::document::{At, Code, Element, Findings, Text, nearest};
use crate::resource::{self, MCO_GROUP, OWN_GROUP, ssh_keys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    MachineConfig,
    Pool,
    ControllerConfig,
    HostConfig,
    Provisioning,
}

const KINDS: [(Kind, &str, &str); 5] = [
    (Kind::MachineConfig, "MachineConfig", MCO_GROUP),
    (Kind::Pool, "MachineConfigPool", MCO_GROUP),
    (Kind::ControllerConfig, "ControllerConfig", MCO_GROUP),
    (Kind::HostConfig, "HostConfig", OWN_GROUP),
    (Kind::Provisioning, "Provisioning", "metal3.io"),
];

pub(super) fn group_of(node: &Element) -> &str {
    node.text_at(&["apiVersion"]).split('/').next().unwrap_or_default()
}

pub(super) fn is_our_group(group: &str) -> bool {
    KINDS.iter().any(|(_, _, ours)| *ours == group)
}

pub(super) fn our_kind(node: &Element, findings: &mut Findings) -> Option<Kind> {
    let (written, group) = (node.text_at(&["kind"]), group_of(node));
    let Some((kind, name, expected)) = KINDS.into_iter().find(|(_, name, _)| *name == written) else {
        let candidates = KINDS.into_iter().filter(|(_, _, home)| *home == group).map(|(_, name, _)| name);
        if let Some(meant) = nearest(written, candidates).filter(|meant| meant.len().abs_diff(written.len()) <= 1) {
            findings
                .warn(&At::Root.key("kind"), "this kind is unknown, so the object is skipped")
                .code(Code::LeftOut)
                .hint(format!("did you mean `{meant}`?"));
        }
        return None;
    };
    if group == expected {
        return Some(kind);
    }
    // A missing or misspelt group still means our kind; another project's does not.
    let ours = group.is_empty() || group == "v1" || nearest(group, [expected]).is_some();
    let message = if ours {
        "the `apiVersion` is missing or wrong"
    } else {
        "this kind is of another API group, so the object is skipped"
    };
    findings
        .warn(&At::Root.key("apiVersion"), message)
        .code(Code::ApiVersion)
        .hint(format!("a {name} belongs to {expected}"));
    ours.then_some(kind)
}

/// The SSH keys of an install config, bare or in its ConfigMap. Any other document gives `None`.
pub(super) fn installer_keys(file_name: &str, node: &Element, findings: &mut Findings) -> Option<Vec<Text>> {
    let named_so = file_name.to_ascii_lowercase().contains("install-config") || node.get("baseDomain").is_some();
    let (field, text) = match node.text_at(&["kind"]) {
        "" | "InstallConfig" if named_so && node.get("ignition").is_none() => {
            ("sshKey", ssh_keys::of_install_config(node))
        }
        "ConfigMap" if resource::name_of(node) == "cluster-config-v1" => ("data", ssh_keys::of_cluster_config(node)),
        _ => return None,
    };
    let (at, mut keys) = (At::Root.key(field), Vec::new());
    let text = match text {
        Ok(text) => text,
        Err(cause) => {
            findings.error(&at, format!("the install config's `sshKey` is unusable: {cause}")).code(Code::SshKey);
            return Some(keys);
        }
    };
    for (number, line) in ssh_keys::key_lines(&text) {
        let Err(bad) = ssh_keys::check_line(number, line) else {
            keys.push(line.into());
            continue;
        };
        if !ssh_keys::has_key_shape(line) {
            findings.error(&at, format!("the install config's `sshKey` is unusable: {bad}")).code(bad.fault.code());
            return Some(Vec::new());
        }
        // A line that merely fails to decode is still served, so that it does not stop a whole directory.
        findings.warn(&at, format!("in the install config's `sshKey`, {bad}")).code(bad.fault.code());
        keys.push(line.into());
    }
    Some(keys)
}
