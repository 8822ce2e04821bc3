//! Files of the config that a unit runs, and that cannot be run.

use crate::document::text::printable;
use crate::document::{At, Code, Findings};
use crate::ignition::lint::entries::{Merged, small_text};
use crate::ignition::lint::ini::Ini;
use crate::ignition::v3::{File, Owner};

/// systemd looks here for a program that is named without its path. The rest of its search path is read-only.
const SEARCHED: [&str; 2] = ["/usr/local/sbin", "/usr/local/bin"];

pub(super) fn check(unit: &Ini<'_>, merged: &Merged<'_>, at: &At<'_>, findings: &mut Findings) {
    if unit.get("Service", "RootDirectory").is_some() || unit.get("Service", "RootImage").is_some() {
        return;
    }
    let has_user = unit.value("Service", "User").is_some_and(|user| !matches!(user, "" | "root" | "0"));
    let is_command = |key: &str| key.starts_with("ExecSt") || matches!(key, "ExecCondition" | "ExecReload");
    for command in unit.in_section("Service").filter(|setting| is_command(setting.key)) {
        let word = command.value.split_whitespace().next().unwrap_or_default();
        let program = word.trim_start_matches(['"', '-', '@', ':', '+', '!']).trim_end_matches('"');
        let Some(file) = find(program, merged) else { continue };
        let is_unprivileged = has_user && !word[..word.len() - program.len()].contains(['+', '!']);
        let fault = mode_fault(file, is_unprivileged).filter(|_| !is_made_executable(file, merged));
        if let Some((cause, hint)) = fault.or_else(|| script_fault(file)) {
            let message = format!("line {} runs {}, which {cause}", command.line, printable(&file.path));
            findings.warn(at, message).code(Code::NotExecutable).hint(hint);
        }
    }
}

fn find<'a>(program: &str, merged: &Merged<'a>) -> Option<&'a File> {
    let file = match program.starts_with('/') {
        true => merged.file(program),
        false => SEARCHED.iter().find_map(|directory| merged.file(&format!("{directory}/{program}"))),
    };
    // Without contents, the entry only adjusts a file that the image has.
    file.filter(|file| file.contents.source.is_some())
}

fn mode_fault(file: &File, is_unprivileged: bool) -> Option<(String, &'static str)> {
    let is_roots = file.user == Owner::default() && file.group == Owner::default();
    let cause = match file.mode {
        None => "has no `mode`, and so is not executable".into(),
        Some(mode) if mode & 0o111 == 0 => format!("has the mode 0{mode:o}, and so is not executable"),
        Some(mode) if mode & 0o001 == 0 && is_roots && is_unprivileged => "only root may run, as another `User`".into(),
        Some(_) => return None,
    };
    Some((cause, "set the file's `mode` to 0755 in YAML, or 493 in JSON"))
}

/// A unit may run `chmod` on the file, on its folder or on a pattern within that.
fn is_made_executable(file: &File, merged: &Merged<'_>) -> bool {
    let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let names =
        [file.path.to_string(), folder.into(), format!("{folder}/"), format!("{folder}/*"), format!("{folder}/*.sh")];
    merged.mentions().any(|mentions| names.iter().any(|name| mentions.made_executable.contains(name)))
}

fn script_fault(file: &File) -> Option<(String, &'static str)> {
    let text = small_text(&file.contents).filter(|text| !text.contains('\0'))?;
    let first_line = text.split('\n').next().unwrap_or_default();
    if !first_line.starts_with("#!") {
        Some(("does not start with `#!`".into(), "make `#!/bin/sh` the script's first line, with nothing before it"))
    } else if first_line.ends_with('\r') {
        Some(("has a carriage return after its `#!` line".into(), "save the script with LF line endings"))
    } else {
        None
    }
}
