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

    /// Whether many machines have this value, because their maker never filled it in.
    pub fn is_placeholder(&self) -> bool {
        super::placeholder::is_placeholder(self.kind, &self.value)
    }

    /// Returns the form that every report of this hardware has in common. Firmware and labels differ in the case of
    /// a serial number, and in the byte order of a UUID's first three fields.
    pub fn folded(&self) -> Self {
        let value = match self.kind {
            HostKind::Mac | HostKind::Hostname => self.value.clone(),
            HostKind::Serial => self.value.to_lowercase().into(),
            HostKind::Uuid => fold_uuid(&self.value).map_or_else(|| self.value.clone(), Box::from),
        };
        Self { kind: self.kind, value }
    }

    pub fn is_same_hardware(&self, other: &Self) -> bool {
        match self.kind {
            _ if self.kind != other.kind => false,
            _ if self.value == other.value => true,
            HostKind::Mac | HostKind::Hostname => false,
            HostKind::Serial | HostKind::Uuid => self.folded() == other.folded(),
        }
    }
}

/// Returns the lesser of the two byte orders, as bare digits.
fn fold_uuid(text: &str) -> Option<String> {
    let mut bytes = [0; 16];
    hex::decode_to_slice(text.replace(['-', '{', '}'], ""), &mut bytes).ok()?;
    let mut swapped = bytes;
    for field in [0..4, 4..6, 6..8] {
        swapped[field].reverse();
    }
    Some(hex::encode(bytes.min(swapped)))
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
    let mut normal = hex::encode(bytes);
    for place in [10, 8, 6, 4, 2] {
        normal.insert(place, ':');
    }
    Some(normal)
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

    #[test]
    fn a_serial_has_no_case_and_a_uuid_no_byte_order() {
        let same =
            |kind, one, other| HostId::new(kind, one).unwrap().is_same_hardware(&HostId::new(kind, other).unwrap());
        let uuid = "4c4c4544-0042-3510-8054-b4c04f4e3732";
        assert!(same(HostKind::Uuid, uuid, "44454C4C-4200-1035-8054-B4C04F4E3732"));
        assert!(!same(HostKind::Uuid, uuid, "44454c4c-4200-1035-5480-b4c04f4e3732"));
        assert!(same(HostKind::Serial, "4b5tn72", "4B5TN72") && !same(HostKind::Serial, "4B5TN72", "4B5TN73"));
    }
}
