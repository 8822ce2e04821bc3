//! How the Go server's config for a pool differs in meaning from this server's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::document::text::{lenient, printable};
use crate::document::{Element, single_document};
use crate::ignition::compare;
use crate::ignition::content::Inflater;
use crate::ignition::v3;

pub const KUBECONFIG: &str = "/etc/kubernetes/kubeconfig";
const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
const CONTENT: &str = "/etc/mcs-machine-config-content.json";
const ENCAPSULATED: &str = "/etc/ignition-machine-config-encapsulated.json";
const FIRST_CONFIG: &str = "machineconfiguration.openshift.io/firstPivotConfig";

/// The parts of a document that have an effect, by name.
type Fields = BTreeMap<String, Value>;

/// Describes each difference, from theirs to ours, with no secret in it.
pub fn differences(mut theirs: v3::Config, mut ours: v3::Config, has_our_kubeconfig: bool) -> Vec<String> {
    let mut found = Vec::new();
    // Each server writes these documents in its own layout, so they are compared as documents.
    for path in [KUBECONFIG, ANNOTATIONS, CONTENT, ENCAPSULATED] {
        let (Some(their_document), Some(our_document)) = (document(&theirs, path), document(&ours, path)) else {
            continue;
        };
        for file in theirs.storage.files.iter_mut().chain(&mut ours.storage.files).filter(|file| &*file.path == path) {
            file.contents = v3::Resource::default();
        }
        if path == KUBECONFIG && !has_our_kubeconfig {
            continue;
        }
        let (their_fields, mut our_fields) = (fields(path, &their_document), fields(path, &our_document));
        // Older releases do not record the first config, and their daemon only copies it to the Node.
        if !their_fields.contains_key(FIRST_CONFIG) {
            our_fields.remove(FIRST_CONFIG);
        }
        for name in their_fields.keys().chain(our_fields.keys()).collect::<BTreeSet<_>>() {
            if their_fields.get(name) != our_fields.get(name) {
                found.push(format!("{path}: {} differs", printable(name)));
            }
        }
    }
    found.extend(compare::differences(&theirs, &ours).iter().map(|difference| difference.summary()));
    found
}

fn document(config: &v3::Config, path: &str) -> Option<Element> {
    let file = config.storage.files.iter().find(|file| &*file.path == path)?;
    let text = lenient(&Inflater::default().open(&file.contents).ok()?);
    if text.is_empty() {
        return Some(Element::default());
    }
    single_document(&text).ok().filter(Element::is_map)
}

fn fields(path: &str, document: &Element) -> Fields {
    let entries = |object: Option<&Element>, prefix: &str| -> Fields {
        let entries = object.into_iter().flat_map(Element::entries);
        entries.map(|entry| (format!("{prefix}{}", entry.key), entry.node.to_value())).collect()
    };
    let first = |list: &str, key: &str| document.get(list)?.items().first()?.get(key);
    let mut fields = match path {
        ANNOTATIONS => entries(Some(document), ""),
        KUBECONFIG => {
            let mut fields = entries(first("clusters", "cluster"), "cluster.");
            fields.extend(entries(first("users", "user"), "user."));
            if let Some(Value::String(token)) = fields.get_mut("user.token") {
                *token = token.trim().into();
            }
            fields
        }
        _ => {
            let mut fields = entries(document.get("spec"), "spec.");
            fields.insert("metadata.name".into(), document.text_at(&["metadata", "name"]).into());
            fields
        }
    };
    // The encapsulated config holds only a version, which the two servers choose differently on purpose.
    if path == ENCAPSULATED {
        fields.remove("spec.config");
    }
    fields.retain(|_, value| !is_zero(value));
    fields
}

/// Go writes out the fields that an object leaves unset.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ignition::Spec;

    fn config(files: &[(&str, &str)]) -> v3::Config {
        let mut config = v3::Config::empty(Spec::V3_4);
        config.storage.files.extend(files.iter().map(|(path, text)| v3::File::inline(path, text.as_bytes())));
        config
    }

    #[test]
    fn the_layout_of_the_added_documents_is_no_difference() {
        let theirs = config(&[
            (CONTENT, "{\n \"metadata\": {\"name\": \"a\", \"managedFields\": [1]},\n \"spec\": {\"fips\": false}\n}"),
            (ENCAPSULATED, r#"{"spec": {"config": {"ignition": {"version": "3.5.0"}}, "extensions": null}}"#),
            (ANNOTATIONS, r#"{"state": "Done"}"#),
            (KUBECONFIG, "preferences: {}\nusers:\n- user:\n    token: |\n      secret\n"),
        ]);
        let ours = config(&[
            (KUBECONFIG, "users: [{user: {token: secret}}]"),
            (ANNOTATIONS, &format!(r#"{{"{FIRST_CONFIG}": "a", "state": "Done"}}"#)),
            (ENCAPSULATED, r#"{"spec": {"config": {"ignition": {"version": "3.2.0"}}}}"#),
            (CONTENT, r#"{"kind": "MachineConfig", "metadata": {"name": "a"}, "spec": {}}"#),
        ]);
        assert_eq!(differences(theirs, ours, true), [""; 0]);
    }

    #[test]
    fn a_difference_is_named_and_its_values_are_not_shown() {
        let side = |secret: &str| {
            let (kubeconfig, spec) = (
                format!("users: [{{user: {{token: {secret}}}}}]"),
                format!(r#"{{"spec": {{"osImageURL": "{secret}"}}}}"#),
            );
            config(&[(KUBECONFIG, &kubeconfig), (ENCAPSULATED, &spec), ("/etc/key", secret)])
        };
        let found = differences(side("hunter1"), side("hunter2"), true);
        assert_eq!(
            found[..2],
            [format!("{KUBECONFIG}: user.token differs"), format!("{ENCAPSULATED}: spec.osImageURL differs")]
        );
        assert!(found.len() == 3 && found[2].contains("/etc/key") && !found[2].contains("hunter"), "{found:?}");
    }
}
