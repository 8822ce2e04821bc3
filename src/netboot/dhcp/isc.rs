//! The configuration of ISC's dhcpd: one chain of conditions, and a subnet if there is a range.

use super::DhcpError;
use super::plan::{Answer, LEASE_HOURS, Lease, Plan};
use crate::netboot::interface::Family;

const HEADING: &str = "# Network boot for machine-config-server.\n";

const OVER_IPV4: &str = r#"option mcs-architecture code 93 = string;
option space mcs-ipxe;
option mcs-ipxe-features code 175 = encapsulate mcs-ipxe;
option mcs-ipxe.http code 19 = unsigned integer 8;
option mcs-ipxe.bus code 177 = string;
option mcs-ipxe.bzimage code 24 = unsigned integer 8;
option mcs-ipxe.efi code 36 = unsigned integer 8;
if exists user-class and option user-class = "iPXE" and
    ((not exists mcs-ipxe.bus and not exists mcs-ipxe.http and not exists mcs-ipxe.bzimage and not exists mcs-ipxe.efi) or
     (exists mcs-ipxe.http and (exists mcs-ipxe.bzimage or exists mcs-ipxe.efi))) {
"#;

const OVER_IPV6: &str = r#"option dhcp6.mcs-user-class code 15 = string;
option dhcp6.mcs-vendor-class code 16 = { unsigned integer 32, unsigned integer 16, string };
option dhcp6.mcs-architecture code 61 = string;
if exists dhcp6.mcs-user-class and substring(option dhcp6.mcs-user-class, 2, 4) = "iPXE" {
"#;

pub(super) fn configuration(plan: &Plan) -> Result<String, DhcpError> {
    let mut text = HEADING.to_owned();
    match plan.only_family()? {
        Family::Ipv4 => add_ipv4(plan, &mut text)?,
        Family::Ipv6 => add_ipv6(plan, &mut text),
    }
    text += "}\n";
    if let [lease] = plan.leases() {
        text += &subnet(lease);
    }
    Ok(text)
}

fn add_ipv4(plan: &Plan, text: &mut String) -> Result<(), DhcpError> {
    *text += &format!("{OVER_IPV4}  filename \"{}\";\n", plan.server.at("/boot.ipxe"));
    for answer in plan.answers(Family::Ipv4) {
        *text += &format!("{}  filename \"{}\";\n", branch(&answer, "mcs-architecture"), answer.boot_file);
        if answer.is_http {
            *text += "  option vendor-class-identifier \"HTTPClient\";\n";
        } else {
            *text += &format!("  next-server {};\n", plan.next_server()?);
        }
    }
    Ok(())
}

fn add_ipv6(plan: &Plan, text: &mut String) {
    let boot_file = |url: &str| format!("  option dhcp6.bootfile-url \"{url}\";\n");
    *text += OVER_IPV6;
    *text += &boot_file(&plan.server_over_ipv6.at("/boot.ipxe"));
    for answer in plan.answers(Family::Ipv6) {
        *text += &branch(&answer, "dhcp6.mcs-architecture");
        *text += &boot_file(&answer.boot_file);
        if answer.is_http {
            *text += "  option dhcp6.mcs-vendor-class 343 10 \"HTTPClient\";\n";
        }
    }
}

fn branch(answer: &Answer<'_>, architecture: &str) -> String {
    let is_type = |kind| format!("substring(option {architecture}, 0, 2) = 00:{kind:02x}");
    let types: Vec<_> = answer.types.iter().map(is_type).collect();
    let mut condition = format!("exists {architecture} and ({})", types.join(" or "));
    if !answer.offer.macs.is_empty() {
        let macs: Vec<_> = answer.offer.macs.iter().map(|mac| format!("hardware = 01:{mac}")).collect();
        condition += &format!(" and (\n    {})", macs.join(" or\n    "));
    }
    format!("}} elsif {condition} {{\n")
}

fn subnet(lease: &Lease) -> String {
    let Lease { range, network, router, name_servers } = lease;
    let bounds = format!("{} {}", range.first(), range.last());
    let (mut text, name_option) = if range.first().is_ipv4() {
        let head = format!("subnet {} netmask {}", network.network(), network.netmask());
        (format!("{head} {{\n  range {bounds};\n  ignore-client-uids true;\n"), "domain-name-servers")
    } else {
        (format!("subnet6 {network} {{\n  range6 {bounds};\n"), "dhcp6.name-servers")
    };
    text += &format!("  default-lease-time {};\n", LEASE_HOURS * 3600);
    text.extend(router.map(|router| format!("  option routers {router};\n")));
    if !name_servers.is_empty() {
        let addresses: Vec<_> = name_servers.iter().map(ToString::to_string).collect();
        text += &format!("  option {name_option} {};\n", addresses.join(", "));
    }
    text + "}\n"
}
