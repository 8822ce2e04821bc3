//! Inline contents that Ignition accepts and then cannot open. Opening is costly, so only `validate` does it.

use crate::document::{At, Findings};
use crate::ignition::content::{Error, Inflater};
use crate::ignition::{each, v3};

pub fn contents(config: &v3::Config, at: &At<'_>, inflater: &mut Inflater) -> Findings {
    let mut findings = Findings::default();
    for (file, at) in each(&config.storage.files, &at.key("storage").key("files")) {
        let mut open = |resource: &v3::Resource, at: &At<'_>| {
            let opens = resource.is_inline() && (resource.is_gzip() || resource.verification.hash.is_some());
            if let Some(Err(error)) = opens.then(|| inflater.open(resource)) {
                findings.warn(&at.key("source"), error.to_string()).hint(match error {
                    Error::TooLarge => "specs before 3.1 get such contents expanded, so they cannot be served",
                    Error::Hash => "the boot will fail; the hash is of the contents after decompression",
                    _ => "the boot will fail; compress the contents, or remove `compression`",
                });
            }
        };
        open(&file.contents, &at.key("contents"));
        each(&file.append, &at.key("append")).for_each(|(resource, at)| open(resource, &at));
    }
    findings
}
