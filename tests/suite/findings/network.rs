//! NetworkManager's profiles, networkd's files and the hostname.

use serde_json::json;

use super::{assert_says, said_of, text_file};

const KEYFILE: &str = "/etc/NetworkManager/system-connections/lan.nmconnection";

/// What NetworkManager does with a profile. The last field is the finding, as `assert_says` takes it.
pub enum Verdict {
    Works,
    Refuses(&'static str),
    /// It loads the profile without this text.
    Drops(&'static str, &'static str),
    /// It loads the profile, which then cannot work.
    Loads(&'static str),
}

pub fn keyfiles() -> Vec<(String, Verdict)> {
    use Verdict::{Drops, Loads, Refuses, Works};
    let of_type = |kind: &str, rest: &str| format!("[connection]\nid=lan\ntype={kind}\n{rest}\n");
    let wired = |rest: &str| of_type("ethernet", rest);
    let address = |value: &str| wired(&format!("[ipv4]\nmethod=manual\naddress1={value}"));
    let manual = |rest: &str| address(&format!("10.1.2.3/24\n{rest}"));
    let bond = |rest: &str| of_type("bond", &format!("interface-name=bond0\n[bond]\n{rest}"));
    vec![
        (wired(""), Works),
        (wired("  # A comment.\n[ipv4]  \n method = auto").replace('\n', "\r\n"), Works),
        ("[connection]\nid=lan\n[ethernet]\nmtu=9000\n".into(), Works),
        (manual("gateway=10.1.2.1\ndns=10.1.2.1;10.9.9.9;\ndns-search=\nmay-fail=false"), Works),
        (manual("route1=10.0.0.0/8,,5\nroute1_options=table=7\nroute2=0.0.0.0/0,10.1.2.1"), Works),
        (address("10.1.2.3;24;10.1.2.1;"), Works),
        (address("10.1.2.3/32,172.31.1.1"), Works),
        (address("10.1.2.0/31,10.1.2.1"), Works),
        (wired("[ipv6]\nmethod=manual\naddress1=2001:db8::5/64,fe80::1"), Works),
        (wired("[ethernet]\nmac-address=52-54-00-AB-00-01\ncloned-mac-address=preserve"), Works),
        (wired("master=bond0\nslave-type=bond"), Works),
        (wired("master=br0\n[bridge-port]"), Works),
        (bond("mode=802.3ad\nmiimon=100"), Works),
        (of_type("vlan", "[vlan]\nparent=bond0\nid=100"), Works),
        (wired("; A comment."), Refuses("keyfile-invalid: line 4 is not")),
        (wired("[ipv4] # A comment."), Refuses("keyfile-invalid: line 4 is not")),
        (format!("\u{feff}{}", wired("")), Refuses("keyfile-invalid: byte order mark")),
        ("[connection]\nid=lan\n".into(), Refuses("keyfile-invalid: no `type`")),
        (of_type("Ethernet", ""), Refuses("keyfile-invalid: did you mean `ethernet`")),
        (of_type("bond", ""), Refuses("keyfile-invalid: needs an `interface-name`")),
        (of_type("vlan", "[vlan]\nid=5"), Refuses("keyfile-invalid: needs a `parent`")),
        (of_type("vlan", "[vlan]\nparent=eno1\nid=4095"), Refuses("keyfile-invalid: out of range")),
        (wired("uuid=lan"), Refuses("keyfile-invalid: no UUID")),
        (wired("interface-name=enp129s0f0np0.100"), Refuses("keyfile-invalid: 15 characters")),
        (wired("master=bond0"), Refuses("keyfile-invalid: no type of port")),
        (wired("slave-type=bond"), Refuses("keyfile-invalid: port of nothing")),
        (wired("[ipv4]\nmethod=dhcp"), Refuses("keyfile-invalid: `method=auto`")),
        (wired("[ipv4]\nmethod=auto "), Refuses("keyfile-invalid: nothing after it")),
        (wired("[ipv4]\naddress1=10.1.2.3/24"), Refuses("keyfile-invalid: `method=manual`")),
        (wired("[ipv4]\nmethod=manual"), Refuses("keyfile-invalid: no valid address")),
        (wired("[ipv4]\nmethod=auto\ngateway=10.1.2.1"), Refuses("keyfile-invalid: a gateway and no")),
        (wired("[ipv6]\nmethod=disabled\ndns=2001:db8::1"), Refuses("keyfile-invalid: cannot stand beside")),
        (address("10.1.2.3/24/24,10.1.2.1"), Refuses("invalid-address: `10.1.2.3/24/24,10.1.2.1` is not")),
        (address("10.1.2.3/24/24"), Refuses("invalid-address: the gateway on line 6")),
        (address("10.1.2.256/24"), Refuses("invalid-address: `10.1.2.256/24`")),
        (address("10.1.2.03/24"), Refuses("invalid-address: `10.1.2.03/24`")),
        (address("10.1.2.3/24, 10.1.2.1"), Refuses("invalid-address: no spaces")),
        (address("2001:db8::5/64"), Refuses("invalid-address: not an IPv4 address")),
        (manual("gateway=10.1.2.1/24"), Refuses("invalid-address: the gateway on line 7")),
        (address("10.1.2.3/33"), Drops("/33", "invalid-address: gets /24")),
        (manual("address1=10.1.2.4/24"), Drops("10.1.2.3", "keyfile-invalid: repeated")),
        (manual("netmask=255.255.0.0"), Drops("255.255.0.0", "keyfile-invalid: prefix after the address")),
        (manual("gatway=10.1.2.1"), Drops("10.1.2.1", "keyfile-invalid: did you mean `gateway`")),
        (manual("dns=10.8.8.8,10.9.9.9"), Drops("10.9.9.9", "invalid-address: put `;` between")),
        (manual("route1=10.0.0.0/8 via 10.1.2.1"), Drops("10.0.0.0", "invalid-address: not an IPv4 route")),
        (wired("[IPv4]\nmethod=manual"), Drops("manual", "keyfile-invalid: did you mean `[ipv4]`")),
        (wired("mtu=9000"), Drops("9000", "keyfile-invalid: belongs in `[ethernet]`")),
        (wired("autoconnect=no"), Drops("autoconnect", "keyfile-invalid: not a boolean")),
        (wired("[ethernet]\nmac-address=525400000001"), Drops("mac-address", "invalid-address: not a MAC")),
        (bond("mode=lacp"), Drops("lacp", "keyfile-invalid: no such mode")),
        (bond("options=mode=802.3ad"), Drops("802.3ad", "keyfile-invalid: only for nmcli")),
        (
            wired("master=bond0\nslave-type=bond\n[ipv4]\nmethod=manual\naddress1=10.1.2.3/24"),
            Drops("10.1.2.3", "keyfile-invalid: a port has no address"),
        ),
        (address("10.1.2.3"), Loads("invalid-address: no valid prefix")),
        (address("10.1.2.3/255.255.255.0"), Loads("invalid-address: no valid prefix")),
        (address("10.1.2.0/24"), Loads("invalid-address: the network itself")),
        (address("10.1.2.255/24"), Loads("invalid-address: broadcast")),
        (address("10.1.2.3/24,10.1.3.1"), Loads("invalid-address: outside the network")),
        (address("10.1.2.1/24,10.1.2.1"), Loads("invalid-address: own address")),
    ]
}

pub fn said_of_keyfile(profile: &str) -> Vec<String> {
    said_of("fcos", json!({"storage": {"files": [text_file(KEYFILE, 0o600, profile)]}}))
}

#[test]
fn a_keyfile_draws_the_finding_for_its_fault() {
    for (profile, verdict) in keyfiles() {
        let expected = match verdict {
            Verdict::Works => "",
            Verdict::Refuses(finding) | Verdict::Drops(_, finding) | Verdict::Loads(finding) => finding,
        };
        assert_says(&said_of_keyfile(&profile), expected, profile);
    }
}

#[test]
fn no_finding_quotes_what_could_be_a_secret() {
    let profile = "[connection]\ntype=ethernet\naHVudGVyMmh1bnRlcjJodW50ZXIyaHVudGVyMg==\n[ipv4]\nmethod=hunter2\naddress1=hunter2";
    let said = said_of_keyfile(profile).concat();
    assert!(said.contains("line 6") && !said.contains("hunter2") && !said.contains("aHVud"), "{said}");
}

#[test]
fn a_networkd_file_draws_the_finding_for_its_fault() {
    let network = |rest: &str| ("a.network", format!("[Match]\nName=eno1\n[Network]\n{rest}\n"));
    for ((name, text), expected) in [
        (network("Address=10.1.2.3/24\nGateway=10.1.2.1\nDNS=10.1.2.1 10.9.9.9:53\n; A comment."), ""),
        (network("DHCP=ipv4\n[DHCPv4]\nUseMTU=true\n[Route]\nGateway=_dhcp4"), ""),
        (network("Bond=bond0"), ""),
        (network("DHCP=no"), ""),
        (("a.network.d/mtu.conf", "[Link]\nMTUBytes=9000".into()), ""),
        (("a.netdev", "[NetDev]\nName=v7\nKind=vlan\n[VLAN]\nId=7".into()), ""),
        (network("DNS=10.1.2.1"), "networkd-invalid: no address"),
        (network("DHCP=auto"), "networkd-invalid: a choice for `DHCP`"),
        (network("DHCP=yes\nMTUBytes=9000"), "networkd-invalid: belongs in `[Link]`"),
        (network("Adress=10.1.2.3/24"), "networkd-invalid: did you mean `Address`"),
        (network("DHCP=yes\n[route]"), "networkd-invalid: did you mean `[Route]`"),
        (network("Address=10.1.2.3"), "invalid-address: no prefix"),
        (network("Address=10.1.2.3/24 # Mine."), "invalid-address: line 4"),
        (network("DHCP=yes\nDNS=10.8.8.8,10.9.9.9"), "invalid-address: spaces between"),
        (network("Address=10.1.2.3/24\nGateway=10.1.3.1"), "invalid-address: outside the network"),
        (("a.network", "[Network]\nDHCP=yes".into()), "networkd-invalid: no `[Match]`"),
        (("a.conf", network("DHCP=yes").1), "networkd-invalid: wrong ending"),
        (("a.netdev", "[NetDev]\nName=bond0".into()), "networkd-invalid: `Kind`"),
        (("a.netdev", "[NetDev]\nName=b\nKind=bond\n[Bond]\nMode=lacp".into()), "networkd-invalid: bond's mode"),
    ] {
        let file = text_file(&format!("/etc/systemd/network/{name}"), 0o644, &text);
        assert_says(&said_of("flatcar", json!({"storage": {"files": [file]}})), expected, text);
    }
    let private = text_file("/etc/systemd/network/a.network", 0o600, &network("DHCP=yes").1);
    assert_says(&said_of("flatcar", json!({"storage": {"files": [private]}})), "networkd-invalid: cannot read", "");
}

#[test]
fn a_hostname_is_one_that_systemd_keeps() {
    for (text, expected) in [
        ("# Ours.\nnode-1.example.com\n", ""),
        ("node_1", "invalid-hostname: '_'"),
        ("node 1\n", "invalid-hostname: ' '"),
        ("\n", ""),
        (".example.com", "invalid-hostname: empty"),
        (&"a".repeat(65), "invalid-hostname: longer"),
    ] {
        let said = said_of("fcos", json!({"storage": {"files": [text_file("/etc/hostname", 0o644, text)]}}));
        assert_says(&said, expected, text);
    }
}

#[test]
fn what_only_the_other_system_reads_is_named() {
    let files = |path: &str, mode, text: &str| json!({"storage": {"files": [text_file(path, mode, text)]}});
    let root =
        |device| json!({"storage": {"filesystems": [{"device": device, "format": "ext4", "wipe_filesystem": true}]}});
    for (right, wrong, sections) in [
        ("fcos", "flatcar", files(KEYFILE, 0o600, "[connection]\ntype=ethernet")),
        ("flatcar", "fcos", files("/etc/systemd/network/a.network", 0o644, "[Match]\nName=e*\n[Network]\nDHCP=yes")),
        ("fcos", "flatcar", files("/etc/zincati/config.d/a.toml", 0o644, "")),
        ("flatcar", "fcos", json!({"systemd": {"units": [{"name": "locksmithd.service", "enabled": true}]}})),
        ("fcos", "flatcar", root("/dev/disk/by-partlabel/root")),
        ("flatcar", "fcos", root("/dev/disk/by-label/ROOT")),
    ] {
        assert_says(&said_of(right, sections.clone()), "", &sections);
        assert_says(&said_of(wrong, sections.clone()), "wrong-os: ", &sections);
    }
}
