//! What a YAML scalar means.

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::ScalarStyle;

use crate::document::{Data, Entry};

/// In Butane's dialect, a `!!binary` scalar that is not UTF-8 is a mapping from this key to its base64.
pub const BINARY_KEY: &str = "!!binary";

/// Reads a scalar as Kubernetes does.
pub fn typed(value: &str, style: ScalarStyle, tag: Option<&str>) -> Data {
    let text = || Data::Text(value.into());
    match tag {
        Some("binary") => binary(value).map_or_else(text, |bytes| Data::Text(String::from_utf8_lossy(&bytes).into())),
        Some("int" | "bool" | "float" | "null") => resolve(value).unwrap_or_else(text),
        None if matches!(style, ScalarStyle::Plain { .. }) => resolve(value).unwrap_or_else(text),
        _ => text(),
    }
}

/// Reads a scalar so that its spelling can be had back.
pub fn spelt(value: &str, style: ScalarStyle, tag: Option<&str>) -> Data {
    if tag == Some("binary") && binary(value).is_some_and(|bytes| str::from_utf8(&bytes).is_err()) {
        return Data::Map([Entry::new(BINARY_KEY, Data::Text(value.into()).into())].into());
    }
    match typed(value, style, tag) {
        Data::Bool(_) if !matches!(value, "true" | "false") => Data::Text(value.into()),
        Data::Int(number) if number.to_string() != value => Data::Number(value.into()),
        Data::Number(_) => Data::Number(value.into()),
        data => data,
    }
}

/// Decodes the text of a `!!binary` scalar.
pub fn binary(value: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.split_whitespace().collect::<String>()).ok()
}

/// Returns what an unquoted scalar means, if it is not a string.
pub fn resolve(value: &str) -> Option<Data> {
    match value {
        "" | "~" | "null" | "Null" | "NULL" => Some(Data::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(Data::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(Data::Bool(false)),
        _ if value.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            number(&value.replace('_', ""))
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Data> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if let (false, Ok(magnitude)) = (digits.starts_with(['+', '-']), i64::from_str_radix(digits, radix)) {
        return Some(Data::Int(if text.starts_with('-') { -magnitude } else { magnitude }));
    }
    // Kubernetes passes YAML on as JSON, where a whole float such as 420.0 is written 420.
    let digits = text.parse::<f64>().ok().filter(|float| float.is_finite())?.to_string();
    Some(digits.parse().map_or_else(|_| Data::Number(digits.into()), Data::Int))
}
