//! Mount points and mount units.

use std::fmt::Write;

use super::Os;
use super::entries::small_text;
use super::ini::Ini;
use crate::document::text::printable;
use crate::document::{At, Code, Findings, Text};
use crate::ignition::path::{UNIT_DIR, normalise, relative_to};
use crate::ignition::{each, v3};

/// The top-level directories that CoreOS has, and that a unit can therefore mount over.
const MOUNTABLE: [&str; 6] = ["/boot", "/dev", "/proc", "/sys", "/sysroot", "/usr"];

pub(super) fn check(config: &v3::Config, os: Os, findings: &mut Findings) {
    for (filesystem, at) in each(&config.storage.filesystems, &At::Root.key("storage").key("filesystems")) {
        if filesystem.path.as_deref() == Some("/") {
            findings
                .warn(&at.key("path"), "the root filesystem is mounted already, so Ignition cannot mount it at /")
                .code(Code::RootMounted)
                .hint(format!("remove `path`; {} finds its root by the label `{}`", os.name(), os.root_label()));
        } else if let Some(path) = filesystem.path.as_deref().filter(|path| !path.is_empty()) {
            mount_point(path, os, &["/boot", "/sysroot"], &at.key("path"), findings);
        }
    }
    each_mount_unit(config, |name, place, at| {
        let Some(place) = place else { return };
        let kind = name.rsplit('.').next().unwrap_or_default();
        let expected = format!("{}.{kind}", escape(place));
        if name != expected {
            findings
                .warn(
                    at,
                    format!("systemd refuses this unit, because its name does not match `Where={}`", printable(place)),
                )
                .code(Code::MountUnitName)
                .hint(format!("name it `{}`", printable(&expected)));
        }
        mount_point(place, os, &MOUNTABLE, at, findings);
    });
}

fn mount_point(path: &str, os: Os, allowed: &[&str], at: &At<'_>, findings: &mut Findings) {
    let name = os.name();
    if let Some((link, target)) = os.link_over(path) {
        findings
            .warn(at, format!("on {name}, {link} is a link to {target}, and systemd does not mount through a link"))
            .code(Code::LinkedPath)
            .hint(format!("mount it at {}", printable(&os.resolve(path))));
    } else if os.is_read_only(path) && !allowed.iter().any(|directory| relative_to(path, directory).is_some()) {
        findings
            .warn(at, format!("{name} is read-only at {}, so the mount point cannot be made", printable(path)))
            .code(Code::ReadOnlyPath)
            .hint("mount it under /var, such as in /var/mnt");
    }
}

/// Visits each mount and automount unit with its name and its `Where=`, also those that are written as files.
pub(super) fn each_mount_unit(config: &v3::Config, mut visit: impl FnMut(&str, Option<&str>, &At<'_>)) {
    let is_mount = |name: &str| name.ends_with(".mount") || name.ends_with(".automount");
    for (unit, at) in each(&config.systemd.units, &At::Root.key("systemd").key("units")) {
        if is_mount(&unit.name) && unit.mask != Some(true) {
            let dropins = unit.dropins.iter().filter_map(|dropin| dropin.contents.as_deref());
            let place = unit.contents.as_deref().into_iter().chain(dropins).filter_map(where_of).next_back();
            visit(&unit.name, place.as_deref(), &at.key("name"));
        }
    }
    for (file, at) in each(&config.storage.files, &At::Root.key("storage").key("files")) {
        let name = relative_to(&file.path, UNIT_DIR).and_then(|inside| inside.strip_prefix('/'));
        if let Some(name) = name.filter(|name| is_mount(name) && !name.contains('/')) {
            let place = small_text(&file.contents).and_then(|text| where_of(&text));
            visit(name, place.as_deref(), &at.key("path"));
        }
    }
}

/// Returns the name of each mount or swap unit that names a device, with that device.
pub fn mounted_devices(config: &v3::Config) -> Vec<(Text, Text)> {
    let mut devices = Vec::new();
    for unit in config.systemd.units.iter().filter(|unit| unit.name.ends_with(".mount") || unit.name.ends_with(".swap"))
    {
        let settings = Ini::of_systemd(unit.contents.as_deref().unwrap_or_default());
        let what = settings.value("Mount", "What").or_else(|| settings.value("Swap", "What"));
        devices.extend(what.filter(|what| what.starts_with("/dev/")).map(|what| (unit.name.clone(), what.into())));
    }
    devices
}

/// The last `Where=`, unless it has a specifier or placeholder that only the machine can fill in.
fn where_of(text: &str) -> Option<String> {
    let mut options = text.lines().filter_map(|line| line.split_once('='));
    let (_, place) = options.rfind(|(key, _)| key.trim() == "Where")?;
    let place = place.trim();
    (place.starts_with('/') && !place.contains(['%', '$', '{', '\\'])).then(|| normalise(place))
}

/// Gives the stem of the unit for a normalised path, as `systemd-escape --path` does.
pub(super) fn escape(path: &str) -> String {
    if path == "/" {
        return "-".into();
    }
    let mut stem = String::new();
    for (index, byte) in path.trim_start_matches('/').bytes().enumerate() {
        match byte {
            b'/' => stem.push('-'),
            b'.' if index > 0 => stem.push('.'),
            b'_' | b':' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => stem.push(byte.into()),
            _ => _ = write!(stem, "\\x{byte:02x}"),
        }
    }
    stem
}
