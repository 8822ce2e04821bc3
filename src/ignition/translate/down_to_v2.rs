//! Spec 3 to spec 2. Fields that the target lacks were refused already; this changes the shape.

use std::collections::HashSet;

use super::layout::Layout;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::content::{Inflater, pem_blocks};
use crate::ignition::schema::{Field, each, filled};
use crate::ignition::v3::{self, Resource};
use crate::ignition::{data_url, path, v2};

const EMPTY_SOURCE: &str = "data:,";

pub fn translate(config: v3::Config, findings: &mut Findings) -> v2::Config {
    let v3::Config { ignition, kernel_arguments: _, passwd, mut storage, systemd } = config;
    let units = At::Root.key("systemd");
    let units = each(&systemd.units, &units.key("units"))
        .map(|(entry, at)| unit(entry, &mut storage.files, &at, findings))
        .collect();
    v2::Config {
        ignition: metadata(ignition, findings),
        networkd: v2::Networkd::default(),
        passwd: v2::Passwd { users: passwd.users.into_iter().map(user).collect(), groups: passwd.groups },
        storage: self::storage(storage, findings),
        systemd: v2::Systemd { units },
    }
}

fn metadata(ignition: v3::Ignition, findings: &mut Findings) -> v2::Ignition {
    let v3::Ignition { version, config: v3::References { merge, replace }, proxy, mut security, timeouts } = ignition;
    let replace = if replace.source.is_some() { replace } else { Resource::default() };
    if !merge.is_empty() || replace.source.is_some() {
        let message =
            "spec 2 concatenates referenced configs instead of merging them, and they must be spec 2 themselves";
        findings.warn(&At::Root.key("ignition").key("config"), message).code(Code::TranslationChange);
    }
    let authorities = &mut security.tls.certificate_authorities;
    *authorities = authorities.drain(..).flat_map(one_certificate_each).collect();
    v2::Ignition { version, config: v2::References { append: merge, replace }, proxy, security, timeouts }
}

/// A spec 2 client trusts only the first certificate of an entry.
fn one_certificate_each(authority: Resource) -> Vec<Resource> {
    let bytes = authority.is_inline().then(|| Inflater::default().open(&authority).ok()).flatten().unwrap_or_default();
    let bundle = String::from_utf8_lossy(&bytes);
    match pem_blocks(&bundle) {
        blocks if blocks.len() < 2 => vec![authority],
        blocks => blocks
            .into_iter()
            .map(|block| Resource::from_source(data_url::encode_text_base64(bundle[block].as_bytes())))
            .collect(),
    }
}

fn storage(storage: v3::Storage, findings: &mut Findings) -> v2::Storage {
    let v3::Storage { disks, raid, luks: _, filesystems, directories, files, links } = storage;
    let at = At::Root.key("storage");
    let (mut layout, mut unmounted) = (Layout::default(), 0);
    let filesystems = each(&filesystems, &at.key("filesystems"))
        .map(|(entry, at)| {
            let name = filled(&entry.path).cloned().inspect(|mount| layout.add(mount.clone(), mount.clone()));
            let name = name.unwrap_or_else(|| {
                unmounted += 1;
                unmounted.to_string().into()
            });
            filesystem(entry, name, &at, findings)
        })
        .collect();
    let listed: HashSet<&str> = directories.iter().map(|directory| &*directory.path).collect();
    v2::Storage {
        disks: disks.into_iter().map(disk).collect(),
        raid,
        filesystems,
        directories: each(&directories, &at.key("directories"))
            .map(|(entry, at)| directory(entry, &layout, &listed, &at, findings))
            .collect(),
        files: each(&files, &at.key("files")).flat_map(|(entry, at)| file(entry, &layout, &at, findings)).collect(),
        links: each(&links, &at.key("links")).map(|(entry, at)| link(entry, &layout, &at, findings)).collect(),
    }
}

fn disk(v3::Disk { device, wipe_table, partitions }: v3::Disk) -> v2::Disk {
    let partitions = partitions.into_iter().map(|partition| {
        let v3::Partition {
            number,
            label,
            start_mib,
            size_mib,
            guid,
            type_guid,
            wipe_partition_entry,
            should_exist,
            resize: _,
        } = partition;
        let wipe_partition_entry = wipe_partition_entry == Some(true);
        v2::Partition {
            number,
            label,
            start: None,
            size: None,
            start_mib,
            size_mib,
            guid,
            type_guid,
            wipe_partition_entry,
            should_exist,
        }
    });
    v2::Disk { device, wipe_table: wipe_table == Some(true), partitions: partitions.collect() }
}

fn filesystem(entry: &v3::Filesystem, name: Text, at: &At<'_>, findings: &mut Findings) -> v2::Filesystem {
    let v3::Filesystem { device, format, path: _, label, uuid, wipe_filesystem, options, mount_options: _ } =
        entry.clone();
    if format.is_inert() {
        findings
            .error(&at.key("format"), "spec 2 needs a format for every filesystem; 3.0 does not")
            .code(Code::Untranslatable);
    }
    let (format, wipe_filesystem) = (format.unwrap_or_default(), wipe_filesystem == Some(true));
    let mount = v2::Mount { device, format, label, uuid, options: options.0, wipe_filesystem, create: None };
    v2::Filesystem { name, path: None, mount: Some(mount.into()) }
}

fn file(entry: &v3::File, layout: &Layout, at: &At<'_>, findings: &mut Findings) -> Vec<v2::File> {
    let v3::File { path, mode, overwrite, user, group, contents, append } = entry.clone();
    let (filesystem, path) = layout.split(&path);
    let creates = contents.source.is_some();
    if mode.is_none() && !creates {
        findings
            .warn(at, "spec 2 cannot leave the mode to the machine, so a file that exists becomes 0644")
            .code(Code::TranslationChange)
            .hint("give a `mode`");
    }
    let mut parts: Vec<_> =
        creates.then_some((contents, false)).into_iter().chain(append.0.into_iter().map(|part| (part, true))).collect();
    if parts.is_empty() {
        // Appending nothing makes a missing file and keeps an existing one.
        parts.push((Resource::default(), true));
    }
    let entries = parts.into_iter().map(|(mut contents, append)| {
        contents.source = Some(filled(&contents.source).cloned().unwrap_or_else(|| EMPTY_SOURCE.into()));
        contents.compression.take_if(|name| name.is_empty());
        v2::File {
            filesystem: filesystem.clone(),
            path: path.clone(),
            mode: mode.or(Some(0o644)),
            overwrite: Some(!append && overwrite == Some(true)),
            append,
            user: user.clone(),
            group: group.clone(),
            contents,
        }
    });
    entries.collect()
}

fn directory(
    entry: &v3::Directory,
    layout: &Layout,
    listed: &HashSet<&str>,
    at: &At<'_>,
    findings: &mut Findings,
) -> v2::Directory {
    let v3::Directory { path, mode, overwrite, user, group } = entry.clone();
    let unusual = mode.is_some_and(|mode| mode != 0o755) || !user.is_absent() || !group.is_absent();
    if unusual && path::ancestors(&path).next_back().is_some_and(|parent| !listed.contains(parent)) {
        findings
            .warn(at, "spec 2 gives missing parent directories this mode and owner too")
            .code(Code::TranslationChange)
            .hint("list the parents");
    }
    if mode.is_none() || user.is_absent() || group.is_absent() {
        findings
            .warn(at, "if the directory exists, spec 2 resets what is not given here to 0755 and root")
            .code(Code::TranslationChange)
            .hint("give a mode, user and group");
    }
    let (filesystem, path) = layout.split(&path);
    v2::Directory { filesystem, path, mode: mode.or(Some(0o755)), overwrite, user, group }
}

fn link(entry: &v3::Link, layout: &Layout, at: &At<'_>, findings: &mut Findings) -> v2::Link {
    let v3::Link { path, target, hard, overwrite, user, group } = entry.clone();
    let (filesystem, path) = layout.split(&path);
    let (mut target, hard) = (target.unwrap_or_default(), hard == Some(true));
    if hard {
        let (holder, inside) = layout.split(&path::normalise(&target).into());
        if holder != filesystem {
            findings
                .error(&at.key("target"), "spec 2 cannot make a hard link across filesystems")
                .code(Code::Untranslatable);
        } else if &*holder != v2::ROOT {
            target = inside;
        }
    }
    v2::Link { filesystem, path, target, hard, overwrite, user, group }
}

/// Spec 2 skips an empty drop-in, so that is written as an empty file instead.
fn unit(entry: &v3::Unit, files: &mut Vec<v3::File>, at: &At<'_>, findings: &mut Findings) -> v2::Unit {
    let v3::Unit { name, enabled, mask, contents, mut dropins } = entry.clone();
    if mask == Some(false) {
        findings
            .warn(&at.key("mask"), "spec 2 cannot unmask a unit, so a masked one stays masked")
            .code(Code::TranslationChange);
    }
    let empty = dropins.extract_if(.., |dropin| dropin.contents.as_deref() == Some(""));
    files.extend(empty.map(|dropin| v3::File::inline(&path::dropin(path::UNIT_DIR, &name, &dropin.name), b"")));
    v2::Unit { name, enable: false, enabled, mask: mask == Some(true), contents: contents.unwrap_or_default(), dropins }
}

fn user(user: v3::User) -> v2::User {
    let v3::User {
        name,
        password_hash,
        ssh_authorized_keys,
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
        should_exist: _,
    } = user;
    v2::User {
        name,
        password_hash,
        ssh_authorized_keys,
        uid,
        groups,
        gecos: gecos.unwrap_or_default(),
        home_dir: home_dir.unwrap_or_default(),
        no_create_home: no_create_home == Some(true),
        primary_group: primary_group.unwrap_or_default(),
        no_user_group: no_user_group == Some(true),
        no_log_init: no_log_init == Some(true),
        shell: shell.unwrap_or_default(),
        system: system == Some(true),
        create: None,
    }
}
