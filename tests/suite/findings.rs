//! What `validate` finds.

pub mod configs;
mod directories;
mod reports;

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
