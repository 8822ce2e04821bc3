//! The Ignition config in a user-data Secret, which a new machine reads as it is.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Located;
use super::alone::check_ignition_file;
use crate::document::text::lenient;
use crate::document::{At, Code, Diagnostic, Element, Findings, Source, json};
use crate::ignition::content::Inflater;
use crate::ignition::lint::Os;

pub(super) struct UserData {
    section: &'static str,
    key: &'static str,
    /// Absent if the value is not base64.
    bytes: Option<Vec<u8>>,
}

impl UserData {
    /// The Machine API's key is `userData`, and Cluster API's is `value`. Either may also hold a script.
    pub fn of(object: &Element) -> Option<Self> {
        if object.text_at(&["kind"]) != "Secret" {
            return None;
        }
        // `stringData` wins, as it does in the API server.
        let places = [("stringData", "userData"), ("data", "userData"), ("stringData", "value"), ("data", "value")];
        let (section, key, text) =
            places.into_iter().find_map(|(section, key)| Some((section, key, object.dig(&[section, key])?.text()?)))?;
        let bytes = match section {
            "data" => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
            _ => Some(text.as_bytes().to_vec()),
        };
        let is_ignition = match bytes.as_deref().map(lenient) {
            Some(text) if text.trim_start().starts_with(['#', '<']) && !text.contains("\"ignition\"") => false,
            Some(text) => text.contains("ignition") || (key == "userData" && json::looks_like(&text)),
            None => key == "userData",
        };
        is_ignition.then_some(Self { section, key, bytes })
    }
}

impl Located<UserData> {
    /// Every finding of the config, each at the Secret's key.
    pub(super) fn check(&self, os: Option<Os>, inflater: &mut Inflater) -> Vec<Diagnostic> {
        let UserData { section, key, bytes } = &self.value;
        let (section, mut findings) = (At::Root.key(section), Findings::default());
        let at = section.key(key);
        let inner = match bytes.as_deref().map(|bytes| Source::new("", bytes)) {
            Some(Ok(source)) => check_ignition_file(&source, os, inflater),
            Some(Err(fault)) => vec![*fault],
            None => {
                findings
                    .error(&at, "this is not base64")
                    .code(Code::InvalidValue)
                    .hint("encode the config with `base64 -w0`, or put it under `stringData`");
                Vec::new()
            }
        };
        for Diagnostic { severity, code, line, field, message, hint, .. } in inner {
            let place = if field.is_empty() { format!("line {line}") } else { field };
            findings.add(severity, &at, format!("in this Secret's config, {place}: {message}")).code(code).hint = hint;
        }
        self.locate_all(&findings)
    }
}
