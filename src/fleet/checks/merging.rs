//! What a config may hold on its own, and not among the others of a fleet.

use crate::document::{At, Code, Findings};
use crate::fleet::{CHECK_IN_DIRECTORY, CHECK_IN_UNIT};
use crate::ignition::{each, path, v3};

/// `has_company` says whether the machine gets anything beside this layer.
pub fn check_merging(layer: &v3::Config, has_company: bool, checks_in: bool, findings: &mut Findings) {
    if has_company && layer.ignition.config.replace.source.is_some() {
        let message = "Ignition discards all else that the machine gets in favour of a `replace`";
        let at = At::Root.key("ignition");
        findings.error(&at.key("config").key("replace"), message).code(Code::ConflictingFields).hint("use `merge`");
    }
    for (file, at) in each(&layer.storage.files, &At::Root.key("storage").key("files")) {
        if file.contents.source.is_none() && file.contents.is_gzip() {
            let message = "without a source of its own, this would mark another config's contents as compressed";
            findings.error(&at.key("contents").key("compression"), message).code(Code::Compression).hint("remove it");
        }
    }
    if checks_in {
        refuse_check_in_paths(layer, findings);
    }
}

fn refuse_check_in_paths(config: &v3::Config, findings: &mut Findings) {
    let is_taken = |node: &str| {
        path::relative_to(node, CHECK_IN_DIRECTORY).is_some()
            || node.strip_prefix(path::UNIT_DIR).is_some_and(|rest| rest.strip_prefix('/') == Some(CHECK_IN_UNIT))
    };
    let mut refuse = |at: &At<'_>| {
        findings
            .error(at, "the server adds this for `checkIn`")
            .code(Code::ReservedPath)
            .hint("rename it, or turn `checkIn` off");
    };
    let storage = At::Root.key("storage");
    for (_, at) in each(&config.storage.files, &storage.key("files")).filter(|(file, _)| is_taken(&file.path)) {
        refuse(&at.key("path"));
    }
    for (_, at) in each(&config.storage.links, &storage.key("links")).filter(|(link, _)| is_taken(&link.path)) {
        refuse(&at.key("path"));
    }
    for (_, at) in each(&config.systemd.units, &At::Root.key("systemd").key("units"))
        .filter(|(unit, _)| &*unit.name == CHECK_IN_UNIT)
    {
        refuse(&at.key("name"));
    }
}
