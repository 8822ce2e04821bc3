//! Network boot, as far as it needs no other program: images, the boot port and the flags.

mod assets;
mod failures;
mod flags;
mod grub;
pub mod images;
mod installer;
pub mod iso;
mod mirror;
mod scripts;

use std::io::Read;

use serde_json::{Value, json};

use crate::fleet::{Fleet, butane};
use crate::support::client::{Client, Response};
use crate::support::process::{Ran, mcs};
use crate::support::server::Server;
use crate::support::{Folder, wait_for};

pub const ONE: &str = "mac=52-54-00-00-00-01&uuid=&arch=i386&serial=";
const AS_IPXE: &str = "User-Agent: iPXE/1.21.1";

/// A lab is a fleet with one image, `os`, and one pool, `worker`, served with a boot port under `--auth enforce`.
pub struct Lab {
    pub server: Server,
    pub boot: Client,
    pub fleet: Fleet,
    work: Folder,
}

pub struct Script(pub String);

fn spec(image: Value, install_disk: Option<&str>) -> Value {
    let pool = json!({"configs": ["name.tmpl.bu"], "image": "os", "kernelArguments": ["console=ttyS0"], "installDisk": install_disk});
    json!({"inventory": "hosts.csv", "images": {"os": image}, "pools": {"worker": pool}})
}

fn fleet_of(spec: Value) -> Fleet {
    let fleet = Fleet::new(spec);
    fleet.0.write("name.tmpl.bu", butane("/etc/hostname", "{{ name }}"));
    for name in ["kernel", "initramfs", "rootfs"] {
        fleet.0.write(&format!("os/{name}"), format!("the {name}"));
    }
    fleet
}

fn local_image(os: &str) -> Value {
    json!({"os": os, "kernel": "os/kernel", "initrd": ["os/initramfs"], "rootfs": (os == "fcos").then_some("os/rootfs")})
}

impl Lab {
    pub fn start(os: &str, install_disk: Option<&str>, flags: &[&str]) -> Self {
        Self::serving(fleet_of(spec(local_image(os), install_disk)), Folder::new(), flags)
    }

    /// The state is in `work`.
    fn serving(fleet: Fleet, work: Folder, flags: &[&str]) -> Self {
        let (keys, state) = (work.path("keys"), work.path("state"));
        if !std::fs::exists(&keys).unwrap() {
            work.write("keys", mcs(&["token", "keygen"]).ok());
        }
        let own = ["--boot-port=0", "--auth=enforce", "--token-key-file", &keys, "--state-dir", &state];
        let mut server = fleet.serve(&[&own, flags].concat());
        let boot = Client::plain(server.daemon.logged("listening")["boot"].as_str().unwrap().parse().unwrap());
        Self { server, boot, fleet, work }
    }

    pub fn machines(&self, command: &str, arguments: &[&str]) -> Ran {
        mcs(&[&["machines", command, self.fleet.0.root(), "--state-dir", &self.work.path("state")], arguments].concat())
    }

    pub fn record(&self, name: &str) -> Value {
        self.machines("show", &[name, "--output=json"]).json()
    }

    #[track_caller]
    pub fn script(&self, query: &str) -> Script {
        let response = self.boot.get(&format!("/ipxe?{query}"), &[AS_IPXE]);
        assert!(response.status == 200 && response.body.starts_with(b"#!ipxe\n"), "{}", response.text());
        Script(response.text())
    }

    #[track_caller]
    fn script_with(&self, text: &str) -> Script {
        wait_for(text, || Some(self.script(ONE)).filter(|script| script.0.contains(text)))
    }

    #[track_caller]
    fn path(&self, url: &str) -> String {
        url.strip_prefix(&self.boot.url("")).unwrap().to_owned()
    }

    #[track_caller]
    pub fn fetch(&self, url: &str) -> Response {
        self.boot.get(&self.path(url), &[AS_IPXE])
    }

    /// Returns the config that the live system finds, by either convention.
    #[track_caller]
    pub fn live_config(&self, query: &str) -> Value {
        let script = self.script(query);
        if let Some(url) = script.argument("ignition.config.url") {
            return self.fetch(url).json();
        }
        let (name, text) = self.last_initrd(&script).remove(0);
        assert_eq!(name, "config.ign");
        serde_json::from_str(&text).unwrap()
    }

    /// Returns the name and the text of each entry.
    fn last_initrd(&self, script: &Script) -> Vec<(String, String)> {
        let initrd = self.fetch(script.initrds().last().unwrap()).body;
        let mut entries = Vec::new();
        let mut file = cpio::NewcReader::new(flate2::read::GzDecoder::new(&initrd[..])).unwrap();
        while !file.entry().is_trailer() {
            let mut text = String::new();
            file.read_to_string(&mut text).unwrap();
            entries.push((file.entry().name().to_owned(), text));
            file = cpio::NewcReader::new(file.finish().unwrap()).unwrap();
        }
        entries
    }
}

impl Script {
    fn urls_of(&self, command: &str) -> Vec<&str> {
        let lines = self.0.lines().filter(|line| line.starts_with(command));
        lines.filter_map(|line| line.split(' ').find(|word| word.starts_with("http://"))).collect()
    }

    #[track_caller]
    pub fn kernel(&self) -> &str {
        self.urls_of("kernel ").first().unwrap_or_else(|| panic!("there is no kernel in:\n{}", self.0))
    }

    pub fn initrds(&self) -> Vec<&str> {
        self.urls_of("initrd ")
    }

    pub fn argument(&self, name: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn boots_from_disk(&self) -> bool {
        self.0.ends_with("\nexit 1\n") && self.urls_of("kernel ").is_empty()
    }

    #[track_caller]
    pub fn waits(&self, reason: &str) {
        let commands: Vec<_> = self.0.lines().map(|line| line.split(' ').next().unwrap()).collect();
        assert!(commands == ["#!ipxe", "echo", ":retry", "sleep", "chain"] && self.0.contains(reason), "{}", self.0);
    }
}
