//! The config against the disk that the installer has just written the system to.

use super::stack::{Stack, remade};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Text};
use crate::fleet::DiskHints;
use crate::ignition::devices::{BOOT_DISK, Use, disk_of_partition, each_device, is_found_by_contents};
use crate::ignition::each;
use crate::ignition::lint::Os;
use crate::ignition::v3::{Config, Disk, Partition};

pub(super) fn check(
    config: &Config,
    mounted: &[(Text, Text)],
    stack: &Stack<'_>,
    disk: &str,
    os: Os,
    findings: &mut Findings,
) {
    if disk_of_partition(disk).is_some() || is_found_by_contents(disk) {
        let hint = disk_of_partition(disk).map_or("name a disk".into(), |whole| format!("name the disk: {whole}"));
        let message = format!("the installDisk {disk} is a partition, and the installer needs a whole disk");
        findings.warn(&At::Root, message).code(Code::InstallDiskIsPartition).hint(hint);
        return;
    }
    let installed = Installed { config, stack, disk, os };
    // CoreOS holds its system in memory while a config makes the boot disk anew.
    if let Some(boot) = remade(config, "boot").filter(|boot| os == Os::CoreOs && !os.has_device(&boot.device)) {
        let disks = stack.disks_of([&*boot.device]);
        // Only the machine's report tells which disk hints choose.
        if DiskHints::are_meant(disk) || disks.iter().any(|other| installed.is_the_disk(other)) {
            return;
        }
        let filesystems = At::Root.key("storage");
        let at = filesystems.key("filesystems");
        let others = printable(&Vec::from_iter(disks).join(" and "));
        findings
            .warn(
                &at.item(0, Some(&boot.device)),
                format!("the boot disk is made anew on {others}, but the installDisk is {disk}"),
            )
            .code(Code::MirrorOmitsInstallDisk)
            .hint("install to one of the mirror's disks, and write its name the same way in both places");
    }
    each_device(config, |device, usage, at| match usage {
        Use::Disk(entry) if installed.is_the_disk(device) => installed.check_table(entry, at, findings),
        Use::Disk(_) => {}
        _ => installed.check_contents(device, usage, at, findings),
    });
    installed.check_kept_partitions(findings);
    for (unit, device) in mounted {
        let is_listed = config.storage.filesystems.iter().any(|filesystem| filesystem.device == *device);
        if !is_listed && installed.is_erased(device) {
            installed.report_erased(&At::Root.key("systemd").key("units").item(0, Some(unit)), findings);
        }
    }
}

struct Installed<'a> {
    config: &'a Config,
    stack: &'a Stack<'a>,
    disk: &'a str,
    os: Os,
}

impl Installed<'_> {
    fn is_the_disk(&self, device: &str) -> bool {
        device == self.disk || (self.os == Os::CoreOs && device == BOOT_DISK)
    }

    fn partition_number(&self, device: &str) -> Option<i64> {
        disk_of_partition(device).filter(|disk| self.is_the_disk(disk))?;
        device.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        let disks = self.config.storage.disks.iter().filter(|disk| self.is_the_disk(&disk.device));
        disks.flat_map(|disk| &disk.partitions)
    }

    /// Whether the device is the disk, or a partition of it that the config leaves to an earlier installation.
    fn is_erased(&self, device: &str) -> bool {
        let is_made = |number: i64| {
            let is_free = self.os.partition_label(number).is_none();
            self.partitions().any(|partition| partition.number == number || (partition.number == 0 && is_free))
        };
        self.is_the_disk(device) || self.partition_number(device).is_some_and(|number| !is_made(number))
    }

    /// Whether the system can do without the image's partition of this label.
    fn is_spare(&self, label: &str) -> bool {
        // These are empty, or are for firmware that the machine may not have.
        matches!(label, "OEM-CONFIG" | "BIOS-BOOT") || remade(self.config, label).is_some()
    }

    fn check_table(&self, entry: &Disk, at: &At<'_>, findings: &mut Findings) {
        if entry.wipe_table == Some(true) {
            return self.report_overwritten("the partition table", at, findings);
        }
        for partition in &entry.partitions {
            let Some(label) = self.os.partition_label(partition.number) else { continue };
            let is_removed = partition.should_exist.0 == Some(false);
            let is_another = partition.label.as_deref().is_some_and(|own| own != label);
            if (is_removed || is_another) && partition.wipe_partition_entry != Some(true) {
                self.report_erased(at, findings);
            } else if (is_removed || is_another) && !self.is_spare(label) {
                self.report_overwritten(&format!("the system's partition `{label}`"), at, findings);
            }
        }
    }

    fn check_contents(&self, device: &str, usage: Use<'_>, at: &At<'_>, findings: &mut Findings) {
        let by_name = device.rsplit('/').next().filter(|_| self.os.has_device(device) && is_found_by_contents(device));
        let by_number = || self.os.partition_label(self.partition_number(device)?);
        let label = by_name.filter(|_| !self.stack.is_made(device)).or_else(by_number);
        let is_the_systems = matches!(usage, Use::Filesystem(own) if label.is_some() && own.label.as_deref() == label);
        match label {
            Some(label) if usage.wipes() && !self.is_spare(label) => {
                self.report_overwritten(&format!("the system's partition `{label}`"), at, findings);
            }
            Some(_) if usage.wipes() || is_the_systems || by_name.is_some() => {}
            _ if usage.wipes() && self.is_the_disk(device) => self.report_overwritten("the whole", at, findings),
            _ if usage.wipes() && self.is_erased(device) => {
                let message =
                    format!("Ignition waits for this device in vain: {} is installed anew without it", self.disk);
                findings.warn(at, message).code(Code::DeviceNeverAppears).hint("add the partition under `disks`");
            }
            _ if self.is_erased(device) => self.report_erased(at, findings),
            _ => {}
        }
    }

    /// The installer drops a partition but leaves its data, which Ignition finds again only at the same place.
    fn check_kept_partitions(&self, findings: &mut Findings) {
        let is_placed = |partition: &Partition| {
            let is_root = self.os.partition_label(partition.number) == Some(self.os.root_label());
            partition.start_mib.unwrap_or(0) > 0 || (is_root && partition.size_mib.unwrap_or(0) > 0)
        };
        if self.partitions().any(is_placed) {
            return;
        }
        for (filesystem, at) in each(&self.config.storage.filesystems, &At::Root.key("storage").key("filesystems")) {
            let is_kept = filesystem.wipe_filesystem == Some(false) && self.stack.is_made(&filesystem.device);
            if is_kept && self.stack.disks_of([&*filesystem.device]).iter().all(|disk| self.is_the_disk(disk)) {
                self.report_erased(&at.key("device"), findings);
            }
        }
    }

    fn report_overwritten(&self, what: &str, at: &At<'_>, findings: &mut Findings) {
        findings
            .warn(at, format!("this wipes {what} of {}, which the machine is installed on", self.disk))
            .code(Code::InstallDiskOverwritten)
            .hint("name another disk, or add a partition behind the system's and leave `wipe_table` out");
    }

    fn report_erased(&self, at: &At<'_>, findings: &mut Findings) {
        findings
            .warn(
                at,
                format!("this expects data on {}, but that is the installDisk, and the installer erases it", self.disk),
            )
            .code(Code::DataDiskErased)
            .hint("install to another disk, or name the disk that has the data");
    }
}
