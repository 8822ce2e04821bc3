//! The rules that only spec 2 has.

use std::collections::HashSet;

use super::Check;
use crate::document::{At, Code, Text};
use crate::ignition::Spec;
use crate::ignition::schema::{Field, each};
use crate::ignition::v2::{Config, Disk, Filesystem, ROOT, Storage};

impl Check {
    pub(super) fn spec2(&mut self, config: &Config) {
        let (ignition, at) = (&config.ignition, At::Root.key("ignition"));
        self.references(&ignition.config.append, "append", &ignition.config.replace, &at.key("config"));
        self.transport(&ignition.proxy, &ignition.security, &at);
        self.storage2(&config.storage, &At::Root.key("storage"));

        for (unit, at) in each(&config.systemd.units, &At::Root.key("systemd").key("units")) {
            let contents = Some(&unit.contents).filter(|contents| !contents.is_empty());
            let installable = self.unit(&unit.name, contents, &unit.dropins, &at);
            if installable == Some(false) && (unit.enable || unit.enabled == Some(true)) {
                self.warn_not_installable(&at);
            }
        }
        for (unit, at) in each(&config.networkd.units, &At::Root.key("networkd").key("units")) {
            self.suffix(&unit.name, &[".link", ".netdev", ".network"], &at);
            self.unit_syntax(&unit.contents, &at);
            self.dropins(&unit.dropins, &at);
        }
        for (user, at) in each(&config.passwd.users, &At::Root.key("passwd").key("users")) {
            if user.create.is_some() {
                self.create(!user.flat_account().is_absent(), &at);
            }
        }
    }

    fn create(&mut self, has_twin: bool, at: &At<'_>) {
        if has_twin {
            self.error(&at.key("create"), "`create` cannot stand beside the fields that replaced it")
                .code(Code::ConflictingFields)
                .hint("move its fields up one level");
        } else if self.spec > Spec::V2_0 {
            self.warn(&at.key("create"), "`create` is deprecated")
                .code(Code::Deprecated)
                .hint("move its fields up one level");
        }
    }

    fn storage2(&mut self, storage: &Storage, at: &At<'_>) {
        for (disk, at) in each(&storage.disks, &at.key("disks")) {
            self.disk2(disk, &at);
        }
        for (array, at) in each(&storage.raid, &at.key("raid")) {
            self.raid(array, &at);
        }
        let mut defined = HashSet::new();
        let filesystems = at.key("filesystems");
        for (filesystem, at) in each(&storage.filesystems, &filesystems) {
            self.filesystem2(filesystem, &at);
            if !defined.insert(&*filesystem.name) && !filesystem.name.is_empty() {
                self.warn(&at.key("name"), "this filesystem shadows an earlier one of the same name")
                    .code(Code::FilesystemName);
            }
        }
        defined.insert(ROOT);
        for (directory, at) in each(&storage.directories, &at.key("directories")) {
            self.node(&directory.path, [&directory.user, &directory.group], &at);
            self.filesystem_name(&directory.filesystem, &defined, &at);
            self.mode2(directory.mode, &at);
        }
        for (link, at) in each(&storage.links, &at.key("links")) {
            self.node(&link.path, [&link.user, &link.group], &at);
            self.filesystem_name(&link.filesystem, &defined, &at);
        }
        for (file, at) in each(&storage.files, &at.key("files")) {
            self.node(&file.path, [&file.user, &file.group], &at);
            self.filesystem_name(&file.filesystem, &defined, &at);
            self.mode2(file.mode, &at);
            self.resource(&file.contents, &at.key("contents"));
            if file.append && file.overwrite == Some(true) {
                self.error(&at.key("append"), "a file cannot both append and overwrite")
                    .code(Code::ConflictingFields)
                    .hint("keep one");
            }
        }
    }

    fn filesystem_name(&mut self, name: &Text, defined: &HashSet<&str>, at: &At<'_>) {
        if name.is_empty() {
            self.error(&at.key("filesystem"), "spec 2 needs a `filesystem` here")
                .code(Code::MissingField)
                .hint("add `filesystem: root`");
        } else if !defined.contains(&**name) {
            self.warn(&at.key("filesystem"), "this config does not define that filesystem")
                .code(Code::FilesystemName)
                .hint("the machine's own is `root`");
        }
    }

    fn mode2(&mut self, mode: Option<i64>, at: &At<'_>) {
        self.mode(mode, at);
        if mode.is_none() {
            self.warn(at, "there is no `mode`, which spec 2 reads as 0000")
                .code(Code::ModeMissing)
                .hint("add one: 420 is 0644 and 493 is 0755");
        }
    }

    fn disk2(&mut self, disk: &Disk, at: &At<'_>) {
        self.path(&disk.device, &at.key("device"));
        let at = at.key("partitions");
        let mut numbers = HashSet::new();
        for (partition, at) in each(&disk.partitions, &at) {
            self.partition_names(partition.label.as_ref(), &partition.guid, &partition.type_guid, &at);
            if partition.number != 0 && !numbers.insert(partition.number) {
                self.error(&at.key("number"), "another partition of this disk has the same number")
                    .code(Code::Partition);
            }
            if partition.start.unwrap_or(0) % 2048 != 0 {
                self.error(&at.key("start"), "the start is not a multiple of 2048 sectors").code(Code::Partition);
            }
        }
        let sectors = || disk.partitions.iter().map(|partition| (partition.start, partition.size));
        let mebibytes = || disk.partitions.iter().map(|partition| (partition.start_mib, partition.size_mib));
        if sectors().any(|extent| extent != (None, None)) && mebibytes().any(|extent| extent != (None, None)) {
            self.error(&at, "this disk mixes sector and MiB fields")
                .code(Code::Partition)
                .hint("use `startMiB` and `sizeMiB` throughout");
        }
        self.overlaps(sectors(), &at);
        self.overlaps(mebibytes(), &at);
    }

    fn filesystem2(&mut self, filesystem: &Filesystem, at: &At<'_>) {
        match (&filesystem.mount, &filesystem.path) {
            (None, Some(path)) => self.path(path, &at.key("path")),
            (Some(mount), None) => {
                let at = at.key("mount");
                self.path(&mount.device, &at.key("device"));
                self.format(&mount.format, mount.label.as_ref(), &at);
                if mount.create.is_some() {
                    self.create(mount.wipe_filesystem || !mount.options.is_empty(), &at);
                }
            }
            _ => {
                _ = self.error(at, "a filesystem needs exactly one of `mount` and `path`").code(Code::ConflictingFields)
            }
        }
    }
}
