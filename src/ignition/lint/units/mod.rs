//! Units and quadlets that systemd takes, and that do not do what they were written for.

mod programs;
mod quadlets;
mod typos;

use super::entries::{Entries, Mentions, Merged, whole_text};
use super::ini::Ini;
use super::names::Names;
use crate::document::{At, Findings};
use crate::ignition::{each, v3};

const UNIT_TYPES: Names = Names("service socket device mount automount swap target path timer slice scope");
/// These settings start the units that they name.
const STARTING_KEYS: Names = Names("Wants Requires BindsTo Upholds OnFailure OnSuccess Unit Service Pod");

pub(super) fn check(part: &v3::Config, merged: &Merged<'_>, findings: &mut Findings) {
    for (unit, at) in each(&part.systemd.units, &At::Root.key("systemd").key("units")) {
        typos::check_entry(unit, merged, &at.key("name"), findings);
        let Some(whole) = merged.unit(&unit.name).filter(|whole| whole.mask != Some(true)) else { continue };
        if let Some(text) = unit.contents.as_ref().filter(|text| whole.contents.as_ref() == Some(text)) {
            check_text(&unit.name, text, merged, &at.key("contents"), findings);
        }
        for (dropin, at) in each(&unit.dropins, &at.key("dropins")) {
            if let Some(text) = dropin.contents.as_ref().filter(|_| whole.dropins.contains(dropin)) {
                check_text(&unit.name, text, merged, &at.key("contents"), findings);
            }
        }
    }
    for (file, at) in each(&part.storage.files, &At::Root.key("storage").key("files")) {
        if !may_be_unit(&file.path) {
            continue;
        }
        let Some(text) = merged.text_finished_by(file) else { continue };
        let unit = Ini::of_systemd(&text);
        quadlets::check_file(&file.path, &unit, merged, &at.key("path"), findings);
        let contents = at.key("contents");
        typos::check_text(file_name(&file.path), &unit, merged, &contents.key("source"), findings);
        programs::check(&unit, merged, &contents.key("source"), findings);
    }
}

fn check_text(name: &str, text: &str, merged: &Merged<'_>, at: &At<'_>, findings: &mut Findings) {
    let unit = Ini::of_systemd(text);
    quadlets::check_service(name, &unit, at, findings);
    typos::check_text(name, &unit, merged, at, findings);
    programs::check(&unit, merged, at, findings);
}

pub(super) fn mentions_in(entries: &Entries) -> Mentions {
    let mut mentions = Mentions::default();
    for unit in entries.units() {
        let dropins = unit.dropins.iter().filter_map(|dropin| dropin.contents.as_deref());
        for text in unit.contents.as_deref().into_iter().chain(dropins) {
            add_mentions(&unit.name, text, &mut mentions);
        }
    }
    for file in entries.files() {
        if let Some((extended, _)) = file.path.rsplit_once(".d/") {
            mentions.extended.insert(file_name(extended).into());
        }
        if let Some(text) = may_be_unit(&file.path).then(|| whole_text(file)).flatten() {
            add_mentions(file_name(&file.path), &text, &mut mentions);
        }
    }
    mentions.started.extend(entries.rest.storage.links.iter().map(|link| file_name(&link.path).to_owned()));
    mentions
}

fn add_mentions(name: &str, text: &str, mentions: &mut Mentions) {
    if let Some((stem, "timer" | "socket" | "path")) = name.rsplit_once('.') {
        mentions.started.insert(format!("{stem}.service"));
    }
    for setting in Ini::of_systemd(text).settings {
        let words = || setting.value.split([' ', '\t', '"', '\'', ';']).map(str::to_owned);
        if STARTING_KEYS.contains(setting.key) || setting.value.contains("systemctl") {
            mentions.started.extend(words());
        }
        if setting.value.contains("chmod") {
            mentions.made_executable.extend(words());
        }
    }
}

/// Whether a file is a unit, a quadlet or a drop-in for one, by its name and its folder.
fn may_be_unit(path: &str) -> bool {
    let Some((_, extension)) = file_name(path).rsplit_once('.') else { return false };
    let is_in_unit_folder = path.contains("/systemd/system/") || path.contains("/systemd/user/");
    quadlets::is_in_folder(path)
        || matches!(extension, "container" | "pod" | "kube")
        || (is_in_unit_folder && (extension == "conf" || UNIT_TYPES.contains(extension)))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
