//! The server under test, on loopback ports of its own choosing.

use std::process::Command;

use serde_json::Value;

use super::client::Client;
use super::pki::Ca;
use super::process::{Daemon, PRODUCT, command};
use super::{Folder, wait_until};

pub const ANY_PORTS: [&str; 5] = [
    "--bind-address=127.0.0.1",
    "--secure-port=0",
    "--insecure-port=0",
    "--admin-address=127.0.0.1:0",
    "--log-format=json",
];

pub struct Server {
    pub daemon: Daemon,
    pub https: Client,
    pub http: Client,
    pub admin: Client,
    pub ca: Ca,
    /// Holds ca.crt, tls.crt and tls.key.
    pub files: Folder,
}

impl Server {
    /// `arguments` begin with the command's name.
    pub fn start(arguments: &[&str]) -> Self {
        Self::launch(command(PRODUCT, &[]), arguments)
    }

    /// Serves these manifests. The folder is the one served.
    pub fn of(objects: &[Value], flags: &[&str]) -> (Self, Folder) {
        let manifests = Folder::new();
        (0..).zip(objects).for_each(|(index, object)| _ = manifests.put(&format!("{index}.json"), object));
        (Self::start(&[&["serve", manifests.root()], flags].concat()), manifests)
    }

    /// `launcher` runs the product with the arguments that are added to it.
    pub fn launch(mut launcher: Command, arguments: &[&str]) -> Self {
        let (ca, files) = (Ca::new("test CA"), Folder::new());
        files.write("ca.crt", &ca.pem);
        launcher.arg(arguments[0]).args(ANY_PORTS).args(ca.leaf().install(&files));
        if arguments[0] == "serve" {
            launcher.arg(format!("--state-dir={}", files.path("state")));
        }
        launcher.args(&arguments[1..]);
        let mut daemon = Daemon::start(launcher);
        let listening = daemon.logged("listening");
        let address = |name: &str| listening[name].as_str().unwrap().parse().unwrap();
        let (http, admin) = (Client::plain(address("http")), Client::plain(address("admin")));
        Self { daemon, https: Client::secure(address("https"), &ca.pem), http, admin, ca, files }
    }

    pub fn ready(self) -> Self {
        wait_until("readiness", || self.admin.get("/readyz", &[]).status == 200);
        self
    }

    pub fn metric(&self, series: &str) -> f64 {
        metric(&self.admin, series)
    }

    /// A fresh pointer to a pool, for a node that gives up rather than retry for ever.
    pub fn pointer(&self, pool: &str, flags: &[&str]) -> Value {
        let (url, ca) = (self.https.url(&format!("/config/{pool}")), self.files.path("ca.crt"));
        let mut pointer =
            super::process::mcs(&[&["pointer", "new", "--url", &url, "--ca", &ca], flags].concat()).json();
        pointer["ignition"]["timeouts"] = serde_json::json!({"httpTotal": 20});
        pointer
    }
}

#[track_caller]
pub fn metric(admin: &Client, series: &str) -> f64 {
    let page = admin.get("/metrics", &[]).text();
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
    value.unwrap_or_else(|| panic!("there is no {series} in:\n{page}"))
}
