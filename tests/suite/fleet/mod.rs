//! Fleets: Butane files, an inventory and templates.

mod commands;
mod entries;
mod expressions;
mod inventory;
mod properties;
mod rendering;
mod secrets;
mod serving;
mod sheets;
mod templates;
mod unfilled;
mod unread;
mod versions;

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::objects::contents;
use crate::support::process::{Ran, mcs};
use crate::support::server::Server;

pub const HOSTS: &str =
    "name,mac,pool,ip\none,52:54:00:00:00:01,worker,192.0.2.1\ntwo,52:54:00:00:00:02,worker,192.0.2.2\n";

/// A fleet's directory.
pub struct Fleet(pub Folder);

impl Fleet {
    /// `spec` is added to that of a fleet whose inventory is `HOSTS`.
    pub fn new(mut spec: Value) -> Self {
        let fleet = Self(Folder::new());
        spec["inventory"] = json!("hosts.csv");
        fleet.define(spec);
        fleet.0.write("hosts.csv", HOSTS);
        fleet
    }

    /// The one pool, `worker`, has one template that writes `text` to /etc/out.
    pub fn writing(text: &str) -> Self {
        let fleet = Self::new(json!({"pools": {"worker": {"configs": ["a.tmpl.bu"]}}}));
        fleet.0.write("a.tmpl.bu", butane("/etc/out", text));
        fleet
    }

    pub fn define(&self, spec: Value) {
        let object = json!({"apiVersion": "machineconfigserver.dev/v1alpha1", "kind": "Fleet", "metadata": {"name": "test"}, "spec": spec});
        self.0.write("fleet.yaml", serde_json::to_string_pretty(&object).unwrap());
    }

    pub fn run(&self, command: &str, flags: &[&str]) -> Ran {
        mcs(&[&[command, self.0.root()], flags].concat())
    }

    #[track_caller]
    pub fn file(&self, host: &str, path: &str) -> String {
        contents(&self.run("render", &["--host", host]).json(), path).unwrap()
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(&[&["serve", self.0.root()], flags].concat())
    }
}

/// The text stands on line 7.
pub fn butane(path: &str, text: &str) -> String {
    format!(
        "variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: {path}\n      contents:\n        inline: {}\n",
        json!(text)
    )
}
