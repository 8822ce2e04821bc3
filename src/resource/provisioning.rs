//! Provisioning (metal3.io): the network that bare-metal machines boot on.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::fields::Fields;
use crate::document::{Element, Findings};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Provisioning {
    pub interface: Option<String>,
    /// Absent if the object names no usable range. Nobody is served then.
    pub range: Option<AddressRange>,
}

impl Provisioning {
    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        let interface = Some(spec.text("provisioningInterface").to_string()).filter(|name| !name.is_empty());
        let key = if spec.text("provisioningDHCPRange").is_empty() {
            "provisioningNetworkCIDR"
        } else {
            "provisioningDHCPRange"
        };
        let range = spec.text(key).parse().map_err(|message: &str| spec.error(key, message)).ok();
        (Self { interface, range: range.filter(|_| !findings.has_errors()) }, findings)
    }
}

/// Addresses of one family, from the first to the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AddressRange(IpAddr, IpAddr);

impl AddressRange {
    pub fn contains(&self, address: IpAddr) -> bool {
        (self.0..=self.1).contains(&address.to_canonical())
    }
}

impl FromStr for AddressRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(network) = text.trim().parse::<IpNet>() {
            return Ok(Self(network.network(), network.broadcast()));
        }
        let address = |text: &str| {
            text.trim()
                .parse()
                .as_ref()
                .map(IpAddr::to_canonical)
                .or(Err("expected an address, a CIDR, or a range `A-B` or `A,B`"))
        };
        let (first, last) = text.split_once(['-', ',']).unwrap_or((text, text));
        match (address(first)?, address(last)?) {
            (first, last) if first.is_ipv4() != last.is_ipv4() => Err("a range cannot mix IPv4 and IPv6"),
            (first, last) if first > last => Err("the range ends before it starts"),
            (first, last) => Ok(Self(first, last)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_holds_its_ends_and_only_its_family() {
        let holds =
            |range: &str, address: &str| range.parse::<AddressRange>().unwrap().contains(address.parse().unwrap());
        assert!(holds("10.0.0.5, 10.0.0.9", "10.0.0.9") && holds("10.0.0.5-10.0.0.9", "::ffff:10.0.0.5"));
        assert!(holds("10.0.0.77/24", "10.0.0.1") && holds("fd00::/64", "fd00::1") && holds("::1", "::1"));
        assert!(!holds("10.0.0.5-10.0.0.9", "10.0.0.10") && !holds("0.0.0.0/0", "::1") && !holds("::/0", "10.0.0.1"));
        for bad in ["", "10.0.0.9-10.0.0.5", "10.0.0.1-::1", "10.0.0.0/33"] {
            assert!(bad.parse::<AddressRange>().is_err(), "{bad}");
        }
    }
}
