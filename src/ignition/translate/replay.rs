//! Spec 2 allows repeated entries and applies them in turn. Spec 3 allows one of each, so the
//! repeats are folded into the entry that leaves the machine in the same state.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use indexmap::IndexMap;

use crate::document::{At, Code, Findings, Text};
use crate::ignition::merge::Merge;
use crate::ignition::schema::Item;
use crate::ignition::v3::{Config, Disk, File, Storage, Unit, User};

pub fn fold_repeats(config: &mut Config, keep_earlier_keys: bool, findings: &mut Findings) {
    let ignition = &mut config.ignition;
    overlay_repeats(&mut ignition.security.tls.certificate_authorities);
    overlay_repeats(&mut ignition.config.merge);
    overlay_repeats(&mut ignition.proxy.no_proxy);
    nodes(&mut config.storage, findings);

    devices(&mut config.storage);

    warn_of_reversals(&config.systemd.units, findings);
    overlay_repeats(&mut config.systemd.units);
    for unit in &mut config.systemd.units {
        overlay_repeats(&mut unit.dropins);
    }

    if !keep_earlier_keys {
        forget_replaced_lists(&mut config.passwd.users, findings);
    }
    overlay_repeats(&mut config.passwd.users);
    overlay_repeats(&mut config.passwd.groups);
    for user in &mut config.passwd.users {
        overlay_repeats(&mut user.ssh_authorized_keys);
        overlay_repeats(&mut user.groups);
    }
}

/// Each later entry changes only the fields that it sets.
fn overlay_repeats<T: Item + Merge>(list: &mut Vec<T>) {
    *list = Merge::merge(vec![take(list)]);
}

/// A repeat that one entry cannot express stays, and validation refuses it.
fn devices(storage: &mut Storage) {
    let mut disks: IndexMap<Text, Disk> = IndexMap::new();
    for mut disk in take(&mut storage.disks) {
        match disks.get_mut(&disk.device).filter(|_| disk.wipe_table != Some(true)) {
            Some(earlier) if *earlier == disk => {}
            Some(earlier) => earlier.partitions.append(&mut disk.partitions),
            None => _ = disks.insert(disk.device.clone(), disk),
        }
    }
    storage.disks = disks.into_values().collect();
    let mut positions = HashMap::new();
    for filesystem in take(&mut storage.filesystems) {
        let position =
            *positions.entry((filesystem.device.clone(), filesystem.path.clone())).or_insert(storage.filesystems.len());
        match storage.filesystems.get_mut(position) {
            Some(earlier) if *earlier == filesystem || filesystem.wipe_filesystem == Some(true) => {
                *earlier = filesystem
            }
            _ => storage.filesystems.push(filesystem),
        }
    }
}

fn warn_of_reversals(units: &[Unit], findings: &mut Findings) {
    let mut first = HashMap::new();
    for (index, unit) in units.iter().enumerate().filter(|(_, unit)| unit.enabled.is_some()) {
        if *first.entry(&unit.name).or_insert(unit.enabled) != unit.enabled {
            let message = "an earlier entry enables or disables this unit the other way; the last one now decides";
            findings
                .warn(&At::Root.key("systemd").key("units").item(index, Some(&unit.name)), message)
                .code(Code::TranslationChange)
                .hint("keep one");
        }
    }
}

fn forget_replaced_lists(users: &mut [User], findings: &mut Findings) {
    let (mut has_keys, mut has_groups) = (HashSet::new(), HashSet::new());
    for (index, user) in users.iter_mut().enumerate().rev() {
        if !user.ssh_authorized_keys.is_empty() && !has_keys.insert(user.name.clone()) {
            user.ssh_authorized_keys.clear();
            let message = "a later entry for this user replaces these keys, as it did in spec 2";
            findings
                .warn(
                    &At::Root.key("passwd").key("users").item(index, Some(&user.name)).key("sshAuthorizedKeys"),
                    message,
                )
                .code(Code::TranslationChange);
        }
        if !user.groups.is_empty() && !has_groups.insert(user.name.clone()) {
            user.groups.clear();
        }
    }
}

/// Spec 2 makes directories, then files, then links, each replacing what it may overwrite.
fn nodes(storage: &mut Storage, findings: &mut Findings) {
    let mut files: IndexMap<Text, File> = IndexMap::new();
    for (index, mut file) in take(&mut storage.files).into_iter().enumerate() {
        match files.get_mut(&file.path) {
            Some(earlier) if file.contents.source.is_none() => {
                earlier.append.append(&mut file.append);
                (earlier.mode, earlier.user, earlier.group) = (file.mode.or(earlier.mode), file.user, file.group);
            }
            Some(earlier) => {
                if file.overwrite != Some(true) {
                    let message =
                        "spec 2 failed here, since an earlier entry wrote this path; this entry now replaces it";
                    findings
                        .warn(&At::Root.key("storage").key("files").item(index, Some(&file.path)), message)
                        .code(Code::TranslationChange);
                }
                *earlier = File { overwrite: file.overwrite.max(earlier.overwrite), ..file };
            }
            None => _ = files.insert(file.path.clone(), file),
        }
    }
    keep_last(&mut storage.directories);
    keep_last(&mut storage.links);
    let linked: HashSet<_> =
        storage.links.iter().filter(|link| link.overwrite == Some(true)).map(|link| &link.path).collect();
    let overwritten = |path: &Text| files.get(path).is_some_and(|file| file.overwrite == Some(true));
    storage.directories.retain(|directory| !linked.contains(&directory.path) && !overwritten(&directory.path));
    storage.files = files.into_values().filter(|file| !linked.contains(&file.path)).collect();
}

fn keep_last<T: Item>(list: &mut Vec<T>) {
    let by_name: IndexMap<_, _> = take(list).into_iter().map(|item| (item.name().cloned(), item)).collect();
    *list = by_name.into_values().collect();
}
