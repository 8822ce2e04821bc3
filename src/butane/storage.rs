//! The `storage` section.

use super::fields::Fields;
use super::mounts::Mount;
use super::resource;
use super::trees::Tree;
use crate::ignition::Spec;
use crate::ignition::v3::{
    Cex, Clevis, CustomPin, Directory, Disk, File, Filesystem, Link, Luks, Owner, Partition, Raid, Storage, Tang,
};

/// The parts of the section that Ignition has no field for.
#[derive(Default)]
pub struct Shorthand {
    pub mounts: Vec<Mount>,
    pub trees: Vec<Tree>,
}

pub fn read(fields: &mut Fields<'_, '_>) -> (Storage, Shorthand) {
    let mut mounts = Vec::new();
    let storage = Storage {
        disks: fields.objects("disks", disk),
        raid: fields.objects("raid", raid),
        luks: fields.objects("luks", luks),
        filesystems: fields.objects("filesystems", |fields| {
            let filesystem = filesystem(fields);
            mounts.extend(Mount::read(fields, &filesystem));
            filesystem
        }),
        directories: fields.objects("directories", directory),
        files: fields.objects("files", file),
        links: fields.objects("links", link),
    };
    (storage, Shorthand { mounts, trees: fields.objects("trees", Tree::read) })
}

pub fn owner(fields: &mut Fields<'_, '_>) -> Owner {
    Owner { id: fields.integer("id"), name: fields.text("name") }
}

pub fn cex(fields: &mut Fields<'_, '_>) -> Cex {
    Cex { enabled: fields.flag("enabled") }
}

/// Reads the pins that `storage.luks` and `boot_device.luks` have in common.
pub fn built_in_pins(fields: &mut Fields<'_, '_>) -> Clevis {
    Clevis {
        tpm2: fields.flag("tpm2"),
        threshold: fields.integer("threshold"),
        tang: fields.objects("tang", |server| Tang {
            url: server.name("url"),
            thumbprint: server.text("thumbprint"),
            advertisement: server.text("advertisement"),
        }),
        custom: None,
    }
}

fn disk(fields: &mut Fields<'_, '_>) -> Disk {
    Disk {
        device: fields.name("device"),
        wipe_table: fields.flag("wipe_table"),
        partitions: fields.objects("partitions", partition),
    }
}

fn partition(fields: &mut Fields<'_, '_>) -> Partition {
    let mut partition = Partition {
        number: fields.integer("number").unwrap_or(0),
        label: fields.text("label"),
        start_mib: fields.integer("start_mib"),
        size_mib: fields.integer("size_mib"),
        guid: fields.text("guid"),
        type_guid: fields.text("type_guid"),
        wipe_partition_entry: fields.flag("wipe_partition_entry"),
        resize: fields.flag("resize"),
        ..Partition::default()
    };
    partition.should_exist.0 = fields.flag("should_exist");
    partition
}

fn raid(fields: &mut Fields<'_, '_>) -> Raid {
    let mut array = Raid {
        name: fields.name("name"),
        level: fields.text("level"),
        devices: fields.texts("devices"),
        spares: fields.integer("spares"),
        ..Raid::default()
    };
    array.options.0 = fields.texts("options");
    array
}

fn luks(fields: &mut Fields<'_, '_>) -> Luks {
    let mut volume = Luks {
        name: fields.name("name"),
        device: fields.text("device"),
        label: fields.text("label"),
        uuid: fields.text("uuid"),
        wipe_volume: fields.flag("wipe_volume"),
        key_file: fields.object("key_file", resource::read),
        clevis: fields
            .object("clevis", |clevis| Clevis { custom: clevis.object("custom", custom_pin), ..built_in_pins(clevis) }),
        discard: fields.flag("discard"),
        open_options: fields.texts("open_options"),
        cex: fields.object("cex", cex),
        ..Luks::default()
    };
    volume.options.0 = fields.texts("options");
    volume
}

fn custom_pin(fields: &mut Fields<'_, '_>) -> Option<Box<CustomPin>> {
    let custom = CustomPin {
        pin: fields.text("pin"),
        config: fields.text("config"),
        needs_network: fields.flag("needs_network"),
    };
    // Only spec 3.2 tells an empty object from none.
    (fields.context.version.spec == Spec::V3_2 || custom != CustomPin::default()).then(|| custom.into())
}

fn filesystem(fields: &mut Fields<'_, '_>) -> Filesystem {
    let mut filesystem = Filesystem {
        device: fields.name("device"),
        format: fields.text("format"),
        path: fields.text("path"),
        label: fields.text("label"),
        uuid: fields.text("uuid"),
        wipe_filesystem: fields.flag("wipe_filesystem"),
        ..Filesystem::default()
    };
    filesystem.options.0 = fields.texts("options");
    filesystem.mount_options.0 = fields.texts("mount_options");
    filesystem
}

fn directory(fields: &mut Fields<'_, '_>) -> Directory {
    Directory {
        path: fields.name("path"),
        mode: fields.integer("mode"),
        overwrite: fields.flag("overwrite"),
        user: fields.object("user", owner),
        group: fields.object("group", owner),
    }
}

fn file(fields: &mut Fields<'_, '_>) -> File {
    let Directory { path, mode, overwrite, user, group } = directory(fields);
    let contents = fields.object("contents", resource::read);
    let mut file = File { path, mode, overwrite, user, group, contents, ..File::default() };
    file.append.0 = fields.objects("append", resource::read);
    file
}

fn link(fields: &mut Fields<'_, '_>) -> Link {
    let mut link = Link {
        path: fields.name("path"),
        target: fields.text("target"),
        hard: fields.flag("hard"),
        overwrite: fields.flag("overwrite"),
        user: fields.object("user", owner),
        group: fields.object("group", owner),
    };
    if fields.context.version.spec < Spec::V3_3 {
        // These specs always write the target.
        link.target.get_or_insert_default();
    }
    link
}
