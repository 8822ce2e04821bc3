//! `spec.accept`: the warnings that the fleet's authors have looked at and accepted.

use std::path::Path;

use crate::document::{Acceptance, Code, Severity, Source};
use crate::fleet::files::within_directory;
use crate::resource::Fields;

/// `source` is `fleet.yaml`, beside which the files lie.
pub(super) fn acceptances(spec: &mut Fields<'_>, source: &Source) -> Vec<Acceptance> {
    let directory = Path::new(&source.name).parent().unwrap_or(Path::new(""));
    let mut all = Vec::new();
    spec.each_object("accept", |mut entry| {
        entry.only(&["code", "file"], Severity::Error);
        let code = entry.text("code").parse::<Code>();
        let file = match &*entry.text("file") {
            "" => Err("an acceptance needs the `file` or folder that it holds for"),
            "." => Ok(String::new()),
            path => within_directory(path),
        };
        match (code, file) {
            (Ok(code), Ok(file)) => {
                let place = source.at(entry.node.span.range().start, Severity::Note, "");
                all.push(Acceptance::new(code, &directory.join(file).to_string_lossy(), place));
            }
            (Err(unknown), _) => _ = entry.error("code", unknown.to_string()).code(Code::FleetField),
            (_, Err(cause)) => _ = entry.error("file", cause).code(Code::FleetField),
        }
    });
    all
}
