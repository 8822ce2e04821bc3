//! Podman's quadlets, from which a generator makes services at each boot.

use super::file_name;
use crate::document::text::printable;
use crate::document::{At, Code, Findings};
use crate::ignition::lint::entries::Merged;
use crate::ignition::lint::ini::Ini;
use crate::ignition::path::UNIT_DIR;

const FOLDER: &str = "/etc/containers/systemd";

/// A kind of quadlet that runs something. The others are made when one of these needs them.
struct Kind {
    section: &'static str,
    extension: &'static str,
    /// This follows the file's stem in the name of its service.
    suffix: &'static str,
    /// It needs one of these.
    sources: &'static [&'static str],
}

const KINDS: [Kind; 3] = [
    Kind { section: "Container", extension: "container", suffix: "", sources: &["Image", "Rootfs"] },
    Kind { section: "Kube", extension: "kube", suffix: "", sources: &["Yaml"] },
    Kind { section: "Pod", extension: "pod", suffix: "-pod", sources: &[] },
];

pub(super) fn is_in_folder(path: &str) -> bool {
    path.contains("/containers/systemd/")
}

pub(super) fn check_service(name: &str, unit: &Ini<'_>, at: &At<'_>, findings: &mut Findings) {
    if let Some(Kind { section, extension, .. }) = KINDS.iter().find(|kind| unit.has_section(kind.section)) {
        let stem = printable(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
        findings
            .warn(at, format!("systemd ignores `[{section}]` in a unit, since only a quadlet has it"))
            .code(Code::Quadlet)
            .hint(format!("make it the file {FOLDER}/{stem}.{extension}, under `storage.files`"));
    }
}

pub(super) fn check_file(path: &str, quadlet: &Ini<'_>, merged: &Merged<'_>, at: &At<'_>, findings: &mut Findings) {
    if let Some((message, hint)) = fault(path, quadlet, merged) {
        findings.warn(at, message).code(Code::Quadlet).hint(hint);
    }
}

fn fault(path: &str, quadlet: &Ini<'_>, merged: &Merged<'_>) -> Option<(String, String)> {
    let name = file_name(path);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_dropin = extension == "conf" && path.contains(".d/");
    let by_section = KINDS.iter().find(|kind| quadlet.has_section(kind.section));
    let by_name = KINDS.iter().find(|kind| kind.extension == extension && is_in_folder(path));
    let kind = by_name.or(by_section).filter(|_| !is_dropin)?;
    if by_name.is_none() {
        // A file that lies far from systemd's folders may be there for a script to copy.
        let is_meant_to_run = path.contains("systemd") || path.starts_with("/etc/container");
        let hint = format!("make it {FOLDER}/{}.{}", printable(stem), kind.extension);
        return is_meant_to_run.then(|| ("Podman finds no quadlet at this path, so it never starts".into(), hint));
    }
    let service = match quadlet.value(kind.section, "ServiceName") {
        Some(own) => format!("{own}.service"),
        None => format!("{stem}{}.service", kind.suffix),
    };
    if merged.unit(&service).is_some_and(|unit| unit.contents.as_ref().is_some_and(|text| !text.is_empty()))
        || (!is_a_users(path) && merged.file(&format!("{UNIT_DIR}/{service}")).is_some())
    {
        let message = format!("the config's own {} hides the service of this quadlet", printable(&service));
        return Some((message, "rename one, or make that unit a drop-in".into()));
    }
    let extends = |folder: &str| merged.mentions().any(|mentions| mentions.extended.contains(folder));
    if extends(name) || extends(extension) {
        return None;
    }
    let has_source = |key: &&str| quadlet.value(kind.section, key).is_some_and(|value| !value.is_empty());
    if let Some(key) = kind.sources.first().filter(|_| !kind.sources.iter().any(has_source)) {
        let message = format!("this quadlet has no `{key}`, so Podman makes no service of it");
        return Some((message, format!("add `{key}=` under `[{}]`", kind.section)));
    }
    never_started(path, &service, quadlet, merged)
}

fn never_started(path: &str, service: &str, quadlet: &Ini<'_>, merged: &Merged<'_>) -> Option<(String, String)> {
    let target = if is_a_users(path) { "default.target" } else { "multi-user.target" };
    let hint = format!("give the quadlet itself `[Install]` and `WantedBy={target}`");
    let wanted_by = quadlet.in_section("Install").filter(|setting| setting.key.ends_with("By"));
    let wanted_by: Vec<_> = wanted_by.flat_map(|setting| setting.value.split_whitespace()).collect();
    if is_a_users(path) && wanted_by == ["multi-user.target"] {
        return Some(("a user's systemd has no multi-user.target, so this quadlet never starts".into(), hint));
    }
    let names = [file_name(path), service, service.trim_end_matches(".service")];
    let is_started = !wanted_by.is_empty()
        || service.contains('@')
        || quadlet.get("Container", "Pod").is_some()
        || merged.mentions().any(|mentions| names.iter().any(|name| mentions.started.contains(*name)));
    if is_started {
        None
    } else if merged.unit(service).is_some_and(|unit| unit.enabled == Some(true)) {
        Some((format!("this quadlet never starts: {} is generated, and cannot be enabled", printable(service)), hint))
    } else {
        (!merged.is_partial()).then(|| ("nothing starts this quadlet".into(), hint))
    }
}

fn is_a_users(path: &str) -> bool {
    path.contains("/.config/containers/") || path.contains("/containers/systemd/users/")
}
