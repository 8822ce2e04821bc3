//! Power control, against simulated BMCs.

mod commands;
mod faults;
mod habits;
mod identity;
mod install;
mod remote;
mod settings;
mod trust;

use serde_json::{Value, json};

use crate::machines::rack::{define, site, with_macs};
use crate::machines::site::{Site, mac};
use crate::support::process::{Ran, mcs};
use crate::support::redfish::{self, Bmc, Machine, PASSWORD, USER};

/// A fleet whose machine `wN` has the Nth BMC. Its state is one that no server has used.
pub struct Lab {
    pub site: Site,
    pub rack: redfish::Rack,
    pub bmcs: Vec<Bmc>,
}

pub fn settings() -> Value {
    json!({"user": USER, "passwordSecret": "bmc", "ca": "bmc-ca.crt"})
}

impl Lab {
    pub fn of(machines: usize) -> Self {
        Self::with((1..=machines).map(|number| Machine::with_mac(&mac(number))))
    }

    pub fn with(machines: impl IntoIterator<Item = Machine>) -> Self {
        let rack = redfish::Rack::new();
        let bmcs: Vec<_> = machines.into_iter().map(|machine| rack.add(machine)).collect();
        let row = |(number, bmc): (usize, &Bmc)| format!("w{number},{},metal,{}\n", mac(number), bmc.url());
        let rows: String = (1..).zip(&bmcs).map(row).collect();
        let site = site("v1beta1", json!({"bmc": settings()}), &format!("name,mac,pool,bmc\n{rows}"));
        site.files.write("fleet/bmc-ca.crt", &rack.ca.pem);
        site.files.write("secrets/bmc", format!("{PASSWORD}\n"));
        Self { site, rack, bmcs }
    }

    /// A machine can be armed only in a state that a server has used.
    pub fn once_served(self) -> Self {
        self.site.serve(&[]);
        self
    }

    pub fn set_bmc(&self, settings: Value) {
        define(&self.site, "v1beta1", json!({"bmc": settings}));
    }

    /// `@N` stands for the MAC of machine N, and `#N` for the URL of its BMC.
    pub fn set_inventory(&self, inventory: &str) {
        let with_url = |text: String, (number, bmc): (usize, &Bmc)| text.replace(&format!("#{number}"), &bmc.url());
        self.site.files.write("fleet/hosts.csv", (1..).zip(&self.bmcs).fold(with_macs(inventory), with_url));
    }

    pub fn power(&self, action: &str, arguments: &[&str]) -> Ran {
        self.machines(&["power", action], arguments)
    }

    pub fn install_now(&self, arguments: &[&str]) -> Ran {
        self.machines(&["install"], &[&["--now", "--yes"], arguments].concat())
    }

    pub fn validate(&self, flags: &[&str]) -> Ran {
        mcs(&[&["validate", &self.site.files.path("fleet")], flags].concat())
    }

    #[track_caller]
    pub fn is_armed(&self, name: &str) -> bool {
        self.site.show(name)["armed"].as_bool().unwrap()
    }

    /// Whatever the command does, it must not show the password.
    fn machines(&self, command: &[&str], arguments: &[&str]) -> Ran {
        let [fleet, state, secrets] = ["fleet", "state", "secrets"].map(|name| self.site.files.path(name));
        let place = [&fleet, "--state-dir", &state, "--secrets-dir", &secrets];
        let ran = mcs(&[&["machines"], command, &place, arguments].concat());
        assert!(!ran.stdout.contains("horse") && !ran.stderr.contains("horse"), "{}{}", ran.stdout, ran.stderr);
        ran
    }
}

/// Returns each machine of a command's JSON as `NAME POWER`, whatever the exit status.
#[track_caller]
pub fn powers(ran: &Ran) -> Vec<String> {
    let machines: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let line =
        |machine: &Value| format!("{} {}", machine["name"].as_str().unwrap(), machine["power"].as_str().unwrap());
    machines.iter().map(line).collect()
}
