//! Streams that `images.lock` holds at a release.

use serde_json::{Value, json};

use super::images;
use crate::findings::findings;
use crate::fleet::Fleet;
use crate::netboot::mirror::{Mirror, sha256};
use crate::netboot::{Lab, ONE, fleet_of, local_image, spec};
use crate::support::process::{Ran, mcs};
use crate::support::{Folder, assert_has, wait_until};

fn lock(fleet: &Fleet, arguments: &[&str]) -> Ran {
    mcs(&[&["images", "lock", fleet.0.root()], arguments].concat())
}

fn locked(image: Value) -> Fleet {
    let fleet = fleet_of(spec(image, None));
    lock(&fleet, &[]).ok();
    fleet
}

#[test]
fn the_file_has_its_documented_format_and_nothing_is_downloaded_for_it() {
    let mirror = Mirror::start();
    let fleet = locked(json!({"stream": mirror.release("42.1")}));
    let file =
        |name: &str| json!({"url": format!("http://{}/{name}", mirror.address), "sha256": sha256(name.as_bytes())});
    let entry = json!({
        "name": "os", "architecture": "x86_64", "stream": format!("http://{}/stable.json", mirror.address), "release": "42.1",
        "kernel": file("kernel-42.1-x86_64"), "initrd": file("initramfs-42.1-x86_64"), "rootfs": file("rootfs-42.1-x86_64"),
    });
    let text = fleet.0.read("images.lock");
    assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), json!({"version": 1, "images": [entry]}));
    assert_eq!(mirror.state().requests.len(), 1);

    assert_eq!(lock(&fleet, &["--output=json"]).json()[0]["changed"], false);
    assert_eq!(fleet.0.read("images.lock"), text);
    fleet.0.write("images.lock", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    fleet.run("validate", &["--strict"]).ok();
}

#[test]
fn a_running_server_follows_the_lock_forward_and_back() {
    let mirror = Mirror::start();
    let fleet = locked(json!({"stream": mirror.release("1"), "architectures": ["x86_64", "aarch64"]}));
    let first_lock = fleet.0.read("images.lock");
    mirror.release("2");
    let lab = Lab::serving(fleet, Folder::new(), &[]);
    let old = lab.script_with("kernel-1-x86_64");
    let pulled = images(&lab.fleet, &lab.work, &["pull", "--output=json"]).json();
    assert_eq!((&pulled[1]["release"], &pulled[1]["locked"]), (&json!("1"), &json!(true)));

    assert_eq!(images(&lab.fleet, &lab.work, &["lock", "--output=json"]).json()[0]["previous"], "1");
    assert_eq!(lab.fetch(lab.script_with("kernel-2-x86_64").kernel()).text(), "kernel-2-x86_64");
    assert_eq!(lab.fetch(old.kernel()).text(), "kernel-1-x86_64");

    lab.fleet.0.write("images.lock", "<<<<<<< HEAD\n");
    wait_until("the problem", || lab.server.admin.get("/readyz", &[]).text().contains("images.lock"));
    assert_has(&lab.script(ONE).0, &["kernel-2-x86_64"]);

    lab.fleet.0.write("images.lock", first_lock);
    lab.script_with("kernel-1-x86_64");
    wait_until("a prune", || images(&lab.fleet, &lab.work, &["prune"]).code == Some(0));
    let is_cached =
        |name: &str| std::fs::exists(lab.work.path(&format!("state/images/{}", sha256(name.as_bytes())))).unwrap();
    assert!(is_cached("kernel-1-aarch64") && !is_cached("kernel-2-x86_64"));
}

#[test]
fn only_the_named_images_move_and_a_failure_changes_nothing() {
    let mirror = Mirror::start();
    let stream = json!({"stream": mirror.release("1")});
    let mut two = spec(stream.clone(), None);
    two["images"]["canary"] = stream;
    two["images"]["files"] = local_image("fcos");
    let fleet = fleet_of(two);
    lock(&fleet, &[]).ok();
    mirror.release("2");
    lock(&fleet, &["canary"]).ok();
    let listed = images(&fleet, &Folder::new(), &["list", "--output=json"]).json();
    assert_eq!([&listed[0]["release"], &listed[2]["release"]], ["2", "1"]);

    let before = fleet.0.read("images.lock");
    lock(&fleet, &["files"]).exits(1, &["cannot lock files: it is no stream"]);
    lock(&fleet, &["other"]).exits(1, &["cannot lock other: the fleet has no such image"]);
    mirror.put("stable.json", "<html>");
    lock(&fleet, &[]).exits(1, &["cannot lock canary", "it is not JSON"]);
    assert_eq!(fleet.0.read("images.lock"), before);
    lock(&fleet_of(spec(local_image("fcos"), None)), &[]).exits(1, &["no stream to lock"]);
}

#[test]
fn a_stale_entry_is_a_finding_that_locking_again_mends() {
    let mirror = Mirror::start();
    let stream = mirror.release("1");
    for (image, severity, fault) in [
        (json!({"stream": stream.clone() + "?key=SECRET"}), "error", "and fleet.yaml names http://"),
        (json!({"stream": stream, "architectures": ["x86_64", "aarch64"]}), "error", "it has no release for aarch64"),
        (local_image("fcos"), "warning", "fleet.yaml has no stream of this name"),
    ] {
        let fleet = locked(json!({"stream": stream}));
        fleet.define(spec(image, None));
        assert_eq!(findings(&[fleet.0.root()]), [format!("images.lock:4 {severity} fleet-image-lock")]);
        assert!(!fleet.run("validate", &["--strict"]).exits(1, &["is stale", fault]).contains("SECRET"));
        lock(&fleet, &[]).ok();
        fleet.run("validate", &["--strict"]).ok();
    }
}

#[test]
fn a_malformed_lock_is_an_error_at_its_line() {
    let mirror = Mirror::start();
    let fleet = locked(json!({"stream": mirror.release("1")}));
    let good = fleet.0.read("images.lock");
    let entry = good.split_once("images:\n").unwrap().1;
    for (text, place, fault) in [
        (String::new(), "images.lock", "error"),
        (good.replace("version: 1", "version: 2"), "images.lock:2:", "expected `version: 1`"),
        (good.replace("architecture: x86_64", "architecture: sparc"), "images.lock:5:", "expected x86_64 or aarch64"),
        (good.replace(&sha256(b"kernel-1-x86_64"), "../../x"), "images.lock:10:", "64 hex digits"),
        (good.replace("url: http:", "url: file:"), "images.lock:9:", "expected a URL"),
        (good.split_once("rootfs:").unwrap().0.into(), "images.lock:", "the `url` is missing"),
        (good.clone() + entry, "images.lock:17:", "locked twice"),
    ] {
        fleet.0.write("images.lock", text);
        fleet.run("validate", &[]).exits(1, &[place, fault]);
        images(&fleet, &Folder::new(), &["pull"]).exits(1, &[fault]);
        lock(&fleet, &["os"]).exits(1, &[fault]);
    }
    lock(&fleet, &[]).ok();
    assert_eq!(fleet.0.read("images.lock"), good);
}

#[test]
fn diff_shows_the_releases_and_the_hosts_that_they_reach() {
    let mirror = Mirror::start();
    let with_release = |version| {
        let mut two = spec(json!({"stream": mirror.release(version)}), None);
        two["images"]["files"] = local_image("fcos");
        two["pools"]["other"] = json!({"configs": ["name.tmpl.bu"], "image": "files"});
        let fleet = fleet_of(two);
        fleet.0.write("hosts.csv", fleet.0.read("hosts.csv").replace("02,worker", "02,other"));
        lock(&fleet, &[]).ok();
        fleet
    };
    let old = with_release("41.1");
    let new = with_release("42.1");
    let text = old.run("diff", &[new.0.root()]).ok();
    assert_has(&text, &["images.os", "41.1 for x86_64 -> 42.1 for x86_64", "1 host of pool worker (one)"]);
    assert!(!text.contains("two") && !text.contains("sha256"), "{text}");

    let checksum = sha256(b"kernel-41.1-x86_64");
    new.0.write("images.lock", old.0.read("images.lock").replace(&checksum, &sha256(b"another")));
    assert_has(&old.run("diff", &[new.0.root()]).ok(), &["kernel-41.1-x86_64", &checksum[..12], "(one)"]);
}
