//! Disks, partitions, RAID, filesystems and LUKS.

use std::collections::{HashMap, HashSet};

use super::Check;
use crate::document::{At, Code, Text, json};
use crate::ignition::Spec;
use crate::ignition::schema::{Field, each, filled};
use crate::ignition::url::Url;
use crate::ignition::v3::{Clevis, Disk, Filesystem, Luks, Partition, Raid, Storage};

const RAID_LEVELS: [&str; 15] = [
    "linear", "raid0", "0", "stripe", "raid1", "1", "mirror", "raid4", "4", "raid5", "5", "raid6", "6", "raid10", "10",
];
/// Each format, and the longest label that it takes.
const FORMATS: [(&str, usize); 6] =
    [("ext4", 16), ("btrfs", 256), ("xfs", 12), ("swap", 15), ("vfat", 11), ("none", usize::MAX)];

impl Check {
    pub(super) fn devices(&mut self, storage: &Storage, at: &At<'_>) {
        self.unique(&storage.disks, &at.key("disks"));
        self.unique(&storage.raid, &at.key("raid"));
        self.unique(&storage.filesystems, &at.key("filesystems"));
        self.unique(&storage.luks, &at.key("luks"));
        for (disk, at) in each(&storage.disks, &at.key("disks")) {
            self.disk(disk, &at);
        }
        for (array, at) in each(&storage.raid, &at.key("raid")) {
            self.raid(array, &at);
        }
        for (volume, at) in each(&storage.luks, &at.key("luks")) {
            self.luks(volume, &at);
        }
        let disks: HashMap<_, _> = storage.disks.iter().map(|disk| (&disk.device, disk)).collect();
        for (filesystem, at) in each(&storage.filesystems, &at.key("filesystems")) {
            self.filesystem(filesystem, disks.get(&filesystem.device).copied(), &at);
        }
    }

    fn disk(&mut self, disk: &Disk, at: &At<'_>) {
        self.path(&disk.device, &at.key("device"));
        let at = at.key("partitions");
        self.unique(&disk.partitions, &at);
        let deletes = disk.partitions.iter().any(|partition| partition.should_exist.0 == Some(false));
        let mut labels = HashMap::new();
        for (partition, at) in each(&disk.partitions, &at) {
            self.partition(partition, &at);
            // Two unnumbered partitions with one label were reported as duplicates already.
            let twin = partition.label.as_ref().and_then(|label| labels.insert(label, partition.number));
            if twin.is_some_and(|number| number != 0 || partition.number != 0) {
                self.error(&at.key("label"), "another partition of this disk has the same label").code(Code::Partition);
            }
            if deletes && partition.number == 0 {
                let message =
                    "Ignition through release 2.26 rejects an unnumbered partition on a disk that deletes one";
                self.warn(&at, message).code(Code::Partition).hint("give it a `number`");
            }
        }
        self.overlaps(disk.partitions.iter().map(|partition| (partition.start_mib, partition.size_mib)), &at);
    }

    fn partition(&mut self, partition: &Partition, at: &At<'_>) {
        let Partition { number, label, start_mib, size_mib, guid, type_guid, should_exist, .. } = partition;
        if *number == 0 && label.is_none() {
            self.error(at, "a partition needs a `number` or a `label`").code(Code::Partition);
        }
        self.partition_names(label.as_ref(), guid, type_guid, at);
        let described =
            label.is_some() || start_mib.is_some() || size_mib.is_some() || !guid.is_inert() || !type_guid.is_inert();
        if should_exist.0 == Some(false) && described {
            self.error(&at.key("shouldExist"), "a partition to be deleted cannot have a label, start, size or GUID")
                .code(Code::Partition)
                .hint("name it by `number` alone");
        }
    }

    pub(super) fn partition_names(
        &mut self,
        label: Option<&Text>,
        guid: &Option<Text>,
        type_guid: &Option<Text>,
        at: &At<'_>,
    ) {
        self.max_length(label, 36, &at.key("label"));
        if label.is_some_and(|label| label.contains(':')) {
            let report = if self.spec.is_v2() { Self::warn } else { Self::error };
            report(self, &at.key("label"), "a partition's label cannot contain `:`").code(Code::Partition);
        }
        let is_guid = |text: &str| {
            text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
        };
        for (key, value) in [("guid", guid), ("typeGuid", type_guid)] {
            if filled(value).is_some_and(|value| !is_guid(value)) {
                self.error(&at.key(key), "this is not a GUID")
                    .code(Code::InvalidValue)
                    .hint("write 8-4-4-4-12 hex digits");
            }
        }
    }

    /// Takes each partition's start and size. Only those with both, and a start, can overlap.
    pub(super) fn overlaps(&mut self, extents: impl Iterator<Item = (Option<i64>, Option<i64>)>, at: &At<'_>) {
        let placed = extents.enumerate().filter_map(|(index, (start, size))| {
            let (start, size) = (start.filter(|start| *start != 0)?, size?);
            Some((start, start.saturating_add(size.max(1) - 1), index))
        });
        let mut placed: Vec<_> = placed.collect();
        placed.sort_unstable();
        let mut reached = None;
        for (start, end, index) in placed {
            if reached >= Some(start) {
                self.error(&at.item(index, None), "this partition overlaps another")
                    .code(Code::Partition)
                    .hint("check the starts and sizes");
            }
            reached = reached.max(Some(end));
        }
    }

    pub(super) fn raid(&mut self, array: &Raid, at: &At<'_>) {
        let level = array.level.as_deref().unwrap_or_default();
        self.one_of(level, &RAID_LEVELS, "RAID level", &at.key("level"));
        if RAID_LEVELS[..4].contains(&level) && array.spares.unwrap_or(0) != 0 {
            self.error(&at.key("spares"), "this RAID level cannot have spares").code(Code::ConflictingFields);
        }
        if array.devices.is_empty() && !self.spec.is_v2() {
            self.error(&at.key("devices"), "a RAID array needs `devices`").code(Code::MissingField);
        }
        self.unique(&array.devices, &at.key("devices"));
        for (device, at) in each(&array.devices, &at.key("devices")) {
            self.path(device, &at);
        }
    }

    fn filesystem(&mut self, filesystem: &Filesystem, whole_disk: Option<&Disk>, at: &At<'_>) {
        let Filesystem { device, format, path, label, uuid, wipe_filesystem, options, mount_options } = filesystem;
        self.path(device, &at.key("device"));
        if let Some(path) = filled(path) {
            self.path(path, &at.key("path"));
        }
        let bare = path.is_inert() && label.is_inert() && uuid.is_inert() && wipe_filesystem.is_inert();
        match filled(format) {
            Some(format) => self.format(format, label.as_ref(), at),
            None if bare && options.is_empty() && mount_options.is_empty() => {}
            None => {
                _ = self
                    .error(&at.key("format"), "a filesystem with other settings needs a `format`")
                    .code(Code::MissingField)
                    .hint("for example xfs")
            }
        }
        match whole_disk {
            Some(disk) if !disk.partitions.is_empty() => {
                self.warn(&at.key("device"), "this filesystem would overwrite the disk's partitions")
                    .code(Code::FilesystemClash)
                    .hint("name a partition as the device");
            }
            Some(disk) if disk.wipe_table == Some(true) && wipe_filesystem.is_inert() => {
                self.warn(&at.key("device"), "`wipeTable` on this disk destroys the filesystem")
                    .code(Code::FilesystemClash)
                    .hint("set `wipeFilesystem`, or drop `wipeTable`");
            }
            _ => {}
        }
    }

    pub(super) fn format(&mut self, format: &str, label: Option<&Text>, at: &At<'_>) {
        let known = match self.spec {
            Spec::V2_0 => &FORMATS[..3],
            spec if spec < Spec::V3_3 => &FORMATS[..5],
            _ => &FORMATS,
        };
        self.one_of(
            format,
            &known.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            "filesystem format",
            &at.key("format"),
        );
        if let Some((_, limit)) = known.iter().find(|(name, _)| *name == format) {
            self.max_length(label, *limit, &at.key("label"));
        }
    }

    fn luks(&mut self, volume: &Luks, at: &At<'_>) {
        if volume.name.contains('/') {
            self.error(&at.key("name"), "a LUKS volume's name cannot contain `/`").code(Code::InvalidValue);
        }
        self.path(volume.device.as_deref().unwrap_or_default(), &at.key("device"));
        self.max_length(volume.label.as_ref(), 47, &at.key("label"));
        self.resource(&volume.key_file, &at.key("keyFile"));
        self.unique(&volume.open_options, &at.key("openOptions"));

        let Clevis { tpm2, threshold, tang, custom } = &volume.clevis;
        let built_in = !tang.is_empty() || *tpm2 == Some(true) || threshold.unwrap_or(0) != 0;
        let custom = custom.as_ref().is_some_and(|custom| self.spec == Spec::V3_2 || !custom.pin.is_inert());
        if custom && built_in {
            self.error(
                &at.key("clevis").key("custom"),
                "a custom pin cannot stand beside `tang`, `tpm2` or `threshold`",
            )
            .code(Code::ConflictingFields);
        }
        if volume.cex.enabled == Some(true) && (custom || built_in || !volume.key_file.source.is_inert()) {
            self.error(&at.key("cex"), "`cex` cannot stand beside `clevis` or `keyFile`").code(Code::ConflictingFields);
        }
        self.clevis(&volume.clevis, &at.key("clevis"));
    }

    fn clevis(&mut self, clevis: &Clevis, at: &At<'_>) {
        self.unique_among(&mut HashSet::new(), &clevis.tang, &at.key("tang"));
        for (server, at) in each(&clevis.tang, &at.key("tang")) {
            if !Url::parse(&server.url).is_ok_and(|url| url.is_http()) {
                self.error(&at.key("url"), "a Tang server needs an http or https URL").code(Code::InvalidValue);
            }
            if server.thumbprint.is_inert() {
                self.error(&at.key("thumbprint"), "a Tang server needs a `thumbprint`")
                    .code(Code::MissingField)
                    .hint("`tang-show-keys` prints it");
            }
            if filled(&server.advertisement).is_some_and(|text| json::parse(text).is_err()) {
                self.error(&at.key("advertisement"), "the advertisement is not JSON").code(Code::InvalidValue);
            }
        }
        let Some(custom) = &clevis.custom else { return };
        let at = at.key("custom");
        if custom.pin.is_inert()
            && custom.config.is_inert()
            && (self.spec == Spec::V3_2 || custom.needs_network.is_inert())
        {
            return;
        }
        match filled(&custom.pin) {
            None => _ = self.error(&at.key("pin"), "a custom Clevis setup needs a `pin`").code(Code::MissingField),
            Some(pin) if self.spec < Spec::V3_6 => {
                self.one_of(pin, &["tpm2", "tang", "sss"], "Clevis pin", &at.key("pin"))
            }
            Some(_) => {}
        }
        if custom.config.is_inert() {
            self.error(&at.key("config"), "a custom Clevis setup needs a `config`").code(Code::MissingField);
        }
    }
}
