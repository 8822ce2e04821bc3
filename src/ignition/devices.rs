//! Block devices: what their names tell, and which of them a config writes.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::v3::{Config, Disk, Filesystem, Luks, Raid};
use crate::document::{At, Text};

/// CoreOS links this to the disk that it was started from.
pub const BOOT_DISK: &str = "/dev/disk/by-id/coreos-boot-disk";

/// What a config does with a device.
#[derive(Clone, Copy)]
pub enum Use<'a> {
    Disk(&'a Disk),
    ArrayMember,
    Volume(&'a Luks),
    Filesystem(&'a Filesystem),
}

impl Use<'_> {
    /// Whether what is on the device is lost.
    pub fn wipes(self) -> bool {
        match self {
            Self::Disk(disk) => disk.wipe_table == Some(true),
            Self::ArrayMember => true,
            Self::Volume(volume) => volume.wipe_volume == Some(true),
            Self::Filesystem(filesystem) => filesystem.wipe_filesystem == Some(true),
        }
    }

    /// Whether the device may be written. Even without a wipe, Ignition formats one that is blank.
    pub fn writes(self) -> bool {
        match self {
            Self::Disk(disk) => self.wipes() || !disk.partitions.is_empty(),
            Self::ArrayMember | Self::Volume(_) => true,
            Self::Filesystem(filesystem) => match filesystem.format.as_deref() {
                None | Some("") => false,
                Some("none") => self.wipes(),
                Some(_) => true,
            },
        }
    }
}

/// Visits each device that the config names, in the order that Ignition works, with the field that names it.
pub fn each_device<'a>(config: &'a Config, mut visit: impl FnMut(&'a Text, Use<'a>, &At<'_>)) {
    let storage = At::Root.key("storage");
    for (index, disk) in config.storage.disks.iter().enumerate() {
        visit(&disk.device, Use::Disk(disk), &storage.key("disks").item(index, Some(&disk.device)).key("device"));
    }
    for (position, array) in config.storage.raid.iter().enumerate() {
        for (index, device) in array.devices.iter().enumerate() {
            let arrays = storage.key("raid");
            visit(device, Use::ArrayMember, &arrays.item(position, Some(&array.name)).key("devices").item(index, None));
        }
    }
    for (index, volume) in config.storage.luks.iter().enumerate() {
        if let Some(device) = &volume.device {
            visit(device, Use::Volume(volume), &storage.key("luks").item(index, Some(&volume.name)).key("device"));
        }
    }
    for (index, filesystem) in config.storage.filesystems.iter().enumerate() {
        let device = &filesystem.device;
        visit(device, Use::Filesystem(filesystem), &storage.key("filesystems").item(index, Some(device)).key("device"));
    }
}

/// Returns each device that the config partitions, formats, encrypts or puts in an array, once and in its order.
///
/// What the config makes itself is left out: its arrays, its volumes, and the partitions of a disk that is listed.
pub fn disks_written(config: &Config) -> Vec<Text> {
    let made = devices_made(config);
    let mut written = IndexSet::<Text>::new();
    each_device(config, |device, usage, _| {
        let is_covered = |disk: &str| written.contains(disk) || made.contains(disk);
        if usage.writes() && !made.contains(&**device) && !disk_of_partition(device).is_some_and(is_covered) {
            written.insert(device.clone());
        }
    });
    written.into_iter().collect()
}

/// Returns the names under which the config's own partitions, arrays and volumes appear.
pub fn devices_made(config: &Config) -> HashSet<String> {
    let mut names = HashSet::new();
    each_device_made(config, |name, _| _ = names.insert(name));
    names
}

/// Visits each of those names, with the devices that it is made from.
pub fn each_device_made<'a>(config: &'a Config, mut visit: impl FnMut(String, &'a [Text])) {
    for disk in &config.storage.disks {
        let whole = std::slice::from_ref(&disk.device);
        for partition in disk.partitions.iter().filter(|partition| partition.should_exist.0 != Some(false)) {
            if let Some(label) = &partition.label {
                visit(format!("/dev/disk/by-partlabel/{label}"), whole);
            }
            if let Some(guid) = &partition.guid {
                visit(format!("/dev/disk/by-partuuid/{}", guid.to_lowercase()), whole);
            }
        }
    }
    for Raid { name, devices, .. } in &config.storage.raid {
        if name.starts_with("/dev/") {
            visit(name.to_string(), devices);
        } else {
            visit(format!("/dev/md/{name}"), devices);
            visit(format!("/dev/disk/by-id/md-name-{name}"), devices);
        }
    }
    for Luks { name, device, .. } in &config.storage.luks {
        visit(format!("/dev/mapper/{name}"), device.as_slice());
        visit(format!("/dev/disk/by-id/dm-name-{name}"), device.as_slice());
    }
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

/// Whether the name is that of a physical disk, and not of something that software makes from one.
pub fn is_whole_disk(device: &str) -> bool {
    let is_made = |id: &str| ["dm-", "md-", "lvm-", "coreos-"].iter().any(|maker| id.starts_with(maker));
    is_lettered(device)
        || (is_numbered(device) && (device.starts_with("/dev/nvme") || device.starts_with("/dev/mmcblk")))
        || device.starts_with("/dev/disk/by-path/")
        || device.strip_prefix("/dev/disk/by-id/").is_some_and(|id| !is_made(id))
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
