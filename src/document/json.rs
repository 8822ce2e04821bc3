//! A JSON reader that keeps what serde_json drops: positions, repeated keys and exact numbers.
//! Like Go's, it reads a lone surrogate as U+FFFD.

use std::borrow::Cow;

use serde::Serialize;

use super::{Data, Element, Entry, Span, SyntaxError};

pub fn looks_like(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// As `looks_like`, but a leading comment in JavaScript's style counts too.
pub(super) fn opens_like(text: &str) -> bool {
    looks_like(text) || ["//", "/*"].iter().any(|comment| text.trim_start().starts_with(comment))
}

/// Exactly one value, as Ignition demands.
pub fn parse(text: &str) -> Result<Element, SyntaxError> {
    let mut reader = Reader { text, at: 0, values: 0 };
    let node = reader.value(0)?;
    match reader.peek() {
        None => Ok(node),
        Some(_) => reader.fail("there is more text after the end of the document"),
    }
}

/// Values one after another, as `jq` writes and `kubectl` reads them.
pub fn parse_stream(text: &str) -> Result<Vec<Element>, SyntaxError> {
    let mut reader = Reader { text, at: 0, values: 0 };
    let mut documents = Vec::new();
    while reader.peek().is_some() {
        documents.push(reader.value(0)?);
    }
    Ok(documents)
}

/// Serialising fails only for maps with non-string keys, which this crate does not have.
pub fn compact(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub fn pretty(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default()
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn fail<T>(&self, message: &str) -> Result<T, SyntaxError> {
        let message = match self.rest().as_bytes() {
            [] => "the text ends too early",
            [b'/', b'/' | b'*', ..] | [b'#', ..] => "comments are not allowed",
            _ => message,
        };
        Err(SyntaxError::new(self.at, format!("invalid JSON: {message}")))
    }

    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().bytes().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.rest().bytes().next()
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn value(&mut self, depth: usize) -> Result<Element, SyntaxError> {
        let first = self.peek();
        let start = self.at;
        self.values += 1;
        SyntaxError::check_limits(start, depth, self.values)?;
        let data = match first {
            Some(b'{') => Data::Map(self.sequence(b'}', |reader| reader.entry(depth + 1))?),
            Some(b'[') => Data::List(self.sequence(b']', |reader| reader.value(depth + 1))?),
            Some(b'"') => Data::Text(self.string()?.into()),
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ if self.eat("true") => Data::Bool(true),
            _ if self.eat("false") => Data::Bool(false),
            _ if self.eat("null") => Data::Null,
            _ => return self.fail("expected a value"),
        };
        Ok(Element { span: Span::new(start, self.at), data })
    }

    fn sequence<T>(
        &mut self,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<T, SyntaxError>,
    ) -> Result<Box<[T]>, SyntaxError> {
        self.at += 1;
        let mut members = Vec::new();
        while self.peek() != Some(close) {
            if !members.is_empty() {
                let comma = self.at;
                if !self.eat(",") {
                    return self.fail(&format!("expected `,` or `{}`", char::from(close)));
                }
                if self.peek() == Some(close) {
                    self.at = comma;
                    return self.fail("a trailing comma is not allowed");
                }
            }
            members.push(member(self)?);
        }
        self.at += 1;
        Ok(members.into())
    }

    fn entry(&mut self, depth: usize) -> Result<Entry, SyntaxError> {
        if self.peek() != Some(b'"') {
            return self.fail("expected a key in double quotes");
        }
        let start = self.at;
        let key = self.string()?.into();
        let key_span = Span::new(start, self.at);
        if self.peek() != Some(b':') {
            return self.fail("expected `:` after the key");
        }
        self.at += 1;
        Ok(Entry { key, key_span, node: self.value(depth)?, shadowed: false })
    }

    fn number(&mut self) -> Result<Data, SyntaxError> {
        let length = self.rest().bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let digits = &self.rest()[..length];
        if serde_json::from_str::<serde::de::IgnoredAny>(digits).is_err() {
            let octal = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
            return self.fail(if octal {
                "a number cannot start with 0; write a mode in decimal (0644 is 420)"
            } else {
                "malformed number"
            });
        }
        self.at += length;
        Ok(digits.parse().map_or_else(|_| Data::Number(digits.into()), Data::Int))
    }

    fn string(&mut self) -> Result<Cow<'a, str>, SyntaxError> {
        self.at += 1;
        let mut unescaped = String::new();
        loop {
            let rest = self.rest();
            let special = |byte: u8| byte == b'"' || byte == b'\\' || byte < b' ';
            let run = &rest[..rest.bytes().position(special).unwrap_or(rest.len())];
            self.at += run.len();
            if self.eat("\"") {
                return Ok(if unescaped.is_empty() { run.into() } else { (unescaped + run).into() });
            }
            if !self.eat("\\") {
                return self.fail("a string holds a raw line break or control character");
            }
            unescaped.push_str(run);
            unescaped.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, SyntaxError> {
        let letter = match self.rest().bytes().next() {
            Some(literal @ (b'"' | b'\\' | b'/')) => char::from(literal),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return self.unicode_escape(),
        };
        self.at += 1;
        Ok(letter)
    }

    fn unicode_escape(&mut self) -> Result<char, SyntaxError> {
        let unit = |text: &str, prefix| {
            let mut bytes = [0; 2];
            hex::decode_to_slice(text.strip_prefix(prefix)?.get(..4)?, &mut bytes).ok()?;
            Some(u16::from_be_bytes(bytes))
        };
        let Some(first) = unit(self.rest(), "u") else {
            return self.fail("unknown escape in a string");
        };
        self.at += 5;
        let units = [first].into_iter().chain(unit(self.rest(), "\\u"));
        let letter = char::decode_utf16(units).next().and_then(Result::ok);
        let letter = letter.unwrap_or(char::REPLACEMENT_CHARACTER);
        self.at += 6 * (letter.len_utf16() - 1);
        Ok(letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_repeated_keys_survive() {
        let text = r#"{"a":1.10,"a":123456789012345678901234567890,"b":1e999}"#;
        assert_eq!(compact(&parse(text).unwrap()), text);
    }

    #[test]
    fn surrogates_pair_up_or_are_replaced() {
        let node = parse(r#""\ud83d\ude80 \ud83d\u0041 \ude80""#).unwrap();
        assert_eq!(&**node.text().unwrap(), "🚀 \u{fffd}A \u{fffd}");
    }

    #[test]
    fn each_slip_is_named_and_located() {
        for (text, offset, cause) in [
            ("[1,]", 2, "trailing comma"),
            ("{// no\n}", 1, "comments"),
            ("[0644]", 1, "420"),
            ("{} x", 3, "more text"),
            ("{\"a\":", 5, "ends too early"),
            (&"[".repeat(5000), 101, "limit"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.offset == offset && error.message.contains(cause), "{error:?}");
        }
    }
}
