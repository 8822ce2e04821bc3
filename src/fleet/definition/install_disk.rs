//! What can stand as an `installDisk`.

use super::{DiskHints, filled};
use crate::document::text::printable;
use crate::document::{Code, Element, Text, json};
use crate::resource::Fields;

const NOT_A_DEVICE: &str = "an install disk is a device such as /dev/sda or /dev/disk/by-id/…, with no space or quote \
    in it, or hints such as `serial=S4EW`";
const SEVERAL: &str =
    "an install disk is one device; to mirror it, list the disks under `boot_device.mirror` in a config";
const UNFINISHED: &str = "an install disk is a device, and this is a folder or only the start of a name";
const ROUNDABOUT: &str = "an install disk is a device's plain path, with no `.`, `..` or doubled `/` in it";
const NO_DISK: &str = "an install disk is a device that holds data, and this one is no disk";

/// Disks are named beneath these, or with these and a letter or number.
const STEMS: [&str; 12] = ["block", "cciss", "dasd", "disk", "hd", "mapper", "md", "mmcblk", "nvme", "sd", "vd", "xvd"];
/// Each of these, with or without a number, is a device or folder of another kind.
const OTHER_DEVICES: [&str; 23] = [
    "bus", "cdrom", "char", "console", "fd", "full", "input", "kmsg", "mem", "net", "null", "nvme", "pts", "random",
    "sg", "shm", "sr", "stderr", "stdin", "stdout", "tty", "urandom", "zero",
];

/// Reads a pool's `installDisk`. A mapping of hints comes back as a cell would have them.
pub(super) fn read(pool: &mut Fields<'_>) -> Option<Text> {
    let (text, outcome) = match pool.node.get("installDisk").filter(|node| node.is_map()) {
        Some(mapping) => match hints_of(mapping) {
            Ok(text) => (Text::from(&*text), DiskHints::parse(&text).map(drop)),
            Err(cause) => (Text::default(), Err(cause)),
        },
        None => {
            let text = filled(pool.text("installDisk"))?;
            (text.clone(), check_install_disk(&text))
        }
    };
    if let Err(cause) = outcome {
        pool.error("installDisk", cause).code(Code::FleetField);
    }
    Some(text)
}

pub(in crate::fleet) fn check_install_disk(text: &str) -> Result<(), String> {
    if DiskHints::are_meant(text) { DiskHints::parse(text).map(drop) } else { Ok(check_disk(text)?) }
}

fn hints_of(mapping: &Element) -> Result<String, String> {
    let mut hints = Vec::new();
    for entry in mapping.entries() {
        let key = printable(&entry.key);
        let value = match entry.node.text() {
            Some(text) => text.replace(char::is_whitespace, "_"),
            None if key == "rotational" => json::compact(&entry.node),
            // YAML would turn a serial number such as 0x10 or 007 into another.
            None => return Err(format!("the hint `{key}` takes a string; put its value in quotes")),
        };
        hints.push(format!("{}={value}", key.replace([' ', '='], "_")));
    }
    Ok(hints.join(" "))
}

/// The path goes into an installer's settings, so it is one plain word.
fn check_disk(path: &str) -> Result<(), &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-_.:+@#=,".contains(letter);
    let beneath_dev = path.strip_prefix("/dev/").ok_or(NOT_A_DEVICE)?;
    if path.matches("/dev/").count() > 1 {
        return Err(SEVERAL);
    }
    if !path.chars().all(is_plain) {
        return Err(NOT_A_DEVICE);
    }
    let segments: Vec<_> = beneath_dev.split('/').collect();
    match segments[..] {
        [.., ""] => Err(UNFINISHED),
        _ if segments.iter().any(|segment| matches!(*segment, "" | "." | "..")) => Err(ROUNDABOUT),
        ["disk", _] => Err(UNFINISHED),
        [name] if STEMS.contains(&name) => Err(UNFINISHED),
        [first, ..] if OTHER_DEVICES.contains(&first.trim_end_matches(|letter: char| letter.is_ascii_digit())) => {
            Err(NO_DISK)
        }
        ["disk", _, name] => check_link_name(name),
        _ if beneath_dev.contains(',') => Err(SEVERAL),
        [name] => check_kernel_name(name),
        _ => Ok(()),
    }
}

/// udev makes such a name of a bus and the vendor's own text, which may hold a comma.
fn check_link_name(name: &str) -> Result<(), &'static str> {
    match name.split_once('-') {
        Some((_, "")) => Err(UNFINISHED),
        Some((bus, _)) if name.contains(&format!(",{bus}-")) => Err(SEVERAL),
        _ if name.ends_with(',') || name.contains(",/") => Err(SEVERAL),
        _ => Ok(()),
    }
}

/// The kernel's names have no capitals, so this also refuses the `/dev/sdX` of manuals.
fn check_kernel_name(name: &str) -> Result<(), &'static str> {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter);
    if name.chars().all(is_plain) { Ok(()) } else { Err(NOT_A_DEVICE) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_real_disks_pass() {
        for path in [
            "/dev/sda",
            "/dev/nvme0n1",
            "/dev/mmcblk0",
            "/dev/dm-0",
            "/dev/md127",
            "/dev/md/Volume0_0",
            "/dev/mapper/mpatha",
            "/dev/cciss/c0d0",
            "/dev/disk/azure/root",
            "/dev/disk/by-path/pci-0000:00:1f.2-ata-1.0",
            "/dev/disk/by-path/ip-192.0.2.1:3260-iscsi-iqn.2001-04.com.example:disk-lun-0",
            "/dev/disk/by-id/nvme-eui.0025388b91c1a2f3",
            "/dev/disk/by-id/usb-Maker,_Inc._Flash_0123-0:0",
        ] {
            assert_eq!(check_disk(path), Ok(()), "{path}");
        }
    }

    #[test]
    fn what_cannot_be_one_disk_is_refused_with_its_cause() {
        for (paths, cause) in [
            ("sda /dev /dev/sdX /dev/sd* /dev/sda;reboot /dev/sda+sdb", NOT_A_DEVICE),
            ("/dev/sda,/dev/sdb /dev/sda,sdb /dev/sda:/dev/sdb /dev/sda, /dev/disk/by-id/wwn-1,wwn-2", SEVERAL),
            ("/dev/ /dev/sda/ /dev/disk/by-id/ /dev/disk/by-id /dev/disk /dev/mapper /dev/disk/by-id/wwn-", UNFINISHED),
            ("/dev/../etc/passwd /dev/disk/by-id/.. /dev/./sda /dev//sda", ROUNDABOUT),
            ("/dev/null /dev/nvme0 /dev/sr0 /dev/shm/disk /dev/fd/1", NO_DISK),
        ] {
            for path in paths.split(' ') {
                assert_eq!(check_disk(path), Err(cause), "{path}");
            }
        }
    }
}
