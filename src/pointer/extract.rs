//! A pointer's customisations as a MachineConfig.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::flatten::resolve_embedded;
use super::{Error, Pointer, trust};
use crate::certificate::Certificate;
use crate::document::{Findings, Node};
use crate::ignition::{self, Config, Spec, TranslateOptions};
use crate::resource::{MCO_API_VERSION, MachineConfig, ROLE_LABEL};

/// How OpenShift's installer, its operator and `serve` name the server's CA.
const OWN_SUBJECTS: [&str; 2] = ["CN=root-ca", "machine-config-server"];

/// Leaves out the server entry, with its token, and the server's CAs. Returns the object and warnings.
pub fn extract(
    pointer: &Pointer,
    (name, role): (&str, &str),
    ours: &[Certificate],
    options: &TranslateOptions,
) -> Result<(Value, Vec<String>), Error> {
    let mut editor = pointer.editor.clone();
    if let Some(entry) = pointer.server_entry(&BTreeSet::from([role.into()])) {
        editor.remove(&pointer.reference_path(entry.position))?;
    }
    let rest = trust::remove(&Pointer::checked(editor)?, &own_fingerprints(pointer, ours))?;
    let (config, mut warnings) = resolve_embedded(&rest, options)?;
    let ignored =
        ignition::decode(pointer.editor.root()).findings.0.into_iter().filter(|finding| finding.key.is_some());
    warnings.extend(ignored.map(|finding| finding.to_string()));

    let mut findings = Findings::default();
    let spec = config.spec().max(if pointer.spec().is_v2() { Spec::V3_2 } else { Spec::V3_0 });
    let config = ignition::translate(Config::V3(config), spec, options, &mut findings);
    if findings.has_errors() {
        return Err(Error::Invalid(findings));
    }
    if json!(config) == json!({"ignition": {"version": spec}}) {
        warnings.push("the pointer has no customisations".into());
    }
    let object = json!({
        "apiVersion": MCO_API_VERSION, "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {ROLE_LABEL: role}}, "spec": {"config": config},
    });
    warnings.extend(MachineConfig::read_input(&Node::from(&object)).1.0.iter().map(ToString::to_string));
    Ok((object, warnings))
}

fn own_fingerprints(pointer: &Pointer, given: &[Certificate]) -> BTreeSet<String> {
    let held = pointer.certificates();
    let is_ours = |certificate: &&Certificate| match given {
        [] => held.len() == 1 || OWN_SUBJECTS.iter().any(|name| certificate.summary.subject.contains(name)),
        _ => given.contains(certificate),
    };
    held.iter().filter(is_ours).map(|certificate| certificate.fingerprint().into()).collect()
}
