//! The mirrored or encrypted boot disk that `boot_device` stands for.

use super::fields::{Context, Fields};
use super::storage;
use crate::document::{At, Code, Severity, Text};
use crate::ignition::Spec;
use crate::ignition::v3::{Cex, Clevis, Config, Disk, Filesystem, Luks, Partition, Raid, Storage};

/// A partition of the CoreOS disk image: the start of its label, its size in MiB and its type.
type Slot = (&'static str, Option<i64>, Option<&'static str>);

const RESERVED: Slot = ("reserved", Some(1), Some("8DA63339-0007-60C0-C436-083AC8230908"));
const BIOS: Slot = ("bios", Some(1), Some("21686148-6449-6E6F-744E-656564454649"));
const PREP: Slot = ("prep", Some(4), Some("9E1A2D38-C612-4316-AA26-8B49521E5A8B"));
const ESP: Slot = ("esp", Some(127), Some("C12A7328-F81F-11D2-BA4B-00A0C93EC93B"));
const BOOT: Slot = ("boot", Some(384), None);
const ROOT: Slot = ("root", None, None);

struct Layout {
    name: &'static str,
    since: Spec,
    /// The partitions before `boot` and `root`. A layout without them cannot be mirrored.
    firmware: Option<[Slot; 2]>,
    /// Where the author names the disk: how its name starts, and the number of its root partition.
    named_disk: Option<(&'static str, u8)>,
}

static LAYOUTS: [Layout; 6] = [
    Layout { name: "x86_64", since: Spec::V3_2, firmware: Some([BIOS, ESP]), named_disk: None },
    Layout { name: "aarch64", since: Spec::V3_2, firmware: Some([RESERVED, ESP]), named_disk: None },
    Layout { name: "ppc64le", since: Spec::V3_2, firmware: Some([PREP, RESERVED]), named_disk: None },
    Layout { name: "s390x-eckd", since: Spec::V3_5, firmware: None, named_disk: Some(("/dev/dasd", 2)) },
    Layout { name: "s390x-zfcp", since: Spec::V3_5, firmware: None, named_disk: Some(("/dev/sd", 4)) },
    Layout { name: "s390x-virt", since: Spec::V3_5, firmware: None, named_disk: None },
];

#[derive(Default)]
pub struct BootDevice {
    layout: Option<&'static Layout>,
    luks: Encryption,
    pub mirror: Vec<Text>,
}

#[derive(Default)]
struct Encryption {
    clevis: Clevis,
    cex: Cex,
    discard: Option<bool>,
    device: Text,
}

impl BootDevice {
    pub fn read(fields: &mut Fields<'_, '_>) -> Self {
        let luks = fields.object("luks", |luks| Encryption {
            clevis: storage::built_in_pins(luks),
            cex: luks.object("cex", storage::cex),
            discard: luks.flag("discard"),
            device: luks.name("device"),
        });
        let mirror = fields.object("mirror", |mirror| mirror.texts("devices"));
        let mut device = Self { layout: None, luks, mirror };
        if let Some(name) = fields.text("layout") {
            let spec = fields.context.version.spec;
            let mut known = LAYOUTS.iter().filter(|layout| spec >= layout.since);
            let names: Vec<_> = known.clone().map(|layout| layout.name).collect();
            device.layout = known.find(|layout| layout.name == &*name);
            if device.layout.is_none() {
                let message = format!("{} has no such layout", fields.context.version);
                fields.error("layout", message).hint(format!("use one of {}", names.join(", ")));
                return device;
            }
        }
        device.check_mirror(fields);
        device.check_encryption(fields);
        device
    }

    pub fn uses_cex(&self) -> bool {
        self.luks.cex.enabled == Some(true)
    }

    fn uses_clevis(&self) -> bool {
        self.luks.clevis.tpm2 == Some(true) || !self.luks.clevis.tang.is_empty()
    }

    fn layout(&self) -> &'static Layout {
        self.layout.unwrap_or(&LAYOUTS[0])
    }

    fn check_mirror(&self, fields: &mut Fields<'_, '_>) {
        if self.mirror.is_empty() {
            return;
        }
        if self.mirror.len() == 1 {
            fields.error("mirror", "a mirror needs at least two devices");
        }
        if self.layout.is_none() {
            let severity = if fields.context.version.is_fcos_since(7) { Severity::Error } else { Severity::Warning };
            fields
                .warn("mirror", "a mirror's partitions depend on the architecture, but there is no `layout`")
                .hint("add `layout: x86_64`, or the machine's own")
                .severity = severity;
        }
        if self.layout().firmware.is_none() {
            fields.error("layout", "an s390x boot disk cannot be mirrored");
        }
    }

    fn check_encryption(&self, fields: &mut Fields<'_, '_>) {
        let layout = self.layout();
        if let Some((prefix, _)) = layout.named_disk {
            let stem = self.luks.device.strip_suffix(|letter: char| letter.is_ascii_lowercase());
            if !stem.is_some_and(|stem| stem.ends_with(prefix)) {
                fields.error("layout", format!("layout {} needs a `luks.device` such as {prefix}a", layout.name));
            }
        }
        if self.uses_cex() && !layout.name.starts_with("s390x") {
            fields.error("luks", "`cex` needs an s390x layout");
        }
        if self.uses_cex() && self.uses_clevis() {
            fields.error("luks", "`cex` cannot stand beside `tang` or `tpm2`");
        }
        let is_encrypted = self.uses_cex() || self.uses_clevis();
        if fields.context.version.is_fcos_since(7) && !self.luks.device.is_empty() && !is_encrypted {
            fields.error("luks", "nothing unlocks `luks.device`").hint("add `tang`, `tpm2` or `cex`");
        } else if !is_encrypted && fields.value("luks").is_some() {
            let message = "nothing would unlock the boot disk, so `luks` is ignored and the disk is not encrypted";
            fields.warn("luks", message).code(Code::Unencrypted).hint("add `tpm2: true` or `tang`, or remove `luks`");
        }
    }

    pub fn generate(&self, generated: &mut Config, context: &mut Context<'_>) {
        let (product, source) = (At::Root.key("storage"), At::Root.key("boot_device"));
        let storage = &mut generated.storage;
        let earlier_filesystems = storage.filesystems.len();
        let mut root_device = None;
        if !self.mirror.is_empty() {
            self.generate_mirror(storage);
            root_device = Some("/dev/md/md-root");
        }
        if self.uses_cex() || self.uses_clevis() {
            let volume = storage.luks.push_mut(self.root_volume(root_device));
            let volumes = product.key("luks");
            let at = volumes.item(0, Some(&volume.name));
            context.origins.generated(&at, &source.key("luks"));
            context.origins.moved(&at.key("clevis"), &source.key("luks"));
            root_device = Some("/dev/mapper/root");
        }
        storage.filesystems.extend(root_device.map(|device| filesystem(device, "xfs", "root")));

        let mirror = source.key("mirror");
        for (index, disk) in storage.disks.iter().enumerate() {
            let (disks, devices) = (product.key("disks"), mirror.key("devices"));
            context.origins.generated(&disks.item(index, Some(&disk.device)), &devices.item(index, None));
        }
        for array in &storage.raid {
            context.origins.generated(&product.key("raid").item(0, Some(&array.name)), &mirror);
        }
        for filesystem in &storage.filesystems[earlier_filesystems..] {
            context.origins.generated(&product.key("filesystems").item(0, Some(&filesystem.device)), &source);
        }
    }

    fn generate_mirror(&self, storage: &mut Storage) {
        let slots: Vec<Slot> = self.layout().firmware.into_iter().flatten().chain([BOOT, ROOT]).collect();
        for (number, device) in (1..).zip(&self.mirror) {
            let partitions = slots.iter().map(|(label, size_mib, type_guid)| Partition {
                label: Some(format!("{label}-{number}").into()),
                size_mib: *size_mib,
                type_guid: type_guid.map(Text::from),
                ..Partition::default()
            });
            storage.disks.push(Disk {
                device: device.clone(),
                wipe_table: Some(true),
                partitions: partitions.collect(),
            });
            if slots.contains(&ESP) {
                let label = format!("esp-{number}");
                storage.filesystems.push(filesystem(&format!("/dev/disk/by-partlabel/{label}"), "vfat", &label));
            }
        }
        let array = |label: &str| Raid {
            name: format!("md-{label}").into(),
            level: Some("raid1".into()),
            devices: (1..=self.mirror.len())
                .map(|number| format!("/dev/disk/by-partlabel/{label}-{number}").into())
                .collect(),
            ..Raid::default()
        };
        // This format keeps the superblock at the end, so a bootloader sees a plain filesystem.
        storage.raid.push_mut(array("boot")).options.push("--metadata=1.0".into());
        storage.raid.push(array("root"));
        storage.filesystems.push(filesystem("/dev/md/md-boot", "ext4", "boot"));
    }

    fn root_volume(&self, array: Option<&str>) -> Luks {
        let device = match self.layout().named_disk {
            Some((_, partition)) => format!("{}{partition}", self.luks.device).into(),
            None => array.unwrap_or("/dev/disk/by-partlabel/root").into(),
        };
        let mut volume = Luks {
            name: "root".into(),
            device: Some(device),
            label: Some("luks-root".into()),
            wipe_volume: Some(true),
            discard: self.luks.discard,
            ..Luks::default()
        };
        if self.uses_cex() {
            volume.cex = self.luks.cex.clone();
        } else {
            volume.clevis = self.luks.clevis.clone();
        }
        volume
    }
}

fn filesystem(device: &str, format: &str, label: &str) -> Filesystem {
    Filesystem {
        device: device.into(),
        format: Some(format.into()),
        label: Some(label.into()),
        wipe_filesystem: Some(true),
        ..Filesystem::default()
    }
}
