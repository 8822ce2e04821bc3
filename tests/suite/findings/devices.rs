//! Devices that never appear, the root filesystem, and the boot disk.

use machine_config_server::{Severity, validate};
use serde_json::{Value, json};

use super::{assert_says, said_of};

#[track_caller]
fn check(storage: Value, expected: &str) {
    assert_says(&said_of("fcos", json!({"storage": storage})), expected, storage);
}

#[test]
fn a_device_must_exist_when_ignition_waits_for_it() {
    let disks = json!([{"device": "/dev/nvme1n1", "wipe_table": true, "partitions": [{"label": "media"}]}]);
    for (device, wipes, expected) in [
        ("/dev/disk/by-partlabel/media", true, ""),
        ("/dev/nvme1n1p1", true, ""),
        ("/dev/disk/by-partlabel/archive", false, ""),
        ("/dev/disk/by-label/films", false, ""),
        ("/dev/disk/by-label/films", true, "device-never-appears: once it has been formatted"),
        ("/dev/disk/by-label/media", false, "device-never-appears: /dev/disk/by-partlabel/media"),
        ("/dev/disk/by-partlabel/Media", false, "device-never-appears: /dev/disk/by-partlabel/media"),
        ("/dev/disk/by-partlabel/data", true, "device-never-appears: /dev/disk/by-partlabel/media"),
        ("/dev/disk/by-partlable/media", true, "device-never-appears: /dev/disk/by-partlabel?"),
        ("/dev/nvme1n1p2", true, "device-never-appears: no partition 2"),
        ("/dev/nvme1n11", true, "device-never-appears: not named like this"),
    ] {
        let filesystem = json!({"device": device, "format": "xfs", "label": "films", "wipe_filesystem": wipes});
        check(json!({"disks": disks, "filesystems": [filesystem]}), expected);
    }
    let luks = json!([{"name": "safe", "device": "/dev/vdb"}]);
    let on = |device| json!({"luks": luks, "filesystems": [{"device": device, "format": "xfs"}]});
    check(on("/dev/mapper/safe"), "");
    check(on("/dev/mapper/vault"), "device-never-appears: /dev/mapper/safe");
    let raid = json!([{"name": "pair", "level": "raid1", "devices": ["/dev/mapper/safe", "/dev/vdc"]}]);
    check(json!({"luks": luks, "raid": raid}), "device-never-appears: later step");
}

#[test]
fn root_can_be_made_again_and_moved_but_not_mounted() {
    let root =
        json!({"device": "/dev/disk/by-partlabel/root", "label": "root", "format": "ext4", "wipe_filesystem": true});
    let with_fourth = |fourth: Value| {
        let disk = json!({"device": "/dev/disk/by-id/coreos-boot-disk", "partitions": [fourth, {"number": 5, "label": "root"}]});
        json!({"disks": [disk], "filesystems": [root]})
    };
    let moved = with_fourth(json!({"number": 4, "label": "scratch", "size_mib": 4096, "wipe_partition_entry": true}));
    let config = json!({"variant": "fcos", "version": "1.5.0", "storage": moved}).to_string();
    let severities: Vec<_> = validate("a.bu", config.as_bytes()).iter().map(|found| found.severity).collect();
    assert_eq!(severities, [Severity::Note]);
    check(with_fourth(json!({"number": 4, "size_mib": 9000, "resize": true})), "partition: a second partition");
    let mut mounted = root.clone();
    mounted["path"] = json!("/");
    check(json!({"filesystems": [mounted]}), "root-mounted: remove `path`");
}

#[test]
fn encryption_that_nothing_unlocks_is_named() {
    for (luks, expected) in [
        (json!({"tpm2": true}), ""),
        (json!({"threshold": 1}), "unencrypted: not encrypted"),
        (json!({"tpm2": false, "tang": []}), "unencrypted: not encrypted"),
    ] {
        assert_says(&said_of("fcos", json!({"boot_device": {"luks": luks}})), expected, luks);
    }
}
