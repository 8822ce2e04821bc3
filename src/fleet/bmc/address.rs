//! The cell under `bmc`.

use std::net::{Ipv4Addr, Ipv6Addr};

const FORMS: &str = "it reads https://HOST for Redfish, or ipmi://HOST";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    Redfish,
    Ipmi,
}

/// An address is in normal form, so that two spellings of one BMC are equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BmcAddress {
    pub protocol: Protocol,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    /// This is the path of one system, on a BMC that has several.
    pub system: Option<String>,
}

impl BmcAddress {
    /// No error quotes the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('@') {
            return Err("it must hold no user or password");
        }
        let (scheme, rest) = text.split_once("://").ok_or(FORMS)?;
        let (protocol, usual_port) = match &*scheme.to_ascii_lowercase() {
            "https" => (Protocol::Redfish, 443),
            "ipmi" => (Protocol::Ipmi, 623),
            "http" => return Err("plain HTTP would give the password away; use https://"),
            _ => return Err(FORMS),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, Some(port)),
            None => (authority, None),
        };
        let host = normal_host(host).ok_or("its host must be a name, an IPv4 address, or an IPv6 one in brackets")?;
        let port = port.map_or(Some(usual_port), |port| port.parse().ok().filter(|port| *port != 0));
        let port = port.ok_or("its port must be a number from 1 to 65535")?;
        Ok(Self { protocol, host, port, system: system_path(protocol, path)? })
    }

    /// Returns `HOST:PORT`, which names the BMC whatever its systems.
    pub fn endpoint(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

fn normal_host(host: &str) -> Option<String> {
    if let Some(inner) = host.strip_prefix('[') {
        return Some(inner.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_string());
    }
    let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        is_plain && !label.is_empty() && !label.starts_with('-')
    };
    // Resolvers would read 192.0.2.010 as octal, and so reach another machine.
    let last = name.rsplit('.').next()?;
    let is_numeric = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
    let is_valid = if is_numeric { name.parse::<Ipv4Addr>().is_ok() } else { name.split('.').all(is_label) };
    (is_valid && name.len() <= 253).then_some(name)
}

fn system_path(protocol: Protocol, path: &str) -> Result<Option<String>, &'static str> {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#\\".contains(&byte));
    match (protocol, path.trim_end_matches('/')) {
        (_, "") | (Protocol::Redfish, "/redfish" | "/redfish/v1" | "/redfish/v1/Systems") => Ok(None),
        (Protocol::Redfish, path) if is_plain && path.starts_with("/redfish/") => Ok(Some(path.into())),
        (Protocol::Redfish, _) => Err("its path must be that of a system, such as /redfish/v1/Systems/1"),
        (Protocol::Ipmi, _) => Err("an IPMI address has no path"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_has_one_form() {
        for (text, endpoint, system) in [
            ("HTTPS://Bmc-1.Example.com./", "bmc-1.example.com:443", None),
            ("https://192.0.2.9:8443/redfish/v1/", "192.0.2.9:8443", None),
            ("https://[2001:DB8:0::9]/redfish/v1/Systems/2/", "[2001:db8::9]:443", Some("/redfish/v1/Systems/2")),
            ("ipmi://192.0.2.9", "192.0.2.9:623", None),
            ("ipmi://[::1]:6230", "[::1]:6230", None),
        ] {
            let address = BmcAddress::parse(text).unwrap();
            assert_eq!((&*address.endpoint(), address.system.as_deref()), (endpoint, system));
        }
    }

    #[test]
    fn what_could_reach_another_place_is_refused() {
        for text in [
            "192.0.2.9",
            "http://192.0.2.9",
            "https://",
            "https://root:calvin@192.0.2.9",
            "https://192.0.2.010",
            "https://2001:db8::9",
            "https://a:0",
            "https://a:65536",
            "https://a b",
            "https://a?b",
            "https://a/login.html",
            "ipmi://-oProxy",
            "ipmi://a/redfish/v1/Systems/1",
        ] {
            assert!(BmcAddress::parse(text).is_err(), "{text}");
        }
    }
}
