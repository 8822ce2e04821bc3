//! systemd-networkd's files: settings that it ignores, and files that leave a link without an address.

use std::net::IpAddr;

use ipnet::IpNet;

use super::address::{self, is_interface_name, is_mac, shown};
use super::networkd_keys::FileKind;
use super::{Faults, NETWORKD_DIRECTORY};
use crate::document::{Code, nearest};
use crate::ignition::lint::entries::Merged;
use crate::ignition::lint::ini::{Ini, Setting};
use crate::ignition::lint::names::{Names, shown_key, slip_of};

const DHCP_VALUES: Names = Names("yes no ipv4 ipv6 true false on off y n t f 1 0 both none v4 v6");
const BOND_MODES: Names = Names("balance-rr active-backup balance-xor broadcast 802.3ad balance-tlb balance-alb");
/// A file with one of these keys says what its links are for, even if that takes no address.
const PURPOSES: Names = Names(
    "Address DHCP LinkLocalAddressing IPv6AcceptRA Unmanaged ActivationPolicy KeepConfiguration KeepMaster Bond \
     Bridge VRF BatmanAdvanced VLAN VXLAN MACVLAN MACVTAP IPVLAN IPVTAP IPoIB MACsec Tunnel Xfrm L2TP DHCPServer \
     DHCPPrefixDelegation RequiredForOnline",
);

impl Faults<'_> {
    fn ignore_line(&mut self, code: Code, line: usize, cause: String, hint: impl Into<String>) {
        self.add(code, format!("networkd ignores line {line} of this file: {cause}"), hint);
    }

    fn ignore_file(&mut self, cause: &str, hint: &str) {
        self.add(Code::NetworkdInvalid, format!("networkd ignores this file: {cause}"), hint);
    }
}

/// `name` is the file's path within networkd's directory.
pub(super) fn check(name: &str, file: &Ini<'_>, merged: &Merged<'_>, faults: &mut Faults<'_>) {
    let extended = name.strip_suffix(".conf").and_then(|_| name.split_once(".d/")).map(|(extended, _)| extended);
    let Some(kind) = FileKind::of(extended.unwrap_or(name)) else {
        if file.has_section("Network") || file.has_section("NetDev") {
            faults
                .ignore_file("its name has the wrong ending", "end it in .network or .netdev; a drop-in ends in .conf");
        }
        return;
    };
    if let Some(line) = file.malformed {
        let cause = "it is not `[Section]`, `Key=value` within one, or a comment".into();
        faults.ignore_line(Code::NetworkdInvalid, line, cause, "see systemd.syntax(7)");
    }
    for (line, section) in &file.sections {
        if let Some(meant) = slip_of(section, kind.common_sections().iter()) {
            let hint = format!("did you mean `[{meant}]`?");
            faults.ignore_line(Code::NetworkdInvalid, *line, "there is no such section".into(), hint);
        }
    }
    for setting in &file.settings {
        check_key(setting, kind, faults);
        check_value(setting, faults);
    }
    let addresses: Vec<_> = addresses(file).filter_map(|own| Some((own.line, own.value.parse().ok()?))).collect();
    address::check_usable(&addresses, faults);
    if kind != FileKind::Link && !is_readable(name, merged) {
        faults.ignore_file("it does not run as root, and cannot read it", "set `mode` to 0644");
    }
    // A drop-in, and a file that has one, are only a part of what the link gets.
    if extended.is_some() || merged.mentions().any(|mentions| mentions.extended.contains(name)) {
        return;
    }
    match kind {
        FileKind::Network => check_whole_network(file, &addresses, faults),
        FileKind::Netdev => check_whole_netdev(file, faults),
        FileKind::Link => {}
    }
}

/// Returns the addresses that the file puts on a network.
pub(super) fn own_addresses(file: &Ini<'_>) -> Vec<IpAddr> {
    let is_private = file.value("Match", "Name").is_some_and(|name| name == "lo" || name.starts_with("dummy"));
    let written = addresses(file).filter(|_| !is_private);
    written.filter_map(|setting| setting.value.split('/').next()?.parse().ok()).collect()
}

fn addresses<'a>(file: &'a Ini<'_>) -> impl Iterator<Item = &'a Setting<'a>> {
    file.settings.iter().filter(|setting| setting.key == "Address" && matches!(setting.section, "Network" | "Address"))
}

fn is_readable(name: &str, merged: &Merged<'_>) -> bool {
    merged.file(&format!("{NETWORKD_DIRECTORY}{name}")).is_none_or(|file| {
        let has_owner = file.user != Default::default() || file.group != Default::default();
        has_owner || file.mode.is_none_or(|mode| mode & 0o004 != 0)
    })
}

fn check_key(Setting { line, section, key, .. }: &Setting<'_>, kind: FileKind, faults: &mut Faults<'_>) {
    let Some((_, known)) = kind.keys().iter().find(|(name, keys)| name == section && !keys.contains(key)) else {
        return;
    };
    let hint = match (kind.keys().iter().find(|(_, keys)| keys.contains(key)), nearest(key, known.iter())) {
        (Some((home, _)), _) => format!("it belongs in `[{home}]`"),
        (None, Some(meant)) => format!("did you mean `{meant}`?"),
        (None, None) if key.eq_ignore_ascii_case("netmask") => "write the prefix after the address, as in /24".into(),
        (None, None) => "see systemd.network(5) and systemd.netdev(5)".into(),
    };
    faults.ignore_line(Code::NetworkdInvalid, *line, format!("{} is unknown in [{section}]", shown_key(key)), hint);
}

fn check_value(Setting { line, section, key, value }: &Setting<'_>, faults: &mut Faults<'_>) {
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    let is_network = |text: &str| text.parse::<IpNet>().is_ok();
    let mut expect = |is_valid: bool, code: Code, what: &str, hint: &str| {
        if !is_valid {
            faults.ignore_line(code, *line, format!("{} is not {what}", shown(value)), hint);
        }
    };
    let words = || value.split_whitespace();
    match (*section, *key) {
        // An empty value resets a list.
        _ if value.is_empty() => {}
        ("Network" | "Address", "Address") if is_address(value) => {
            let message = format!("on line {line}, {} has no prefix, so networkd has to guess one", shown(value));
            faults.add(Code::InvalidAddress, message, "write it as 192.0.2.21/24");
        }
        ("Network" | "Address", "Address") => {
            let hint = "write it as 192.0.2.21/24, with one address on a line and nothing after it";
            expect(is_network(value), Code::InvalidAddress, "an address with its prefix", hint);
        }
        ("Network" | "Route", "Gateway") => {
            let is_valid = is_address(value) || value.starts_with('_');
            expect(is_valid, Code::InvalidAddress, "a gateway's address", "write one address, without a prefix");
        }
        ("Route", "Destination") => {
            expect(is_network(value) || is_address(value), Code::InvalidAddress, "a network", "write it as 10.0.0.0/8");
        }
        ("Network", "DNS") => {
            let mut servers = words().filter_map(|server| server.split(['%', '#']).next());
            let is_valid = servers.all(|text| is_address(text) || text.parse::<std::net::SocketAddr>().is_ok());
            expect(is_valid, Code::InvalidAddress, "a list of addresses", "put spaces between the servers");
        }
        ("Match" | "Link", "MACAddress" | "PermanentMACAddress") => {
            let is_dotted = |mac: &str| mac.len() == 14 && mac.split('.').all(|group| group.len() == 4);
            let is_valid = words().all(|mac| is_mac(mac) || is_dotted(mac) || is_address(mac));
            expect(is_valid, Code::InvalidAddress, "a MAC address", "write it as 52:54:00:12:34:56");
        }
        ("Network", "DHCP") => {
            let is_valid = DHCP_VALUES.contains(&value.to_ascii_lowercase());
            expect(is_valid, Code::NetworkdInvalid, "a choice for `DHCP`", "write yes, no, ipv4 or ipv6");
        }
        ("Network", "Bond" | "Bridge" | "VLAN") | ("NetDev", "Name") => {
            let hint = "give one name on a line, of up to 15 characters";
            expect(is_interface_name(value), Code::NetworkdInvalid, "an interface's name", hint);
        }
        ("Bond", "Mode") => {
            let hint = format!("use one of {}", BOND_MODES.listed());
            expect(BOND_MODES.contains(value), Code::NetworkdInvalid, "a bond's mode", &hint);
        }
        ("VLAN", "Id") => {
            expect(matches!(value.parse(), Ok(0..4095)), Code::NetworkdInvalid, "a VLAN", "use 1 to 4094")
        }
        _ => {}
    }
}

fn check_whole_network(file: &Ini<'_>, addresses: &[(usize, IpNet)], faults: &mut Faults<'_>) {
    if file.in_section("Match").all(|setting| setting.value.is_empty()) {
        return faults
            .ignore_file("it has no `[Match]` setting", "add `[Match]`, with the link's `Name` or `MACAddress`");
    }
    if !file.settings.iter().any(|setting| PURPOSES.contains(setting.key) && !setting.value.is_empty()) {
        let message = "this file gives its links no address, and keeps them from the default one that has DHCP".into();
        faults.add(Code::NetworkdInvalid, message, "add `DHCP=yes` or an `Address`; `DHCP=no` says that it is meant");
    }
    let has_other_routes = file.has_section("Route") || file.value("Network", "DHCP").is_some_and(|dhcp| dhcp != "no");
    for setting in file.in_section("Network").filter(|setting| setting.key == "Gateway" && !has_other_routes) {
        if let Ok(gateway) = setting.value.parse() {
            address::check_gateway((setting.line, gateway), addresses, faults);
        }
    }
}

fn check_whole_netdev(file: &Ini<'_>, faults: &mut Faults<'_>) {
    let has = |section, key| file.value(section, key).is_some_and(|value| !value.is_empty());
    if !has("NetDev", "Name") || !has("NetDev", "Kind") {
        faults.ignore_file("it lacks a `Name` or a `Kind`", "add both under `[NetDev]`");
    } else if file.value("NetDev", "Kind") == Some("vlan") && !has("VLAN", "Id") {
        faults.ignore_file("a VLAN needs an `Id`", "add one under `[VLAN]`");
    }
}
