//! A root partition that leaves CoreOS no room to update.

use super::Os;
use crate::document::{At, Code, Findings};
use crate::ignition::devices::BOOT_DISK;
use crate::ignition::each;
use crate::ignition::v3::{Config, Disk, Partition};

/// CoreOS keeps two deployments, and stages a third while it updates.
const MIN_ROOT_MIB: i64 = 8192;
const ROOT_NUMBER: i64 = 4;

pub(super) fn check(config: &Config, os: Os, findings: &mut Findings) {
    if os != Os::CoreOs {
        return;
    }
    // A root filesystem that is made anew lives elsewhere, and the image's partition no longer matters.
    let root_moves = config.storage.filesystems.iter().any(|filesystem| filesystem.label.as_deref() == Some("root"));
    for (disk, at) in each(&config.storage.disks, &At::Root.key("storage").key("disks")) {
        let at = at.key("partitions");
        let root = disk.partitions.iter().position(|partition| is_root(disk, partition));
        let size = root.and_then(|index| Some((index, disk.partitions[index].size_mib.filter(|size| *size > 0)?)));
        if let Some((index, size)) = size {
            if size < MIN_ROOT_MIB {
                findings
                    .warn(
                        &at.item(index, None).key("sizeMiB"),
                        format!("a root partition of {size} MiB is too small for CoreOS to update"),
                    )
                    .code(Code::RootTooSmall)
                    .hint(format!("give it at least {MIN_ROOT_MIB} MiB"));
            }
            continue;
        }
        let keeps_image = disk.wipe_table != Some(true) && !root_moves;
        let root_grows_first = root.is_some_and(|index| disk.partitions[index].resize == Some(true));
        if !keeps_image || (root.is_none() && &*disk.device != BOOT_DISK) {
            continue;
        }
        let mut added = each(&disk.partitions, &at).filter(|(partition, _)| is_added(disk, partition));
        let Some((next, at)) = added.next() else { continue };
        let start = next.start_mib.unwrap_or(0);
        if (1..MIN_ROOT_MIB).contains(&start) || (start == 0 && !root_grows_first) {
            findings
                .warn(
                    &at.key("startMiB"),
                    "this partition starts so early that the root partition stays too small to update",
                )
                .code(Code::RootTooSmall)
                .hint(format!("give partition 4, `root`, a `sizeMiB` of at least {MIN_ROOT_MIB} and `resize: true`"));
        }
    }
}

/// A mirrored boot disk calls its roots `root-1`, `root-2` and so on.
fn is_root(disk: &Disk, partition: &Partition) -> bool {
    match partition.label.as_deref() {
        Some(label) => label == "root" || label.strip_prefix("root-").is_some_and(|rest| rest.parse::<u8>().is_ok()),
        None => partition.number == ROOT_NUMBER && &*disk.device == BOOT_DISK,
    }
}

fn is_added(disk: &Disk, partition: &Partition) -> bool {
    !is_root(disk, partition)
        && !(1..=ROOT_NUMBER).contains(&partition.number)
        && partition.should_exist.0 != Some(false)
}
