//! What a machine that runs from memory cannot do, since it has no boot disk.

use super::Target;
use super::stack::{Stack, remade};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Severity, Text};
use crate::ignition::devices::{disk_of_partition, disks_written, each_device};
use crate::ignition::lint::Os;
use crate::ignition::v3::{Config, KernelArguments};

const INSTALL_HINT: &str = "give the machine an `installDisk`, or take this out of its config";

pub(super) fn check_arguments(
    own: &KernelArguments,
    merged: &KernelArguments,
    target: &Target<'_>,
    findings: &mut Findings,
) {
    let lists = [
        ("shouldExist", &own.should_exist, &merged.should_exist, true),
        ("shouldNotExist", &own.should_not_exist, &merged.should_not_exist, false),
    ];
    for (key, own, merged, is_wanted) in lists {
        // CoreOS goes on if it was booted as the config asks, and Flatcar never does.
        let is_met = |argument: &Text| {
            target.os == Os::CoreOs && argument.split_whitespace().all(|word| is_booted_with(word, target) == is_wanted)
        };
        if let Some(index) = own.iter().position(|argument| merged.contains(argument) && !is_met(argument)) {
            let message = "the machine runs from memory, so Ignition cannot change its kernel arguments, and stops";
            findings
                .warn(&At::Root.key("kernelArguments").key(key).item(index, None), message)
                .code(Code::NeedsInstallation)
                .hint("set them in the pool's `kernelArguments` instead, or give the machine an `installDisk`");
        }
    }
}

pub(super) fn check_devices(config: &Config, stack: &Stack<'_>, target: &Target<'_>, findings: &mut Findings) {
    // Flatcar can keep its root on a disk that an earlier boot has formatted.
    let has_own_root = target.os == Os::Flatcar && boot_words(target).any(|word| word.starts_with("root="));
    let earlier = findings.0.len();
    each_device(config, |device, _, at| {
        let is_the_images = target.os.has_device(disk_of_partition(device).unwrap_or(device));
        if is_the_images && !stack.is_made(device) && !(has_own_root && device.ends_with("/ROOT")) {
            let message = format!("the machine runs from memory, and only an installed one has {}", printable(device));
            findings.warn(at, message).code(Code::NeedsInstallation).hint(INSTALL_HINT);
        }
    });
    if let Some(root) = remade(config, "root").filter(|_| target.os == Os::CoreOs && findings.0.len() == earlier) {
        let message = "the machine runs from memory, so it has no root filesystem to move, mirror or encrypt";
        findings
            .warn(&At::Root.key("storage").key("filesystems").item(0, Some(&root.device)), message)
            .code(Code::NeedsInstallation)
            .hint(INSTALL_HINT);
    }
}

/// Checks the config that any unknown machine gets.
pub fn check_default_pool(config: &Config, target: &Target<'_>, severity: Severity) -> Findings {
    let mut findings = Findings::default();
    let written = disks_written(config);
    each_device(config, |device, usage, at| {
        if target.runs_from_memory && findings.0.is_empty() && usage.writes() && written.contains(device) {
            let message = format!(
                "the defaultPool runs from memory, so any unknown machine that boots from the network has {} written",
                printable(&written.join(", "))
            );
            let hint = "give `defaultPool` a pool whose configs write no disk, or remove it";
            findings.add(severity, at, message).code(Code::DefaultPoolWritesDisk).hint(hint);
        }
    });
    findings
}

fn boot_words<'a>(target: &Target<'a>) -> impl Iterator<Item = &'a str> {
    target.kernel_arguments.iter().flat_map(|argument| argument.split_whitespace())
}

fn is_booted_with(word: &str, target: &Target<'_>) -> bool {
    matches!(word, "ignition.firstboot" | "ignition.platform.id=metal") || boot_words(target).any(|own| own == word)
}
