//! How a request, a token or a HostConfig names one machine.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostKind {
    Mac,
    Hostname,
    Uuid,
    Serial,
}

impl HostKind {
    pub const ALL: [Self; 4] = [Self::Mac, Self::Hostname, Self::Uuid, Self::Serial];

    /// Returns the name of the query parameter.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mac => "mac",
            Self::Hostname => "hostname",
            Self::Uuid => "uuid",
            Self::Serial => "serial",
        }
    }

    /// Returns the name of the list under a HostConfig's `match`.
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Mac => "macs",
            Self::Hostname => "hostnames",
            Self::Uuid => "uuids",
            Self::Serial => "serials",
        }
    }

    pub fn from_parameter(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}

/// An identity is kept in normal form, so that every spelling of one identity compares equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostId {
    pub kind: HostKind,
    pub value: Box<str>,
}

impl HostId {
    pub fn new(kind: HostKind, text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let value = match kind {
            HostKind::Mac => {
                mac(text).ok_or("a MAC address reads 52:54:00:ab:cd:ef, 52-54-00-ab-cd-ef or 5254.00ab.cdef")?
            }
            _ if text.is_empty() || text.len() > 255 => {
                return Err("a host's name, UUID or serial has 1 to 255 bytes");
            }
            HostKind::Hostname | HostKind::Uuid => text.to_ascii_lowercase(),
            HostKind::Serial => text.into(),
        };
        Ok(Self { kind, value: value.into() })
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.kind.as_str(), crate::document::text::printable(&self.value))
    }
}

fn mac(text: &str) -> Option<String> {
    let forms = [(':', 2), ('-', 2), ('.', 4)];
    let (separator, _) =
        forms.into_iter().find(|(separator, width)| text.split(*separator).all(|group| group.len() == *width))?;
    let mut bytes = [0; 6];
    hex::decode_to_slice(text.replace(separator, ""), &mut bytes).ok()?;
    Some(bytes.map(|byte| hex::encode([byte])).join(":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_mac_is_one_identity() {
        for spelling in ["52:54:00:AB:cd:EF", "52-54-00-ab-cd-ef", "5254.00AB.cdef"] {
            assert_eq!(&*HostId::new(HostKind::Mac, spelling).unwrap().value, "52:54:00:ab:cd:ef");
        }
        for malformed in
            ["", "52:54:00:ab:cd", "52:54-00:ab:cd:ef", "52:54:00:ab:cd:eg", "5:254:00:ab:cd:ef", "é:é:é:é:é:é"]
        {
            assert!(HostId::new(HostKind::Mac, malformed).is_err(), "{malformed}");
        }
    }
}
