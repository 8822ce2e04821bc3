//! A fleet that is served with a boot port, and machines that boot from it.

use serde_json::{Value, json};

use super::site::{Running, Site, mac};
use crate::netboot::Script;
use crate::support::client::{Client, Response, accept};
use crate::support::objects::contents;
use crate::support::wait_until;

pub const VERSIONS: [&str; 2] = ["v1alpha1", "v1beta1"];
pub const UUID: &str = "4c4c4544-0042-3510-8054-b4c04f4e3732";
const AS_IPXE: &str = "User-Agent: iPXE/1.21.1";

pub struct Rack {
    pub site: Site,
    pub server: Running,
    pub boot: Client,
}

/// The pool `metal` installs to /dev/sda, and `live` says that it runs from memory. `settings` are laid over that.
pub fn define(site: &Site, version: &str, settings: Value) {
    let pool = json!({"configs": ["base.ign"], "image": "os"});
    let mut spec = json!({
        "inventory": "hosts.csv",
        "checkIn": true,
        "images": {"os": {"os": "flatcar", "kernel": "os/kernel", "initrd": ["os/initrd"]}},
        "pools": {"metal": pool, "live": pool},
    });
    spec["pools"]["metal"]["installDisk"] = json!("/dev/sda");
    spec["pools"]["live"]["live"] = json!(true);
    for (key, value) in settings.as_object().unwrap() {
        match key.split_once('.') {
            Some((section, name)) => spec[section][name] = value.clone(),
            None => spec[key] = value.clone(),
        }
    }
    let head = format!("machineconfigserver.dev/{version}");
    site.files.put(
        "fleet/fleet.yaml",
        &json!({"apiVersion": head, "kind": "Fleet", "metadata": {"name": "a"}, "spec": spec}),
    );
}

/// `@N` stands for the MAC of machine N.
pub fn with_macs(text: &str) -> String {
    (1..10).fold(text.to_owned(), |text, number| text.replace(&format!("@{number}"), &mac(number)))
}

pub fn site(version: &str, settings: Value, inventory: &str) -> Site {
    let site = Site::of(0);
    site.files.write("fleet/os/kernel", "the kernel");
    site.files.write("fleet/os/initrd", "the initrd");
    site.files.write("fleet/hosts.csv", with_macs(inventory));
    define(&site, version, settings);
    site
}

impl Rack {
    pub fn new(version: &str, settings: Value, inventory: &str) -> Self {
        Self::serving(site(version, settings, inventory), &[])
    }

    /// The one machine is `w1`, in the pool `metal`.
    pub fn of_one(version: &str) -> Self {
        Self::new(version, json!({}), "name,mac,pool\nw1,@1,metal\n")
    }

    pub fn serving(site: Site, flags: &[&str]) -> Self {
        let server = site.serve(&[&["--boot-port=0"], flags].concat());
        Self::around(site, server)
    }

    pub fn around(site: Site, mut server: Running) -> Self {
        let boot = Client::plain(server.daemon.logged("listening")["boot"].as_str().unwrap().parse().unwrap());
        Self { site, server, boot }
    }

    pub fn restarted(self) -> Self {
        drop(self.server);
        Self::serving(self.site, &[])
    }

    /// Returns once the server has taken the change, or has newly found the files broken. The fleet gets another name
    /// with each edit, which shows when it is served.
    pub fn edit(&self, change: impl FnOnce(&Site)) {
        let status = || self.server.admin.get("/status", &[]).json();
        let is_broken = |status: &Value| status["problems"].to_string().contains("a change is broken");
        let before = status();
        change(&self.site);
        let name = format!("{}a", before["fleet"]["name"].as_str().unwrap());
        let mut definition: Value = serde_json::from_str(&self.site.files.read("fleet/fleet.yaml")).unwrap();
        definition["metadata"]["name"] = json!(name);
        self.site.files.put("fleet/fleet.yaml", &definition);
        wait_until("the edit", || {
            let now = status();
            now["fleet"]["name"] == *name || (is_broken(&now) && !is_broken(&before))
        });
        // The records are reviewed before the next answer that comes from them.
        status();
    }

    pub fn set_inventory(&self, inventory: &str) {
        self.edit(|site| _ = site.files.write("fleet/hosts.csv", with_macs(inventory)));
    }

    #[track_caller]
    pub fn arm(&self, name: &str) -> String {
        self.site.machines("install", &[name, "--yes"]).exits(0, &["Armed"])
    }

    #[track_caller]
    pub fn script(&self, query: &str) -> Script {
        Script(self.boot.get(&format!("/ipxe?{}", with_macs(query)), &[AS_IPXE]).text())
    }

    /// Neither the script nor a request that skips it gives the machine anything to boot.
    #[track_caller]
    pub fn goes_to_its_disk(&self, query: &str, words: &str) {
        let script = self.script(query);
        assert!(script.boots_from_disk() && script.0.contains(words), "{query}: {}", script.0);
        assert_eq!(self.boot.get(&format!("/pointer.ign?{}", with_macs(query)), &[AS_IPXE]).status, 503, "{query}");
    }

    #[track_caller]
    pub fn runs_from_memory(&self, query: &str) {
        let script = self.script(query);
        assert!(script.0.contains("runs from memory"), "{query}: {}", script.0);
    }

    /// Follows the script, and returns the installer's credential.
    #[track_caller]
    pub fn installer(&self, query: &str) -> String {
        let script = self.script(query);
        let url = script.argument("ignition.config.url").unwrap_or_else(|| panic!("no installer: {}", script.0));
        credential_of(&self.boot.get(url.strip_prefix(&self.boot.url("")).unwrap(), &[AS_IPXE]).json())
    }

    #[track_caller]
    pub fn last_check(&self, credential: &str) -> Response {
        self.server.https.get("/report", &[&format!("Authorization: Bearer {credential}"), "User-Agent: curl/8.0"])
    }

    /// Takes a machine from its arming to `ready`.
    #[track_caller]
    pub fn install(&self, name: &str, query: &str) {
        self.arm(name);
        let credential = self.installer(query);
        assert_eq!(self.last_check(&credential).status, 204);
        assert_eq!(self.server.report(&credential, "result=ok").status, 204);
        let config = self.server.https.get(&format!("/config?hostname={name}"), &[&accept("3.4.0")]).json();
        assert_eq!(self.server.report(&super::site::credential(&config), "result=ok").status, 204);
    }

    pub fn names_and_states(&self) -> Vec<String> {
        let line =
            |machine: &Value| format!("{} {}", machine["name"].as_str().unwrap(), machine["state"].as_str().unwrap());
        let served = self.server.admin.get("/machines", &[]).json();
        let listed: Vec<_> = self.site.list().iter().map(line).collect();
        assert_eq!(served.as_array().unwrap().iter().map(line).collect::<Vec<_>>(), listed);
        listed
    }
}

#[track_caller]
pub fn credential_of(installer: &Value) -> String {
    let file = contents(installer, "/etc/mcs-install/credential").unwrap();
    file.split_once("Bearer ").unwrap().1.trim_end_matches(['"', '\n']).to_owned()
}
