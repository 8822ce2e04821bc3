//! dnsmasq's configuration. It is made of addresses and checked names, and holds no text of an inventory.

use std::fmt::Display;
use std::net::IpAddr;
use std::path::Path;

use super::DhcpError;
use super::menu::Offer;
use super::plan::{Addressing, LEASE_HOURS, Lease, Plan};
use crate::netboot::loaders;

/// dnsmasq cannot look into iPXE's option 175, only search it for a byte. So it may miss that a feature is lacking,
/// but it never takes our own iPXE for incomplete, which would load it again for ever.
const WHICH_IPXE: [&str; 9] = [
    "# Firmware is handed iPXE or a shim. An iPXE is handed the first script if it has HTTP, and bzImage or EFI.",
    "dhcp-userclass=set:any-ipxe,iPXE",
    "dhcp-match=set:has-features,175",
    "dhcp-match=set:has-http,175,19",
    "dhcp-match=set:has-loader,175,24",
    "dhcp-match=set:has-loader,175,36",
    "tag-if=set:ipxe,tag:any-ipxe,tag:!has-features",
    "tag-if=set:ipxe,tag:any-ipxe,tag:has-http,tag:has-loader",
    "dhcp-no-override",
];

pub(super) fn for_dnsmasq(plan: &Plan, tftp_root: &Path) -> Result<String, DhcpError> {
    let is_odd = |letter: char| letter.is_control() || matches!(letter, '"' | '\\');
    let root = tftp_root.to_str().filter(|root| !root.contains(is_odd)).ok_or(DhcpError::OddFolder)?;
    let mut lines = vec!["# Network boot for machine-config-server. There is no DNS.".to_owned(), "port=0".into()];
    if let Some(interface) = &plan.interface {
        lines.extend([format!("interface={interface}"), "except-interface=lo".into(), "bind-interfaces".into()]);
    }
    lines.push("enable-tftp".into());
    lines.push(if root.contains([' ', ',', '#']) {
        format!("tftp-root=\"{root}\"")
    } else {
        format!("tftp-root={root}")
    });
    match &plan.addressing {
        Addressing::Elsewhere => {}
        Addressing::Proxy(own) => {
            add_tags(plan, &mut lines);
            add_proxy(plan, own, &mut lines)?;
        }
        Addressing::Lease(leases) => {
            add_tags(plan, &mut lines);
            lines.push(format!("dhcp-lease-max={}", leases.iter().map(size).sum::<u128>().clamp(1000, 1 << 20)));
            for lease in leases {
                let add = if lease.range.first().is_ipv4() { add_ipv4 } else { add_ipv6 };
                add(plan, lease, &mut lines);
            }
        }
    }
    Ok(lines.join("\n") + "\n")
}

fn add_tags(plan: &Plan, lines: &mut Vec<String>) {
    lines.extend(WHICH_IPXE.map(String::from));
    for (number, offer) in plan.offers.iter().enumerate() {
        lines.extend(offer.macs.iter().map(|mac| format!("dhcp-mac=set:list{number},{mac}")));
    }
}

/// Returns each offer, with the tags of the machines that it is for. No two hold at once.
fn tagged(plan: &Plan) -> impl Iterator<Item = (&Offer, String)> {
    plan.offers.iter().enumerate().map(|(number, offer)| {
        if !offer.macs.is_empty() {
            return (offer, format!("tag:!ipxe,tag:list{number}"));
        }
        let others = plan.offers[..number].iter().enumerate().filter(|(_, other)| other.firmware == offer.firmware);
        (offer, others.fold("tag:!ipxe".to_owned(), |tags, (other, _)| format!("{tags},tag:!list{other}")))
    })
}

fn add_proxy(plan: &Plan, own: &[IpAddr], lines: &mut Vec<String>) -> Result<(), DhcpError> {
    let next_server = own.first().ok_or(DhcpError::NoNetwork)?;
    lines.extend(own.iter().map(|address| format!("dhcp-range={address},proxy")));
    lines.push("dhcp-pxe-vendor=PXEClient,HTTPClient".into());
    add_firmwares(plan, "option:client-arch", |kind| kind.to_string(), lines);
    for (offer, tags) in tagged(plan) {
        let Offer { firmware, file, .. } = offer;
        lines
            .extend(firmware.pxe_types.iter().map(|kind| format!("pxe-service={tags},{kind},\"Network boot\",{file}")));
        if firmware.uefi.is_some() {
            lines.push(format!("dhcp-boot={tags},tag:{}-http,{}", firmware.name, loaders::url(&plan.server, file)));
        }
    }
    // iPXE ignores a proxy's answer that names no next server, although the URL needs none.
    lines.push(format!("dhcp-boot=tag:ipxe,{},,{next_server}", plan.server.at("/boot.ipxe")));
    Ok(())
}

fn add_ipv4(plan: &Plan, lease: &Lease, lines: &mut Vec<String>) {
    lines.push(format!("dhcp-range={},{},{LEASE_HOURS}h", lease.range.first(), lease.range.last()));
    lines.push("# Firmware, iPXE and the operating system each have their own client identifier.".into());
    lines.push("dhcp-ignore-clid".into());
    // An option without values is not sent, where dnsmasq would otherwise name itself.
    lines.push(format!("dhcp-option=option:router{}", listed(lease.router)));
    lines.push(format!("dhcp-option=option:dns-server{}", listed(&lease.name_servers)));
    add_firmwares(plan, "option:client-arch", |kind| kind.to_string(), lines);
    for (Offer { firmware, file, .. }, tags) in tagged(plan) {
        lines.push(format!("dhcp-boot={tags},tag:{},{file}", firmware.name));
        if firmware.uefi.is_some() {
            let tags = format!("{tags},tag:{}-http", firmware.name);
            lines.push(format!("dhcp-boot={tags},{}", loaders::url(&plan.server, file)));
            lines.push(format!("dhcp-option-force={tags},60,HTTPClient"));
        }
    }
    lines.push(format!("dhcp-boot=tag:ipxe,{}", plan.server.at("/boot.ipxe")));
}

fn add_ipv6(plan: &Plan, lease: &Lease, lines: &mut Vec<String>) {
    let server = &plan.server_over_ipv6;
    let prefix_length = lease.network.prefix_len().max(64);
    lines.push(format!("dhcp-range={},{},{prefix_length},{LEASE_HOURS}h", lease.range.first(), lease.range.last()));
    lines.push("# Advertisements tell machines the network, and to ask DHCPv6. They offer no default route.".into());
    lines.extend(["enable-ra".into(), format!("ra-param={},0,0", plan.interface.as_deref().unwrap_or("*"))]);
    if !lease.name_servers.is_empty() {
        let bracketed = lease.name_servers.iter().map(|address| format!("[{address}]"));
        lines.push(format!("dhcp-option=option6:dns-server{}", listed(bracketed)));
    }
    add_firmwares(plan, "option6:61", |kind| format!("00:{kind:02x}"), lines);
    for (Offer { firmware, file, .. }, tags) in tagged(plan).filter(|(offer, _)| offer.firmware.uefi.is_some()) {
        let tags = format!("{tags},tag:{}", firmware.name);
        lines.push(format!("dhcp-option={tags},option6:bootfile-url,{}", plan.tftp_url(file)));
        lines.push(format!("dhcp-option={tags}-http,option6:bootfile-url,{}", loaders::url(server, file)));
        // dnsmasq writes a length before each text, so `xx` fills the place of an enterprise number, which no one reads.
        lines.push(format!("dhcp-option-force={tags}-http,option6:16,xx,HTTPClient"));
    }
    lines.push(format!("dhcp-option=tag:ipxe,option6:bootfile-url,{}", server.at("/boot.ipxe")));
}

/// Tags a request with its firmware's name, which ends in `-http` for UEFI HTTP boot.
fn add_firmwares(plan: &Plan, option: &str, spell: fn(u16) -> String, lines: &mut Vec<String>) {
    for offers in plan.offers.chunk_by(|one, other| one.firmware == other.firmware) {
        let firmware = offers[0].firmware;
        for (suffix, kinds) in [("", firmware.pxe_types), ("-http", firmware.http_types)] {
            let tag = format!("{}{suffix}", firmware.name);
            lines.extend(kinds.iter().map(|kind| format!("dhcp-match=set:{tag},{option},{}", spell(*kind))));
        }
    }
}

fn size(lease: &Lease) -> u128 {
    let number = |address| match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    (number(lease.range.last()) - number(lease.range.first())).min(u32::MAX.into()) + 1
}

fn listed(values: impl IntoIterator<Item = impl Display>) -> String {
    values.into_iter().map(|value| format!(",{value}")).collect()
}
