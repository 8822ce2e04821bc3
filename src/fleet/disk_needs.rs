//! The disks that a host's config counts on at its first boot.

use indexmap::IndexMap;

use super::checks::{Stack, remade};
use super::{Fleet, Host};
use crate::document::Text;
use crate::ignition::devices::{BOOT_DISK, Use, disk_of_partition, disks_written, each_device, is_whole_disk};
use crate::ignition::lint::Os;
use crate::ignition::v3::{Config, Disk};

#[derive(Default)]
pub struct DiskNeeds {
    /// The config's partitions reach this far into the install disk.
    pub bytes_of_install_disk: u64,
    /// These are whole disks, by the names that the config has for them.
    pub others: IndexMap<Text, NeededDisk>,
}

#[derive(Default)]
pub struct NeededDisk {
    pub bytes: u64,
    pub is_written: bool,
    /// The config makes the boot disk anew on this one, as a mirror does, so it may well be the install disk.
    pub takes_the_system: bool,
}

impl Fleet {
    /// Returns the devices that the host's config writes at its first boot, apart from the install disk.
    pub fn disks_written_for(&self, host: &Host) -> Vec<Text> {
        let mut disks = disks_written(&self.frame_of(host));
        disks.retain(|device| !self.is_on_install_disk(host, device));
        disks
    }

    pub fn disk_needs(&self, host: &Host) -> DiskNeeds {
        let config = self.frame_of(host);
        let stack = Stack::of(&config);
        let of_the_system = stack.disks_of(remade(&config, "boot").map(|boot| &*boot.device));
        let mut needs = DiskNeeds::default();
        each_device(&config, |device, usage, _| {
            let bytes = if let Use::Disk(table) = usage { extent(table) } else { 0 };
            let disk = disk_of_partition(device).unwrap_or(device);
            if self.is_on_install_disk(host, device) {
                needs.bytes_of_install_disk = needs.bytes_of_install_disk.max(bytes);
            } else if is_whole_disk(disk) {
                let needed = needs.others.entry(disk.into()).or_default();
                needed.bytes = needed.bytes.max(bytes);
                needed.is_written |= usage.writes();
                needed.takes_the_system = of_the_system.contains(disk);
            }
        });
        needs
    }

    fn frame_of(&self, host: &Host) -> Config {
        self.placement_of(host).map(|rendered| rendered.config().frame(None)).unwrap_or_default()
    }

    /// The image's own partitions, such as /dev/disk/by-partlabel/root, are on the install disk too.
    fn is_on_install_disk(&self, host: &Host, device: &str) -> bool {
        let is_of_the_image = match self.definition.image_of(&host.pool, Some(host)) {
            Some((_, image)) => image.os().has_device(device),
            None => Os::CoreOs.has_device(device) || Os::Flatcar.has_device(device),
        };
        let disk = disk_of_partition(device).unwrap_or(device);
        is_of_the_image || disk == BOOT_DISK || host.install_disk.as_deref() == Some(disk)
    }
}

/// Returns the fewest bytes that hold the table's partitions.
fn extent(table: &Disk) -> u64 {
    let mebibytes = |count: Option<i64>| u64::try_from(count.unwrap_or(0)).unwrap_or(0);
    let mut total = 0_u64;
    let mut furthest = 0;
    for partition in table.partitions.iter().filter(|partition| partition.should_exist.0 != Some(false)) {
        let size = mebibytes(partition.size_mib);
        total = total.saturating_add(size);
        furthest = size.saturating_add(mebibytes(partition.start_mib)).max(furthest);
    }
    total.max(furthest).saturating_mul(1 << 20)
}
