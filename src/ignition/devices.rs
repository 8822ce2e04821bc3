//! Block devices: what their names tell, and which of them a config writes.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::v3::{Config, Disk, Filesystem};
use crate::document::Text;

/// CoreOS links this to the disk that it was started from.
pub const BOOT_DISK: &str = "/dev/disk/by-id/coreos-boot-disk";

/// Returns each device that the config partitions, formats, encrypts or puts in an array, once and in its order.
///
/// What the config makes itself is left out: its arrays, its volumes, and the partitions of a disk that is listed.
pub fn disks_written(config: &Config) -> Vec<Text> {
    let storage = &config.storage;
    let partitioned: IndexSet<&str> =
        storage.disks.iter().filter(|disk| is_partitioned(disk)).map(|disk| &*disk.device).collect();
    let members = storage.raid.iter().flat_map(|array| &array.devices);
    let encrypted = storage.luks.iter().filter_map(|volume| volume.device.as_ref());
    let formatted = storage.filesystems.iter().filter(|filesystem| is_formatted(filesystem));
    let others = members.chain(encrypted).chain(formatted.map(|filesystem| &filesystem.device)).map(|name| &**name);
    let others = others.filter(|device| !disk_of_partition(device).is_some_and(|disk| partitioned.contains(disk)));

    let made = devices_made(config);
    let written: IndexSet<&str> = partitioned.iter().copied().chain(others).collect();
    let is_made = |device: &str| made.contains(device) || disk_of_partition(device).is_some_and(|d| made.contains(d));
    written.into_iter().filter(|device| !is_made(device)).map(Text::from).collect()
}

pub fn is_partitioned(disk: &Disk) -> bool {
    disk.wipe_table == Some(true) || !disk.partitions.is_empty()
}

/// Even without `wipeFilesystem`, Ignition formats a device that is blank.
pub fn is_formatted(filesystem: &Filesystem) -> bool {
    match filesystem.format.as_deref() {
        None | Some("") => false,
        Some("none") => filesystem.wipe_filesystem == Some(true),
        Some(_) => true,
    }
}

/// Returns the names under which the config's own partitions, arrays and volumes appear.
pub fn devices_made(config: &Config) -> HashSet<String> {
    let mut names = HashSet::new();
    for partition in config.storage.disks.iter().flat_map(|disk| &disk.partitions) {
        if partition.should_exist.0 != Some(false) {
            names.extend(partition.label.iter().map(|label| format!("/dev/disk/by-partlabel/{label}")));
            names.extend(partition.guid.iter().map(|guid| format!("/dev/disk/by-partuuid/{}", guid.to_lowercase())));
        }
    }
    for name in config.storage.raid.iter().map(|array| &array.name) {
        if name.starts_with("/dev/") {
            names.insert(name.to_string());
        } else {
            names.extend([format!("/dev/md/{name}"), format!("/dev/disk/by-id/md-name-{name}")]);
        }
    }
    for name in config.storage.luks.iter().map(|volume| &volume.name) {
        names.extend([format!("/dev/mapper/{name}"), format!("/dev/disk/by-id/dm-name-{name}")]);
    }
    names
}

/// Returns the disk, if the name is that of a partition by its number, as `/dev/sda1` and `…-part1` are.
pub fn disk_of_partition(device: &str) -> Option<&str> {
    let stem = device.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if stem.len() == device.len() {
        return None;
    }
    if let Some(disk) = stem.strip_suffix("-part").filter(|_| !is_found_by_contents(device)) {
        return Some(disk);
    }
    if is_lettered(stem) {
        return Some(stem);
    }
    stem.strip_suffix('p').filter(|disk| is_numbered(disk))
}

/// Whether the name comes from a partition table or a filesystem, and so tells nothing of the disk.
pub fn is_found_by_contents(device: &str) -> bool {
    let folder = device.strip_prefix("/dev/disk/").and_then(|rest| rest.split_once('/'));
    matches!(folder, Some(("by-label" | "by-uuid" | "by-partlabel" | "by-partuuid", _)))
}

/// Whether the name is like `/dev/sda`.
fn is_lettered(device: &str) -> bool {
    let prefixes = ["/dev/sd", "/dev/vd", "/dev/xvd", "/dev/hd", "/dev/dasd"];
    let mut endings = prefixes.iter().filter_map(|prefix| device.strip_prefix(prefix));
    endings.any(|letters| !letters.is_empty() && letters.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// Whether the name is like `/dev/nvme0n1`.
fn is_numbered(device: &str) -> bool {
    let prefixes = ["/dev/nvme", "/dev/mmcblk", "/dev/md", "/dev/loop", "/dev/nbd", "/dev/pmem"];
    prefixes.iter().any(|prefix| device.starts_with(prefix)) && device.ends_with(|last: char| last.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::document::json;
    use crate::ignition::Config as AnyConfig;

    fn written(storage: Value) -> Vec<String> {
        let text = json!({"ignition": {"version": "3.4.0"}, "storage": storage}).to_string();
        let (Some(AnyConfig::V3(config)), _) = AnyConfig::read(&json::parse(&text).unwrap()) else { panic!("{text}") };
        disks_written(&config).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn what_the_config_makes_itself_is_not_listed() {
        let storage = json!({
            "disks": [
                {"device": "/dev/sda", "partitions": [{"label": "left"}, {"number": 2}]},
                {"device": "/dev/sdb", "wipeTable": true},
                {"device": "/dev/sdc"},
            ],
            "raid": [{"name": "pair", "level": "raid1", "devices": ["/dev/disk/by-partlabel/left", "/dev/sdd"]}],
            "luks": [{"name": "safe", "device": "/dev/md/pair"}, {"name": "other", "device": "/dev/nvme0n1p3"}],
            "filesystems": [
                {"device": "/dev/mapper/safe", "format": "xfs"},
                {"device": "/dev/sda2", "format": "xfs"},
                {"device": "/dev/disk/by-partlabel/old", "format": "xfs"},
                {"device": "/dev/sde"},
            ],
        });
        let expected = ["/dev/sda", "/dev/sdb", "/dev/sdd", "/dev/nvme0n1p3", "/dev/disk/by-partlabel/old"];
        assert_eq!(written(storage), expected);
    }

    #[test]
    fn a_partition_is_told_from_a_disk_whose_name_ends_in_a_digit() {
        for (partition, disk) in [
            ("/dev/sdp1", "/dev/sdp"),
            ("/dev/xvda12", "/dev/xvda"),
            ("/dev/nvme0n1p2", "/dev/nvme0n1"),
            ("/dev/mmcblk0p1", "/dev/mmcblk0"),
            ("/dev/disk/by-id/wwn-0x51-part4", "/dev/disk/by-id/wwn-0x51"),
        ] {
            assert_eq!(disk_of_partition(partition), Some(disk));
            assert_eq!(disk_of_partition(disk), None);
        }
        for other in ["/dev/loop0", "/dev/md127", "/dev/disk/by-label/my-part1"] {
            assert_eq!(disk_of_partition(other), None, "{other}");
        }
    }
}
