//! Which machines a HostConfig is for, and which it might be for when its `match` has a mistake.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::{Data, Element, Severity, nearest};
use crate::resource::fields::Fields;
use crate::resource::{HostId, HostKind, canonical_network};

const KEYS: [&str; 5] = ["macs", "hostnames", "uuids", "serials", "addresses"];

/// This is a part of a HostConfig's `match` that cannot be taken as it is written.
#[derive(Debug, Clone, PartialEq)]
pub enum UnreadableMatch {
    /// Values stand under a wrong key or lack quotes, but they show which hosts are meant.
    Misplaced,
    /// The text is no identity of this kind.
    Identity(HostKind, Box<str>),
    Address,
    /// Nothing shows which hosts are meant.
    Unknown,
}

impl UnreadableMatch {
    /// Says whether this could stand for a host that gives these identities.
    pub fn could_mean(&self, named: &[HostId]) -> bool {
        match self {
            Self::Misplaced => false,
            Self::Identity(kind, _) => named.iter().any(|host| host.kind == *kind),
            Self::Address => true,
            Self::Unknown => !named.is_empty(),
        }
    }

    /// Says whether this is one slip of the finger from one of these identities.
    pub fn resembles(&self, named: &[HostId]) -> bool {
        let Self::Identity(kind, text) = self else { return false };
        let plain = |text: &str| text.to_lowercase().replace([':', '-', '.', ' '], "");
        named.iter().any(|host| host.kind == *kind && strsim::levenshtein(&plain(&host.value), &plain(text)) <= 1)
    }
}

#[derive(Default)]
pub(super) struct HostMatch {
    pub identities: Vec<HostId>,
    pub networks: Vec<IpNet>,
    pub unreadable: Vec<UnreadableMatch>,
}

impl HostMatch {
    pub fn read(spec: &mut Fields<'_>) -> Self {
        let findings_before = spec.findings.0.len();
        let mut matching = spec.object("match");
        matching.only(&KEYS, Severity::Error);
        let mut read = Self::default();
        for kind in HostKind::ALL {
            read.identities.extend(matching.list(kind.plural(), |text| HostId::new(kind, text)));
        }
        read.identities.shrink_to_fit();
        read.networks =
            matching.list("addresses", |text| network(text).ok_or("this is neither an IP address nor a CIDR"));
        if spec.findings.0.len() > findings_before {
            read.unreadable.push(UnreadableMatch::Misplaced);
        }
        read
    }

    pub fn is_empty(&self) -> bool {
        self.identities.is_empty() && self.networks.is_empty()
    }

    /// Searches an invalid HostConfig for the hosts that it was meant for, so that none boots without its overlay.
    pub fn add_probably_meant(&mut self, object: &Element) {
        let mut found = Self::default();
        found.search(object, false);
        if found.identities.len() > self.identities.len() || found.networks.len() > self.networks.len() {
            self.unreadable.push(UnreadableMatch::Misplaced);
        }
        if found.is_empty() && found.unreadable.is_empty() {
            self.unreadable.push(UnreadableMatch::Unknown);
        }
        self.unreadable.append(&mut found.unreadable);
        // The search finds all that was read in the right place too.
        (self.identities, self.networks) = (found.identities, found.networks);
    }

    fn search(&mut self, node: &Element, is_match: bool) {
        for item in node.items() {
            self.search(item, is_match);
        }
        for entry in node.entries() {
            match list_meant_by(&entry.key) {
                Some(list) if !entry.node.is_map() => self.add_values(list, &entry.node),
                _ if is_match => self.unreadable.push(UnreadableMatch::Unknown),
                // An Ignition config has keys such as `uuid` of its own.
                _ if &*entry.key == "metadata" || &*entry.key == "config" => {}
                _ if entry.node.get("ignition").is_some() => {}
                _ => self.search(&entry.node, nearest(&entry.key, ["match", "matches"]).is_some()),
            }
        }
    }

    fn add_values(&mut self, list: &str, node: &Element) {
        let text = match &node.data {
            Data::Null => return,
            Data::List(items) => {
                for item in items {
                    self.add_values(list, item);
                }
                return;
            }
            Data::Text(text) => text.to_string(),
            Data::Number(digits) => digits.to_string(),
            // A number that was spelt otherwise, such as 0123, has lost its digits.
            Data::Int(number) if number.to_string().len() == node.span.range().len() => number.to_string(),
            _ => String::new(),
        };
        match HostKind::ALL.into_iter().find(|kind| kind.plural() == list) {
            Some(kind) => match HostId::new(kind, &text) {
                Ok(identity) => self.identities.push(identity),
                Err(_) => self.unreadable.push(UnreadableMatch::Identity(kind, text.chars().take(64).collect())),
            },
            None => match network(&text) {
                Some(network) => self.networks.push(network),
                None => self.unreadable.push(UnreadableMatch::Address),
            },
        }
    }
}

/// Returns the list that a singular or misspelt key stands for.
fn list_meant_by(key: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    // `mach` is as near to `macs` as to `match`.
    if nearest(&key, ["match"]).is_some() {
        return None;
    }
    match HostKind::ALL.into_iter().find(|kind| key.starts_with(kind.as_str())) {
        Some(kind) => Some(kind.plural()),
        None if key.starts_with("addr") || key == "ip" || key == "ips" => Some("addresses"),
        None => nearest(&key, KEYS),
    }
}

fn network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
    Some(canonical_network(network).trunc())
}
