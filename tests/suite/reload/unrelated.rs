//! Files that are none of the server's business hold no change back.

use std::fs;

use super::*;
use crate::support::process::{Daemon, mcs};
use crate::support::{assert_has, wait_for};

#[test]
fn a_busy_status_file_holds_nothing_back() {
    let manifests = Folder::new();
    manifests.put("a.json", &part("a", "1"));
    for name in ["in-place.json", "renamed.json"] {
        manifests.put(name, &json!({"beat": 0}));
    }
    let server = Server::start(&["serve", manifests.root()]);
    let mut beat = 0;
    let write_status = || {
        beat += 1;
        let status = json!({"beat": beat}).to_string();
        // Two times in three the file is left as a reader might find it, empty or cut short.
        fs::write(manifests.path("in-place.json"), [&status, "", &status[..5]][beat % 3]).unwrap();
        manifests.write("renamed.json", &status);
        manifests.write("notes.txt", &status);
    };
    meanwhile(write_status, || {
        for version in ["2", "3"] {
            manifests.put("a.json", &part("a", version));
            wait_for_recovery(&server, &format!("a={version}"));
        }
    });
    manifests.put("renamed.json", &part("b", "1"));
    wait_for_recovery(&server, "a=3 b=1");
}

#[test]
fn the_servers_own_log_is_no_manifest() {
    let manifests = Folder::new();
    manifests.put("a.json", &part("a", "1"));
    let mut serve = command("sh", &["-c", r#"exec "$0" "$@" 2>"$LOG""#, PRODUCT, "serve", manifests.root()]);
    serve.args(["--secure-port=off", "--insecure-port=0", "--admin-address=off", "--log-format=json"]);
    serve.env("LOG", manifests.write("log.json", ""));
    let _daemon = Daemon::start(serve);
    let address = wait_for("the start", || {
        let log = manifests.read("log.json");
        log.lines().flat_map(serde_json::from_str::<Value>).find_map(|line| line["http"].as_str()?.parse().ok())
    });
    let client = crate::support::client::Client::plain(address);
    manifests.put("a.json", &part("a", "2"));
    wait_until("the change", || contents(&client.boot("worker", "3.4.0").json(), "/etc/marks/a").unwrap() == "2");
}

#[test]
fn a_huge_file_is_skipped_unless_it_looks_like_a_manifest() {
    let (server, manifests) = Server::of(&[part("a", "1")], &[]);
    let padding = "x".repeat(40 << 20);
    manifests.write("data.json", format!(r#"{{"data": "{padding}"}}"#));
    manifests.put("0.json", &part("a", "2"));
    wait_for_recovery(&server, "a=2");
    mcs(&["validate", manifests.root()]).exits(0, &["data.json", "skipped"]);

    manifests.write("data.json", format!(r#"{{"data": "{padding}", "kind": "MachineConfig"}}"#));
    wait_for_report(&server, "size limit");
    assert_has(&readiness(&server), &["data.json"]);
}
