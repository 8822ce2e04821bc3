//! A config held against the machine that gets it: its install disk, its image, and the other machines.

mod architecture;
mod claims;
mod disk_names;
mod install_disk;
mod live;
mod merging;
mod stack;

pub(super) use self::architecture::check_downloads;
pub(super) use self::claims::{Claim, Claims, claims_of_files, claims_of_machine};
pub(super) use self::live::check_default_pool;
pub(super) use self::merging::check_merging;
pub(super) use self::stack::{Stack, remade};
use super::image::Architecture;
use crate::document::{Findings, Text};
use crate::ignition::lint::Os;
use crate::ignition::v3;

/// What `fleet.yaml` and the inventory say of one machine.
pub(super) struct Target<'a> {
    pub os: Os,
    /// There are none without an image.
    pub architectures: &'a [Architecture],
    pub install_disk: Option<&'a Text>,
    pub runs_from_memory: bool,
    /// These are for the network boot.
    pub kernel_arguments: &'a [Text],
}

/// Checks the devices of a merged config. `mounted` has each mount unit with its device.
///
/// A finding without a path is about the install disk itself.
pub(super) fn check_devices(config: &v3::Config, mounted: &[(Text, Text)], target: &Target<'_>) -> Findings {
    let mut findings = Findings::default();
    let stack = Stack::of(config);
    if let Some(disk) = target.install_disk {
        install_disk::check(config, mounted, &stack, disk, target.os, &mut findings);
    }
    if target.runs_from_memory {
        live::check_devices(config, &stack, target, &mut findings);
    }
    if target.install_disk.is_some() || target.runs_from_memory {
        disk_names::check(config, mounted, &stack, target, &mut findings);
    }
    architecture::check_mirror(config, target.architectures, &mut findings);
    findings
}

/// Checks the kernel arguments of one of the layers that `merged` was made from.
pub(super) fn check_arguments(layer: &v3::Config, merged: &v3::Config, target: &Target<'_>) -> Findings {
    let mut findings = Findings::default();
    if target.runs_from_memory {
        live::check_arguments(&layer.kernel_arguments, &merged.kernel_arguments, target, &mut findings);
    }
    findings
}
