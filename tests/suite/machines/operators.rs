//! A served fleet with the operator API, and its two operators.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use super::rack::{self, Rack};
use super::site::Site;
use crate::support::client::{Client, Response};
use crate::support::process::{PRODUCT, Ran, command, mcs, run};

pub struct Team {
    pub rack: Rack,
    pub api: Client,
}

/// The token is also in the file `NAME.token`.
#[track_caller]
pub fn add_operator(site: &Site, name: &str, role: &str) -> String {
    let token = mcs(&["operator", "add", name, "--role", role, "--operators-file", &site.files.path("operators")]).ok();
    site.files.write(&format!("{name}.token"), &token);
    token.trim().into()
}

impl Team {
    pub fn new(inventory: &str) -> Self {
        Self::serving(rack::site("v1beta1", json!({}), inventory), &[])
    }

    /// `admin` may operate, and `viewer` may view.
    pub fn serving(site: Site, flags: &[&str]) -> Self {
        add_operator(&site, "admin", "operate");
        add_operator(&site, "viewer", "view");
        let mut rack = Rack::serving(site, &[&["--operator-port=0", "--operators-file=operators"], flags].concat());
        let address: SocketAddr = rack.server.daemon.logged("listening")["operator"].as_str().unwrap().parse().unwrap();
        let api = Client::secure(address, &rack.site.files.read("certs/ca.crt"));
        Self { rack, api }
    }

    pub fn token(&self, operator: &str) -> String {
        self.rack.site.files.read(&format!("{operator}.token")).trim().into()
    }

    /// `request` is a method and a path, such as `GET /api/v1/machines`.
    #[track_caller]
    pub fn send(&self, token: &str, request: &str, body: &str) -> Response {
        self.api.send(&format!("{request} HTTP/1.1"), &[&format!("Authorization: Bearer {token}")], body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send(&self.token("viewer"), &format!("GET /api/v1/{path}"), "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Response {
        self.send(&self.token("admin"), &format!("POST /api/v1/{path}"), &body.to_string())
    }

    /// The program runs in the site's folder, with this operator's token in its environment.
    pub fn command(&self, operator: &str, program: &str, arguments: &[&str]) -> Command {
        let mut command = command(program, arguments);
        command.current_dir(self.rack.site.files.root());
        command.env("MCS_CA", "certs/ca.crt").env("MCS_TOKEN_FILE", format!("{operator}.token"));
        command
    }

    /// `line` is the product's arguments, in which `URL` stands for the API's.
    pub fn run(&self, operator: &str, line: &str) -> Ran {
        let line = line.replace("URL", &self.api.url(""));
        run(self.command(operator, PRODUCT, &line.split(' ').collect::<Vec<_>>()), b"")
    }

    pub fn armed(&self) -> Vec<Value> {
        let all = self.rack.site.list().into_iter().filter(|machine| machine["armed"] == true);
        all.map(|machine| machine["name"].clone()).collect()
    }
}

/// This is a config that makes a filesystem on the disk.
pub fn formatting(device: &str) -> Value {
    let filesystem = json!({"device": device, "format": "xfs", "wipeFilesystem": true});
    json!({"ignition": {"version": "3.2.0"}, "storage": {"filesystems": [filesystem]}})
}
