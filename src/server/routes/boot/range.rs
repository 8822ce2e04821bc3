//! The `Range` header.

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub enum Wanted {
    Whole,
    Part(Range<u64>),
    /// The range lies past the end of the file.
    Beyond,
}

impl Wanted {
    /// HTTP lets a server ignore the header, as this does for several ranges and for a malformed one.
    pub fn of(header: Option<&str>, length: u64) -> Self {
        match header.and_then(|header| parse(header, length)) {
            None => Self::Whole,
            Some(range) if range.is_empty() => Self::Beyond,
            Some(range) => Self::Part(range),
        }
    }
}

fn parse(header: &str, length: u64) -> Option<Range<u64>> {
    let (_, range) = header.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
    match range.trim().split_once('-')? {
        ("", suffix) => Some(length.saturating_sub(number(suffix)?)..length),
        (first, "") => Some(number(first)?..length),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..length.min(last.saturating_add(1)))
        }
    }
}

fn number(text: &str) -> Option<u64> {
    let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_digits.then(|| text.parse().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_range_is_cut_to_the_file_and_anything_else_is_ignored() {
        let of = |header| Wanted::of(Some(header), 10);
        assert_eq!(of("bytes=2-4"), Wanted::Part(2..5));
        assert_eq!(of("bytes=2-"), Wanted::Part(2..10));
        assert_eq!(of("bytes=-3"), Wanted::Part(7..10));
        assert_eq!(of("bytes=-30"), Wanted::Part(0..10));
        assert_eq!(of("bytes=9-99999999999999999999999"), Wanted::Part(9..10));
        for header in ["bytes=10-", "bytes=10-20", "bytes=-0"] {
            assert_eq!(of(header), Wanted::Beyond, "{header}");
        }
        for header in ["bytes=4-2", "bytes=1-2,4-5", "bytes=-", "bytes=+1-2", "lines=1-2", ""] {
            assert_eq!(of(header), Wanted::Whole, "{header}");
        }
    }
}
