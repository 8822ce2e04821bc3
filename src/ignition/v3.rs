//! Spec 3.0 to 3.6 as one model. A field that spec 2 can also hold names its first spec 2 as well.

use super::Spec;
use super::decode::Decoder;
use super::merge::Merge;
use super::schema::{
    Field, Item, Key, KnownKey, Sequence, ShouldExist, merging_objects, named_items, objects, restrict_field,
};
use crate::document::{At, Element, Findings, Text};

/// Setuid, setgid and sticky.
pub const SPECIAL_MODE_BITS: i64 = 0o7000;

merging_objects! {
    Config {
        ignition: Ignition = "ignition",
        kernel_arguments: KernelArguments = "kernelArguments" [V3_3],
        passwd: Passwd = "passwd",
        storage: Storage = "storage",
        systemd: Systemd = "systemd",
    }
    Ignition {
        version: Text = "version",
        config: References = "config",
        proxy: Proxy = "proxy" [V2_4, V3_1],
        security: Security = "security" [V2_2, V3_0],
        timeouts: Timeouts = "timeouts" [V2_1, V3_0],
    }
    References {
        merge: Vec<Resource> = "merge",
        replace: Resource = "replace",
    }
    Proxy {
        http_proxy: Option<Text> = "httpProxy",
        https_proxy: Option<Text> = "httpsProxy",
        no_proxy: Vec<Text> = "noProxy",
    }
    Security {
        tls: Tls = "tls",
    }
    Tls {
        certificate_authorities: Vec<Resource> = "certificateAuthorities",
    }
    Timeouts {
        http_response_headers: Option<i64> = "httpResponseHeaders",
        http_total: Option<i64> = "httpTotal",
    }
    /// Before spec 3.1 only a file's resources have `compression`; the decoder knows.
    Resource {
        source: Option<Text> = "source",
        compression: Option<Text> = "compression",
        http_headers: Vec<Header> = "httpHeaders" [V2_4, V3_1],
        verification: Verification = "verification",
    }
    Header {
        name: Text = "name",
        value: Option<Text> = "value",
    }
    Verification {
        hash: Option<Text> = "hash",
    }
    KernelArguments {
        should_exist: Vec<Text> = "shouldExist",
        should_not_exist: Vec<Text> = "shouldNotExist",
    }
    Storage {
        disks: Vec<Disk> = "disks",
        raid: Vec<Raid> = "raid",
        luks: Vec<Luks> = "luks" [V3_2],
        filesystems: Vec<Filesystem> = "filesystems",
        directories: Vec<Directory> = "directories",
        files: Vec<File> = "files",
        links: Vec<Link> = "links",
    }
    Disk {
        device: Text = "device",
        wipe_table: Option<bool> = "wipeTable",
        partitions: Vec<Partition> = "partitions",
    }
    Partition {
        number: i64 = "number",
        label: Option<Text> = "label",
        start_mib: Option<i64> = "startMiB" [V2_3, V3_0],
        size_mib: Option<i64> = "sizeMiB" [V2_3, V3_0],
        guid: Option<Text> = "guid",
        type_guid: Option<Text> = "typeGuid",
        wipe_partition_entry: Option<bool> = "wipePartitionEntry" [V2_3, V3_0],
        should_exist: ShouldExist = "shouldExist" [V2_3, V3_0],
        resize: Option<bool> = "resize" [V3_2],
    }
    Raid {
        name: Text = "name",
        level: Option<Text> = "level",
        devices: Vec<Text> = "devices",
        spares: Option<i64> = "spares",
        options: Sequence<Text> = "options" [V2_2, V3_0],
    }
    Filesystem {
        device: Text = "device",
        format: Option<Text> = "format",
        path: Option<Text> = "path",
        label: Option<Text> = "label",
        uuid: Option<Text> = "uuid",
        wipe_filesystem: Option<bool> = "wipeFilesystem",
        options: Sequence<Text> = "options",
        mount_options: Sequence<Text> = "mountOptions" [V3_1],
    }
    Owner {
        id: Option<i64> = "id",
        name: Option<Text> = "name" [V2_1, V3_0],
    }
    File {
        path: Text = "path",
        mode: Option<i64> = "mode",
        overwrite: Option<bool> = "overwrite",
        user: Owner = "user",
        group: Owner = "group",
        contents: Resource = "contents",
        append: Sequence<Resource> = "append",
    }
    Directory {
        path: Text = "path",
        mode: Option<i64> = "mode",
        overwrite: Option<bool> = "overwrite",
        user: Owner = "user",
        group: Owner = "group",
    }
    Link {
        path: Text = "path",
        target: Option<Text> = "target",
        hard: Option<bool> = "hard",
        overwrite: Option<bool> = "overwrite",
        user: Owner = "user",
        group: Owner = "group",
    }
    Luks {
        name: Text = "name",
        device: Option<Text> = "device",
        label: Option<Text> = "label",
        uuid: Option<Text> = "uuid",
        options: Sequence<Text> = "options",
        wipe_volume: Option<bool> = "wipeVolume",
        key_file: Resource = "keyFile",
        clevis: Clevis = "clevis",
        discard: Option<bool> = "discard" [V3_4],
        open_options: Vec<Text> = "openOptions" [V3_4],
        cex: Cex = "cex" [V3_5],
    }
    Cex {
        enabled: Option<bool> = "enabled",
    }
    Clevis {
        tpm2: Option<bool> = "tpm2",
        threshold: Option<i64> = "threshold",
        tang: Vec<Tang> = "tang",
        custom: Option<Box<CustomPin>> = "custom",
    }
    Tang {
        url: Text = "url",
        thumbprint: Option<Text> = "thumbprint",
        advertisement: Option<Text> = "advertisement" [V3_4],
    }
    CustomPin {
        pin: Option<Text> = "pin",
        config: Option<Text> = "config",
        needs_network: Option<bool> = "needsNetwork",
    }
    Systemd {
        units: Vec<Unit> = "units",
    }
    Unit {
        name: Text = "name",
        enabled: Option<bool> = "enabled",
        mask: Option<bool> = "mask",
        contents: Option<Text> = "contents",
        dropins: Vec<Dropin> = "dropins",
    }
    Dropin {
        name: Text = "name",
        contents: Option<Text> = "contents",
    }
    Passwd {
        users: Vec<User> = "users",
        groups: Vec<Group> = "groups",
    }
    User {
        name: Text = "name",
        password_hash: Option<Text> = "passwordHash",
        ssh_authorized_keys: Vec<Text> = "sshAuthorizedKeys",
        uid: Option<i64> = "uid",
        gecos: Option<Text> = "gecos",
        home_dir: Option<Text> = "homeDir",
        no_create_home: Option<bool> = "noCreateHome",
        primary_group: Option<Text> = "primaryGroup",
        groups: Vec<Text> = "groups",
        no_user_group: Option<bool> = "noUserGroup",
        no_log_init: Option<bool> = "noLogInit",
        shell: Option<Text> = "shell",
        system: Option<bool> = "system",
        should_exist: ShouldExist = "shouldExist" [V3_2],
    }
    Group {
        name: Text = "name",
        gid: Option<i64> = "gid",
        password_hash: Option<Text> = "passwordHash",
        system: Option<bool> = "system",
        should_exist: ShouldExist = "shouldExist" [V3_2],
    }
}

named_items! {
    Disk.device, Raid.name, Filesystem.device, File.path, Directory.path, Link.path, Luks.name,
    Unit.name, Dropin.name, User.name, Group.name,
}

impl Item for Resource {
    fn key(&self) -> Key<'_> {
        Key::Text(self.source.as_deref().unwrap_or_default())
    }
}

impl Item for Tang {
    fn key(&self) -> Key<'_> {
        Key::Text(&self.url)
    }
}

impl Item for Header {
    fn name(&self) -> Option<&Text> {
        Some(&self.name)
    }

    fn cancels(&self) -> bool {
        self.value.is_none()
    }
}

impl Item for Partition {
    fn key(&self) -> Key<'_> {
        match self.number {
            0 => Key::Text(self.label.as_deref().unwrap_or_default()),
            number => Key::Number(number),
        }
    }
}

impl Config {
    pub fn empty(spec: Spec) -> Self {
        let mut config = Self::default();
        config.set_spec(spec);
        config
    }

    pub fn spec(&self) -> Spec {
        Spec::declared(&self.ignition.version).unwrap_or(Spec::NEWEST)
    }

    pub fn set_spec(&mut self, spec: Spec) {
        if *self.ignition.version != *spec.as_str() {
            self.ignition.version = spec.as_str().into();
        }
    }

    /// The paths of all directories, files and links.
    pub fn node_paths(&self) -> impl Iterator<Item = &Text> {
        let Storage { directories, files, links, .. } = &self.storage;
        let directories = directories.iter().map(|directory| &directory.path);
        directories.chain(files.iter().map(|file| &file.path)).chain(links.iter().map(|link| &link.path))
    }
}

impl Resource {
    pub fn from_source(source: impl Into<Text>) -> Self {
        Self { source: Some(source.into()), ..Self::default() }
    }

    pub fn is_gzip(&self) -> bool {
        self.compression.as_deref() == Some("gzip")
    }

    /// Whether the config itself carries the bytes.
    pub fn is_inline(&self) -> bool {
        self.source.as_deref().is_some_and(|source| source.is_empty() || source.starts_with("data:"))
    }
}

impl File {
    /// A 0644 file that replaces whatever is at `path`.
    pub fn inline(path: &str, contents: &[u8]) -> Self {
        let contents = Resource::from_source(super::data_url::encode(contents));
        Self { path: path.into(), mode: Some(0o644), overwrite: Some(true), contents, ..Self::default() }
    }
}
