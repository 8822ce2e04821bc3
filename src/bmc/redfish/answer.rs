//! One answer of a BMC.

use reqwest::StatusCode;
use reqwest::header::{AsHeaderName, HeaderMap};
use serde_json::Value;

/// With these, an iDRAC and an iLO say that they are still busy with the last change.
const BUSY: [&str; 2] = ["SYS518", "InvalidOperationForSystemState"];
/// An iDRAC 10 refuses to start a machine with this for a moment after it went off.
const NOT_SETTLED: &str = "ActionParameterValueConflict";

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// This is null if the body is no JSON.
    pub body: Value,
}

impl Answer {
    pub fn new(status: StatusCode, headers: HeaderMap, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        Self { status, headers, body: serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default() }
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|text| !text.is_empty())
    }

    /// Whether this is an error with one of these messages. Vendors put a message's name in different places.
    pub fn complains_of(&self, names: &[&str]) -> bool {
        let text = if self.status.is_success() { String::new() } else { self.body.to_string() };
        names.iter().any(|name| text.contains(name))
    }

    /// Whether the BMC has done nothing, and expects to be asked again.
    pub fn is_busy(&self) -> bool {
        self.complains_of(&BUSY) || (self.status == StatusCode::CONFLICT && self.complains_of(&[NOT_SETTLED]))
    }

    /// Returns the status, and the most specific of the BMC's own words.
    pub fn complaint(&self) -> String {
        let error = self.body.get("error").unwrap_or(&self.body);
        let first = &error["@Message.ExtendedInfo"][0];
        match [&first["Message"], &first["MessageId"], &error["message"]].into_iter().find_map(Value::as_str) {
            Some(words) => format!("{}: {words}", self.status),
            None => self.status.to_string(),
        }
    }
}
