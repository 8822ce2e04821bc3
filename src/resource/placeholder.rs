//! The values that firmware reports when its maker never filled in a serial number or a UUID.

use super::HostKind;

/// Each is compared in lower case, with only its letters and digits.
const TEXTS: [&str; 32] = [
    "123456789",
    "1234567890",
    "0123456789",
    "0123456789abcdef",
    "baseboardserialnumber",
    "boardserialnumber",
    "chassisserialnumber",
    "default",
    "defaultstring",
    "empty",
    "invalid",
    "na",
    "nil",
    "none",
    "noserial",
    "notapplicable",
    "notavailable",
    "notdefined",
    "notpresent",
    "notset",
    "notsettable",
    "notspecified",
    "null",
    "oem",
    "serial",
    "serialnumber",
    "systemserial",
    "systemserialnumber",
    "tbd",
    "undefined",
    "unknown",
    "unspecified",
];
const BEGINNINGS: [&str; 5] = ["tobefilled", "tobeset", "type1product", "type2board", "sernum0"];
/// Each is here in both byte orders.
const UUIDS: [&str; 8] = [
    "03000200040005000006000700080009",
    "00020003000400050006000700080009",
    "12345678123456789012123456789012",
    "78563412341278569012123456789012",
    "123456781234567890abcddeefaabbcc",
    "785634123412785690abcddeefaabbcc",
    // Dell makes its UUID from the service tag, and these come from a blank one.
    "4c4c4544000020108020",
    "44454c4c000010208020",
];

pub(super) fn is_placeholder(kind: HostKind, value: &str) -> bool {
    let bare: String = value.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    match kind {
        HostKind::Hostname => false,
        HostKind::Mac => bare == "000000000000" || bare == "ffffffffffff",
        HostKind::Serial | HostKind::Uuid => {
            is_one_repeated_sign(&bare)
                || TEXTS.contains(&&*bare)
                || BEGINNINGS.iter().chain(&UUIDS).any(|beginning| bare.starts_with(beginning))
        }
    }
}

/// A lab may count its machines from `0` past `11111`, but nobody numbers one `000` or `xxx`.
fn is_one_repeated_sign(bare: &str) -> bool {
    let Some(first) = bare.chars().next() else { return true };
    let fewest = if matches!(first, '1'..='9') { 6 } else { 3 };
    bare.len() >= fewest && bare.chars().all(|letter| letter == first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_many_boards_share_identifies_nothing() {
        for value in [
            "To Be Filled By O.E.M.",
            "To be filled by OEM",
            "Default string",
            "Not Specified",
            "System Serial Number",
            "N/A",
            "0123456789",
            "000",
            "11111111",
            "........",
            "XXXXXXXX",
            "03000200-0400-0500-0006-000700080009",
            "00020003-0004-0005-0006-000700080009",
            "00000000-0000-0000-0000-000000000000",
            "ffffffff-ffff-ffff-ffff-ffffffffffff",
            "4c4c4544-0000-2010-8020-80c04f202020",
        ] {
            assert!(is_placeholder(HostKind::Serial, value) && is_placeholder(HostKind::Uuid, value), "{value}");
        }
        for value in ["4B5TN72", "S1", "0", "111", "0123456789AB", "NA12345", "4c4c4544-0042-3510-8054-b4c04f4e3732"] {
            assert!(!is_placeholder(HostKind::Serial, value) && !is_placeholder(HostKind::Uuid, value), "{value}");
        }
    }
}
