//! What makes an initramfs tell the server that its Ignition has failed.
//!
//! A drop-in for `ignition-.service` covers every stage. Its `ExecStopPost` runs while the network is still up, which
//! `emergency.target` would be too late for. It does nothing for a stage that succeeds, and its result is ignored.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Reporter;
use crate::ignition::lint::Os;

const DROP_IN: &str = "etc/systemd/system/ignition-.service.d/mcs-failure.conf";

/// Returns the script and what it reads, each with its name.
pub fn files(reporter: &Reporter<'_>) -> Vec<(&'static str, String)> {
    [vec![("report.sh", include_str!("report-failure.sh").to_owned())], reporter.files()].concat()
}

/// Returns what an initrd adds to a live system.
pub fn initrd_files(reporter: &Reporter<'_>, os: Os) -> Vec<(String, String)> {
    // This is the one folder that the first stage of a newer Flatcar hands on, as /oem.
    let folder = if os == Os::Flatcar { "usr/share/oem/mcs-failure" } else { "etc/mcs-failure" };
    let in_folder = files(reporter).into_iter().map(|(name, text)| (format!("{folder}/{name}"), text));
    in_folder.chain([(DROP_IN.to_owned(), drop_in(&format!("sh /{folder}/report.sh %n")))]).collect()
}

/// A newer Flatcar drops the initrd's drop-in along with its first stage.
pub fn flatcar_argument() -> String {
    as_argument(&drop_in("sh /oem/mcs-failure/report.sh %n"))
}

/// Returns the line for GRUB that gives an installed CoreOS the drop-in, for its first boot only. The credential stays
/// on the boot partition, since every user can read the kernel's arguments.
pub fn first_boot_line() -> String {
    let mount = "mkdir -p /run/mcs && mount /dev/disk/by-label/boot /run/mcs";
    let argument =
        as_argument(&drop_in(&format!("{mount} && sh /run/mcs/ignition/mcs-failure/report.sh %n; umount /run/mcs")));
    format!("set ignition_network_kcmdline=\"${{ignition_network_kcmdline}} {argument}\"\n")
}

/// A drop-in from the kernel's arguments also reaches the units of the real root.
fn drop_in(command: &str) -> String {
    let is_nothing_to_tell = "[ $$SERVICE_RESULT = success ] || [ ! -e /etc/initrd-release ]";
    format!("[Service]\nExecStopPost=-/bin/sh -c '{is_nothing_to_tell} || {{ {command}; }}'\n")
}

/// systemd takes a drop-in from a credential since its release 256. An older one ignores it.
fn as_argument(drop_in: &str) -> String {
    format!("systemd.set_credential_binary=systemd.unit-dropin.ignition-.service:{}", BASE64_STANDARD.encode(drop_in))
}
