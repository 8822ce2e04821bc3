//! `data:` URLs by Ignition's rules, which are stricter than a browser's.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'/')
    .remove(b':')
    .remove(b',')
    .remove(b'=');

const MEDIA_TYPES: [&str; 9] = ["text", "image", "audio", "video", "application", "message", "multipart", "x-", "X-"];

/// Why a URL does not decode. It names a position, never the payload.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it must start with `data:` in lower case")]
    Scheme,
    #[error("the part before the comma must read `data:[type/subtype][;name=value][;base64],`")]
    Header,
    #[error("{0} at position {1} must be percent-encoded")]
    Unescaped(&'static str, usize),
    #[error("the `%` at position {0} needs two hex digits; a literal one is `%25`")]
    Escape(usize),
    #[error("its base64 must be on one line, in the standard alphabet, with `=` padding")]
    Base64,
}

/// Text is percent-encoded, since that compresses far better than base64.
pub fn encode(bytes: &[u8]) -> String {
    if std::str::from_utf8(bytes).is_err() {
        return format!("data:;base64,{}", BASE64.encode(bytes));
    }
    let mut url = String::with_capacity(bytes.len() * 3 / 2 + 6);
    url.push_str("data:,");
    url.extend(percent_encoding::percent_encode(bytes, ESCAPED));
    url
}

/// The form that OpenShift's own tools write certificates in, and expect.
pub fn encode_text_base64(bytes: &[u8]) -> String {
    format!("data:text/plain;charset=utf-8;base64,{}", BASE64.encode(bytes))
}

pub fn decode(url: &str) -> Result<Vec<u8>, Error> {
    match split(url)? {
        Payload::Base64(payload) => BASE64.decode(payload).map_err(|_| Error::Base64),
        Payload::Plain(payload) => Ok(percent_encoding::percent_decode_str(payload).collect()),
    }
}

/// As `decode`, without building a plain payload's bytes.
pub fn check(url: &str) -> Result<(), Error> {
    match split(url)? {
        Payload::Base64(payload) => BASE64.decode(payload).map(drop).map_err(|_| Error::Base64),
        Payload::Plain(_) => Ok(()),
    }
}

enum Payload<'a> {
    Base64(&'a str),
    Plain(&'a str),
}

fn split(url: &str) -> Result<Payload<'_>, Error> {
    let mut rest = skip_media_type(url.strip_prefix("data:").ok_or(Error::Scheme)?).ok_or(Error::Header)?;
    loop {
        if let Some(payload) = rest.strip_prefix(";base64,") {
            return Ok(Payload::Base64(payload));
        }
        if let Some(payload) = rest.strip_prefix(',') {
            if !is_plain(payload.as_bytes()) {
                locate_fault(payload.as_bytes(), url.len() - payload.len())?;
            }
            return Ok(Payload::Plain(payload));
        }
        rest = skip_parameter(rest).ok_or(Error::Header)?;
    }
}

fn token(text: &str) -> (&str, &str) {
    let is_token = |byte: &u8| byte.is_ascii_graphic() && !br#"()<>@,;:\"/[]?="#.contains(byte);
    text.split_at(text.bytes().take_while(is_token).count())
}

fn skip_media_type(text: &str) -> Option<&str> {
    match token(text) {
        ("", rest) => Some(rest),
        (kind, rest) if MEDIA_TYPES.iter().any(|known| kind.starts_with(known)) => {
            Some(token(rest.strip_prefix('/')?).1)
        }
        _ => None,
    }
}

fn skip_parameter(text: &str) -> Option<&str> {
    let (name, rest) = token(text.strip_prefix(';')?);
    let rest = rest.strip_prefix('=').filter(|_| !name.is_empty())?;
    let Some(quoted) = rest.strip_prefix('"') else {
        let (value, rest) = token(rest);
        return (!value.is_empty() && super::url::has_valid_escapes(value)).then_some(rest);
    };
    let mut bytes = quoted.bytes().enumerate();
    loop {
        match bytes.next()? {
            (index, b'"') => return quoted.get(index + 1..),
            (_, b'\\') => _ = bytes.next().filter(|(_, escaped)| br#"abfnrtv\""#.contains(escaped))?,
            (_, b' '..=b'~') => {}
            _ => return None,
        }
    }
}

/// With no branch for each byte, since every file's contents pass through here.
fn is_plain(payload: &[u8]) -> bool {
    const ESCAPE: u8 = 0b011;
    const NOT_HEX: u8 = 0b100;
    const FORBIDDEN: u8 = 0x80;
    static CLASSES: LazyLock<[u8; 256]> = LazyLock::new(|| {
        std::array::from_fn(|byte| match byte as u8 {
            b'%' => ESCAPE | NOT_HEX,
            byte if byte.is_ascii_hexdigit() => 0,
            byte if locate_fault(&[byte], 0).is_ok() => NOT_HEX,
            _ => FORBIDDEN,
        })
    });
    // `owed` has a bit for each hex digit that must follow.
    let (classes, mut owed, mut faults) = (&*CLASSES, 0, 0);
    for byte in payload {
        let class = classes[usize::from(*byte)];
        faults |= class & (FORBIDDEN | (owed & 1) << 2);
        owed = owed >> 1 | class & ESCAPE;
    }
    faults | owed == 0
}

fn locate_fault(payload: &[u8], offset: usize) -> Result<(), Error> {
    for (index, byte) in payload.iter().enumerate() {
        let what = match byte {
            b'%' => match payload.get(index + 1..index + 3) {
                Some([high, low]) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                    continue;
                }
                _ => return Err(Error::Escape(offset + index + 1)),
            },
            b' ' => "a space",
            b'\n' | b'\r' => "a line break",
            b'"' | b'#' | b'<' | b'>' | b'[' | b'\\' | b']' | b'^' | b'`' | b'{' | b'}' | b'|' => {
                "a reserved character"
            }
            0x21..=0x7e => continue,
            _ => "a control or non-ASCII character",
        };
        return Err(Error::Unescaped(what, offset + index + 1));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_check_agrees_with_the_exact_one() {
        for byte in 0..=255 {
            for payload in
                [&[byte][..], &[byte, b'a'], &[b'%', byte, b'0'], &[b'a', b'%', b'F', byte], &[byte, b'1', b'1']]
            {
                assert_eq!(is_plain(payload), locate_fault(payload, 0).is_ok(), "{payload:?}");
            }
        }
    }

    #[test]
    fn accepts_what_ignition_accepts() {
        for (url, expected) in [
            ("data:,", ""),
            ("data:,a+b?c,%2f", "a+b?c,/"),
            ("data:textfoo/;a=\"x,\\\"\";b=%20,hi", "hi"),
            ("data:;charset=utf-8;base64,YR==", "a"),
        ] {
            assert_eq!(decode(url).as_deref(), Ok(expected.as_bytes()), "{url}");
        }
    }

    #[test]
    fn rejects_what_ignition_rejects() {
        for url in [
            "DATA:,a",
            "data:a",
            "data:,a b",
            "data:,a#b",
            "data:,%2",
            "data:,é",
            "data:font/woff,a",
            "data:TEXT/plain,a",
            "data:;,a",
            "data:; a=b,c",
            "data:;a=,c",
            "data:;base64,YQ",
            "data:;base64,YQ%3D%3D",
            "data:;base64,YQ==\n",
            "data:;base64;a=b,YQ==",
        ] {
            assert!(check(url).is_err() && decode(url).is_err(), "{url}");
        }
    }

    #[test]
    fn every_byte_round_trips() {
        let all: Vec<u8> = (0..=255).collect();
        for bytes in [&all[..], &all[..128]] {
            assert_eq!(decode(&encode(bytes)).unwrap(), bytes);
        }
    }
}
