//! The name and port by which a machine can reach this server and trust it.

use std::net::IpAddr;

use hyper::http::uri::Authority;
use rustls::pki_types::DnsName;

use super::FleetState;
use crate::refusal::{Reason, Refusal};

/// This is how a request reached the server.
pub struct UsedAddress {
    /// This is the `Host` header, which nothing has checked.
    pub authority: Option<String>,
    pub is_secure: bool,
}

impl FleetState {
    /// Returns `--advertise`, or else the bind address, or else the Provisioning object's address.
    pub fn advertised_host(&self) -> Option<String> {
        let bound = self.options.bind_address.filter(|address| !address.is_unspecified());
        let provisioned = || self.surroundings.views.borrow().snapshot.as_ref()?.inputs.provisioning.as_ref()?.ip;
        self.options.advertise.clone().or_else(|| Some(bound.or_else(provisioned)?.to_string()))
    }

    /// Returns `https://HOST:PORT`, with a host that the certificate covers. Apart from its punctuation it holds only
    /// letters, digits, `-` and `_`, so it is safe in a script.
    pub fn secure_origin(&self, request: &UsedAddress) -> Result<String, Refusal> {
        let (Some(identity), Some(&port)) = (&self.surroundings.certificate, self.secure_port.get()) else {
            return Err(Reason::NoSecureAddress.because("the TLS port is off; turn --secure-port on"));
        };
        let advertised = self.advertised_host().map(|host| (host, port));
        let used = request.authority.as_deref().and_then(host_and_port).map(|(host, given_port)| {
            // A load balancer may have another port than ours.
            (host, if request.is_secure { given_port.unwrap_or(443) } else { port })
        });
        // A machine that reached a loopback address did so through some forwarding, as under QEMU.
        let is_given = self.options.advertise.is_some();
        let is_loopback = |(host, _): &(String, u16)| host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let mut candidates = if !is_given && advertised.as_ref().is_some_and(is_loopback) {
            used.into_iter().chain(advertised)
        } else {
            advertised.into_iter().chain(used)
        };
        let identity = identity.borrow();
        match candidates.find(|(host, _)| covers(&identity.certificate.names, host)) {
            Some((host, port)) if host.contains(':') => Ok(format!("https://[{host}]:{port}")),
            Some((host, port)) => Ok(format!("https://{host}:{port}")),
            None => Err(Reason::NoSecureAddress
                .because("the certificate has no name that this machine is known to reach; set --advertise")),
        }
    }
}

/// Whether a certificate with these names is valid for the host.
pub fn covers(names: &[String], host: &str) -> bool {
    let parent = host.split_once('.').map(|(_, parent)| parent).filter(|_| host.parse::<IpAddr>().is_err());
    names.iter().any(|name| match (name.strip_prefix("*."), parent) {
        (Some(domain), Some(parent)) => domain.eq_ignore_ascii_case(parent),
        _ => name.eq_ignore_ascii_case(host),
    })
}

/// Reads a `Host` header. What comes back is written anew from an address, or is a valid DNS name.
fn host_and_port(header: &str) -> Option<(String, Option<u16>)> {
    let authority: Authority = header.parse().ok()?;
    let host = authority.host().trim_start_matches('[').trim_end_matches([']', '.']);
    let host = match host.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => DnsName::try_from(host).ok()?.as_ref().to_ascii_lowercase(),
    };
    Some((host, authority.port_u16()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_that_the_certificate_covers_is_taken_from_a_client() {
        let names = ["*.example.com", "mcs", "2001:db8::1"].map(String::from);
        let taken = |header| host_and_port(header).filter(|(host, _)| covers(&names, host));
        assert_eq!(taken("A.Example.com.:8443"), Some(("a.example.com".into(), Some(8443))));
        assert_eq!(taken("[2001:db8:0::1]"), Some(("2001:db8::1".into(), None)));
        for header in ["example.com", "a.b.example.com", "$(id).example.com", "a'.example.com", "*.example.com", ""] {
            assert_eq!(taken(header), None, "{header}");
        }
    }
}
