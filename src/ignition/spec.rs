//! The Ignition spec versions.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A version of the Ignition config format.
///
/// ```
/// use machine_config_server::Spec;
///
/// assert_eq!("3.4".parse(), Ok(Spec::V3_4));
/// assert_eq!(Spec::V3_4.to_string(), "3.4.0");
/// assert!(Spec::V2_4 < Spec::V3_0);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is its version number")]
pub enum Spec {
    V2_0,
    V2_1,
    V2_2,
    V2_3,
    V2_4,
    V3_0,
    V3_1,
    V3_2,
    V3_3,
    V3_4,
    V3_5,
    V3_6,
}

use Spec::*;

impl Spec {
    pub(crate) const NEWEST: Spec = V3_6;
    const ALL: [Spec; 12] = [V2_0, V2_1, V2_2, V2_3, V2_4, V3_0, V3_1, V3_2, V3_3, V3_4, V3_5, V3_6];

    /// The specs that configs can be translated to and served in, oldest first.
    pub fn served() -> &'static [Spec] {
        &Self::ALL[2..]
    }

    /// The version as a config declares it, such as `3.4.0`.
    pub fn as_str(self) -> &'static str {
        match self {
            V2_0 => "2.0.0",
            V2_1 => "2.1.0",
            V2_2 => "2.2.0",
            V2_3 => "2.3.0",
            V2_4 => "2.4.0",
            V3_0 => "3.0.0",
            V3_1 => "3.1.0",
            V3_2 => "3.2.0",
            V3_3 => "3.3.0",
            V3_4 => "3.4.0",
            V3_5 => "3.5.0",
            V3_6 => "3.6.0",
        }
    }

    /// The version without its patch level, for messages.
    pub(crate) fn short(self) -> &'static str {
        &self.as_str()[..3]
    }

    pub(crate) fn is_v2(self) -> bool {
        self < V3_0
    }

    pub(crate) fn from_numbers(major: u64, minor: u64) -> Option<Spec> {
        let family = match major {
            2 => &Self::ALL[..5],
            3 => &Self::ALL[5..],
            _ => return None,
        };
        family.get(usize::try_from(minor).ok()?).copied()
    }

    /// Whether this spec has a field, given the first spec of each major version that has it.
    pub(crate) fn has(self, since: &[Spec]) -> bool {
        since.is_empty() || since.iter().any(|first| first.is_v2() == self.is_v2() && *first <= self)
    }

    /// Reads `ignition.version` as Ignition does: three numbers, and an empty suffix passes.
    pub(crate) fn declared(text: &str) -> Option<Spec> {
        // Every merge asks this of each layer, and comparing costs less than parsing.
        if let Some(spec) = Self::ALL.into_iter().rfind(|spec| spec.as_str() == text) {
            return Some(spec);
        }
        let text = text.strip_suffix('+').unwrap_or(text);
        match version_numbers(text.strip_suffix('-').unwrap_or(text))?[..] {
            [major, minor, 0] => Self::from_numbers(major, minor),
            _ => None,
        }
    }
}

/// The parts of a dotted version, if all are numbers.
pub fn version_numbers(text: &str) -> Option<Vec<u64>> {
    text.split('.').map(|part| part.parse().ok().filter(|_| !part.starts_with('+'))).collect()
}

/// The text names no Ignition spec.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not an Ignition spec; expected 2.0 to 2.4 or 3.0 to 3.6")]
#[non_exhaustive]
pub struct UnknownSpec;

impl FromStr for Spec {
    type Err = UnknownSpec;

    fn from_str(text: &str) -> Result<Self, UnknownSpec> {
        match version_numbers(text.trim_start_matches('v')).ok_or(UnknownSpec)?[..] {
            [major, minor] | [major, minor, 0] => Self::from_numbers(major, minor).ok_or(UnknownSpec),
            _ => Err(UnknownSpec),
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.as_str())
    }
}

impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.as_str())
    }
}
