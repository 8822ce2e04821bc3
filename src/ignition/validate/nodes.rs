//! Files, directories and links.

use std::collections::HashSet;

use super::Check;
use crate::document::{At, Code};
use crate::ignition::schema::{Field, each, filled};
use crate::ignition::v3::{Config, File, Link, Owner, SPECIAL_MODE_BITS};
use crate::ignition::{Spec, path};

/// Paths that something other than a node's own entry occupies.
struct Taken<'a> {
    links: HashSet<&'a str>,
    by_units: HashSet<String>,
}

impl Check {
    pub(super) fn nodes(&mut self, config: &Config, at: &At<'_>) {
        let storage = &config.storage;
        let (directories, files, links) = (at.key("directories"), at.key("files"), at.key("links"));
        let mut seen = HashSet::new();
        self.unique_among(&mut seen, &storage.directories, &directories);
        self.unique_among(&mut seen, &storage.files, &files);
        self.unique_among(&mut seen, &storage.links, &links);

        let taken =
            Taken { links: storage.links.iter().map(|link| &*link.path).collect(), by_units: unit_paths(config) };
        for (directory, at) in each(&storage.directories, &directories) {
            self.node(&directory.path, [&directory.user, &directory.group], &at);
            self.free(&directory.path, &taken, &at);
            self.mode(directory.mode, &at);
        }
        for (file, at) in each(&storage.files, &files) {
            self.node(&file.path, [&file.user, &file.group], &at);
            self.free(&file.path, &taken, &at);
            self.file(file, &at);
        }
        let directory_paths: HashSet<&str> = storage.directories.iter().map(|directory| &*directory.path).collect();
        for (link, at) in each(&storage.links, &links) {
            self.node(&link.path, [&link.user, &link.group], &at);
            self.free(&link.path, &taken, &at);
            self.link(link, &directory_paths, &at);
        }
    }

    pub(super) fn node(&mut self, path: &str, owners: [&Owner; 2], at: &At<'_>) {
        self.path(path, &at.key("path"));
        for (key, owner) in ["user", "group"].into_iter().zip(owners) {
            if owner.id.is_some() && !owner.name.is_inert() {
                self.error(&at.key(key), "an owner has both `id` and `name`")
                    .code(Code::ConflictingFields)
                    .hint("keep one; merging never removes a parent's");
            }
        }
    }

    fn free(&mut self, path: &str, taken: &Taken<'_>, at: &At<'_>) {
        if !taken.links.is_empty() && path::ancestors(path).any(|parent| taken.links.contains(parent)) {
            self.error(&at.key("path"), "the path leads through a link of this config")
                .code(Code::PathConflict)
                .hint("use the link's target instead");
        }
        if taken.by_units.contains(path) {
            self.error(&at.key("path"), "a systemd unit or drop-in of this config is written to the same path")
                .code(Code::PathConflict)
                .hint("keep one of them");
        }
    }

    pub(super) fn mode(&mut self, mode: Option<i64>, at: &At<'_>) {
        let (Some(mode), at) = (mode, at.key("mode")) else { return };
        let slip = intended_octal(mode).map(|meant| format!("for 0{mode}, write {meant} in JSON or 0{mode} in YAML"));
        if !(0..=0o7777).contains(&mode) {
            self.error(&at, "the mode is outside 0 to 4095")
                .code(Code::ModeRange)
                .hint(slip.unwrap_or_else(|| "0644 is 420 and 0755 is 493".into()));
        } else if let Some(hint) = slip {
            self.warn(&at, format!("mode {mode} is decimal, and means 0{mode:o}")).code(Code::ModeDecimal).hint(hint);
        } else if let Some(meant) = intended_decimal(mode) {
            self.warn(&at, format!("this mode is 0{mode:o}, which looks like 0{meant:o} converted twice"))
                .code(Code::ModeConvertedTwice)
                .hint(format!("for 0{meant:o}, write {meant} with no leading 0, or 0{meant:o} in YAML"));
        } else if mode & SPECIAL_MODE_BITS != 0 && self.spec < Spec::V3_6 {
            self.warn(&at, "setuid, setgid and sticky bits are not applied before spec 3.6")
                .code(Code::ModeSpecialBits)
                .hint("declare version 3.6.0, or drop the bits");
        }
    }

    fn file(&mut self, file: &File, at: &At<'_>) {
        self.mode(file.mode, at);
        if file.overwrite == Some(true) && file.contents.source.is_none() {
            self.error(&at.key("overwrite"), "`overwrite: true` needs `contents.source`")
                .code(Code::MissingField)
                .hint("`data:,` is an empty file");
        }
        self.resource(&file.contents, &at.key("contents"));
        for (appended, at) in each(&file.append, &at.key("append")) {
            self.resource(appended, &at);
            if appended.source.is_none() {
                self.warn(&at, "an `append` entry with no `source` crashes Ignition")
                    .code(Code::MissingField)
                    .hint("add the source, or remove the entry");
            }
        }
    }

    fn link(&mut self, link: &Link, directories: &HashSet<&str>, at: &At<'_>) {
        if link.target.is_inert() {
            let report = if self.spec >= Spec::V3_3 { Self::error } else { Self::warn };
            report(self, &at.key("target"), "a link needs a `target`").code(Code::MissingField);
        }
        if link.hard != Some(true) {
            return;
        }
        let target = link.target.as_deref().unwrap_or_default();
        let base = if target.starts_with('/') { "" } else { &link.path };
        if directories.contains(&*path::normalise(&format!("{base}/{target}"))) {
            self.error(&at.key("target"), "a hard link cannot point at a directory")
                .code(Code::InvalidValue)
                .hint("make it a symbolic link");
        }
        for (key, _) in
            [("user", &link.user), ("group", &link.group)].into_iter().filter(|(_, owner)| !owner.is_absent())
        {
            self.warn(&at.key(key), "a hard link has its target's owner, so this is ignored")
                .code(Code::NoEffect)
                .hint("remove it");
        }
    }
}

pub fn unit_paths(config: &Config) -> HashSet<String> {
    let mut paths = HashSet::new();
    for unit in &config.systemd.units {
        paths.extend(filled(&unit.contents).map(|_| format!("{}/{}", path::UNIT_DIR, unit.name)));
        let written = unit.dropins.iter().filter(|dropin| !dropin.contents.is_inert());
        paths.extend(written.map(|dropin| path::dropin(path::UNIT_DIR, &unit.name, &dropin.name)));
    }
    paths
}

/// For a mode such as 644: the value that its digits have in octal, if that is the likelier intent.
fn intended_octal(mode: i64) -> Option<i64> {
    let meant = i64::from_str_radix(&mode.to_string(), 8).ok().filter(|meant| (0..=0o7777).contains(meant))?;
    let plausible_as_written = is_sensible(mode) && (mode <= 0o777 || mode >= 1000);
    (is_sensible(meant) && !plausible_as_written).then_some(meant)
}

/// For a mode such as 0420: the value that its digits have in decimal, if that is the likelier intent.
fn intended_decimal(mode: i64) -> Option<i64> {
    if is_sensible(mode) {
        return None;
    }
    format!("{mode:o}").parse().ok().filter(|meant| *meant <= 0o777 && is_sensible(*meant))
}

/// In a mode that anyone would choose, the owner reads, nobody writes without reading, and neither
/// group nor others get more than the owner.
fn is_sensible(mode: i64) -> bool {
    let [owner, group, others] = [6, 3, 0].map(|shift| (mode >> shift) & 7);
    owner >= 4
        && [group, others].iter().all(|class| class & !owner == 0 && !matches!(class, 2 | 3))
        && others & !group == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn octal_digits_written_in_decimal_are_noticed() {
        for slip in [400, 440, 444, 555, 600, 640, 644, 660, 664, 700, 744, 750, 755, 775, 777, 1777, 4755] {
            assert!(intended_octal(slip).is_some(), "{slip}");
        }
        for mode in [
            0, 0o400, 0o440, 0o444, 0o500, 0o555, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666, 0o700, 0o711, 0o744, 0o750,
            0o755, 0o770, 0o775, 0o777, 0o1777, 0o2755, 0o4755,
        ] {
            assert_eq!((intended_octal(mode), intended_decimal(mode)), (None, None), "{mode:o}");
        }
    }
}
