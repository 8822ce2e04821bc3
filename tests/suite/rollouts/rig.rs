//! A served fleet whose machines have BMCs, and boot only when a test says so.

use serde_json::{Value, json};

use crate::machines::rack::{self, Rack};
use crate::machines::site::{Site, credential, mac, motd};
use crate::support::client::accept;
use crate::support::process::Ran;
use crate::support::redfish::{self, Bmc};
use crate::support::{wait_for, wait_until};

pub struct Rig {
    pub rack: Rack,
    /// That of the machine `wN` is at N - 1.
    bmcs: Vec<Bmc>,
    flags: Vec<String>,
    _bmc_rack: redfish::Rack,
}

impl Rig {
    /// Each row is `pool,rack,bmc`, where `bmc` stands for the machine's own BMC. The machines are `w1` to `wN`.
    pub fn new(rows: &[&str]) -> Self {
        Self::prepared(rows, |_| Vec::new())
    }

    /// `prepare` returns further flags for the server.
    pub fn prepared(rows: &[&str], prepare: impl FnOnce(&Site) -> Vec<String>) -> Self {
        let bmc_rack = redfish::Rack::new();
        let mut bmcs = Vec::new();
        let mut inventory = String::from("name,mac,pool,rack,bmc\n");
        for (number, row) in (1..).zip(rows) {
            let bmc = bmc_rack.add(redfish::Machine::with_mac(&mac(number)));
            inventory += &format!("w{number},{},{}\n", mac(number), row.replace("bmc", &bmc.url()));
            bmcs.push(bmc);
        }
        let settings = json!({"bmc": {"user": redfish::USER, "passwordSecret": "bmc", "ca": "bmc-ca.crt"}});
        let site = rack::site("v1beta1", settings, &inventory);
        site.files.write("fleet/bmc-ca.crt", &bmc_rack.ca.pem);
        site.files.write("secrets/bmc", redfish::PASSWORD);
        let flags = [vec!["--secrets-dir=secrets".into()], prepare(&site)].concat();
        Self { rack: Rack::serving(site, &as_strs(&flags)), bmcs, flags, _bmc_rack: bmc_rack }
    }

    /// The machines are in one rack, and in the pool that installs.
    pub fn of(machines: usize) -> Self {
        Self::new(&vec!["metal,r1,bmc"; machines])
    }

    pub fn killed_and_started_again(mut self) -> Self {
        self.rack.server.daemon.child.kill().unwrap();
        self.rack.server.daemon.child.wait().unwrap();
        Self { rack: Rack::serving(self.rack.site, &as_strs(&self.flags)), ..self }
    }

    pub fn bmc(&self, number: usize) -> &Bmc {
        &self.bmcs[number - 1]
    }

    pub fn rollout(&self, verb: &str, arguments: &[&str]) -> Ran {
        self.rack.site.command(&["rollout", verb], arguments)
    }

    #[track_caller]
    pub fn start(&self, arguments: &[&str]) -> String {
        self.rollout("start", &[arguments, &["--yes"]].concat()).exits(0, &["Started rollout"])
    }

    /// The admin address answers only after the server has taken every step that it can.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.rack.server.admin.get("/status", &[]);
        self.rollout("status", &["--output=json"]).json()
    }

    /// Returns the reason.
    #[track_caller]
    pub fn becomes(&self, state: &str) -> String {
        let status = wait_for(state, || Some(self.status()).filter(|status| status["state"] == state));
        status["reason"].as_str().unwrap_or_default().into()
    }

    /// Waits until the machines' stages are these, in the rollout's order.
    #[track_caller]
    pub fn stages_become(&self, expected: &str) {
        wait_until(expected, || {
            let status = self.status();
            let stages =
                status["machines"].as_array().unwrap().iter().map(|machine| machine["stage"].as_str().unwrap());
            stages.collect::<Vec<_>>().join(" ") == expected
        });
    }

    pub fn armed(&self) -> Vec<String> {
        let armed = self.rack.site.list().into_iter().filter(|machine| machine["armed"] == true);
        armed.map(|machine| machine["name"].as_str().unwrap().into()).collect()
    }

    /// Returns how often each machine has been restarted.
    pub fn restarts(&self) -> Vec<usize> {
        self.bmcs.iter().map(|bmc| bmc.boots().len()).collect()
    }

    #[track_caller]
    pub fn awaits_restart(&self, number: usize) {
        wait_until("a restart into the network", || self.bmc(number).boots().last() == Some(&true));
    }

    /// Takes an armed machine as far as its installer's last check, and returns the credential.
    #[track_caller]
    pub fn load_installer(&self, number: usize) -> String {
        self.rack.installer(&format!("mac={}", mac(number)))
    }

    #[track_caller]
    pub fn write_disk(&self, credential: &str) {
        assert_eq!(self.rack.last_check(credential).status, 204);
        assert_eq!(self.rack.server.report(credential, "result=ok").status, 204);
    }

    #[track_caller]
    pub fn check_in(&self, number: usize, form: &str) {
        let config = self.rack.server.https.get(&format!("/config?mac={}", mac(number)), &[&accept("3.4.0")]).json();
        assert_eq!(self.rack.server.report(&credential(&config), form).status, 204);
    }

    /// Installs an armed machine, which then reports this.
    #[track_caller]
    pub fn install(&self, number: usize, form: &str) {
        self.write_disk(&self.load_installer(number));
        self.check_in(number, form);
    }

    #[track_caller]
    pub fn comes_through(&self, number: usize) {
        self.awaits_restart(number);
        self.install(number, "result=ok");
    }

    pub fn set_motd(&self, text: &str) {
        self.rack.edit(|site| _ = site.files.put("fleet/base.ign", &motd(text)));
    }

    /// Changes one piece of text in a file of the fleet.
    pub fn replace(&self, file: &str, old: &str, new: &str) {
        let path = format!("fleet/{file}");
        self.rack.edit(|site| _ = site.files.write(&path, site.files.read(&path).replacen(old, new, 1)));
    }
}

fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}
