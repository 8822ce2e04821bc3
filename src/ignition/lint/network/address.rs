//! Addresses that are malformed, or that parse and cannot work.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Faults;
use crate::document::Code;

/// A value with the number of its line.
pub(super) type OnLine<T> = (usize, T);

/// Quotes a value, unless it is so unlike an address that it could be a secret.
pub(super) fn shown(value: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_hexdigit() || b".:/,;- ".contains(&byte);
    match value {
        "" => "an empty value".into(),
        _ if value.len() <= 100 && value.contains(['.', ':', '/']) && value.bytes().all(is_plain) => {
            format!("`{value}`")
        }
        _ => "the value".into(),
    }
}

pub(super) fn is_exclusive(address: &IpAddr) -> bool {
    !address.is_loopback() && !address.is_unspecified() && !is_link_local(address)
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

pub(super) fn check_usable(addresses: &[OnLine<IpNet>], faults: &mut Faults<'_>) {
    // networkd picks an address itself for one that is all zeros.
    for (line, network) in addresses.iter().filter(|(_, network)| !network.addr().is_unspecified()) {
        let address = network.addr();
        let has_broadcast = address.is_ipv4() && network.prefix_len() <= 30;
        let cause = if network.prefix_len() == 0 {
            "has a prefix of 0, which puts every address on this link"
        } else if address.is_multicast() {
            "is a multicast address"
        } else if has_broadcast && address == network.network() {
            "is the address of the network itself"
        } else if has_broadcast && address == network.broadcast() {
            "is the network's broadcast address"
        } else {
            continue;
        };
        faults.add(Code::InvalidAddress, format!("on line {line}, {network} {cause}"), "check it and its prefix");
    }
}

/// `addresses` are all that the link has, and no route leads anywhere else on it.
pub(super) fn check_gateway((line, gateway): OnLine<IpAddr>, addresses: &[OnLine<IpNet>], faults: &mut Faults<'_>) {
    let networks = addresses.iter().map(|(_, network)| network);
    let networks: Vec<_> = networks.filter(|network| network.addr().is_ipv4() == gateway.is_ipv4()).collect();
    let Some(first) = networks.first().filter(|_| is_exclusive(&gateway)) else { return };
    // Some hosting providers give out a single address, with a gateway elsewhere.
    let reaches = |network: &&IpNet| network.contains(&gateway) || network.prefix_len() == network.max_prefix_len();
    let cause = if networks.iter().any(|network| network.addr() == gateway) {
        "is the machine's own address".into()
    } else if !networks.iter().any(reaches) {
        format!("is outside the network of {first}")
    } else {
        return;
    };
    let message = format!("on line {line}, the gateway {gateway} {cause}");
    faults.add(Code::InvalidAddress, message, "check the address, its prefix and the gateway");
}

/// Accepts groups of one or two hex digits between colons or dashes. InfiniBand has 20 of them.
pub(super) fn is_mac(text: &str) -> bool {
    let is_byte = |group: &str| (1..=2).contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_hexdigit());
    matches!(text.split([':', '-']).count(), 6 | 20) && text.split([':', '-']).all(is_byte)
}

pub(super) fn is_interface_name(name: &str) -> bool {
    (1..=15).contains(&name.len()) && !name.contains(|letter: char| letter.is_whitespace() || "/:".contains(letter))
}
