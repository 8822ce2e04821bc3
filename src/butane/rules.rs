//! What the variants refuse, and Butane's warnings about partitions and modes.

use std::collections::HashSet;

use super::fields::Context;
use super::version::{Variant, Version};
use crate::document::{At, Code, Finding, Findings, Severity, Text};
use crate::ignition::devices::BOOT_DISK;
use crate::ignition::each;
use crate::ignition::v3::{Clevis, Config, Disk, KernelArguments, Partition};

/// The partitions of the CoreOS disk image, with their numbers.
const IMAGE_PARTITIONS: [(&str, i64); 5] =
    [("BIOS-BOOT", 1), ("PowerPC-PReP-boot", 1), ("EFI-SYSTEM", 2), ("boot", 3), ("root", 4)];
const MIN_ROOT_MIB: i64 = 8192;

/// Checks the finished config. `findings` holds what Ignition's validation found in it.
pub fn check(config: &Config, version: Version, findings: &mut Findings) {
    let storage = At::Root.key("storage");
    match version.variant {
        Variant::Fcos | Variant::OpenShift => {
            for (disk, at) in each(&config.storage.disks, &storage.key("disks")) {
                check_image_partitions(disk, version, &at, findings);
            }
        }
        Variant::Flatcar => {
            for (volume, at) in each(&config.storage.luks, &storage.key("luks")) {
                if volume.clevis != Clevis::default() {
                    refuse(version, "Clevis", &at.key("clevis"), findings).hint("use `key_file`");
                }
            }
        }
        Variant::R4e | Variant::Fiot => {
            for (what, at, is_used) in [
                (
                    "kernel arguments",
                    At::Root.key("kernelArguments"),
                    config.kernel_arguments != KernelArguments::default(),
                ),
                ("disks", storage.key("disks"), !config.storage.disks.is_empty()),
                ("filesystems", storage.key("filesystems"), !config.storage.filesystems.is_empty()),
                ("LUKS", storage.key("luks"), !config.storage.luks.is_empty()),
                ("RAID", storage.key("raid"), !config.storage.raid.is_empty()),
            ] {
                if is_used {
                    refuse(version, what, &at, findings).hint("set this up when the image is built");
                }
            }
        }
    }
    let reported: HashSet<_> = findings.0.iter().map(|finding| finding.path.to_string()).collect();
    for (file, at) in each(&config.storage.files, &storage.key("files")) {
        check_decimal_mode(file.mode, is_usual_for_file, &at, &reported, findings);
    }
    for (directory, at) in each(&config.storage.directories, &storage.key("directories")) {
        check_decimal_mode(directory.mode, is_usual_for_directory, &at, &reported, findings);
    }
}

pub fn refuse<'a>(version: Version, what: &str, at: &At<'_>, findings: &'a mut Findings) -> &'a mut Finding {
    findings.error(at, format!("{version} does not support {what}")).code(Code::ButaneUnsupported)
}

/// Checks the disks as they were written, before a mirror adds its own.
pub fn check_reuse_by_label(config: &Config, mirrored: &[Text], context: &mut Context<'_>) {
    if !context.version.is_fcos_since(6) {
        return;
    }
    for (disk, at) in each(&config.storage.disks, &At::Root.key("storage").key("disks")) {
        if &*disk.device == BOOT_DISK || disk.wipe_table == Some(true) || mirrored.contains(&disk.device) {
            continue;
        }
        for (partition, at) in each(&disk.partitions, &at.key("partitions")) {
            if partition.number == 0 && partition.label.is_some() {
                context
                    .findings
                    .warn(
                        &at.key("label"),
                        "a label alone does not find an existing partition, so each install adds one",
                    )
                    .code(Code::Partition)
                    .hint("give it a `number`, or set `wipe_table`");
            }
        }
    }
}

fn check_image_partitions(disk: &Disk, version: Version, at: &At<'_>, findings: &mut Findings) {
    let partitions = at.key("partitions");
    let is_replaced = |number: i64, label: &str| {
        let wiped = disk.partitions.iter().find(|own| own.number == number && own.wipe_partition_entry == Some(true));
        wiped.is_some_and(|own| {
            own.should_exist.0 == Some(false) || own.label.as_deref().is_some_and(|new| new != label)
        })
    };
    for (index, partition) in disk.partitions.iter().enumerate() {
        let (label, at) = (partition.label.as_deref().unwrap_or_default(), partitions.item(index, None));
        if label == "root" && is_replaced(4, label) {
            findings
                .add(
                    Severity::Note,
                    &at.key("label"),
                    "the first boot holds the system in memory while root moves here",
                )
                .code(Code::Partition)
                .hint("the `butane` tool's warning of a second `root` does not apply, since partition 4 is replaced");
        } else if let Some((_, number)) = IMAGE_PARTITIONS.iter().find(|(known, _)| *known == label)
            && partition.number != *number
            && disk.wipe_table != Some(true)
        {
            findings
                .warn(&at.key("label"), format!("this makes a second partition with the label `{label}`"))
                .code(Code::Partition)
                .hint(format!("add `number: {number}` to change the image's own"));
        }
        if label != "root" || !version.has_boot_device() {
            continue;
        }
        // Once root has moved, the partitions with lower numbers lie before it.
        let lies_before = |other: &Partition| (1..partition.number).contains(&other.number) && is_replaced(4, label);
        let others = disk.partitions.iter().enumerate();
        let mut others = others.filter(|(position, other)| *position != index && !lies_before(other));
        match partition.size_mib.unwrap_or(0) {
            0 if others.any(|(_, other)| other.start_mib.unwrap_or(0) == 0) => {
                findings
                    .warn(&at.key("label"), "the root partition cannot grow, since another is placed right behind it")
                    .code(Code::RootTooSmall)
                    .hint("give root a `size_mib`, or the other a `start_mib`");
            }
            size if size != 0 && size < MIN_ROOT_MIB => {
                findings
                    .warn(&at.key("sizeMiB"), "the root partition is too small for updates")
                    .code(Code::RootTooSmall)
                    .hint(format!("give it at least {MIN_ROOT_MIB} MiB"));
            }
            _ => {}
        }
    }
}

/// Butane suspects a few more modes of lacking their leading zero than Ignition's validation here does.
fn check_decimal_mode(
    mode: Option<i64>,
    is_usual: fn(i64) -> bool,
    at: &At<'_>,
    reported: &HashSet<String>,
    findings: &mut Findings,
) {
    let Some(mode @ 1..=7777) = mode else { return };
    if is_usual(mode) || !i64::from_str_radix(&mode.to_string(), 8).is_ok_and(is_usual) {
        return;
    }
    let at = at.key("mode");
    if !reported.contains(&at.path().to_string()) {
        findings
            .warn(&at, format!("mode {mode} is decimal, and means 0{mode:o}"))
            .code(Code::ModeDecimal)
            .hint(format!("write 0{mode}"));
    }
}

fn is_usual_for_file(mode: i64) -> bool {
    let runs_as_owner = mode & 0o6000 != 0;
    let is_safe_program = mode & 0o100 != 0 && mode & 0o002 == 0;
    has_usual_permissions(mode) && mode & 0o1000 == 0 && (!runs_as_owner || is_safe_program)
}

fn is_usual_for_directory(mode: i64) -> bool {
    let is_shared = mode & 0o3000 != 0;
    has_usual_permissions(mode) && mode & 0o4100 == 0o100 && (!is_shared || mode & 0o200 != 0)
}

/// The owner reads, no class has more than the one before it, and whoever may read a program may run it.
fn has_usual_permissions(mode: i64) -> bool {
    let [owner, group, others] = [6, 3, 0].map(|shift| (mode >> shift) & 0o7);
    let is_usual = |class: i64| class == 0 || (class & 0o4 != 0 && class & 0o1 == owner & 0o1);
    owner & 0o4 != 0 && group & !owner == 0 && others & !group == 0 && is_usual(group) && is_usual(others)
}
