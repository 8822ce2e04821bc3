//! Ranges of addresses, as flags and objects spell them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

/// Rewrites a network inside `::ffff:0:0/96` as the IPv4 network that it stands for.
///
/// Peers are always compared in that form, so the IPv6 spelling would match nobody.
pub fn canonical_network(network: IpNet) -> IpNet {
    if let IpNet::V6(v6) = network
        && let Some(address) = v6.addr().to_ipv4_mapped()
        && let Some(prefix) = v6.prefix_len().checked_sub(96)
        && let Ok(v4) = Ipv4Net::new(address, prefix)
    {
        return IpNet::V4(v4);
    }
    network
}

/// Addresses of one family, from the first to the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AddressRange {
    first: IpAddr,
    last: IpAddr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AddressRangeError {
    #[error("expected an address, a CIDR, or a range `A-B` or `A,B`")]
    Malformed,
    #[error("a range cannot mix IPv4 and IPv6")]
    MixedFamilies,
    #[error("the range ends before it starts")]
    Backwards,
}

impl AddressRange {
    pub fn new(first: IpAddr, last: IpAddr) -> Result<Self, AddressRangeError> {
        let (first, last) = (first.to_canonical(), last.to_canonical());
        if first.is_ipv4() != last.is_ipv4() {
            return Err(AddressRangeError::MixedFamilies);
        }
        if first > last {
            return Err(AddressRangeError::Backwards);
        }
        Ok(Self { first, last })
    }

    pub fn first(&self) -> IpAddr {
        self.first
    }

    pub fn last(&self) -> IpAddr {
        self.last
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        (self.first()..=self.last()).contains(&address.to_canonical())
    }
}

impl From<IpNet> for AddressRange {
    fn from(network: IpNet) -> Self {
        let network = canonical_network(network);
        Self { first: network.network(), last: network.broadcast() }
    }
}

impl FromStr for AddressRange {
    type Err = AddressRangeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(network) = text.trim().parse::<IpNet>() {
            return Ok(network.into());
        }
        let address = |text: &str| text.trim().parse().map_err(|_| AddressRangeError::Malformed);
        let (first, last) = text.split_once(['-', ',']).unwrap_or((text, text));
        Self::new(address(first)?, address(last)?)
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{},{}", self.first, self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(range: &str, address: &str) -> bool {
        range.parse::<AddressRange>().unwrap().contains(address.parse().unwrap())
    }

    #[test]
    fn a_range_holds_its_ends_and_only_its_family() {
        assert!(holds("10.0.0.5, 10.0.0.9", "10.0.0.9") && holds("10.0.0.5-10.0.0.9", "::ffff:10.0.0.5"));
        assert!(holds("10.0.0.77/24", "10.0.0.1") && holds("fd00::/64", "fd00::1") && holds("::1", "::1"));
        assert!(!holds("10.0.0.5-10.0.0.9", "10.0.0.10") && !holds("0.0.0.0/0", "::1") && !holds("::/0", "10.0.0.1"));
        for bad in ["", "10.0.0.9-10.0.0.5", "10.0.0.1-::1", "10.0.0.0/33"] {
            assert!(bad.parse::<AddressRange>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_ipv4_range_may_be_spelt_as_ipv6() {
        for range in ["::ffff:127.0.0.5/128", "::ffff:127.0.0.0/125", "::ffff:127.0.0.5", "::ffff:127.0.0.1-127.0.0.5"]
        {
            assert!(holds(range, "127.0.0.5") && holds(range, "::ffff:127.0.0.5"), "{range}");
            assert!(!holds(range, "127.0.0.8"), "{range}");
        }
        assert!(holds("::ffff:0:0/96", "192.0.2.1"));
    }
}
