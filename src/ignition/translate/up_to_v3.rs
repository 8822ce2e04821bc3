//! Spec 2 to spec 3.1, the oldest that holds all of 2.4, entry by entry. `replay` folds the repeats.

use super::layout::Layout;
use super::{TranslateOptions, if_set, make_old_defaults_explicit, replay};
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::schema::{Field, Sequence, ShouldExist, each, each_mut, filled};
use crate::ignition::v3::{self, Resource, SPECIAL_MODE_BITS};
use crate::ignition::{Spec, path, v2};

const NETWORK_DIR: &str = "/etc/systemd/network";

pub fn translate(mut config: v2::Config, options: &TranslateOptions, findings: &mut Findings) -> v3::Config {
    make_old_defaults_explicit(&mut config);
    let mut up = Up { spec: config.spec(), options, layout: layout(&config.storage, options), findings };
    let v2::Config { ignition, networkd, passwd, storage, systemd } = config;
    let mut lifted = v3::Config {
        ignition: up.metadata(ignition, &At::Root.key("ignition")),
        kernel_arguments: v3::KernelArguments::default(),
        passwd: v3::Passwd {
            users: passwd.users.iter().map(user).collect(),
            groups: passwd.groups.into_iter().map(group).collect(),
        },
        storage: up.storage(storage, &At::Root.key("storage")),
        systemd: v3::Systemd {
            units: each(&systemd.units, &At::Root.key("systemd").key("units"))
                .map(|(unit, at)| up.unit(unit, &at))
                .collect(),
        },
    };
    lifted.storage.files.extend(networkd.units.iter().flat_map(network_files));
    replay::fold_repeats(&mut lifted, options.keep_earlier_keys, findings);
    lifted
}

fn layout(storage: &v2::Storage, options: &TranslateOptions) -> Layout {
    let mut layout = Layout::default();
    // Translating down names a filesystem by its mount path, so such a name needs no mapping.
    let self_named =
        storage.filesystems.iter().map(|filesystem| &*filesystem.name).filter(|name| name.starts_with('/'));
    let given = options.mounts.iter().map(|(name, mount)| (&**name, &**mount));
    for (name, mount) in self_named.map(|name| (name, name)).chain(given) {
        layout.add(name.into(), path::normalise(mount).into());
    }
    layout
}

struct Up<'a> {
    spec: Spec,
    options: &'a TranslateOptions,
    layout: Layout,
    findings: &'a mut Findings,
}

impl Up<'_> {
    fn metadata(&mut self, ignition: v2::Ignition, at: &At<'_>) -> v3::Ignition {
        let v2::Ignition {
            version: _,
            config: v2::References { mut append, mut replace },
            mut proxy,
            mut security,
            timeouts,
        } = ignition;
        let references = at.key("config");
        if !append.is_empty() || replace.source.is_some() {
            self.findings.warn(
                &references,
                "spec 3 merges referenced configs instead of concatenating them, and they must be spec 3 themselves",
            ).code(Code::TranslationChange);
        }
        each_mut(&mut append, &references.key("append"), |resource, at| self.resource(resource, at));
        self.resource(&mut replace, &references.key("replace"));
        let authorities = &mut security.tls.certificate_authorities;
        each_mut(authorities, &at.key("security").key("tls").key("certificateAuthorities"), |resource, at| {
            self.resource(resource, at)
        });
        for url in [&mut proxy.http_proxy, &mut proxy.https_proxy] {
            *url = filled(url).cloned();
        }
        let config = v3::References { merge: append, replace };
        v3::Ignition { version: Spec::V3_1.as_str().into(), config, proxy, security, timeouts }
    }

    fn resource(&mut self, resource: &mut Resource, at: &At<'_>) {
        resource.compression.take_if(|name| name.is_empty());
        if resource
            .source
            .as_ref()
            .and_then(|source| source.get(..4))
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("oem:"))
        {
            self.findings
                .error(&at.key("source"), "spec 3 has no `oem:` URLs")
                .code(Code::Untranslatable)
                .hint("put the contents in a `data:` URL");
        }
        for (_, at) in
            each(&resource.http_headers, &at.key("httpHeaders")).filter(|(header, _)| header.value.is_inert())
        {
            self.findings
                .error(&at.key("value"), "spec 3 cannot send a header with an empty value")
                .code(Code::Untranslatable);
        }
    }

    fn storage(&mut self, storage: v2::Storage, at: &At<'_>) -> v3::Storage {
        let v2::Storage { disks, mut raid, filesystems, directories, files, links } = storage;
        for array in &mut raid {
            array.spares.take_if(|spares| *spares == 0);
        }
        v3::Storage {
            disks: each(&disks, &at.key("disks")).map(|(disk, at)| self.disk(disk, &at)).collect(),
            raid,
            luks: Vec::new(),
            filesystems: each(&filesystems, &at.key("filesystems"))
                .filter_map(|(filesystem, at)| self.filesystem(filesystem, &at))
                .collect(),
            directories: each(&directories, &at.key("directories"))
                .map(|(directory, at)| self.directory(directory, &at))
                .collect(),
            files: each(&files, &at.key("files")).map(|(file, at)| self.file(file, &at)).collect(),
            links: each(&links, &at.key("links")).map(|(link, at)| self.link(link, &at)).collect(),
        }
    }

    fn disk(&mut self, v2::Disk { device, wipe_table, partitions }: &v2::Disk, at: &At<'_>) -> v3::Disk {
        let partitions =
            each(partitions, &at.key("partitions")).map(|(partition, at)| self.partition(partition, &at)).collect();
        v3::Disk { device: path::normalise(device).into(), wipe_table: if_set(*wipe_table), partitions }
    }

    fn partition(&mut self, partition: &v2::Partition, at: &At<'_>) -> v3::Partition {
        let v2::Partition {
            number,
            label,
            start,
            size,
            start_mib,
            size_mib,
            guid,
            type_guid,
            wipe_partition_entry,
            should_exist,
        } = partition.clone();
        v3::Partition {
            number,
            label: label.filter(|label| !label.is_empty() || self.spec >= Spec::V2_3),
            start_mib: start_mib.or_else(|| self.mebibytes(start?, &at.key("start"))),
            size_mib: size_mib.or_else(|| self.mebibytes(size?, &at.key("size"))),
            guid: filled(&guid).cloned(),
            type_guid: filled(&type_guid).cloned(),
            wipe_partition_entry: if_set(wipe_partition_entry),
            should_exist,
            resize: None,
        }
    }

    fn mebibytes(&mut self, sectors: i64, at: &At<'_>) -> Option<i64> {
        match self.options.sector_size.map(|size| sectors.checked_mul(size.into())) {
            _ if sectors == 0 => return Some(0),
            Some(Some(bytes)) if bytes % (1 << 20) == 0 => return Some(bytes >> 20),
            Some(_) => self
                .findings
                .error(at, "this is not a whole number of MiB, which is all that spec 3 can say")
                .code(Code::Untranslatable),
            None => self
                .findings
                .error(at, "this counts sectors, and their size is not known")
                .code(Code::Untranslatable)
                .hint("give `translate` a --sector-size"),
        };
        None
    }

    fn filesystem(&mut self, filesystem: &v2::Filesystem, at: &At<'_>) -> Option<v3::Filesystem> {
        let v2::Mount { device, format, label, uuid, options, wipe_filesystem, create } = *filesystem.mount.clone()?;
        if create.as_ref().is_some_and(|create| !create.force) {
            let message = "spec 2 failed on any existing filesystem here, where spec 3 reuses one that matches";
            self.findings.warn(&at.key("mount").key("create"), message).code(Code::TranslationChange);
        }
        let (wipe, options) = create.map_or((wipe_filesystem, options), |create| (create.force, create.options));
        // Ignition mounts the root filesystem itself, so that entry only formats.
        let mount = self.layout.mount_of(&filesystem.name).filter(|_| &*filesystem.name != v2::ROOT);
        Some(v3::Filesystem {
            device: path::normalise(&device).into(),
            format: Some(format),
            path: mount.map(Text::from),
            label,
            uuid,
            wipe_filesystem: if_set(wipe),
            options: Sequence(options),
            mount_options: Sequence::default(),
        })
    }

    fn absolute(&mut self, filesystem: &str, inside: &str, at: &At<'_>) -> Text {
        let Some(mount) = self.layout.mount_of(filesystem) else {
            let hint = format!("give `translate` --filesystem {}=/MOUNT/PATH", printable(filesystem));
            self.findings
                .error(&at.key("filesystem"), "spec 3 needs to know where this filesystem is mounted")
                .code(Code::Untranslatable)
                .hint(hint);
            return inside.into();
        };
        let absolute: Text = path::normalise(&format!("{mount}/{}", path::normalise(inside))).into();
        if self.layout.mount_of(&self.layout.split(&absolute).0) != Some(mount) {
            self.findings
                .error(&at.key("path"), "in spec 3 this would land on another filesystem, which is mounted above it")
                .code(Code::Untranslatable);
        }
        absolute
    }

    fn mode(&mut self, mode: Option<i64>, default: &str, at: &At<'_>) -> Option<i64> {
        match mode {
            None => {
                _ = self
                    .findings
                    .warn(at, format!("with no `mode`, spec 2 gave this 0000 and spec 3 gives it {default}"))
                    .code(Code::TranslationChange)
            }
            Some(mode) if mode & SPECIAL_MODE_BITS != 0 => {
                self.findings
                    .warn(
                        &at.key("mode"),
                        "setuid, setgid and sticky bits had no effect in spec 2, so they are cleared",
                    )
                    .code(Code::TranslationChange);
            }
            Some(_) => {}
        }
        mode.map(|mode| mode & !SPECIAL_MODE_BITS)
    }

    fn file(&mut self, file: &v2::File, at: &At<'_>) -> v3::File {
        let v2::File { filesystem, path, mode, overwrite, append, user, group, mut contents } = file.clone();
        self.resource(&mut contents, &at.key("contents"));
        contents.source = Some(filled(&contents.source).cloned().unwrap_or_else(|| "data:,".into()));
        let (contents, appended) = if append { (Resource::default(), vec![contents]) } else { (contents, Vec::new()) };
        v3::File {
            path: self.absolute(&filesystem, &path, at),
            mode: self.mode(mode, "0644", at),
            overwrite: Some(overwrite.unwrap_or(!append)),
            user: owner(user),
            group: owner(group),
            contents,
            append: Sequence(appended),
        }
    }

    fn directory(&mut self, directory: &v2::Directory, at: &At<'_>) -> v3::Directory {
        let v2::Directory { filesystem, path, mode, overwrite, user, group } = directory.clone();
        if mode != Some(0o755) || !user.is_absent() || !group.is_absent() {
            self.findings
                .warn(at, "spec 2 gave missing parent directories this mode and owner; spec 3 gives them 0755 and root")
                .code(Code::TranslationChange);
        }
        if user.is_absent() || group.is_absent() {
            self.findings
                .warn(at, "if the directory exists, spec 2 made it root's, and spec 3 keeps its owner")
                .code(Code::TranslationChange)
                .hint("give a user and group");
        }
        let (path, mode) = (self.absolute(&filesystem, &path, at), self.mode(mode, "0755", at));
        v3::Directory { path, mode, overwrite, user: owner(user), group: owner(group) }
    }

    fn link(&mut self, link: &v2::Link, at: &At<'_>) -> v3::Link {
        let v2::Link { filesystem, path, target, hard, overwrite, user, group } = link.clone();
        let path = self.absolute(&filesystem, &path, at);
        let mount = self.layout.mount_of(&filesystem).filter(|mount| hard && *mount != "/");
        let target = mount.map_or(target.clone(), |mount| path::normalise(&format!("{mount}/{target}")).into());
        v3::Link { path, target: Some(target), hard: if_set(hard), overwrite, user: owner(user), group: owner(group) }
    }

    fn unit(&mut self, unit: &v2::Unit, at: &At<'_>) -> v3::Unit {
        let v2::Unit { name, enable, enabled, mask, contents, mut dropins } = unit.clone();
        if enable && enabled == Some(false) {
            self.findings
                .error(&at.key("enable"), "`enable: true` contradicts `enabled: false`")
                .code(Code::Untranslatable)
                .hint("remove `enable`");
        }
        // An empty drop-in did nothing in spec 2, and would write an empty file in spec 3.
        for dropin in &mut dropins {
            dropin.contents.take_if(|contents| contents.is_empty());
        }
        v3::Unit {
            name,
            enabled: enabled.or(if_set(enable)),
            mask: if_set(mask),
            contents: if_filled(contents),
            dropins,
        }
    }
}

fn network_files(v2::NetworkUnit { name, contents, dropins }: &v2::NetworkUnit) -> Vec<v3::File> {
    let own = (format!("{NETWORK_DIR}/{name}"), &**contents);
    let dropins = dropins
        .iter()
        .map(|dropin| (path::dropin(NETWORK_DIR, name, &dropin.name), dropin.contents.as_deref().unwrap_or_default()));
    let written = [own].into_iter().chain(dropins).filter(|(_, contents)| !contents.is_empty());
    written.map(|(path, contents)| v3::File::inline(&path, contents.as_bytes())).collect()
}

fn user(user: &v2::User) -> v3::User {
    let account = user.create.as_deref().cloned().unwrap_or_else(|| user.flat_account());
    let v2::Account {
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
    } = account;
    v3::User {
        name: user.name.clone(),
        password_hash: user.password_hash.clone(),
        ssh_authorized_keys: user.ssh_authorized_keys.clone(),
        uid,
        gecos: if_filled(gecos),
        home_dir: if_filled(home_dir),
        no_create_home: if_set(no_create_home),
        primary_group: if_filled(primary_group),
        groups,
        no_user_group: if_set(no_user_group),
        no_log_init: if_set(no_log_init),
        shell: if_filled(shell),
        system: if_set(system),
        should_exist: ShouldExist(None),
    }
}

fn group(group: v3::Group) -> v3::Group {
    v3::Group {
        password_hash: group.password_hash.and_then(if_filled),
        system: if_set(group.system == Some(true)),
        ..group
    }
}

fn owner(owner: v3::Owner) -> v3::Owner {
    v3::Owner { name: owner.name.and_then(if_filled), ..owner }
}

fn if_filled(text: Text) -> Option<Text> {
    (!text.is_empty()).then_some(text)
}
