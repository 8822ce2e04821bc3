//! The cells that tell one machine from another.

use super::junk::{AS_TEXT, is_rounded};
use super::row::Fault;
use crate::resource::{HostId, HostKind};

/// Returns the identities in the order of `Host::identities`, with their placeholders.
pub(super) fn read(mac_cells: &[&str], uuid: Option<&str>, serial: Option<&str>) -> Result<Vec<HostId>, Fault> {
    let mut all = Vec::new();
    for cell in mac_cells {
        refuse_rounded(HostKind::Mac, cell)?;
        for mac in macs(cell)? {
            if !all.contains(&mac) {
                all.push(mac);
            }
        }
    }
    for (kind, cell) in [(HostKind::Uuid, uuid), (HostKind::Serial, serial)] {
        let Some(cell) = cell else { continue };
        refuse_rounded(kind, cell)?;
        let malformed = |cause| Fault::new(format!("the {} is malformed: {cause}", kind.as_str()), "correct the cell");
        all.push(HostId::new(kind, cell).map_err(malformed)?);
    }
    Ok(all)
}

fn refuse_rounded(kind: HostKind, cell: &str) -> Result<(), Fault> {
    if is_rounded(cell) {
        return Err(Fault::new(format!("the {} has been rounded like a number", kind.as_str()), AS_TEXT));
    }
    Ok(())
}

fn macs(cell: &str) -> Result<Vec<HostId>, Fault> {
    let mut macs = Vec::new();
    for part in cell.split([',', ';', '|', '/', '\n']) {
        // A label may print one address with spaces between its bytes.
        match mac(part.trim()) {
            Some(whole) => macs.push(whole),
            None => {
                for word in part.split_whitespace() {
                    macs.push(mac(word).ok_or_else(|| malformed_mac(word))?);
                }
            }
        }
    }
    Ok(macs)
}

/// Reads twelve digits in groups of one size, or six groups that may lack their leading zeros, as `arp` prints them.
fn mac(text: &str) -> Option<HostId> {
    let separator = text.chars().find(|letter| ":-. ".contains(*letter)).unwrap_or(':');
    let groups: Vec<_> = text.split(separator).collect();
    let digits: String = match groups.len() {
        6 if separator == ':' && groups.iter().all(|group| matches!(group.len(), 1 | 2)) => {
            groups.iter().map(|group| format!("{group:0>2}")).collect()
        }
        count @ (1 | 2 | 3 | 6) if groups.iter().all(|group| group.len() == 12 / count) => groups.concat(),
        _ => return None,
    };
    let dotted = [digits.get(..4)?, digits.get(4..8)?, digits.get(8..)?].join(".");
    HostId::new(HostKind::Mac, &dotted).ok()
}

fn malformed_mac(text: &str) -> Fault {
    if (6..12).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Fault::new("the mac is malformed: it may have lost its leading zeros, like a number", AS_TEXT);
    }
    Fault::new(
        "the mac is malformed: a MAC address has twelve hex digits, as in 52:54:00:ab:cd:ef or 525400ABCDEF",
        "separate several MACs with spaces or commas",
    )
}
