//! What `validate` finds.

mod acceptance;
mod butane_files;
pub mod configs;
mod devices;
mod directories;
mod machines;
pub mod network;
mod reports;
mod units;

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::process::mcs;

pub const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// Each finding as `FILE:LINE SEVERITY CODE`, with the file's name alone.
pub fn findings(arguments: &[&str]) -> Vec<String> {
    let ran = mcs(&[&["validate", "--output=json"], arguments].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    assert_eq!(ran.code, Some(if report["valid"] == true { 0 } else { 1 }));
    let mut all = Vec::new();
    for found in report["diagnostics"].as_array().unwrap() {
        let [file, severity, code] = ["file", "severity", "code"].map(|key| found[key].as_str().unwrap());
        all.push(format!("{}:{} {severity} {code}", file.rsplit('/').next().unwrap(), found["line"]));
    }
    all
}

/// The findings in a directory of these files.
fn in_directory(files: &[(&str, String)]) -> Vec<String> {
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(name, text);
    }
    findings(&[folder.root()])
}

/// The findings in a Butane config of this variant and these sections, each as `CODE: MESSAGE; HINT`.
pub fn said_of(variant: &str, mut sections: Value) -> Vec<String> {
    sections["variant"] = json!(variant);
    sections["version"] = json!(if variant == "fcos" { "1.5.0" } else { "1.1.0" });
    let found = machine_config_server::validate("a.bu", sections.to_string().as_bytes());
    found.iter().map(|one| format!("{}: {}; {}", one.code(), one.message, one.hint.as_deref().unwrap())).collect()
}

/// Asserts that there is a finding with the code and the words of `CODE: WORDS`, or none if that is empty.
#[track_caller]
pub fn assert_says(said: &[String], expected: &str, input: impl std::fmt::Display) {
    let holds = match expected.split_once(": ") {
        Some((code, words)) => said.iter().any(|one| one.starts_with(code) && one.contains(words)),
        None => said.is_empty(),
    };
    assert!(holds, "expected `{expected}`, found {said:#?} in\n{input}");
}

pub fn text_file(path: &str, mode: u32, text: &str) -> Value {
    json!({"path": path, "mode": mode, "contents": {"inline": text}})
}

/// A spec 3.2 config with these sections.
pub fn config(mut sections: Value) -> Value {
    sections["ignition"]["version"] = json!("3.2.0");
    sections
}

/// A MachineConfig in YAML whose role is on line 5, and whose `storage` is on line 9.
fn manifest(name: &str, role: &str, storage: &str) -> String {
    format!(
        "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata:\n  name: {name}\n  \
         labels: {{machineconfiguration.openshift.io/role: {role}}}\nspec:\n  config:\n    \
         ignition: {{version: 3.2.0}}\n    storage: {storage}\n"
    )
}
