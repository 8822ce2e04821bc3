//! Devices that Ignition waits for in vain. It makes partitions, then arrays, then volumes, then filesystems, and
//! before each step it waits for all the devices of that step.

use std::collections::{HashMap, HashSet};

use super::Os;
use super::entries::Merged;
use super::names::slip_of;
use crate::document::text::printable;
use crate::document::{At, Code, Findings};
use crate::ignition::devices::{Use, devices_made, disk_of_partition, each_device};
use crate::ignition::v3::{Config, Disk};

const LINK_FOLDERS: [&str; 7] =
    ["by-id", "by-path", "by-label", "by-uuid", "by-partlabel", "by-partuuid", "by-diskseq"];
/// Comparing each name with each other one is quadratic, so it is left out for a config with more devices.
const MOST_COMPARED: usize = 200;

/// A message and a hint.
type Fault = (String, String);

pub(super) fn check(part: &Config, merged: &Merged<'_>, findings: &mut Findings) {
    let mut devices = None;
    each_device(part, |device, usage, at| {
        let devices = devices.get_or_insert_with(|| Devices::of(merged));
        if let Some((message, hint)) = devices.fault(device, usage) {
            report(at, message, hint, findings);
        }
    });
}

fn report(at: &At<'_>, cause: String, hint: String, findings: &mut Findings) {
    findings
        .warn(at, format!("Ignition waits for this device in vain: {cause}"))
        .code(Code::DeviceNeverAppears)
        .hint(hint);
}

struct Devices<'a> {
    os: Os,
    is_partial: bool,
    disks: HashMap<&'a str, &'a Disk>,
    /// These are the names of the config's partitions, arrays and volumes.
    made: HashSet<String>,
    /// Those of them that nothing in the config uses, in order.
    unused: Vec<String>,
    /// Each name that a filesystem or volume gets by being formatted, with the device that is formatted.
    formatted: HashMap<String, &'a str>,
}

impl<'a> Devices<'a> {
    fn of(merged: &Merged<'a>) -> Self {
        let made: HashSet<_> = merged.configs().flat_map(devices_made).collect();
        let mut unused = made.clone();
        let mut disks = HashMap::new();
        let mut formatted = HashMap::new();
        for config in merged.configs() {
            each_device(config, |device, _, _| _ = unused.remove(&**device));
            for disk in &config.storage.disks {
                disks.entry(&*disk.device).or_insert(disk);
            }
            let filesystems = config.storage.filesystems.iter().map(|own| (&*own.device, &own.label, &own.uuid));
            let volumes =
                config.storage.luks.iter().filter_map(|own| Some((own.device.as_deref()?, &own.label, &own.uuid)));
            for (device, label, uuid) in filesystems.chain(volumes) {
                formatted.extend(label.iter().map(|label| (format!("/dev/disk/by-label/{label}"), device)));
                formatted.extend(uuid.iter().map(|uuid| (format!("/dev/disk/by-uuid/{uuid}"), device)));
            }
        }
        let mut unused: Vec<_> = unused.into_iter().filter(|_| made.len() <= MOST_COMPARED).collect();
        unused.sort();
        Self { os: merged.context.os, is_partial: merged.is_partial(), disks, made, unused, formatted }
    }

    fn fault(&self, device: &str, usage: Use<'_>) -> Option<Fault> {
        if self.made.contains(device) {
            return made_too_late(device, usage);
        }
        if self.os.has_device(device) {
            return None;
        }
        misspelt_folder(device)
            .or_else(|| self.named_by_its_contents(device, usage))
            .or_else(|| self.missing_partition(device).filter(|_| !self.is_partial))
            .or_else(|| self.made_under_another_name(device, usage).filter(|_| !self.is_partial))
    }

    fn named_by_its_contents(&self, device: &str, usage: Use<'_>) -> Option<Fault> {
        let partition =
            device.strip_prefix("/dev/disk/by-label/").map(|label| format!("/dev/disk/by-partlabel/{label}"));
        let meant = match (partition.filter(|name| self.made.contains(name)), self.formatted.get(device)) {
            (_, Some(other)) if *other != device => format!("name it `{}`", printable(other)),
            (Some(partition), _) => format!("name the partition: `{}`", printable(&partition)),
            (None, Some(_)) if usage.wipes() => "name the disk or partition that is to be formatted".into(),
            // A filesystem that is kept may be there from an earlier installation.
            (None, _) => return None,
        };
        Some(("it gets this name only once it has been formatted".into(), meant))
    }

    fn missing_partition(&self, device: &str) -> Option<Fault> {
        let stem = device.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if self.disks.contains_key(device) || stem.len() == device.len() {
            return None;
        }
        if let Some(disk) = disk_of_partition(device).and_then(|disk| self.disks.get(disk)) {
            let number: i64 = device[stem.len()..].parse().ok()?;
            // A partition without a number takes the first that is free.
            let is_unnumbered = disk.partitions.iter().any(|partition| partition.number == 0);
            let exists = disk.wipe_table != Some(true)
                || disk.partitions.iter().any(|partition| partition.number == number)
                || (is_unnumbered && number <= disk.partitions.len() as i64);
            let cause = format!("the config wipes {}, and gives it no partition {number}", printable(&disk.device));
            return (!exists).then(|| (cause, "add that partition, or name one that the disk has".into()));
        }
        // A template that puts a number after a disk's name is right only for names like /dev/sda.
        let without_number = &device[..device.len() - 1];
        let candidates = [without_number, without_number.trim_end_matches('p')];
        let disk =
            candidates.iter().find_map(|name| self.disks.get(name)).filter(|disk| !disk.partitions.is_empty())?;
        let cause = format!("the partitions of {} are not named like this", printable(&disk.device));
        Some((cause, "give the partition a label, and name it /dev/disk/by-partlabel/LABEL".into()))
    }

    /// A device that the config does not make may be on the machine already, so this takes a second sign.
    fn made_under_another_name(&self, device: &str, usage: Use<'_>) -> Option<Fault> {
        let (folder, name) = device.rsplit_once('/')?;
        let siblings = self.unused.iter().filter_map(|unused| unused.strip_prefix(folder)?.strip_prefix('/'));
        let is_managed_elsewhere = matches!(folder, "/dev/disk/by-id" | "/dev") || name.starts_with("mpath");
        let is_virtual = matches!(folder, "/dev/md" | "/dev/mapper");
        let first = siblings.clone().next().filter(|_| !is_managed_elsewhere && (is_virtual || usage.wipes()));
        let meant = slip_of(name, siblings).or(first)?;
        Some(("the config makes nothing of this name".into(), format!("did you mean `{folder}/{}`?", printable(meant))))
    }
}

fn made_too_late(device: &str, usage: Use<'_>) -> Option<Fault> {
    let is_volume = device.starts_with("/dev/mapper/") || device.contains("/dm-name-");
    let is_too_late = match usage {
        Use::Disk(_) => true,
        Use::ArrayMember => is_volume,
        Use::Volume(_) | Use::Filesystem(_) => false,
    };
    let hint = "Ignition makes partitions, then arrays, then LUKS volumes, then filesystems; stack them in that order";
    is_too_late.then(|| ("the config makes it only in a later step".into(), hint.into()))
}

fn misspelt_folder(device: &str) -> Option<Fault> {
    let (folder, _) =
        device.strip_prefix("/dev/disk/").or_else(|| device.strip_prefix("/dev/disks/"))?.split_once('/')?;
    let meant = match slip_of(folder, LINK_FOLDERS.into_iter()) {
        None if device.starts_with("/dev/disks/") => folder,
        slip => slip?,
    };
    Some(("udev has no such folder".into(), format!("did you mean /dev/disk/{}?", printable(meant))))
}
