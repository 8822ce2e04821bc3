//! Inline contents that Ignition accepts, and then cannot open or writes wrongly.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Carrier, Context};
use crate::document::{At, Code, Findings};
use crate::ignition::content::Inflater;
use crate::ignition::{data_url, each, v3, validate};

pub(super) const BASE64_HINT: &str = "put `;base64` before the comma, as in `data:;base64,`";

pub(super) fn check(config: &v3::Config, context: Context, inflater: &mut Inflater, findings: &mut Findings) {
    for (file, at) in each(&config.storage.files, &At::Root.key("storage").key("files")) {
        if context.carrier == Carrier::MachineConfig && file.contents.source.as_deref() == Some("") {
            findings
                .warn(
                    &at.key("contents").key("source"),
                    "OpenShift's daemon cannot decode an empty `source`, so the node degrades",
                )
                .code(Code::EmptySource)
                .hint("write `data:,` for an empty file");
        }
        resource(&file.contents, inflater, &at.key("contents"), findings);
        for (appended, at) in each(&file.append, &at.key("append")) {
            resource(appended, inflater, &at, findings);
        }
    }
}

fn resource(resource: &v3::Resource, inflater: &mut Inflater, at: &At<'_>, findings: &mut Findings) {
    if lacks_base64_marker(resource) {
        findings
            .warn(
                &at.key("source"),
                "the contents are base64 but the URL does not say `;base64`, so they are written undecoded",
            )
            .code(Code::Base64Marker)
            .hint(BASE64_HINT);
        return;
    }
    validate::open_contents(resource, inflater, at, findings);
}

/// Tells whether a plain data URL holds the base64 of text or of gzip. A token or key in base64
/// decodes to neither, and is left alone.
pub(super) fn lacks_base64_marker(resource: &v3::Resource) -> bool {
    let Some(source) = resource.source.as_deref().filter(|source| source.starts_with("data:")) else { return false };
    if source.split_once(',').is_none_or(|(header, _)| header.ends_with(";base64")) {
        return false;
    }
    let Ok(payload) = data_url::decode(source) else { return false };
    let payload = payload.strip_prefix(b";").unwrap_or(&payload);
    let mut payload = payload.strip_prefix(b"base64,").unwrap_or(payload).to_vec();
    payload.retain(|byte| !b"\r\n".contains(byte));
    let Ok(decoded) = BASE64_STANDARD.decode(&payload) else { return false };
    if decoded.starts_with(&[0x1f, 0x8b, 8]) {
        return true;
    }
    let Ok(text) = String::from_utf8(decoded) else { return false };
    // A short word can be the base64 of text by chance.
    let is_telling = payload.len() >= 16 || payload.ends_with(b"=") || (text.is_ascii() && text.ends_with('\n'));
    is_telling && text.chars().all(|letter| !letter.is_control() || "\t\r\n\x1b".contains(letter))
}
