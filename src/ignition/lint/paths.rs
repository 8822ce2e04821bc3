//! Files, directories and links that the image will not take as they are written.

use std::collections::HashSet;

use super::network::is_keyfile;
use super::{Carrier, Context, Os};
use crate::document::{At, Code, Findings};
use crate::ignition::{each, path, v3};

pub(super) fn check(config: &v3::Config, context: Context, findings: &mut Findings) {
    let (storage, os) = (At::Root.key("storage"), context.os);
    let mounted = config.storage.filesystems.iter().filter_map(|filesystem| filesystem.path.as_deref()).collect();
    for (file, at) in each(&config.storage.files, &storage.key("files")) {
        let overwrites = file.overwrite.unwrap_or(context.carrier != Carrier::Ignition);
        place(&file.path, &mounted, os, &at, findings);
        if file.contents.source.is_some() && !overwrites {
            image_file(&file.path, os, &at, findings);
        }
        if os == Os::CoreOs {
            keyfile(file, &at, findings);
        }
    }
    for (link, at) in each(&config.storage.links, &storage.key("links")) {
        place(&link.path, &mounted, os, &at, findings);
        if link.overwrite != Some(true) {
            image_file(&link.path, os, &at, findings);
        }
    }
    for (directory, at) in each(&config.storage.directories, &storage.key("directories")) {
        place(&directory.path, &mounted, os, &at, findings);
    }
}

fn place(path: &str, mounted: &HashSet<&str>, os: Os, at: &At<'_>, findings: &mut Findings) {
    let name = os.name();
    if let Some((link, target)) = os.link_over(path).filter(|(link, _)| *link == path) {
        findings
            .warn(&at.key("path"), format!("on {name}, {link} is a link to {target}, which cannot be replaced"))
            .code(Code::LinkedPath)
            .hint(format!("use {target}"));
        return;
    }
    // What lies on a filesystem of the config's own is writable; the mount point is checked apart.
    let is_mounted = || path::ancestors(path).chain([path]).any(|above| mounted.contains(above));
    if os.is_read_only(&os.resolve(path)) && !is_mounted() {
        let hint = match os {
            Os::CoreOs => "use a path under /etc or /var; programs go in /usr/local/bin",
            Os::Flatcar => "use a path outside /usr; programs go in /opt/bin",
        };
        findings
            .warn(&at.key("path"), format!("{name} is read-only at this path, so it cannot be written"))
            .code(Code::ReadOnlyPath)
            .hint(hint);
    }
}

fn image_file(path: &str, os: Os, at: &At<'_>, findings: &mut Findings) {
    if os.ships(&os.resolve(path)) {
        findings
            .warn(
                &at.key("path"),
                format!("{} has this file already, so the boot fails without `overwrite`", os.name()),
            )
            .code(Code::MissingOverwrite)
            .hint("set `overwrite: true`");
    }
}

fn keyfile(file: &v3::File, at: &At<'_>, findings: &mut Findings) {
    if !is_keyfile(&file.path) {
        return;
    }
    let (key, message) = match file.mode {
        Some(mode) if mode & 0o077 != 0 => ("mode", format!("its mode is 0{mode:o}")),
        None if file.contents.source.is_some() => ("path", "with no `mode` it gets 0644".into()),
        _ => return,
    };
    findings
        .warn(&at.key(key), format!("NetworkManager ignores a keyfile that others can read, and {message}"))
        .code(Code::KeyfileMode)
        .hint("set `mode` to 0600 in YAML, or 384 in JSON");
}
