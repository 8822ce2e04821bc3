//! HostConfig: an overlay for some machines of a pool.

use std::net::IpAddr;

use ipnet::IpNet;

use super::fields::Fields;
use super::{HostId, HostKind};
use crate::document::{Data, Element, Findings, Severity, Text};
use crate::ignition::{Config, Spec, TranslateOptions, v3};

#[derive(Debug, Clone, PartialEq)]
pub struct HostConfig {
    pub name: Text,
    /// Empty for every pool.
    pub pools: Vec<Text>,
    pub identities: Vec<HostId>,
    pub networks: Vec<IpNet>,
    pub allow_override: bool,
    pub host_token_only: bool,
    /// Or why the object is invalid. Its readable matches still hold, so that those hosts wait.
    pub overlay: Result<v3::Config, String>,
}

impl HostConfig {
    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        // An error, since a misspelt `hostTokenOnly` would hand the overlay to anyone.
        spec.only(&["pools", "match", "allowOverride", "hostTokenOnly", "config"], Severity::Error);
        let (pools, allow_override, host_token_only) =
            (spec.texts("pools"), spec.flag("allowOverride"), spec.flag("hostTokenOnly"));

        let mut matching = spec.object("match");
        matching.only(&["macs", "hostnames", "uuids", "serials", "addresses"], Severity::Error);
        let mut identities: Vec<_> = HostKind::ALL
            .into_iter()
            .flat_map(|kind| matching.list(kind.plural(), |text| HostId::new(kind, text)))
            .collect();
        if matching.findings.has_errors() {
            identities.extend(probably_meant(matching.node));
        }
        identities.shrink_to_fit();
        let networks =
            matching.list("addresses", |text| network(text).ok_or("this is neither an IP address nor a CIDR"));
        if identities.is_empty() && !spec.findings.has_errors() {
            if networks.is_empty() {
                spec.error("match", "this HostConfig matches no host")
                    .hint("list macs, hostnames, uuids, serials or addresses");
            } else if host_token_only {
                spec.error("hostTokenOnly", "no token can name a host that is matched by address alone")
                    .hint("add a MAC, hostname, UUID or serial");
            }
        }

        let (config, mut inner) = spec.node.get("config").map_or((None, Findings::default()), Config::read);
        let config = config.and_then(|config| config.into_v3(&TranslateOptions::default(), &mut inner));
        spec.findings.absorb(&spec.at.key("config"), inner);
        let overlay = match findings.has_errors() {
            true => Err(findings.summary()),
            false => Ok(config.unwrap_or_else(|| v3::Config::empty(Spec::V3_0))),
        };
        (
            Self {
                name: super::name_of(object).into(),
                pools,
                identities,
                networks,
                allow_override,
                host_token_only,
                overlay,
            },
            findings,
        )
    }

    pub fn applies_to(&self, pool: &str) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|listed| &**listed == pool)
    }
}

/// The hosts behind a singular key or an unquoted number. They should wait, and not boot without their overlay.
fn probably_meant(matching: &Element) -> Vec<HostId> {
    let mut meant = Vec::new();
    for entry in matching.entries() {
        let Some(kind) = HostKind::ALL.into_iter().find(|kind| entry.key.to_lowercase().starts_with(kind.as_str()))
        else {
            continue;
        };
        let values = entry.node.items().iter().chain([&entry.node]).filter_map(|node| match &node.data {
            Data::Text(text) => Some(text.to_string()),
            Data::Int(number) => Some(number.to_string()),
            Data::Number(digits) => Some(digits.to_string()),
            _ => None,
        });
        meant.extend(values.filter_map(|value| HostId::new(kind, &value).ok()));
    }
    meant
}

fn network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    text.parse::<IpNet>()
        .map(|network| network.trunc())
        .or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()))
        .ok()
}
