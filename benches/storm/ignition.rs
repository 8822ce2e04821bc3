//! Boots by the real Ignition client: a new process for each, which fetches and then exits.

use crate::contestants::{Contestant, Site};
use crate::measure::Round;
use crate::support::Folder;
use crate::support::process::{command, mcs};

/// Each process takes tens of milliseconds, so the server mostly sleeps and its caches go cold.
const AT_ONCE: usize = 4;

pub fn run(site: &Site, server: &Contestant, boots: usize) -> Round {
    let folder = Folder::new();
    let (url, ca) = (server.client.url("/config/master"), folder.write("ca.crt", &site.ca.pem));
    let compress = if server.path.ends_with("gzip") { &["--compress"][..] } else { &[] };
    let pointer =
        folder.write("pointer.ign", mcs(&[&["pointer", "new", "--url", &url, "--ca", &ca], compress].concat()).ok());
    let program = std::env::var("IGNITION").unwrap_or("/usr/lib/dracut/modules.d/30ignition/ignition".into());
    Round::of(server.daemon.child.id(), boots, AT_ONCE, |_| {
        let node = Folder::new();
        let mut ignition = command(&program, &["--platform=file", "--stage=fetch", "--log-to-stdout"]);
        for name in ["root", "config-cache", "state-file", "neednet"] {
            ignition.arg(format!("--{name}={}", node.path(name)));
        }
        ignition.env("IGNITION_CONFIG_FILE", &pointer).env("IGNITION_SYSTEM_CONFIG_DIR", node.path("none"));
        let fetched = ignition.output().ok()?.status.success()
            && node.read("config-cache").contains("mcs-machine-config-content");
        fetched.then_some(server.bytes)
    })
}
