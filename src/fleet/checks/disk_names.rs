//! Names like `/dev/sdb`, which the kernel gives out in the order that disks happen to answer.

use std::collections::BTreeSet;

use super::Target;
use super::stack::{Stack, remade};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Text};
use crate::fleet::DiskHints;
use crate::ignition::devices::{disk_of_partition, each_device};
use crate::ignition::v3::Config;

/// Disks swap names only within one of these. A hypervisor attaches virtio and Xen disks in a fixed order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Driver {
    Scsi,
    Nvme,
    Mmc,
    Virtual,
}

pub(super) fn check(
    config: &Config,
    mounted: &[(Text, Text)],
    stack: &Stack<'_>,
    target: &Target<'_>,
    findings: &mut Findings,
) {
    let mut devices: Vec<&str> = mounted.iter().map(|(_, device)| &**device).collect();
    each_device(config, |device, _, _| devices.push(device));
    // Hints are meant for one of the disks that a mirror names.
    let is_apart = |disk: &&Text| !DiskHints::are_meant(disk) || remade(config, "boot").is_none();
    let mut disks = stack.disks_of(devices.into_iter().chain(target.install_disk.filter(is_apart).map(|disk| &**disk)));
    disks.retain(|disk| !target.os.has_device(disk));
    // The members of one array can swap places without harm.
    let mut arrays = config.storage.raid.iter().map(|array| array.devices.iter().map(|device| &**device));
    if disks.len() < 2 || arrays.any(|members| stack.disks_of(members).is_superset(&disks)) {
        return;
    }
    let mut reported = BTreeSet::new();
    let mut check_name = |device: &str, at: &At<'_>| {
        let disk = disk_of_partition(device).unwrap_or(device);
        let Some(driver) = driver_by_kernel_name(disk).filter(|driver| *driver != Driver::Virtual) else { return };
        let is_rival = |other: &&&str| **other != disk && driver_of(other).is_none_or(|other| other == driver);
        if let Some(rival) = disks.iter().find(is_rival).filter(|_| reported.insert(disk.to_owned())) {
            let message =
                format!("at another boot, {} can be the disk that is meant by {}", printable(disk), printable(rival));
            let hint = "name it by its slot, in /dev/disk/by-path, or by its serial, in /dev/disk/by-id";
            findings.warn(at, message).code(Code::UnstableDiskName).hint(hint);
        }
    };
    if let Some(disk) = target.install_disk {
        check_name(disk, &At::Root);
    }
    each_device(config, |device, _, at| check_name(device, at));
}

fn driver_by_kernel_name(disk: &str) -> Option<Driver> {
    let prefixes = [
        ("/dev/sd", Driver::Scsi),
        ("/dev/nvme", Driver::Nvme),
        ("/dev/mmcblk", Driver::Mmc),
        ("/dev/vd", Driver::Virtual),
        ("/dev/xvd", Driver::Virtual),
    ];
    prefixes.into_iter().find(|(prefix, _)| disk.starts_with(prefix)).map(|(_, driver)| driver)
}

/// Returns nothing for a name that could be any disk's.
fn driver_of(disk: &str) -> Option<Driver> {
    let link = disk.strip_prefix("/dev/disk/by-id/").or_else(|| disk.strip_prefix("/dev/disk/by-path/"));
    let Some(link) = link else { return driver_by_kernel_name(disk) };
    link.split('-').find_map(|word| match word {
        "ata" | "scsi" | "sas" | "usb" | "wwn" | "fc" => Some(Driver::Scsi),
        "nvme" => Some(Driver::Nvme),
        "mmc" => Some(Driver::Mmc),
        "virtio" => Some(Driver::Virtual),
        _ => None,
    })
}
