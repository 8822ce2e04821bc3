//! Inline contents that Ignition accepts and then cannot open. Opening is costly, so serving does not do it.

use crate::document::{At, Code, Findings};
use crate::ignition::content::{Error, Inflater};
use crate::ignition::{each, v3};

pub fn contents(config: &v3::Config, at: &At<'_>, inflater: &mut Inflater) -> Findings {
    let mut findings = Findings::default();
    for (file, at) in each(&config.storage.files, &at.key("storage").key("files")) {
        open_contents(&file.contents, inflater, &at.key("contents"), &mut findings);
        for (resource, at) in each(&file.append, &at.key("append")) {
            open_contents(resource, inflater, &at, &mut findings);
        }
    }
    findings
}

pub fn open_contents(resource: &v3::Resource, inflater: &mut Inflater, at: &At<'_>, findings: &mut Findings) {
    if !resource.is_inline() || !(resource.is_gzip() || resource.verification.hash.is_some()) {
        return;
    }
    let Err(error) = inflater.open(resource) else { return };
    let (code, hint) = match error {
        Error::TooLarge => (Code::Compression, "specs before 3.1 get such contents expanded, so they cannot be served"),
        Error::Hash => (Code::Hash, "the boot will fail; the hash is of the contents after decompression"),
        _ => (Code::Compression, "the boot will fail; compress the contents, or remove `compression`"),
    };
    findings.warn(&at.key("source"), error.to_string()).code(code).hint(hint);
}
