//! Parts of a config that only the other operating system would act on.

use super::Os;
use super::entries::Merged;
use super::network::{is_keyfile, is_networkd_file};
use crate::document::{At, Code, Findings};
use crate::ignition::devices::{devices_made, each_device};
use crate::ignition::path::relative_to;
use crate::ignition::{each, v3};

pub(super) fn check(part: &v3::Config, merged: &Merged<'_>, findings: &mut Findings) {
    let os = merged.context.os;
    let name = os.name();
    let other = os.other().name();
    let mut report = |at: &At<'_>, message: String, hint: &str| {
        findings.warn(at, message).code(Code::WrongOs).hint(hint);
    };
    let for_another_image = format!("remove it, or give the machine an image of {other}");
    for (file, at) in each(&part.storage.files, &At::Root.key("storage").key("files")) {
        let path = &*file.path;
        let is_networkmanagers = is_keyfile(path) || path.starts_with("/etc/sysconfig/network-scripts/ifcfg-");
        // Either daemon can be added to the other system.
        if os == Os::Flatcar && is_networkmanagers && merged.unit("NetworkManager.service").is_none() {
            let message = "Flatcar has no NetworkManager, so nothing reads this profile".into();
            report(&at.key("path"), message, "write a .network file in /etc/systemd/network");
        } else if os == Os::CoreOs && is_networkd_file(path) && merged.unit("systemd-networkd.service").is_none() {
            let message = "CoreOS has no systemd-networkd, so nothing reads this file".into();
            report(&at.key("path"), message, "write a profile in /etc/NetworkManager/system-connections");
        } else if os.other().own_paths().iter().any(|own| relative_to(path, own).is_some()) {
            report(
                &at.key("path"),
                format!("only {other} reads this file, and the machine runs {name}"),
                &for_another_image,
            );
        }
    }
    for (unit, at) in each(&part.systemd.units, &At::Root.key("systemd").key("units")) {
        let is_brought = merged.unit(&unit.name).is_some_and(|whole| whole.contents.is_some());
        let is_relied_on = unit.enabled == Some(true) || !unit.dropins.is_empty();
        if is_relied_on && !is_brought && os.other().own_units().contains(&&*unit.name) {
            report(
                &at.key("name"),
                format!("only {other} has this unit, and the machine runs {name}"),
                &for_another_image,
            );
        }
    }
    each_device(part, |device, usage, at| {
        let is_made = || merged.configs().any(|config| devices_made(config).contains(&**device));
        // A data disk may have any label, but then the config does not replace it.
        if os.other().has_device(device)
            && !os.has_device(device)
            && (usage.wipes() || device.contains("/by-id/"))
            && !is_made()
            && !merged.is_partial()
        {
            let message = format!("only {other} has this device, so Ignition waits for it in vain on {name}");
            report(at, message, "CoreOS labels its root `root` and Flatcar `ROOT`; only CoreOS has `boot_device`");
        }
    });
    for (filesystem, at) in each(&part.storage.filesystems, &At::Root.key("storage").key("filesystems")) {
        if os == Os::Flatcar && &*filesystem.device == "/dev/md/md-boot" {
            report(&at.key("device"), "Flatcar cannot mirror its boot disk as CoreOS does".into(), &for_another_image);
        }
    }
}
