//! Findings as SARIF 2.1.0, which code scanning services put on a pull request.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{full_text, relative_path};
use crate::document::Diagnostic;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub fn log(diagnostics: &[Diagnostic]) -> Value {
    let codes: BTreeSet<_> = diagnostics.iter().map(|diagnostic| diagnostic.code).collect();
    let rules: Vec<_> =
        codes.iter().map(|code| json!({"id": code, "shortDescription": {"text": code.summary()}})).collect();
    let driver = json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    let results: Vec<_> = diagnostics.iter().map(result).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}],
    })
}

fn result(diagnostic: &Diagnostic) -> Value {
    let path = relative_path(&diagnostic.file);
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let mut location = json!({"artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(&path, ESCAPED))}});
    if diagnostic.line > 0 {
        location["region"] = json!({"startLine": diagnostic.line, "startColumn": diagnostic.column});
    }
    json!({
        "ruleId": diagnostic.code,
        "level": diagnostic.severity,
        "message": {"text": full_text(diagnostic)},
        "locations": [{"physicalLocation": location}],
    })
}
