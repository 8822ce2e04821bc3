//! A pointer's customisations as a MachineConfig.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::flatten::resolve_embedded;
use super::{Error, Pointer, trust};
use crate::document::{Element, Findings};
use crate::ignition::{self, Config, Spec, TranslateOptions};
use crate::pki::certificate::Certificate;
use crate::resource::{MCO_API_VERSION, MachineConfig, ROLE_LABEL};

/// Leaves out the server entry, with its token, and the server's CAs. Returns the object and warnings.
pub fn extract(
    pointer: &Pointer,
    (name, role): (&str, &str),
    ours: &[Certificate],
    options: &TranslateOptions,
) -> Result<(Value, Vec<String>), Error> {
    let mut editor = pointer.editor.clone();
    if let Some(entry) = pointer.sure_server_entry(&BTreeSet::from([role.into()]))? {
        editor.remove(&pointer.reference_path(entry.position))?;
    }
    let left_out = servers_cas(pointer, ours);
    let rest = trust::remove(&Pointer::checked(editor)?, &left_out.iter().map(|ca| ca.fingerprint().into()).collect())?;
    let (config, mut warnings) = resolve_embedded(&rest, options)?;
    let guessed = left_out.iter().filter(|_| ours.is_empty());
    warnings.extend(
        guessed.map(|ca| format!("{} is taken for the server's CA and left out; --ca decides", ca.summary.subject)),
    );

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
    warnings.extend(MachineConfig::read_input(&Element::from(&object)).1.0.iter().map(ToString::to_string));
    Ok((object, warnings))
}

/// Without `given`: the only one, or those named as OpenShift's installer, its operator and `serve` name theirs.
fn servers_cas(pointer: &Pointer, given: &[Certificate]) -> Vec<Certificate> {
    let mut held = pointer.certificates();
    let is_named_so =
        |part: &str| part == "CN=root-ca" || (part.starts_with("CN=") && part.contains("machine-config-server"));
    match given {
        [] if held.len() == 1 => {}
        [] => held.retain(|certificate| certificate.summary.subject.split(", ").any(is_named_so)),
        _ => held.retain(|certificate| given.contains(certificate)),
    }
    held
}
