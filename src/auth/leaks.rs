//! Keeping a token that has slipped into another field out of logs, pages and records.

use crate::document::text::printable;

/// Every token of the operator API begins with this.
pub const OPERATOR_TOKEN_PREFIX: &str = "mcs_operator_";

/// A client's text for a log or a page. A slip such as a second `?` can put a token in any field.
pub fn harmless(text: &str) -> String {
    match token_start(text).into_iter().chain(text.find(OPERATOR_TOKEN_PREFIX)).min() {
        Some(start) => printable(&text[..start]) + "<token>",
        None => printable(text),
    }
}

/// A JWT's header and claims each begin with `eyJ`. Case is ignored, since a hostname arrives in lower case.
fn token_start(text: &str) -> Option<usize> {
    const SHORTEST_JSON: usize = 20;
    const SHORTEST_SIGNATURE: usize = 43;
    let lower = text.to_ascii_lowercase();
    let base64_length =
        |text: &str| text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    let mut offset = 0;
    while let Some(found) = lower[offset..].find("eyj") {
        let start = offset + found;
        offset = start + base64_length(&lower[start..]);
        // The dot may have been percent-encoded.
        let Some(next) = lower[offset..].strip_prefix('.').or(lower[offset..].strip_prefix("%2e")) else { continue };
        if offset - start >= SHORTEST_JSON && (next.starts_with("eyj") || base64_length(next) >= SHORTEST_SIGNATURE) {
            return Some(start);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_hidden_and_a_name_that_resembles_one_is_not() {
        let (header, claims, signature) = ("eyJhbGciOiJIUzI1NiJ9", "eyJwb29sIjoid29ya2VyIn0", "s".repeat(43));
        for token in [format!("{header}.{claims}.{signature}"), format!("{claims}.{signature}")] {
            assert_eq!(harmless(&format!("a?token={token}")), "a?token=<token>");
            assert_eq!(harmless(&format!("monkeyjungle {}", token.to_lowercase())), "monkeyjungle <token>");
        }
        assert_eq!(harmless(&format!("a={OPERATOR_TOKEN_PREFIX}{signature}")), "a=<token>");
        for name in ["monkeyjungle-01", "monkeyjungle-production-rack-01.eu-west.example.com", "eyja.eyjafjalla.is"] {
            assert_eq!(harmless(name), name);
        }
    }
}
