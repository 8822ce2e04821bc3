//! HostConfig: an overlay for some machines of a pool.

mod host_match;

use ipnet::IpNet;

use self::host_match::{HostMatch, UnreadableMatch};
use super::HostId;
use super::fields::Fields;
use crate::document::{Code, Data, Diagnostic, Element, Findings, Severity, Source, Text};
use crate::ignition::{Config, Spec, TranslateOptions, v3};

#[derive(Debug, Clone, PartialEq)]
pub struct HostConfig {
    pub name: Text,
    /// An empty list stands for every pool.
    pub pools: Vec<Text>,
    pub identities: Vec<HostId>,
    pub networks: Vec<IpNet>,
    /// Only an invalid object has any of these.
    pub unreadable: Vec<UnreadableMatch>,
    pub allow_override: bool,
    pub host_token_only: bool,
    /// The error says why the object is invalid. Its matches still hold, so that those hosts wait.
    pub overlay: Result<v3::Config, String>,
}

impl HostConfig {
    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        let mut pools = spec.texts("pools");
        if spec.findings.has_errors() {
            // The pool that cannot be read might be any.
            pools.clear();
        }
        // An unknown key is an error, since a misspelt `hostTokenOnly` would hand the overlay to anyone.
        spec.only(&["pools", "match", "allowOverride", "hostTokenOnly", "config"], Severity::Error);
        let (allow_override, host_token_only) = (spec.flag("allowOverride"), spec.flag("hostTokenOnly"));

        let mut hosts = HostMatch::read(&mut spec);
        if hosts.identities.is_empty() && !spec.findings.has_errors() {
            if hosts.is_empty() {
                spec.error("match", "this HostConfig matches no host")
                    .hint("list macs, hostnames, uuids, serials or addresses");
            } else if host_token_only {
                spec.error("hostTokenOnly", "no token can name a host that is matched by address alone")
                    .hint("add a MAC, hostname, UUID or serial");
            }
        }
        if spec.findings.has_errors() {
            hosts.add_probably_meant(object);
        }

        let config = overlay(&mut spec);
        let overlay = if hosts.unreadable.iter().any(|part| *part != UnreadableMatch::Misplaced) {
            Err(format!("{}; every host that it might be meant for waits", findings.summary()))
        } else if findings.has_errors() {
            Err(findings.summary())
        } else {
            Ok(config)
        };
        let host = Self {
            name: super::name_of(object).into(),
            pools,
            // A host that only might be meant must get the 500 that it retries, and not a 403 that ends its boot.
            host_token_only: host_token_only && hosts.unreadable.is_empty(),
            identities: hosts.identities,
            networks: hosts.networks,
            unreadable: hosts.unreadable,
            allow_override,
            overlay,
        };
        (host, findings)
    }

    /// Takes a name that YAML reads as a boolean or a number, such as `no` or `101`, as it is spelt. Returns a warning
    /// if it did.
    pub fn quote_name(object: &mut Element, source: &Source) -> Option<Diagnostic> {
        let name = child(child(object, "metadata")?, "name")?;
        if !matches!(name.data, Data::Bool(_) | Data::Int(_) | Data::Number(_)) {
            return None;
        }
        let message = format!("this name is read as {}, so a cluster would refuse it", name.kind_name());
        name.data = Data::Text(source.slice(name.span).into());
        let warning = source.at(name.span.range().start, Severity::Warning, &message);
        Some(warning.with_code(Code::ObjectName).with_hint("put it in quotes"))
    }

    /// Says whether an unreadable match might stand for this host. One that has a HostConfig of its own is unlikely to
    /// be meant, unless the unreadable value is nearly its identity.
    pub fn might_be_meant_for(&self, named: &[HostId], has_its_own: bool) -> bool {
        self.unreadable.iter().any(|part| if has_its_own { part.resembles(named) } else { part.could_mean(named) })
    }

    pub fn applies_to(&self, pool: &str) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|listed| &**listed == pool)
    }
}

fn overlay(spec: &mut Fields<'_>) -> v3::Config {
    let (config, mut findings) = spec.node.get("config").map(Config::read).unwrap_or_default();
    let config = config.and_then(|config| config.into_v3(&TranslateOptions::default(), &mut findings));
    spec.findings.absorb(&spec.at.key("config"), findings);
    config.unwrap_or_else(|| v3::Config::empty(Spec::V3_0))
}

fn child<'a>(node: &'a mut Element, key: &str) -> Option<&'a mut Element> {
    let Data::Map(entries) = &mut node.data else { return None };
    entries.iter_mut().rfind(|entry| &*entry.key == key).map(|entry| &mut entry.node)
}
