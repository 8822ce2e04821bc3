//! Units, sections and keys that are one slip from a real one. systemd says nothing of a unit that does not exist.

use super::UNIT_TYPES;
use crate::document::text::printable;
use crate::document::{At, Code, Findings};
use crate::ignition::lint::entries::Merged;
use crate::ignition::lint::ini::{Ini, Setting};
use crate::ignition::lint::names::{Names, is_unfilled, slip_of};
use crate::ignition::path::UNIT_DIR;
use crate::ignition::v3::Unit;

/// No service has the stem of one of these.
const COMMON_TARGETS: Names = Names(
    "multi-user.target network-online.target default.target basic.target sysinit.target graphical.target \
     local-fs.target remote-fs.target timers.target sockets.target paths.target time-sync.target",
);
const IMAGE_UNITS: Names = Names(
    "network.target network-pre.target local-fs-pre.target remote-fs-pre.target shutdown.target reboot.target \
     poweroff.target umount.target final.target emergency.target rescue.target getty.target swap.target \
     cryptsetup.target remote-cryptsetup.target nss-lookup.target time-set.target boot-complete.target \
     first-boot-complete.target sshd.service sshd.socket docker.service docker.socket containerd.service \
     podman.service podman.socket podman-auto-update.timer podman-restart.service crio.service kubelet.service \
     chronyd.service NetworkManager.service NetworkManager-wait-online.service systemd-networkd.service \
     systemd-networkd-wait-online.service systemd-resolved.service systemd-timesyncd.service systemd-journald.service \
     systemd-sysext.service systemd-sysctl.service systemd-modules-load.service systemd-user-sessions.service \
     systemd-tmpfiles-setup.service zincati.service rpm-ostreed.service rpm-ostree-countme.timer afterburn.service \
     update-engine.service locksmithd.service coreos-metadata.service etcd-member.service flanneld.service \
     iscsid.service iscsi.service multipathd.service nftables.service iptables.service fstrim.timer",
);
const SECTIONS: Names = Names("Unit Install Service Socket Timer Mount Automount Path Swap Slice");
const UNIT_KEYS: Names = Names("After Before Wants Requires Requisite BindsTo PartOf Conflicts OnFailure Upholds");
const INSTALL_KEYS: Names = Names("WantedBy RequiredBy UpheldBy Also");
/// A key that is not listed is reported only if it is a slip from one that is.
const OTHER_KEYS: Names = Names(
    "Description Documentation DefaultDependencies BindTo RequiresMountsFor ConditionPathExists ConditionFirstBoot \
     Type ExecStart ExecStartPre ExecStartPost ExecStop ExecStopPost ExecStopPre ExecReload ExecCondition Restart \
     RestartSec RemainAfterExit TimeoutSec TimeoutStartSec TimeoutStopSec Environment EnvironmentFile User Group \
     WorkingDirectory StandardOutput StandardError KillMode OnCalendar OnBootSec OnUnitActiveSec Persistent What \
     Where Options ListenStream Alias",
);
/// Comparing each name with each other one is quadratic, so it is left out for a config with more units.
const MOST_COMPARED: usize = 200;

/// An entry without contents enables, masks or extends a unit that must come from elsewhere.
pub(super) fn check_entry(unit: &Unit, merged: &Merged<'_>, at: &At<'_>, findings: &mut Findings) {
    if let Some(meant) = meant_unit(&unit.name, merged) {
        let message = "neither the config nor the usual images have a unit of this name";
        findings.warn(at, message).code(Code::UnitTypo).hint(format!("did you mean `{}`?", printable(meant)));
    }
}

pub(super) fn check_text(name: &str, unit: &Ini<'_>, merged: &Merged<'_>, at: &At<'_>, findings: &mut Findings) {
    let mut report = |message: String, hint: String| _ = findings.warn(at, message).code(Code::UnitTypo).hint(hint);
    for (line, section) in &unit.sections {
        if let Some(meant) = slip_of(section, SECTIONS.iter()) {
            report(format!("systemd ignores the section on line {line}"), format!("did you mean `[{meant}]`?"));
        }
    }
    for Setting { line, section, key, value } in unit.settings.iter().filter(|own| SECTIONS.contains(own.section)) {
        let homes = [("Unit", UNIT_KEYS), ("Install", INSTALL_KEYS)];
        let home = homes.iter().find(|(_, keys)| keys.contains(key)).map(|(home, _)| home);
        if let Some(home) = home.filter(|home| *home != section) {
            report(format!("systemd ignores `{key}` on line {line}"), format!("it belongs in `[{home}]`"));
        } else if home.is_some() || *key == "Unit" {
            for named in value.split_whitespace() {
                // A unit may well name another whose name is close to its own.
                if let Some(meant) = meant_unit(named, merged).filter(|meant| *meant != name) {
                    let message = format!("line {line} names {}, and there is no such unit", printable(named));
                    report(message, format!("did you mean `{}`?", printable(meant)));
                }
            }
        } else if let Some(meant) = slip_of(key, OTHER_KEYS.iter().chain(UNIT_KEYS.iter()).chain(INSTALL_KEYS.iter())) {
            report(format!("systemd ignores `{}` on line {line}", printable(key)), format!("did you mean `{meant}`?"));
        }
    }
}

/// Returns the real unit that a name is a slip from, unless the name is real itself.
fn meant_unit<'a>(name: &str, merged: &Merged<'a>) -> Option<&'a str> {
    let known = COMMON_TARGETS.iter().chain(IMAGE_UNITS.iter());
    let is_generated = name.contains(['%', '@', '\\']) || name.ends_with(".device") || name.ends_with(".mount");
    if is_generated || is_unfilled(name) || known.clone().any(|known| known == name) || is_written(name, merged) {
        return None;
    }
    let stem = |name| str::rsplit_once(name, '.').map_or(name, |(stem, _)| stem);
    let has_type = name.rsplit_once('.').is_some_and(|(_, ending)| UNIT_TYPES.contains(ending));
    let own = merged.entries.iter().filter(|entries| entries.units().len() <= MOST_COMPARED);
    let own = own.flat_map(|entries| entries.units()).filter(|unit| unit.contents.is_some());
    let mut own: Vec<_> = own.map(|unit| &*unit.name).collect();
    own.sort_unstable();
    let mut real = known.chain(own);
    slip_of(name, real.clone())
        .or_else(|| COMMON_TARGETS.iter().find(|target| target.strip_suffix(".target") == Some(stem(name))))
        .or_else(|| real.find(|real| !has_type && real.rsplit_once('.').is_some_and(|(stem, _)| stem == name)))
}

fn is_written(name: &str, merged: &Merged<'_>) -> bool {
    let quadlet = name.strip_suffix(".service").map(|stem| format!("/etc/containers/systemd/{stem}.container"));
    merged.unit(name).is_some_and(|unit| unit.contents.is_some())
        || merged.file(&format!("{UNIT_DIR}/{name}")).is_some()
        || quadlet.is_some_and(|path| merged.file(&path).is_some())
}
