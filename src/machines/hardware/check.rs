//! The checks before an erase. They choose the disk, or say why nothing may be written.

use super::report::{Device, HardwareReport};
use super::{ReportedDisk, size_text};
use crate::document::text::printable;
use crate::fleet::{DiskFacts, DiskHints, DiskNeeds, Pick, Removable};
use crate::machines::identity::{includes, of_kind};
use crate::resource::{HostId, HostKind};

/// Both systems ask for 8 GB, and a disk that is sold as that can have a little less.
const FEWEST_BYTES: u64 = 7_000_000_000;
const MOST_NAMED: usize = 6;

/// An expectation is what the fleet says of one machine's hardware.
pub struct Expectation<'a> {
    pub install_disk: &'a str,
    pub identities: &'a [HostId],
    pub removable: Removable,
    pub needs: DiskNeeds,
}

#[derive(Debug)]
pub struct Misfit {
    pub why: String,
    /// A disk is absent, and its controller may just be slow.
    pub may_pass: bool,
}

impl Misfit {
    fn lasting(why: String) -> Self {
        Self { why, may_pass: false }
    }

    fn absence(why: String) -> Self {
        Self { why, may_pass: true }
    }
}

impl HardwareReport {
    /// Returns the disk to erase. Its path is one plain word.
    pub fn disk_to_erase(&self, expected: &Expectation<'_>) -> Result<&ReportedDisk, Misfit> {
        self.check_ports(expected.identities)?;
        let target = if DiskHints::are_meant(expected.install_disk) {
            self.by_hints(expected)?
        } else {
            let path = expected.install_disk;
            self.named(path).ok_or_else(|| self.without(&format!("the install disk {path} is absent")))?
        };
        check_target(target, expected).map_err(Misfit::lasting)?;
        self.check_other_disks(target, &expected.needs)?;
        Ok(&target.disk)
    }

    fn check_ports(&self, identities: &[HostId]) -> Result<(), Misfit> {
        let listed: Vec<_> = of_kind(identities, HostKind::Mac).collect();
        if listed.is_empty() || listed.iter().any(|mac| includes(&self.macs, mac)) {
            return Ok(());
        }
        let listed = some_of(listed.iter().map(|mac| mac.value.to_string()));
        let found = some_of(self.hardware.interfaces.iter().map(|port| port.mac.clone()));
        Err(Misfit::lasting(format!("the machine has no port with a MAC of its row ({listed}); it has {found}")))
    }

    /// At a network boot the firmware names the machine, but an ISO names its own in whichever machine it is put.
    pub fn check_board(&self, identities: &[HostId]) -> Result<(), Misfit> {
        let reported = [(HostKind::Serial, &self.hardware.serial), (HostKind::Uuid, &self.hardware.uuid)];
        let mut found = reported.into_iter().filter_map(|(kind, text)| HostId::new(kind, text.as_ref()?).ok());
        if of_kind(identities, HostKind::Mac).next().is_some() || found.any(|own| includes(identities, &own)) {
            return Ok(());
        }
        Err(Misfit::lasting("the machine has neither the serial number nor the UUID of its row".into()))
    }

    fn named(&self, path: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.names.iter().any(|name| name == path))
    }

    fn by_hints(&self, expected: &Expectation<'_>) -> Result<&Device, Misfit> {
        let hints = DiskHints::parse(expected.install_disk).map_err(Misfit::lasting)?;
        let written = printable(expected.install_disk);
        let matching = self.disks().filter(|device| hints.hold_for(&facts(&device.disk)));
        let (mut eligible, removable): (Vec<_>, Vec<_>) =
            matching.partition(|device| !device.disk.removable || expected.removable == Removable::Allowed);
        let sizes = eligible.iter().map(|device| device.disk.bytes);
        let picked = match hints.pick {
            Some(Pick::Smallest) => sizes.min(),
            Some(Pick::Largest) => sizes.max(),
            None => None,
        };
        eligible.retain(|device| picked.is_none_or(|bytes| device.disk.bytes == bytes));
        match (&eligible[..], removable.first()) {
            ([only], _) => Ok(only),
            ([], Some(device)) => Err(Misfit::absence(format!("no fixed disk matches `{written}`: {}", loose(device)))),
            ([], None) => Err(self.without(&format!("no disk matches `{written}`"))),
            (several, _) => {
                let titles = some_of(several.iter().map(|device| device.disk.title()));
                Err(Misfit::lasting(format!("{} disks match `{written}`: {titles}", several.len())))
            }
        }
    }

    fn check_other_disks(&self, target: &Device, needs: &DiskNeeds) -> Result<(), Misfit> {
        for (name, needed) in &needs.others {
            let found = self.named(name).filter(|device| device.disk.bytes > 0);
            let name = printable(name);
            let device = found.ok_or_else(|| self.without(&format!("its config needs {name}, which is absent")))?;
            let is_the_target = device.lies_on.iter().any(|disk| target.lies_on.contains(disk));
            let fault = if is_the_target && !needed.takes_the_system {
                format!("the install disk, {}", target.disk.title())
            } else if needed.is_written && device.disk.read_only {
                "read-only".to_owned()
            } else if device.disk.bytes < needed.bytes {
                format!("too small: it has {} for {}", size_text(device.disk.bytes), size_text(needed.bytes))
            } else {
                continue;
            };
            return Err(Misfit::lasting(format!("its config needs {name}, which is {fault}")));
        }
        Ok(())
    }

    fn disks(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter(|device| device.is_a_disk())
    }

    fn without(&self, what: &str) -> Misfit {
        Misfit::absence(format!("{what}; the machine has {}", some_of(self.disks().map(|device| device.disk.title()))))
    }
}

fn check_target(target: &Device, expected: &Expectation<'_>) -> Result<(), String> {
    let disk = &target.disk;
    let fewest = FEWEST_BYTES.max(expected.needs.bytes_of_install_disk);
    let fault = if !is_plain_device(&disk.path) {
        "has a name that no installer can be given".to_owned()
    } else if matches!(&*target.kind, "part" | "rom") || disk.path.starts_with("/dev/zram") {
        "is not a whole disk".to_owned()
    } else if disk.removable && expected.removable == Removable::Refused {
        return Err(format!("the install disk {}", loose(target)));
    } else if disk.read_only {
        "is read-only".to_owned()
    } else if disk.bytes < fewest {
        format!("is too small: it needs {}", size_text(fewest))
    } else {
        return Ok(());
    };
    Err(format!("the install disk {} {fault}", disk.title()))
}

fn is_plain_device(path: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-_.:".contains(letter);
    path.starts_with("/dev/") && path.chars().all(is_plain) && !path.contains("..")
}

fn loose(device: &Device) -> String {
    format!("{} is removable, which needs `installer.allowRemovable`", device.disk.title())
}

fn facts(disk: &ReportedDisk) -> DiskFacts<'_> {
    DiskFacts {
        serial: disk.serial.as_deref(),
        wwn: disk.wwn.as_deref(),
        model: disk.model.as_deref(),
        transport: disk.transport.as_deref(),
        rotational: disk.rotational,
        bytes: disk.bytes,
    }
}

fn some_of(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    match items.len() {
        0 => "none".into(),
        1..=MOST_NAMED => items.join(", "),
        count => format!("{} and {} more", items[..MOST_NAMED].join(", "), count - MOST_NAMED),
    }
}

impl ReportedDisk {
    /// Returns a text such as `/dev/sda (480 GB, serial S1)`.
    pub fn title(&self) -> String {
        let serial = self.serial.as_ref().map(|serial| format!(", serial {serial}")).unwrap_or_default();
        format!("{} ({}{serial})", self.path, size_text(self.bytes))
    }
}
