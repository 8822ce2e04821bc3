//! Reading the report that a live system sends. It is outside input, and each release of lsblk spells it differently.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Hardware, ReportedDisk, ReportedInterface};
use crate::auth::harmless;
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};

pub const MOST_REPORT_BYTES: usize = 2 << 20;
/// An empty object takes far more room in memory than in the report.
const MOST_OBJECTS_AND_LISTS: usize = 20_000;
/// A record keeps this many disks and this many ports. The checks see them all.
const MOST_KEPT: usize = 128;
const MOST_KEPT_NAMES: usize = 8;
/// lsblk calls these disks too.
const NO_DISKS: [&str; 5] = ["/dev/zram", "/dev/ram", "/dev/loop", "/dev/nbd", "/dev/fd"];

pub struct HardwareReport {
    /// Partitions, arrays and volumes are here too, each once.
    pub(super) devices: Vec<Device>,
    pub(super) macs: Vec<HostId>,
    pub(super) hardware: Hardware,
    /// The installer would ask again if a disk that it needs has not appeared yet.
    pub(in crate::machines) can_wait: bool,
}

pub(super) struct Device {
    pub disk: ReportedDisk,
    /// This is lsblk's type, such as `disk`, `part` or `raid1`.
    pub kind: String,
    /// Each of these leads to the device.
    pub names: Vec<String>,
    /// These are the paths of the whole disks that it lies on. A disk lies on itself.
    pub lies_on: Vec<String>,
}

/// A value that may be of any type, or absent.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(transparent)]
struct Loose<'a>(#[serde(borrow)] Option<&'a RawValue>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Body<'a> {
    blockdevices: Option<Vec<BlockDevice<'a>>>,
    aliases: Option<BTreeMap<String, String>>,
    interfaces: Option<Vec<Link<'a>>>,
    can_wait: Loose<'a>,
    vendor: Loose<'a>,
    product: Loose<'a>,
    serial: Loose<'a>,
    uuid: Loose<'a>,
    firmware: Loose<'a>,
    firmware_version: Loose<'a>,
    secure_boot: Loose<'a>,
    tpm: Loose<'a>,
    cpu_model: Loose<'a>,
    cpus: Loose<'a>,
    memory_kibibytes: Loose<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct BlockDevice<'a> {
    name: Loose<'a>,
    kname: Loose<'a>,
    path: Loose<'a>,
    r#type: Loose<'a>,
    size: Loose<'a>,
    model: Loose<'a>,
    serial: Loose<'a>,
    wwn: Loose<'a>,
    tran: Loose<'a>,
    rota: Loose<'a>,
    rm: Loose<'a>,
    ro: Loose<'a>,
    partlabel: Loose<'a>,
    children: Option<Vec<BlockDevice<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Link<'a> {
    ifname: Loose<'a>,
    address: Loose<'a>,
    permaddr: Loose<'a>,
    operstate: Loose<'a>,
}

impl HardwareReport {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        if bytes.iter().filter(|byte| matches!(byte, b'{' | b'[')).count() > MOST_OBJECTS_AND_LISTS {
            let detail = format!("a report has at most {MOST_OBJECTS_AND_LISTS} objects and lists");
            return Err(Reason::ReportTooLarge.because(detail));
        }
        let malformed = |cause: &str| Reason::MalformedReport.because(format!("this is no hardware report: {cause}"));
        // A disk's firmware can put any bytes into its model.
        let text = String::from_utf8_lossy(bytes);
        let body: Body<'_> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| malformed(&harmless(&error.to_string())))?;
        let listed = body.blockdevices.as_ref().ok_or_else(|| malformed("it has no `blockdevices`"))?;

        let devices = devices(listed, body.aliases.as_ref().unwrap_or(&BTreeMap::new()));
        let links = body.interfaces.as_deref().unwrap_or_default();
        let disks = devices.iter().filter(|device| device.is_a_disk()).map(|device| device.disk.clone());
        let hardware = Hardware {
            disks: disks.take(MOST_KEPT).collect(),
            interfaces: links.iter().filter_map(Link::port).take(MOST_KEPT).collect(),
            ..body.system()
        };
        let macs = links.iter().flat_map(|link| [link.permaddr, link.address]).filter_map(Loose::mac).collect();
        Ok(Self { devices, macs, hardware, can_wait: body.can_wait.flag() == Some(true) })
    }

    /// Returns what a record keeps of it.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }
}

impl Device {
    /// A card reader or a BMC's virtual drive has no size while it is empty.
    pub fn is_a_disk(&self) -> bool {
        let path = &self.disk.path;
        let is_of_an_emmc = path.starts_with("/dev/mmcblk") && (path.contains("boot") || path.ends_with("rpmb"));
        self.kind == "disk"
            && self.disk.bytes > 0
            && !is_of_an_emmc
            && !NO_DISKS.iter().any(|stem| path.starts_with(stem))
    }
}

fn devices(listed: &[BlockDevice<'_>], aliases: &BTreeMap<String, String>) -> Vec<Device> {
    let mut links: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    for (link, target) in aliases {
        links.entry(under_dev(target.trim_start_matches("../"))).or_default().push(link);
    }
    let mut devices = indexmap::IndexMap::new();
    for top in listed {
        let mut unvisited = vec![top];
        while let Some(entry) = unvisited.pop() {
            unvisited.extend(entry.children.iter().flatten());
            let Some(path) = entry.path() else { continue };
            let device = devices.entry(path.clone()).or_insert_with(|| entry.device(path, &mut links));
            device.lies_on.extend(top.path());
        }
    }
    devices.into_values().collect()
}

fn under_dev(name: &str) -> String {
    if name.starts_with('/') { name.to_owned() } else { format!("/dev/{name}") }
}

impl BlockDevice<'_> {
    /// An older lsblk has no `path`.
    fn path(&self) -> Option<String> {
        self.path.text().or_else(|| self.kname.text()).or_else(|| self.name.text()).map(|name| under_dev(&name))
    }

    /// Takes the device's own links out of `links`.
    fn device(&self, path: String, links: &mut BTreeMap<String, Vec<&String>>) -> Device {
        let mut names = vec![path.clone()];
        names.extend(self.kname.text().map(|name| under_dev(&name)));
        names.extend(names.clone().iter().filter_map(|name| links.remove(name)).flatten().cloned());
        let is_lasting =
            |name: &&String| name.starts_with("/dev/disk/by-id/") || name.starts_with("/dev/disk/by-path/");
        let labels = self.children.iter().flatten().filter_map(|child| child.partlabel.text());
        let transport = self.tran.text();
        let disk = ReportedDisk {
            path,
            bytes: self.size.number().unwrap_or(0),
            model: self.model.text(),
            serial: self.serial.text(),
            wwn: self.wwn.text(),
            rotational: self.rota.flag(),
            removable: self.rm.flag() == Some(true) || transport.as_deref() == Some("usb"),
            transport,
            read_only: self.ro.flag() == Some(true),
            links: names.iter().filter(is_lasting).take(MOST_KEPT_NAMES).map(|name| harmless(name)).collect(),
            partition_labels: labels.take(MOST_KEPT_NAMES).collect(),
        };
        Device { disk, kind: self.r#type.text().unwrap_or_default(), names, lies_on: Vec::new() }
    }
}

impl Body<'_> {
    fn system(&self) -> Hardware {
        Hardware {
            vendor: self.vendor.text(),
            product: self.product.text(),
            serial: self.serial.text(),
            uuid: self.uuid.text(),
            firmware: self.firmware.text(),
            firmware_version: self.firmware_version.text(),
            secure_boot: self.secure_boot.flag(),
            tpm: self.tpm.text(),
            cpu_model: self.cpu_model.text(),
            cpus: self.cpus.number(),
            memory_bytes: self.memory_kibibytes.number().and_then(|count| count.checked_mul(1024)),
            ..Hardware::default()
        }
    }
}

impl Link<'_> {
    fn port(&self) -> Option<ReportedInterface> {
        let mac =
            self.permaddr.mac().or_else(|| self.address.mac()).filter(|mac| &*mac.value != "00:00:00:00:00:00")?;
        let has_link = self.operstate.text().as_deref() == Some("UP");
        Some(ReportedInterface { name: self.ifname.text().unwrap_or_default(), mac: mac.value.into(), has_link })
    }
}

impl Loose<'_> {
    /// Returns a string, number or boolean as one short and printable line.
    fn text(self) -> Option<String> {
        let raw = self.0?.get();
        let text = match raw.chars().next()? {
            '{' | '[' => return None,
            '"' => serde_json::from_str(raw).ok()?,
            _ => raw.to_owned(),
        };
        Some(harmless(text.trim())).filter(|text| !text.is_empty())
    }

    fn number(self) -> Option<u64> {
        self.text()?.parse().ok()
    }

    fn flag(self) -> Option<bool> {
        match &*self.text()? {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    fn mac(self) -> Option<HostId> {
        HostId::new(HostKind::Mac, &self.text()?).ok()
    }
}
