//! Rows that have in common what each machine needs for itself.

use std::collections::HashMap;

use super::{Host, Inventory};
use crate::document::text::printable;
use crate::document::{Code, Severity, Source};
use crate::fleet::grouped_findings::RowFindings;
use crate::resource::{HostId, HostKind};

const OWN: &str = "each machine needs its own";

impl Inventory {
    /// `sources` and `findings` have one entry for each file.
    pub(super) fn index_identities(&mut self, sources: &[&Source], findings: &mut [RowFindings<'_>]) {
        for host in &self.hosts {
            let hostname = HostId::new(HostKind::Hostname, &host.name);
            for identity in hostname.iter().chain(&host.identities) {
                let earlier = self.by_identity.find(identity, &self.hosts);
                let Some(first) = earlier.or_else(|| self.by_identity.holders(identity, &self.hosts).next()) else {
                    self.by_identity.add(identity, host);
                    continue;
                };
                let what = if identity.kind == HostKind::Hostname { "name" } else { identity.kind.as_str() };
                let mut message = shared(what, &identity.value, host, first, sources);
                let mut severity = Severity::Error;
                if identity.kind != HostKind::Hostname && !first.identities.contains(identity) {
                    message +=
                        if identity.kind == HostKind::Uuid { ", in another notation" } else { ", in another case" };
                    // Firmware may report either spelling, so only a MAC of its own keeps each machine to its row.
                    if host.macs().next().is_some() && first.macs().next().is_some() {
                        severity = Severity::Warning;
                        self.by_identity.add(identity, host);
                    }
                }
                findings[host.sheet].add(host.offset, severity, Code::InventoryDuplicate, message, OWN);
            }
        }
    }

    pub(super) fn warn_of_shared_addresses(&self, sources: &[&Source], findings: &mut [RowFindings<'_>]) {
        let mut first_with = HashMap::new();
        for host in &self.hosts {
            let Some(address) = self.cell(host, "ip") else { continue };
            let first = *first_with.entry(address).or_insert(host);
            if first.position != host.position {
                let message = shared("ip", address, host, first, sources);
                findings[host.sheet].add(host.offset, Severity::Warning, Code::InventorySharedAddress, message, OWN);
            }
        }
    }
}

fn shared(what: &str, value: &str, host: &Host, first: &Host, sources: &[&Source]) -> String {
    let place = sources[first.sheet].at(first.offset, Severity::Note, "");
    let file = if first.sheet == host.sheet { String::new() } else { format!(" of {}", place.file) };
    format!("the {what} {} is also that of {} on line {}{file}", printable(value), first.name, place.line)
}
