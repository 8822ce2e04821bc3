//! The tutorials, run as they are written.
//!
//! A page's `sh` blocks are one script. Each line of a `text` block must be part of what the blocks since the last such
//! block have printed. A `console` block is for another machine, and is not run.

use serde_json::json;

use crate::support::objects::with_file;
use crate::support::pki::Ca;
use crate::support::process::{PRODUCT, command, run};
use crate::support::{Folder, assert_has, base64, in_repository};

const SEPARATOR: &str = "--- the page shows output here ---";
pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f me@example.com\n";

fn follow(page: &str, home: &Folder) {
    follow_text(&std::fs::read_to_string(in_repository(page)).unwrap(), home, "180");
}

pub struct Page<'a> {
    pub script: String,
    expected: Vec<&'a str>,
}

impl<'a> Page<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut page = Self { script: String::new(), expected: Vec::new() };
        for block in text.split("\n```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", commands) => page.script += &format!("{commands}\n"),
                ("text", output) => {
                    page.script += &format!("echo '{SEPARATOR}'\n");
                    page.expected.push(output);
                }
                _ => {}
            }
        }
        page
    }

    #[track_caller]
    pub fn assert_shows(&self, printed: &str) {
        assert!(!self.expected.is_empty() && printed.matches(SEPARATOR).count() == self.expected.len());
        for (printed, expected) in printed.split(SEPARATOR).zip(&self.expected) {
            assert_has(printed, &expected.lines().collect::<Vec<_>>());
        }
    }
}

/// The script gets a network of its own, so that the default ports are free, and nothing that it starts outlives it.
pub fn follow_text(text: &str, home: &Folder, seconds: &str) {
    let page = Page::parse(text);
    let script = format!("set -euo pipefail\nip link set lo up\nmount --bind ~/hosts /etc/hosts\n{}", page.script);
    home.write("hosts", "127.0.0.1 localhost helper.example.com\n");
    home.write(".ssh/id_ed25519.pub", KEY);
    home.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    home.write("bin/machine-config-server", format!("#!/bin/sh\nexec '{PRODUCT}' \"$@\"\n"));
    home.set_mode("bin/machine-config-server", 0o755);
    let isolated = [seconds, "unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child", "bash"];
    let mut shell = command("timeout", &[&["--signal=KILL"], &isolated[..], &[&home.write("script", script)]].concat());
    shell.current_dir(home.root()).env("HOME", home.root());
    shell.env("PATH", format!("{}:{}", home.path("bin"), std::env::var("PATH").unwrap()));
    page.assert_shows(&run(shell, b"").ok());
}

#[test]
#[ignore = "needs curl and a network namespace"]
fn from_butane_files_to_a_fleet() {
    follow("docs/tutorials/first-fleet.md", &Folder::new());
}

#[test]
#[ignore = "needs git, curl and a network namespace"]
fn review_a_canary_and_a_rollback() {
    follow("docs/tutorials/review.md", &Folder::new());
}

#[test]
#[ignore = "needs curl and a network namespace"]
fn user_provisioned_openshift() {
    let home = Folder::new();
    let ca = format!("data:text/plain;charset=utf-8;base64,{}", base64(Ca::new("root-ca").pem));
    for role in ["master", "worker"] {
        let merge = json!([{"source": format!("https://api-int.ocp.example.com:22623/config/{role}")}]);
        let security = json!({"tls": {"certificateAuthorities": [{"source": ca}]}});
        let pointer = json!({"ignition": {"version": "3.2.0", "config": {"merge": merge}, "security": security}});
        home.put(&format!("made/{role}.ign"), &pointer);
    }
    home.put("made/bootstrap.ign", &with_file("/opt/openshift/auth/kubeconfig", "credentials"));
    home.write("bin/openshift-install", "#!/bin/sh\ncp -r ~/made \"$4\"\n");
    home.set_mode("bin/openshift-install", 0o755);
    follow("docs/tutorials/openshift.md", &home);
}
