//! NetworkManager's profiles: what libnm refuses, and what it drops without a word.

use super::address::{is_interface_name, is_mac, shown};
use super::{Faults, keyfile_ip};
use crate::document::{Code, nearest};
use crate::ignition::lint::ini::{Ini, Setting};
use crate::ignition::lint::names::{Names, shown_key, slip_of};

/// A section of one of these names gives the profile its type, if `type` is missing.
const TYPES: Names = Names(
    "ethernet 802-3-ethernet wifi 802-11-wireless bond bridge team vlan dummy infiniband ip-tunnel ipvlan loopback \
     macsec macvlan ovs-bridge ovs-interface ovs-port pppoe tun veth vpn vrf vxlan wireguard generic geneve gsm hsr \
     cdma adsl bluetooth 6lowpan 802-11-olpc-mesh wifi-p2p wimax wpan",
);
const OTHER_SECTIONS: Names = Names(
    "connection ipv4 ipv6 802-1x bond-port bridge-port team-port dcb ethtool hostname link match ovs-dpdk ovs-patch \
     ovs-external-ids ovs-other-config ppp prefix-delegation proxy serial sriov tc user vpn-secrets wifi-security \
     802-11-wireless-security ethernet-s390-options",
);
const NAMED_TYPES: Names = Names("bond bridge team dummy wireguard");
const PORT_TYPES: Names = Names("bond bridge team vrf ovs-bridge ovs-port");
const BOND_MODES: Names =
    Names("balance-rr active-backup balance-xor broadcast 802.3ad balance-tlb balance-alb 0 1 2 3 4 5 6");
const SPECIAL_MACS: Names = Names("preserve permanent random stable stable-ssid");
const BOOLEAN_KEYS: Names =
    Names("autoconnect may-fail never-default ignore-auto-dns ignore-auto-routes auto-negotiate");

const CONNECTION_KEYS: Names = Names(
    "id uuid stable-id interface-name type autoconnect autoconnect-priority autoconnect-retries multi-connect \
     timestamp read-only permissions zone master controller slave-type port-type autoconnect-slaves autoconnect-ports \
     secondaries gateway-ping-timeout metered lldp auth-retries mdns llmnr dns-over-tls dnssec mptcp-flags mud-url \
     wait-device-timeout wait-activation-delay down-on-poweroff ip-ping-timeout ip-ping-addresses \
     ip-ping-addresses-require-all",
);
const ETHERNET_KEYS: Names = Names(
    "port speed duplex auto-negotiate mac-address cloned-mac-address generate-mac-address-mask mac-address-blacklist \
     mac-address-denylist mtu s390-subchannels s390-nettype s390-options wake-on-lan wake-on-lan-password \
     accept-all-mac-addresses",
);
/// Old releases wrote `interface-name` here, and the manuals still do.
const VLAN_KEYS: Names = Names("parent id flags protocol ingress-priority-map egress-priority-map interface-name");

impl Faults<'_> {
    pub(super) fn refuse_profile(&mut self, code: Code, cause: String, hint: impl Into<String>) {
        self.add(code, format!("NetworkManager refuses this profile: {cause}"), hint);
    }

    pub(super) fn ignore_in_profile(&mut self, code: Code, line: usize, cause: String, hint: impl Into<String>) {
        self.add(code, format!("NetworkManager ignores line {line} of this profile: {cause}"), hint);
    }
}

pub(super) fn check(profile: &Ini<'_>, faults: &mut Faults<'_>) {
    if let Some(line) = profile.malformed {
        let cause = format!("line {line} is not `[section]`, `key=value` within one, or a comment");
        let hint = "a comment starts with `#` and has a line of its own, and the file has no byte order mark";
        return faults.refuse_profile(Code::KeyfileInvalid, cause, hint);
    }
    for (line, section) in &profile.sections {
        if let Some(meant) = slip_of(section, TYPES.iter().chain(OTHER_SECTIONS.iter())) {
            let hint = format!("did you mean `[{meant}]`?");
            faults.ignore_in_profile(Code::KeyfileInvalid, *line, "there is no such section".into(), hint);
        }
    }
    for setting in &profile.settings {
        check_key(setting, faults);
        check_value(setting, faults);
    }
    check_type(profile, faults);
    check_port(profile, faults);
    keyfile_ip::check(profile, faults);
}

/// Returns the bond, bridge or team that the profile is a port of.
pub(super) fn controller<'a>(profile: &'a Ini<'_>) -> Option<&'a Setting<'a>> {
    profile.get("connection", "controller").or_else(|| profile.get("connection", "master"))
}

fn check_key(Setting { line, section, key, .. }: &Setting<'_>, faults: &mut Faults<'_>) {
    let known = match *section {
        "connection" => CONNECTION_KEYS,
        "ethernet" | "802-3-ethernet" => ETHERNET_KEYS,
        "vlan" => VLAN_KEYS,
        "ipv4" | "ipv6" if !keyfile_ip::is_numbered_key(key) => keyfile_ip::KEYS,
        "bond" if *key == "options" => {
            let hint = "give each option a line of its own, such as `mode=802.3ad`";
            return faults.ignore_in_profile(Code::KeyfileInvalid, *line, "`options` is only for nmcli".into(), hint);
        }
        _ => return,
    };
    if known.contains(key) {
        return;
    }
    let homes = [("connection", CONNECTION_KEYS), ("ethernet", ETHERNET_KEYS), ("ipv4", keyfile_ip::KEYS)];
    let hint = match (homes.iter().find(|(_, keys)| keys.contains(key)), nearest(key, known.iter())) {
        (Some((home, _)), _) => format!("it belongs in `[{home}]`"),
        (None, Some(meant)) => format!("did you mean `{meant}`?"),
        (None, None) if matches!(*key, "netmask" | "prefix") => "write the prefix after the address, as in /24".into(),
        (None, None) => "see nm-settings-keyfile(5)".into(),
    };
    faults.ignore_in_profile(
        Code::KeyfileInvalid,
        *line,
        format!("{} is unknown in [{section}]", shown_key(key)),
        hint,
    );
}

fn check_value(Setting { line, section, key, value }: &Setting<'_>, faults: &mut Faults<'_>) {
    let code = Code::KeyfileInvalid;
    match (*section, *key) {
        ("connection", "id") if value.is_empty() => {
            faults.refuse_profile(code, format!("the `id` on line {line} is empty"), "give the profile a name");
        }
        ("connection", "uuid") if !is_uuid(value) => {
            let hint = "remove the line, and NetworkManager makes one from the file's name";
            faults.refuse_profile(code, format!("line {line} holds no UUID"), hint);
        }
        ("connection", "interface-name") if !is_interface_name(value) => {
            let hint = "a name has 1 to 15 characters, and no space, `/` or `:`";
            faults.refuse_profile(code, format!("line {line} holds no interface's name"), hint);
        }
        ("ethernet" | "802-3-ethernet", "mac-address" | "cloned-mac-address") => {
            let is_special = *key == "cloned-mac-address" && SPECIAL_MACS.contains(value);
            let is_list_of_bytes = value.split_terminator(';').filter(|byte| byte.parse::<u8>().is_ok()).count() == 6;
            if !is_mac(value) && !is_special && !is_list_of_bytes {
                let cause = format!("{} is not a MAC address", shown(value));
                faults.ignore_in_profile(Code::InvalidAddress, *line, cause, "write it as 52:54:00:12:34:56");
            }
        }
        ("ethernet" | "802-3-ethernet", "mtu") | ("vlan", "id") => match value.trim().parse::<u32>() {
            Ok(4095..) if *key == "id" => {
                faults.refuse_profile(code, format!("the VLAN on line {line} is out of range"), "use 1 to 4094");
            }
            Ok(_) => {}
            Err(_) => faults.ignore_in_profile(code, *line, format!("`{key}` is not a number"), "write only digits"),
        },
        ("bond", "mode") if !BOND_MODES.contains(value) => {
            let hint = "use active-backup, 802.3ad, balance-rr, balance-xor, balance-tlb, balance-alb or broadcast";
            faults.ignore_in_profile(code, *line, "a bond has no such mode".into(), hint);
        }
        _ if BOOLEAN_KEYS.contains(key) && !matches!(value.trim(), "true" | "false" | "1" | "0") => {
            faults.ignore_in_profile(code, *line, format!("`{key}` is not a boolean"), "write `true` or `false`");
        }
        _ => {}
    }
}

fn check_type(profile: &Ini<'_>, faults: &mut Faults<'_>) {
    let mut refuse = |cause: String, hint: String| faults.refuse_profile(Code::KeyfileInvalid, cause, hint);
    let implied = || profile.sections.iter().map(|(_, name)| *name).find(|name| TYPES.contains(name));
    let Some(kind) = profile.value("connection", "type").or_else(implied) else {
        return refuse("it has no `type`".into(), "add `type=ethernet` under `[connection]`".into());
    };
    let has = |section, key| profile.value(section, key).is_some_and(|value| !value.is_empty());
    if !TYPES.contains(kind) {
        let meant = nearest(kind, TYPES.iter()).unwrap_or("ethernet");
        refuse("there is no such `type`".into(), format!("did you mean `{meant}`, with nothing after it?"));
    } else if NAMED_TYPES.contains(kind) && !has("connection", "interface-name") && !has(kind, "interface-name") {
        refuse(format!("a {kind} needs an `interface-name`"), "add one under `[connection]`".into());
    } else if kind == "vlan"
        && !has("vlan", "parent")
        && !has("ethernet", "mac-address")
        && !has("802-3-ethernet", "mac-address")
    {
        refuse("a VLAN needs a `parent`".into(), "name the interface that carries it, under `[vlan]`".into());
    } else if kind == "vlan" && profile.get("vlan", "id").is_none() {
        faults.add(Code::KeyfileInvalid, "this VLAN has no `id`, so it gets 0".into(), "add one under `[vlan]`");
    }
}

fn check_port(profile: &Ini<'_>, faults: &mut Faults<'_>) {
    let kind = profile.get("connection", "port-type").or_else(|| profile.get("connection", "slave-type"));
    let is_implied = profile.sections.iter().any(|(_, name)| name.ends_with("-port") || *name == "ovs-interface")
        || profile.value("connection", "type").is_some_and(|kind| kind.starts_with("ovs-"));
    let (cause, hint) = match (controller(profile), kind) {
        (_, Some(Setting { line, value, .. })) if !PORT_TYPES.contains(value) => {
            (format!("line {line} names no type of port"), format!("use one of {}", PORT_TYPES.listed()))
        }
        (None, Some(Setting { key, .. })) => {
            (format!("it has a `{key}` and is a port of nothing"), "name the bond or bridge in `master`".into())
        }
        (Some(Setting { key, .. }), None) if !is_implied => {
            (format!("it has a `{key}` and no type of port"), "add `slave-type=bond`, or `bridge`".into())
        }
        _ => return,
    };
    faults.refuse_profile(Code::KeyfileInvalid, cause, hint);
}

/// libnm also takes 40 digits, and dashes in other places.
fn is_uuid(text: &str) -> bool {
    matches!(text.len(), 36 | 40) && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
