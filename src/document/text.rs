//! Bytes to text and back, whatever encoding an editor chose.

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
    Ok(match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => utf8(rest, Encoding::Utf8WithMark),
        [0xff, 0xfe, rest @ ..] => utf16(rest, false, true),
        [0xfe, 0xff, rest @ ..] => utf16(rest, true, true),
        [1..=127, 0, ..] => utf16(bytes, false, false),
        [0, 1..=127, ..] => utf16(bytes, true, false),
        _ => utf8(bytes, Encoding::Utf8),
    })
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

fn utf8(bytes: &[u8], encoding: Encoding) -> Decoded {
    match std::str::from_utf8(bytes) {
        Ok(text) => Decoded { text: text.into(), encoding, damaged_at: None },
        Err(error) => {
            Decoded { text: String::from_utf8_lossy(bytes).into(), encoding, damaged_at: Some(error.valid_up_to()) }
        }
    }
}

fn utf16(bytes: &[u8], big_endian: bool, mark: bool) -> Decoded {
    let order = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let (mut text, mut damaged_at) = (String::new(), None);
    for letter in char::decode_utf16(pairs.iter().copied().map(order)) {
        damaged_at = damaged_at.or(letter.is_err().then_some(text.len()));
        text.push(letter.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    damaged_at = damaged_at.or((!odd_byte.is_empty()).then_some(text.len()));
    Decoded { text, encoding: Encoding::Utf16 { big_endian, mark }, damaged_at }
}

/// Someone else's text, made safe for one line of a terminal or a log.
pub fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut shown = String::new();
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
