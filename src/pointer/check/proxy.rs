//! Which requests go through a pointer's proxy. These are Go's rules, which differ from curl's and reqwest's.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use reqwest::Url;

use super::FetchError;
use crate::ignition::v3;

/// Returns the proxy that Ignition would use. The environment has no say.
pub fn for_url(settings: &v3::Proxy, url: &Url) -> Result<Option<Url>, FetchError> {
    let proxy = if url.scheme() == "https" { &settings.https_proxy } else { &settings.http_proxy };
    let Some(proxy) = proxy.as_deref().filter(|proxy| !proxy.is_empty()) else { return Ok(None) };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
    if host == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return Ok(None);
    }
    let port = url.port_or_known_default().unwrap_or_default();
    let mut rules = settings.no_proxy.iter().flat_map(|item| item.split(','));
    if rules.any(|rule| exempts(&rule.trim().to_lowercase(), host, address, port)) {
        return Ok(None);
    }
    proxy
        .parse()
        .map(Some)
        .map_err(|error| FetchError::new("InvalidPointer", format!("its proxy is unusable: {error}")))
}

fn exempts(rule: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if rule == "*" {
        return true;
    }
    if let Some(address) = address {
        return rule.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
            || rule.parse() == Ok(address)
            || rule.parse() == Ok(SocketAddr::new(address, port));
    }
    let domain = match rule.rsplit_once(':') {
        Some((domain, only_port)) if only_port.is_empty() || only_port.parse() == Ok(port) => domain,
        Some(_) => return false,
        None => rule,
    };
    match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (rule, url, is_proxied) in [
            ("", "https://mcs.example", true),
            ("", "http://mcs.example", false),
            ("", "https://localhost:22623", false),
            ("", "https://127.0.0.9", false),
            ("", "https://[::1]", false),
            ("*", "https://192.0.2.1", false),
            ("a.example, MCS.example", "https://mcs.example", false),
            ("mcs.example", "https://a.mcs.example", false),
            ("mcs.example", "https://amcs.example", true),
            (".mcs.example", "https://mcs.example", true),
            ("*.mcs.example", "https://a.mcs.example", false),
            ("mcs.example:443", "https://mcs.example", false),
            ("mcs.example:443", "https://mcs.example:22623", true),
            ("192.0.2.0/24", "https://192.0.2.7", false),
            ("192.0.2.0/24", "https://198.51.100.7", true),
            ("192.0.2.7:22623", "https://192.0.2.7", true),
            ("2001:db8::1", "https://[2001:db8::1]:22623", false),
            ("[2001:db8::1]:22623", "https://[2001:db8::1]:22623", false),
        ] {
            let https_proxy = Some("http://proxy.example:3128".into());
            let settings = v3::Proxy { https_proxy, no_proxy: vec![rule.into()], ..Default::default() };
            assert_eq!(for_url(&settings, &url.parse().unwrap()).unwrap().is_some(), is_proxied, "{rule} {url}");
        }
    }
}
