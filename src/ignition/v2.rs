//! Spec 2.0 to 2.4 as one model. Objects that spec 3 kept unchanged are shared with it.

use super::Spec;
use super::decode::Decoder;
use super::schema::{Field, Item, KnownKey, ShouldExist, named_items, objects, restrict_field};
use super::v3::{Dropin, Group, Owner, Proxy, Raid, Resource, Security, Timeouts};
use crate::document::{At, Element, Findings, Text};

/// The filesystem that every config may name without defining it.
pub const ROOT: &str = "root";

objects! {
    Config {
        ignition: Ignition = "ignition",
        networkd: Networkd = "networkd",
        passwd: Passwd = "passwd",
        storage: Storage = "storage",
        systemd: Systemd = "systemd",
    }
    Ignition {
        version: Text = "version",
        config: References = "config",
        proxy: Proxy = "proxy" [V2_4],
        security: Security = "security" [V2_2],
        timeouts: Timeouts = "timeouts" [V2_1],
    }
    References {
        append: Vec<Resource> = "append",
        replace: Resource = "replace",
    }
    Storage {
        disks: Vec<Disk> = "disks",
        raid: Vec<Raid> = "raid",
        filesystems: Vec<Filesystem> = "filesystems",
        directories: Vec<Directory> = "directories" [V2_1],
        files: Vec<File> = "files",
        links: Vec<Link> = "links" [V2_1],
    }
    Disk {
        device: Text = "device",
        wipe_table: bool = "wipeTable",
        partitions: Vec<Partition> = "partitions",
    }
    Partition {
        number: i64 = "number",
        label: Option<Text> = "label",
        start: Option<i64> = "start",
        size: Option<i64> = "size",
        start_mib: Option<i64> = "startMiB" [V2_3],
        size_mib: Option<i64> = "sizeMiB" [V2_3],
        guid: Option<Text> = "guid" [V2_1],
        type_guid: Option<Text> = "typeGuid",
        wipe_partition_entry: bool = "wipePartitionEntry" [V2_3],
        should_exist: ShouldExist = "shouldExist" [V2_3],
    }
    Filesystem {
        name: Text = "name",
        path: Option<Text> = "path",
        mount: Option<Box<Mount>> = "mount",
    }
    Mount {
        device: Text = "device",
        format: Text = "format",
        label: Option<Text> = "label" [V2_1],
        uuid: Option<Text> = "uuid" [V2_1],
        options: Vec<Text> = "options" [V2_1],
        wipe_filesystem: bool = "wipeFilesystem" [V2_1],
        create: Option<Box<CreateFilesystem>> = "create",
    }
    CreateFilesystem {
        force: bool = "force",
        options: Vec<Text> = "options",
    }
    File {
        filesystem: Text = "filesystem",
        path: Text = "path",
        mode: Option<i64> = "mode",
        overwrite: Option<bool> = "overwrite" [V2_2],
        append: bool = "append" [V2_2],
        user: Owner = "user",
        group: Owner = "group",
        contents: Resource = "contents",
    }
    Directory {
        filesystem: Text = "filesystem",
        path: Text = "path",
        mode: Option<i64> = "mode",
        overwrite: Option<bool> = "overwrite" [V2_2],
        user: Owner = "user",
        group: Owner = "group",
    }
    Link {
        filesystem: Text = "filesystem",
        path: Text = "path",
        target: Text = "target",
        hard: bool = "hard",
        overwrite: Option<bool> = "overwrite" [V2_2],
        user: Owner = "user",
        group: Owner = "group",
    }
    Systemd {
        units: Vec<Unit> = "units",
    }
    Unit {
        name: Text = "name",
        enable: bool = "enable",
        enabled: Option<bool> = "enabled" [V2_1],
        mask: bool = "mask",
        contents: Text = "contents",
        dropins: Vec<Dropin> = "dropins",
    }
    Networkd {
        units: Vec<NetworkUnit> = "units",
    }
    NetworkUnit {
        name: Text = "name",
        contents: Text = "contents",
        dropins: Vec<Dropin> = "dropins" [V2_2],
    }
    Passwd {
        users: Vec<User> = "users",
        groups: Vec<Group> = "groups",
    }
    User {
        name: Text = "name",
        password_hash: Option<Text> = "passwordHash",
        ssh_authorized_keys: Vec<Text> = "sshAuthorizedKeys",
        uid: Option<i64> = "uid" [V2_1],
        gecos: Text = "gecos" [V2_1],
        home_dir: Text = "homeDir" [V2_1],
        no_create_home: bool = "noCreateHome" [V2_1],
        primary_group: Text = "primaryGroup" [V2_1],
        groups: Vec<Text> = "groups" [V2_1],
        no_user_group: bool = "noUserGroup" [V2_1],
        no_log_init: bool = "noLogInit" [V2_1],
        shell: Text = "shell" [V2_1],
        system: bool = "system" [V2_1],
        create: Option<Box<Account>> = "create",
    }
    /// A user's settings, in the `create` block that 2.1 flattened.
    Account {
        uid: Option<i64> = "uid",
        gecos: Text = "gecos",
        home_dir: Text = "homeDir",
        no_create_home: bool = "noCreateHome",
        primary_group: Text = "primaryGroup",
        groups: Vec<Text> = "groups",
        no_user_group: bool = "noUserGroup",
        no_log_init: bool = "noLogInit",
        shell: Text = "shell",
        system: bool = "system",
    }
}

named_items! {
    Disk.device, Filesystem.name, File.path, Directory.path, Link.path, Unit.name, NetworkUnit.name, User.name,
}

impl Item for Partition {}

impl Config {
    pub fn spec(&self) -> Spec {
        Spec::declared(&self.ignition.version).unwrap_or(Spec::V2_4)
    }
}

impl User {
    /// The settings written directly on the user.
    pub fn flat_account(&self) -> Account {
        let Self {
            uid,
            gecos,
            home_dir,
            no_create_home,
            primary_group,
            groups,
            no_user_group,
            no_log_init,
            shell,
            system,
            ..
        } = self.clone();
        Account {
            uid,
            gecos,
            home_dir,
            no_create_home,
            primary_group,
            groups,
            no_user_group,
            no_log_init,
            shell,
            system,
        }
    }
}
