//! Warnings wherever one MachineConfig replaces what another wrote.

use std::collections::HashMap;

use super::Member;
use crate::document::text::printable;
use crate::document::{At, Code, Diagnostic, Findings, Text};
use crate::ignition::{each, v3};

/// What a config puts at a path, or under a unit's or a drop-in's name.
#[derive(PartialEq)]
enum Written<'a> {
    File(&'a v3::Resource),
    Directory,
    Link(&'a Option<Text>),
    UnitText(&'a Text),
}

pub(super) fn overrides(members: &[&Member]) -> Vec<Diagnostic> {
    let (mut latest, mut diagnostics) = (HashMap::<_, (&Member, _)>::new(), Vec::new());
    for member in members {
        let (Some(config), Some(origin)) = (&member.config.ignition, &member.origin) else { continue };
        let mut findings = Findings::default();
        each_written(config, |name, written, at| {
            let advice = latest.get(&name).and_then(|(earlier, old)| Some((*earlier, advice(old, &written)?)));
            if let Some((Member { config: earlier, origin: place }, hint)) = advice {
                let place = place.as_ref().map(|place| printable(&place.source.name)).unwrap_or_default();
                let [later, name, earlier] = [&member.config.name, &name, &earlier.name].map(|name| printable(name));
                let message = format!("{later} overrides {name} of {earlier} ({place})");
                findings.warn(at, message).code(Code::Overridden).hint(hint);
            }
            latest.insert(name, (*member, written));
        });
        diagnostics.extend(origin.locate_all(&findings));
    }
    diagnostics
}

/// Gives no advice if nothing is lost.
fn advice(old: &Written<'_>, new: &Written<'_>) -> Option<&'static str> {
    match (old, new) {
        (Written::File(old), Written::File(new)) if old.source == new.source => None,
        (Written::File(old), Written::File(new))
            if old.verification.hash.is_some() && new.verification.hash.is_none() =>
        {
            Some("it inherits the other's hash, so the boot will fail; give its own `verification.hash`")
        }
        _ => (old != new).then_some("the later name wins; remove one entry if that is not meant"),
    }
}

fn each_written<'a>(config: &'a v3::Config, mut visit: impl FnMut(String, Written<'a>, &At<'_>)) {
    let spec = At::Root.key("spec");
    let root = spec.key("config");
    let (storage, systemd) = (root.key("storage"), root.key("systemd"));
    for (index, file) in config.storage.files.iter().enumerate().filter(|(_, file)| file.contents.source.is_some()) {
        let path = &file.path;
        visit(
            path.to_string(),
            Written::File(&file.contents),
            &storage.key("files").item(index, Some(path)).key("path"),
        );
    }
    for (directory, at) in each(&config.storage.directories, &storage.key("directories")) {
        visit(directory.path.to_string(), Written::Directory, &at.key("path"));
    }
    for (index, v3::Link { path, target, .. }) in config.storage.links.iter().enumerate() {
        visit(path.to_string(), Written::Link(target), &storage.key("links").item(index, Some(path)).key("path"));
    }
    let units = systemd.key("units");
    for (index, unit) in config.systemd.units.iter().enumerate() {
        let at = units.item(index, Some(&unit.name));
        if let Some(text) = &unit.contents {
            visit(unit.name.to_string(), Written::UnitText(text), &at.key("name"));
        }
        for (index, v3::Dropin { name, contents }) in unit.dropins.iter().enumerate() {
            let Some(text) = contents else { continue };
            visit(
                format!("{}.d/{name}", unit.name),
                Written::UnitText(text),
                &at.key("dropins").item(index, Some(name)),
            );
        }
    }
}
