//! Which spec and encoding a client asks for.

use crate::ignition::{Spec, version_numbers};
use crate::refusal::{Reason, Refusal};

pub const IGNITION_MEDIA_TYPE: &str = "application/vnd.coreos.ignition+json";

/// One entry of an `Accept` or `Accept-Encoding` list.
struct Choice<'a> {
    name: &'a str,
    quality: f32,
    version: Option<&'a str>,
}

/// `None` when the client did not say.
pub fn spec(version: Option<&str>, accept: &str, user_agent: &str) -> Result<Option<Spec>, Refusal> {
    let unsupported = || Reason::UnsupportedSpec.because("that Ignition spec is not served; ask for 2.2 to 2.4 or 3.x");
    let asked = match version {
        Some(text) => numbers(text).ok_or_else(unsupported)?,
        None => match announced(accept) {
            None => return Ok(None),
            Some((2, 2)) if reads_only_3_0(user_agent) => (3, 0),
            Some(asked) => asked,
        },
    };
    match asked {
        (2, minor @ 2..) => Ok(Spec::from_numbers(2, minor).or(Some(Spec::V2_4))),
        (3, minor) => Ok(Spec::from_numbers(3, minor).or(Some(Spec::NEWEST))),
        _ => Err(unsupported()),
    }
}

pub fn is_from_ignition(accept: &str) -> bool {
    choices(accept).any(|choice| choice.name.eq_ignore_ascii_case(IGNITION_MEDIA_TYPE))
}

pub fn accepts_gzip(accept_encoding: &str) -> bool {
    let is_gzip = |name: &str| name.eq_ignore_ascii_case("gzip") || name.eq_ignore_ascii_case("x-gzip");
    choices(accept_encoding).any(|choice| is_gzip(choice.name) && choice.quality > 0.0)
}

fn announced(accept: &str) -> Option<(u64, u64)> {
    let ours = choices(accept).filter(|choice| choice.name.eq_ignore_ascii_case(IGNITION_MEDIA_TYPE));
    let readable = ours.filter_map(|choice| Some((choice.quality, numbers(choice.version?)?)));
    let best =
        readable.filter(|(quality, _)| *quality > 0.0).reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map(|(_, numbers)| numbers)
}

/// Ignition 2.0.0 and 2.0.1 announce spec 2.2 by mistake.
fn reads_only_3_0(user_agent: &str) -> bool {
    let release = user_agent.strip_prefix("Ignition/").unwrap_or_default().trim_start_matches('v');
    matches!(release.split(['-', '+']).next(), Some("2.0.0" | "2.0.1"))
}

fn numbers(version: &str) -> Option<(u64, u64)> {
    let release = version.trim().trim_start_matches('v').split(['-', '+']).next()?;
    match version_numbers(release)?[..] {
        [major, minor] | [major, minor, _] => Some((major, minor)),
        _ => None,
    }
}

fn choices(list: &str) -> impl Iterator<Item = Choice<'_>> {
    list.split(',').map(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        let mut choice = Choice { name: parts.next().unwrap_or_default(), quality: 1.0, version: None };
        for (key, value) in parts.filter_map(|parameter| parameter.split_once('=')) {
            let value = value.trim().trim_matches('"');
            if key.trim().eq_ignore_ascii_case("version") {
                choice.version = Some(value);
            } else if key.trim().eq_ignore_ascii_case("q") {
                choice.quality = value.parse().ok().filter(|quality| (0.0..=1.0).contains(quality)).unwrap_or(1.0);
            }
        }
        choice
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_accept(accept: &str, user_agent: &str) -> Result<Option<Spec>, Reason> {
        spec(None, &accept.replace('@', IGNITION_MEDIA_TYPE), user_agent).map_err(|refusal| refusal.reason)
    }

    #[test]
    fn the_best_readable_entry_decides() {
        for (accept, expected) in [
            ("@;version=3.4.0, */*;q=0.1", Ok(Some(Spec::V3_4))),
            ("@; version=2.2.0, @; version=1; q=0.5, */*; q=0.1", Ok(Some(Spec::V2_2))),
            ("@;version=3.1.0;q=0.2, @;q=0.9;Version=\"3.3.0\", @;version=3.5.0;q=0.9", Ok(Some(Spec::V3_3))),
            ("@;version=banana, @;version=3.0.0;q=0.1", Ok(Some(Spec::V3_0))),
            ("@;version=3.7.0-experimental", Ok(Some(Spec::V3_6))),
            ("@;version=2.9.0", Ok(Some(Spec::V2_4))),
            ("@;version=3.2.0;q=0, text/html;version=3.2.0, @", Ok(None)),
            ("@;version=2.1.0", Err(Reason::UnsupportedSpec)),
            ("@;version=4.0.0", Err(Reason::UnsupportedSpec)),
        ] {
            assert_eq!(by_accept(accept, "curl"), expected, "{accept}");
        }
    }

    #[test]
    fn the_two_releases_that_announce_the_wrong_spec_get_the_one_they_read() {
        assert_eq!(by_accept("@; version=2.2.0", "Ignition/v2.0.1"), Ok(Some(Spec::V3_0)));
        assert_eq!(by_accept("@; version=2.2.0", "Ignition/0.35.0"), Ok(Some(Spec::V2_2)));
    }

    #[test]
    fn gzip_can_be_declined() {
        assert!(accepts_gzip("br, GZIP;q=0.5") && !accepts_gzip("gzip;q=0") && !accepts_gzip("identity"));
    }
}
