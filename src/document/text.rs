//! Bytes to text and back, whatever encoding an editor chose.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::MAX_BYTES;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
}

/// A file's text, without its byte order mark.
#[derive(Debug)]
pub struct Decoded {
    pub text: String,
    pub encoding: Encoding,
    /// Where in `text` the first undecodable byte was replaced by U+FFFD.
    pub damaged_at: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
#[error("the file is past the size limit of {} MiB", MAX_BYTES >> 20)]
pub struct TooLarge;

pub fn decode(bytes: &[u8]) -> Result<Decoded, TooLarge> {
    if bytes.len() > MAX_BYTES {
        return Err(TooLarge);
    }
    // A byte order mark overrides this. Without one, UTF-16 shows in the NUL beside the first character.
    let unmarked = match bytes {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, used, damaged) = unmarked.decode(bytes);
    let mark = encoding_rs::Encoding::for_bom(bytes).is_some();
    let encoding = match (used == UTF_8, mark) {
        (true, false) => Encoding::Utf8,
        (true, true) => Encoding::Utf8WithMark,
        (false, _) => Encoding::Utf16 { big_endian: used == UTF_16BE, mark },
    };
    let damaged_at = if damaged { text.find(char::REPLACEMENT_CHARACTER) } else { None };
    Ok(Decoded { text: text.into_owned(), encoding, damaged_at })
}

/// The text of a file whose content is ASCII by nature: PEM, keys, tokens.
pub fn lenient(bytes: &[u8]) -> String {
    decode(bytes).map(|decoded| decoded.text.replace('\u{feff}', "")).unwrap_or_default()
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => format!("\u{feff}{text}").into(),
            Self::Utf16 { big_endian, mark } => {
                let order = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                mark.then_some(0xfeff).into_iter().chain(text.encode_utf16()).flat_map(order).collect()
            }
        }
    }
}

/// Someone else's text, made safe for one line of a terminal or a log.
pub fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut shown = String::with_capacity(text.len().min(MAX_CHARS));
    for (count, letter) in text.chars().enumerate() {
        match letter {
            _ if count == MAX_CHARS => return shown + "…",
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(letter.escape_unicode()),
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    shown
}

/// As `printable`, for a whole sentence: only a word is cut short.
pub fn printable_words(text: &str) -> String {
    text.split(' ').map(printable).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_back_and_is_recognised() {
        let utf16 = |big_endian, mark| Encoding::Utf16 { big_endian, mark };
        let all = [
            Encoding::Utf8,
            Encoding::Utf8WithMark,
            utf16(true, true),
            utf16(true, false),
            utf16(false, true),
            utf16(false, false),
        ];
        for encoding in all {
            let decoded = decode(&encoding.encode("a: é🚀\n")).unwrap();
            assert_eq!((&*decoded.text, decoded.encoding, decoded.damaged_at), ("a: é🚀\n", encoding, None));
        }
    }

    #[test]
    fn a_latin1_byte_is_located() {
        assert_eq!(decode(b"caf\xe9").unwrap().damaged_at, Some(3));
    }

    #[test]
    fn control_characters_cannot_forge_a_line() {
        assert_eq!(printable("a\nb\x1b[0m"), "a\\nb\\u{1b}[0m");
    }
}
