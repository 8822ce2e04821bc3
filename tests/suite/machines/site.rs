//! A served fleet with its state, and machines that talk to it as the real ones do.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::client::{Client, Response, accept};
use crate::support::postgres::empty_schema_in;
use crate::support::process::{Daemon, PRODUCT, Ran, command, run};
use crate::support::server::metric;
use crate::support::{Folder, from_base64, wait_for, wait_until};

pub const FLEET: &str = "apiVersion: machineconfigserver.dev/v1alpha1
kind: Fleet
metadata: {name: lab}
spec:
  inventory: hosts.csv
  checkIn: true
  pools:
    metal: {configs: [base.ign], installDisk: /dev/sda}
    live: {configs: [base.ign]}
";

/// With a URL in this variable, each site has its state in a schema of its own in that database.
pub const POSTGRES_VARIABLE: &str = "MCS_TEST_POSTGRES";

pub struct Site {
    /// This holds `fleet`, `state` and `certs`.
    pub files: Folder,
    /// With one, the state is in PostgreSQL.
    pub state_url: Option<String>,
}

pub struct Running {
    pub daemon: Daemon,
    pub https: Client,
    pub admin: Client,
}

/// The machine `wN` has this MAC.
pub fn mac(number: usize) -> String {
    format!("52:54:00:{:02x}:{:02x}:{:02x}", number >> 16, (number >> 8) & 255, number & 255)
}

pub fn motd(text: &str) -> Value {
    let file = json!({"path": "/etc/motd", "contents": {"source": format!("data:,{text}")}});
    json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}})
}

impl Site {
    /// The machines are `w1` to `wN`, in the pool `metal`.
    pub fn of(machines: usize) -> Self {
        let state_url = std::env::var(POSTGRES_VARIABLE).ok().map(|url| empty_schema_in(&url));
        let site = Self { files: Folder::new(), state_url };
        let rows: String = (1..=machines).map(|number| format!("w{number},{},metal\n", mac(number))).collect();
        site.files.write("fleet/hosts.csv", format!("name,mac,pool\n{rows}"));
        site.files.write("fleet/fleet.yaml", FLEET);
        site.files.put("fleet/base.ign", &motd("hello"));
        site
    }

    pub fn serve(&self, flags: &[&str]) -> Running {
        self.serve_through(command(PRODUCT, &[]), flags)
    }

    /// `launcher` runs the product with the arguments that are added to it.
    pub fn serve_through(&self, mut launcher: std::process::Command, flags: &[&str]) -> Running {
        launcher.args(["serve", "fleet", "--admin-address=127.0.0.1:0", "--log-format=json"]);
        launcher.args(flags.iter().all(|flag| !flag.starts_with("--secure-port")).then_some("--secure-port=0"));
        launcher.args(self.state_url.iter().flat_map(|url| ["--state-url", url]));
        launcher.args(flags).current_dir(self.files.root());
        let mut daemon = Daemon::start(launcher);
        let listening = daemon.logged("listening");
        let address = |name: &str| listening[name].as_str().unwrap().parse::<SocketAddr>().unwrap();
        let https = Client::secure(([127, 0, 0, 1], address("https").port()).into(), &self.files.read("certs/ca.crt"));
        let running = Running { https, admin: Client::plain(address("admin")), daemon };
        wait_until("readiness", || running.admin.get("/readyz", &[]).status == 200);
        running
    }

    pub fn machines(&self, verb: &str, arguments: &[&str]) -> Ran {
        self.command(&["machines", verb], arguments)
    }

    /// Runs a command that takes the fleet's directory and its state.
    pub fn command(&self, words: &[&str], arguments: &[&str]) -> Ran {
        run(self.unstarted(words, arguments), b"")
    }

    pub fn unstarted(&self, words: &[&str], arguments: &[&str]) -> std::process::Command {
        let (fleet, state) = (self.files.path("fleet"), self.files.path("state"));
        let url: Vec<_> = self.state_url.iter().flat_map(|url| ["--state-url", url]).collect();
        command(PRODUCT, &[words, &[&fleet, "--state-dir", &state], &url, arguments].concat())
    }

    #[track_caller]
    pub fn show(&self, name: &str) -> Value {
        self.machines("show", &[name, "--output=json"]).json()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.machines("list", &["--output=json"]).json().as_array().unwrap().clone()
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.files.path("state/machines.db")).unwrap()
    }
}

impl Running {
    /// Fetches the machine's config as Ignition does.
    #[track_caller]
    pub fn fetch(&self, number: usize) -> Response {
        self.https.get(&format!("/config?mac={}", mac(number)), &[&accept("3.4.0")])
    }

    /// Fetches the config, and returns its credential.
    #[track_caller]
    pub fn boot(&self, number: usize) -> String {
        credential(&self.fetch(number).json())
    }

    #[track_caller]
    pub fn report(&self, credential: &str, form: &str) -> Response {
        self.https.send("POST /report HTTP/1.1", &[&format!("Authorization: Bearer {credential}")], form).unwrap()
    }

    /// A download is observed just after its last byte, and so surely by the end of its connection.
    #[track_caller]
    pub fn settle(&self) {
        wait_until("the connections' end", || self.metric("mcs_connections_open") == 0.0);
    }

    /// The admin address answers only once everything that was observed is recorded.
    #[track_caller]
    pub fn machine(&self, name: &str) -> Value {
        self.machine_once(name, "to appear", |_| true)
    }

    #[track_caller]
    pub fn reaches(&self, name: &str, state: &str) -> Value {
        self.machine_once(name, state, |machine| machine["state"] == state)
    }

    #[track_caller]
    pub fn machine_once(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{name}: {what}"), || {
            let all = Some(self.admin.get("/machines", &[])).filter(|answer| answer.status == 200)?.json();
            all.as_array()?.iter().find(|machine| machine["name"] == name && holds(machine)).cloned()
        })
    }

    pub fn metric(&self, series: &str) -> f64 {
        metric(&self.admin, series)
    }

    #[track_caller]
    pub fn complains_of(&self, words: &str) {
        wait_until(words, || self.admin.get("/readyz", &[]).text().contains(words));
    }
}

#[track_caller]
pub fn check_in_file(config: &Value, name: &str) -> String {
    let path = format!("/etc/mcs-check-in/{name}");
    let file = config["storage"]["files"].as_array().unwrap().iter().find(|file| file["path"] == *path).unwrap();
    let (kind, data) = file["contents"]["source"].as_str().unwrap().split_once(',').unwrap();
    let bytes =
        if kind.ends_with("base64") { from_base64(data) } else { percent_encoding::percent_decode_str(data).collect() };
    String::from_utf8(bytes).unwrap()
}

#[track_caller]
pub fn credential(config: &Value) -> String {
    check_in_file(config, "credential").split_once("Bearer ").unwrap().1.trim_end_matches(['"', '\n']).to_owned()
}

pub fn detail(machine: &Value) -> &str {
    machine["detail"].as_str().unwrap_or_default()
}
