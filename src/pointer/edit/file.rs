//! The forms that a pointer is kept in: as it is, as base64, or inside a Secret manifest.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Error, Pointer};
use crate::document::text::Encoding;
use crate::document::{self, Code, Diagnostic, Element, Severity, Source, json};
use crate::ignition::Config;
use crate::resource::{name_of, objects};

/// These are the Machine API's key, and Cluster API's.
pub const SECRET_KEYS: [&str; 2] = ["userData", "value"];

pub struct PointerFile {
    pub pointer: Pointer,
    /// Findings are placed in this, the pointer's own text.
    pub inner: Source,
    outer: Source,
    form: Form,
}

enum Form {
    Raw,
    Base64,
    Secret(Slot),
}

/// Where a Secret manifest holds its pointer.
struct Slot {
    name: String,
    key_end: usize,
    span: Range<usize>,
    value: String,
    encoded: bool,
}

impl PointerFile {
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let outer = Source::new(name, bytes).map_err(|fault| vec![*fault])?;
        let (form, inner) = unwrap(&outer, bytes).map_err(|fault| vec![*fault])?;
        if let Some(mut damage) = outer.damage().or(inner.damage()) {
            // Writing it back would replace the bytes that could not be read.
            (damage.severity, damage.message) = (Severity::Error, "this is not valid UTF-8 or UTF-16".into());
            return Err(vec![damage]);
        }
        let pointer = Pointer::parse(&inner.text).map_err(|error| match (&error, inner.strict_json()) {
            // The strict reader knows the usual slips and their cures.
            (Error::Syntax(_), Err(fault)) if inner.encoding == Encoding::Utf8 => vec![*fault],
            _ => error.diagnostics(&inner),
        })?;
        Ok(Self { pointer, inner, outer, form })
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let root = self.pointer.editor.root();
        self.inner.locate_all(root, &Config::read(root).1)
    }

    /// Whether the pointer has a byte order mark or is UTF-16, which `with` puts right.
    pub fn needs_recoding(&self) -> bool {
        let is_in_a_manifest = matches!(self.form, Form::Secret(_));
        self.inner.encoding != Encoding::Utf8 || (!is_in_a_manifest && self.outer.encoding != Encoding::Utf8)
    }

    /// Returns the file with `new` in its pointer's place, in plain UTF-8, since Ignition reads nothing else.
    /// A manifest around it keeps its own encoding.
    pub fn with(&self, new: &Pointer) -> Result<Vec<u8>, Error> {
        let (outer, new) = (&self.outer, new.text());
        Ok(match &self.form {
            _ if new == self.pointer.text() && !self.needs_recoding() => outer.encoding.encode(&outer.text),
            Form::Raw => new.into(),
            Form::Base64 => base64_like(&outer.text, new).into(),
            Form::Secret(slot) => outer.encoding.encode(&slot.refilled(&outer.text, new)?),
        })
    }
}

fn unwrap(outer: &Source, bytes: &[u8]) -> Result<(Form, Source), Box<Diagnostic>> {
    let fault = |message: &str| Box::new(Diagnostic::of_file(Severity::Error, &outer.name, message));
    if let Some(decoded) = from_base64(&outer.text).filter(|decoded| is_meant_as_pointer(decoded)) {
        return Ok((Form::Base64, Source::new(&format!("{} (decoded)", outer.name), &decoded)?));
    }
    let objects = match objects(&outer.text) {
        Ok(objects) => objects,
        Err(_) if is_meant_as_pointer(bytes) && !outer.text.contains("Secret") => Vec::new(),
        Err(error) => return Err(outer.syntax_error(&error).into()),
    };
    let secrets: Vec<_> = objects.iter().filter(|object| object.text_at(&["kind"]) == "Secret").collect();
    if secrets.is_empty() {
        if outer.text.trim().is_empty() {
            return Err(fault("the file is empty").with_code(Code::Empty).into());
        }
        let is_a_manifest = objects.iter().any(|object| object.get("kind").is_some());
        if holds_json(bytes) || (is_meant_as_pointer(bytes) && !is_a_manifest) {
            return Ok((Form::Raw, Source::new(&outer.name, bytes)?));
        }
        return Err(fault("this is not a pointer config in JSON, its base64, or a Secret manifest"));
    }
    let mut slots: Vec<_> = secrets.into_iter().filter_map(Slot::of).collect();
    if slots.len() > 1 {
        slots.retain(|slot| slot.contents().is_some_and(|contents| holds_json(&contents)));
    }
    let slot = match (slots.pop(), slots.is_empty()) {
        (None, _) => return Err(fault("no Secret here has a `userData` or `value` with a pointer")),
        (Some(_), false) => return Err(fault("several Secrets here hold a pointer; give one at a time")),
        (Some(slot), true) => slot,
    };
    let contents = slot.contents().ok_or_else(|| outer.at(slot.span.start, Severity::Error, "this is not base64"))?;
    let inner = Source::new(&format!("{} (Secret {})", outer.name, slot.name), &contents)?;
    Ok((Form::Secret(slot), inner))
}

impl Slot {
    /// `stringData` wins, as it does in the API server.
    fn of(secret: &Element) -> Option<Self> {
        let places = SECRET_KEYS.into_iter().flat_map(|key| [("stringData", key), ("data", key)]);
        places.into_iter().find_map(|(section, key)| {
            let entry = secret.get(section)?.entries().rfind(|entry| &*entry.key == key)?;
            Some(Self {
                name: name_of(secret).into(),
                key_end: entry.key_span.range().end,
                span: entry.node.span.range(),
                value: entry.node.text()?.to_string(),
                encoded: section == "data",
            })
        })
    }

    fn contents(&self) -> Option<Vec<u8>> {
        if self.encoded { from_base64(&self.value) } else { Some(self.value.clone().into()) }
    }

    /// Tries the value's own style first, and takes the first text in which nothing else reads differently.
    fn refilled(&self, text: &str, pointer: &str) -> Result<String, Error> {
        let value = if self.encoded { base64_like(&self.value, pointer) } else { pointer.into() };
        let written = text.get(self.span.clone()).unwrap_or_default();
        let span =
            self.span.start + written.len() - written.trim_start().len()..self.span.start + written.trim_end().len();
        let line = text.get(..span.start).unwrap_or_default().rsplit('\n').next().unwrap_or_default();
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let indented = value.trim_end().replace('\n', &format!("{newline}{}", " ".repeat(line.len())));
        let own_style = match written.chars().next() {
            Some('"') => json::compact(&value),
            Some('\'') => format!("'{}'", value.replace('\'', "''")),
            _ => indented,
        };
        let candidates = [(span.clone(), own_style), (self.key_end..span.end, format!(": {}", json::compact(&value)))];
        let values = |text: &str| objects(text).ok().map(|all| all.iter().map(Element::to_value).collect::<Value>());
        let before = values(text).unwrap_or_default();
        let spliced = candidates
            .into_iter()
            .filter_map(|(range, new)| Some([text.get(..range.start)?, &new, text.get(range.end..)?].concat()));
        let mut good = spliced
            .filter(|spliced| values(spliced).is_some_and(|after| self.changes(&before, &after, &value) == Some(1)));
        good.next().ok_or_else(|| {
            Error::refused("the Secret's value is shared through a YAML alias, so it cannot be edited alone")
        })
    }

    /// Counts the strings that went from the old value to `new`, if nothing else differs.
    fn changes(&self, before: &Value, after: &Value, new: &str) -> Option<usize> {
        match (before, after) {
            _ if before == after => Some(0),
            (Value::String(before), Value::String(after)) => (*before == self.value && after == new).then_some(1),
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                before.iter().zip(after).map(|(before, after)| self.changes(before, after, new)).sum()
            }
            (Value::Object(before), Value::Object(after)) if before.len() == after.len() => {
                before.iter().map(|(key, before)| self.changes(before, after.get(key)?, new)).sum()
            }
            _ => None,
        }
    }
}

/// A config in YAML or behind a comment counts too, so that it is refused for its true cause.
fn is_meant_as_pointer(bytes: &[u8]) -> bool {
    holds_json(bytes) || document::text::lenient(bytes).contains("ignition")
}

fn holds_json(bytes: &[u8]) -> bool {
    json::looks_like(&document::text::lenient(bytes))
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}

/// Encodes `text`, wrapped and ended as `old` is.
fn base64_like(old: &str, text: &str) -> String {
    let (encoded, body) = (BASE64_STANDARD.encode(text), old.trim());
    let width = body.find(['\r', '\n']).unwrap_or(usize::MAX);
    let lines: Vec<_> = encoded.as_bytes().chunks(width.max(1)).map(String::from_utf8_lossy).collect();
    lines.join(if body.contains("\r\n") { "\r\n" } else { "\n" }) + &old[old.trim_end().len()..]
}
