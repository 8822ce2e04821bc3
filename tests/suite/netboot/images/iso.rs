//! An image's ISO: where it comes from, and which files are refused.

use hadris_iso::IsoOptions;
use serde_json::{Value, json};

use super::images;
use crate::fleet::Fleet;
use crate::netboot::mirror::{Mirror, sha256};
use crate::netboot::{fleet_of, spec};
use crate::support::iso::Iso;
use crate::support::process::mcs;
use crate::support::{Folder, assert_has};

fn pulled(fleet: &Fleet, work: &Folder) -> Value {
    images(fleet, work, &["pull", "--output=json"]).json()[0].take()
}

fn roles(image: &Value) -> Vec<&str> {
    image["files"].as_array().unwrap().iter().map(|file| file["role"].as_str().unwrap()).collect()
}

#[test]
fn a_streams_iso_is_pulled_only_on_request_and_leaves_the_digest_alone() {
    let mirror = Mirror::start();
    let stream = mirror.release_with_iso("1", &Iso::coreos().bytes());
    let fleet = fleet_of(spec(json!({"stream": stream}), None));
    let work = Folder::new();
    let without = pulled(&fleet, &work);
    assert_eq!(roles(&without), ["kernel", "initrd", "rootfs"]);

    fleet.define(spec(json!({"stream": stream, "iso": true}), None));
    assert_eq!(images(&fleet, &work, &["list", "--output=json"]).json()[0]["state"], "missing");
    let with = pulled(&fleet, &work);
    assert_eq!(roles(&with), ["kernel", "initrd", "rootfs", "iso"]);
    assert_eq!(with["digest"], without["digest"]);

    fleet.define(spec(json!({"stream": stream}), None));
    assert_eq!(images(&fleet, &work, &["prune", "--output=json"]).json()["files"], 1);
    assert_eq!(images(&fleet, &work, &["list", "--output=json"]).json()[0], without);
}

#[test]
fn a_server_adds_the_iso_of_the_pinned_release_and_never_moves_the_stream_for_it() {
    for (newest, expected) in [("1", "kernel-1-x86_64"), ("2", "was pulled without its ISO")] {
        let mirror = Mirror::start();
        let iso = Iso::coreos().bytes();
        let stream = mirror.release_with_iso("1", &iso);
        let fleet = fleet_of(spec(json!({"stream": stream}), None));
        let work = Folder::new();
        pulled(&fleet, &work);
        mirror.release_with_iso(newest, &iso);
        fleet.define(spec(json!({"stream": stream, "iso": true}), None));
        crate::netboot::Lab::serving(fleet, work, &[]).script_with(expected);
    }
}

#[test]
fn the_lock_holds_the_iso_and_is_stale_without_it() {
    let mirror = Mirror::start();
    let iso = Iso::coreos().bytes();
    let stream = mirror.release_with_iso("1", &iso);
    let fleet = fleet_of(spec(json!({"stream": stream}), None));
    let lock = || mcs(&["images", "lock", fleet.0.root()]);
    lock().ok();
    assert!(!fleet.0.read("images.lock").contains("iso"));

    fleet.define(spec(json!({"stream": stream, "iso": true}), None));
    fleet.run("validate", &[]).exits(1, &["is stale: it has no ISO for x86_64"]);
    lock().ok();
    assert_has(&fleet.0.read("images.lock"), &["iso:", &sha256(&iso)]);
    mirror.release("2");
    assert_eq!(roles(&pulled(&fleet, &Folder::new())), ["kernel", "initrd", "rootfs", "iso"]);
    lock().exits(1, &["has no ISO for x86_64"]);

    fleet.define(spec(json!({"stream": stream}), None));
    assert_eq!(roles(&pulled(&fleet, &Folder::new())), ["kernel", "initrd", "rootfs"]);
}

#[test]
fn the_key_is_checked_with_the_fleet() {
    for (image, fault) in [
        (json!({"stream": "stable", "iso": "os/live.iso"}), "true or false"),
        (json!({"os": "fcos", "iso": true}), "expected a path"),
        (json!({"os": "flatcar", "iso": "os/live.iso"}), "only CoreOS"),
        (json!({"os": "fcos", "iso": "os/live.iso", "kernel": "os/kernel"}), "needs its `initrd`"),
    ] {
        fleet_of(spec(image, None)).run("validate", &[]).exits(1, &[fault]);
    }
}

#[test]
fn a_file_without_the_room_that_coreos_leaves_is_broken_with_the_reason() {
    let fleet = fleet_of(spec(json!({"os": "fcos", "iso": "os/live.iso"}), None));
    let list = |bytes: &[u8]| {
        fleet.0.write("os/live.iso", bytes);
        images(&fleet, &Folder::new(), &["list", "--check"])
    };
    let good = Iso::coreos();
    list(&good.bytes()).ok();
    list(&good.bytes_with(&IsoOptions::default())).ok();
    list(&good.clone().without("coreos/igninfo.json").bytes()).ok();

    let indexed = |index: Value| good.clone().with("coreos/kargs.json", index.to_string()).bytes();
    let grub = |offset: u64| json!({"path": "EFI/fedora/grub.cfg", "offset": offset});
    for (bytes, fault) in [
        (b"<html>".to_vec(), "it is no ISO 9660 image"),
        (good.bytes()[..100 << 10].to_vec(), "past the end of the image"),
        (good.clone().without("images/ignition.img").bytes(), "it has no images/ignition.img"),
        (good.clone().without("coreos/kargs.json").bytes(), "it has no coreos/kargs.json"),
        (good.clone().with("coreos/kargs.json", vec![b' '; 1 << 20]).bytes(), "past the limit of 65536 bytes"),
        (indexed(json!("text")), "malformed at line 1"),
        (indexed(json!({"size": 100, "files": []})), "does not describe room"),
        (indexed(json!({"size": u64::MAX, "files": [grub(0)]})), "does not describe room"),
        (indexed(json!({"size": 100, "files": [grub(u64::MAX)]})), "shorter than its index says"),
        (indexed(json!({"size": 100, "files": [grub(0), grub(99)]})), "overlap"),
    ] {
        list(&bytes).exits(1, &["os/live.iso is no live ISO of CoreOS", fault]);
    }
}
