//! Kea's configuration: a class for each answer, and a subnet if there is a range.

use serde_json::{Value, json};

use super::DhcpError;
use super::plan::{Answer, LEASE_HOURS, Lease, Plan};
use crate::netboot::interface::Family;

const IPXE: &str = "mcs-ipxe";
/// Its option 175 lists its features, of which 19 is HTTP, 24 is bzImage and 36 is EFI.
const IS_COMPLETE_IPXE: &str = "substring(option[77].hex,0,4) == 'iPXE' and (not option[175].exists or \
    (option[175].option[19].exists and (option[175].option[24].exists or option[175].option[36].exists)))";
const IS_IPXE_OVER_IPV6: &str = "substring(option[15].hex,2,4) == 'iPXE'";
/// This is the enterprise number 343, which UEFI uses, and then `HTTPClient` after its length.
const HTTP_CLIENT_OVER_IPV6: &str = "00000157000a48545450436c69656e74";

pub(super) fn configuration(plan: &Plan) -> Result<String, DhcpError> {
    let (name, mut server, subnets) = match plan.only_family()? {
        Family::Ipv4 => ("Dhcp4", over_ipv4(plan)?, "subnet4"),
        Family::Ipv6 => ("Dhcp6", over_ipv6(plan), "subnet6"),
    };
    server["interfaces-config"] = json!({"interfaces": [plan.interface.as_deref().unwrap_or("*")]});
    if let [lease] = plan.leases() {
        server["valid-lifetime"] = json!(LEASE_HOURS * 3600);
        server[subnets] = json!([subnet(plan, lease)]);
    }
    Ok(format!("{:#}\n", json!({name: server})))
}

/// Of the classes that a machine is in, the first that has a boot file decides.
fn over_ipv4(plan: &Plan) -> Result<Value, DhcpError> {
    let next_server = plan.next_server()?.to_string();
    let mut classes =
        vec![json!({"name": IPXE, "test": IS_COMPLETE_IPXE, "boot-file-name": plan.server.at("/boot.ipxe")})];
    for (number, answer) in plan.answers(Family::Ipv4).iter().enumerate() {
        let mut class = class(number, answer, 93);
        class["boot-file-name"] = json!(answer.boot_file);
        if answer.is_http {
            class["option-data"] =
                json!([{"name": "vendor-class-identifier", "data": "HTTPClient", "always-send": true}]);
        } else {
            class["next-server"] = json!(next_server);
        }
        classes.push(class);
    }
    let features = json!({"name": "ipxe-features", "code": 175, "type": "empty", "encapsulate": "ipxe"});
    Ok(json!({"option-def": [features], "client-classes": classes}))
}

fn over_ipv6(plan: &Plan) -> Value {
    let boot_file = |url: &str| json!({"name": "bootfile-url", "data": url});
    let script = boot_file(&plan.server_over_ipv6.at("/boot.ipxe"));
    let mut classes = vec![json!({"name": IPXE, "test": IS_IPXE_OVER_IPV6, "option-data": [script]})];
    for (number, answer) in plan.answers(Family::Ipv6).iter().enumerate() {
        let mut options = vec![boot_file(&answer.boot_file)];
        if answer.is_http {
            options.push(json!({"code": 16, "csv-format": false, "data": HTTP_CLIENT_OVER_IPV6, "always-send": true}));
        }
        let mut class = class(number, answer, 61);
        class["option-data"] = options.into();
        classes.push(class);
    }
    json!({"client-classes": classes})
}

fn class(number: usize, answer: &Answer<'_>, architecture_option: u8) -> Value {
    let any = |tests: Vec<String>| format!("({})", tests.join(" or "));
    let is_type = |kind| format!("substring(option[{architecture_option}].hex,0,2) == 0x{kind:04x}");
    let mut tests = vec![format!("not member('{IPXE}')"), any(answer.types.iter().map(is_type).collect())];
    if !answer.offer.macs.is_empty() {
        tests.push(any(answer
            .offer
            .macs
            .iter()
            .map(|mac| format!("pkt4.mac == 0x{}", mac.replace(':', "")))
            .collect()));
    }
    let transport = if answer.is_http { "http" } else { "pxe" };
    json!({"name": format!("mcs-{number}-{}-{transport}", answer.offer.firmware.name), "test": tests.join(" and ")})
}

fn subnet(plan: &Plan, lease: &Lease) -> Value {
    let Lease { range, network, router, name_servers } = lease;
    let mut options: Vec<_> =
        router.iter().map(|router| json!({"name": "routers", "data": router.to_string()})).collect();
    if !name_servers.is_empty() {
        let name = if range.first().is_ipv4() { "domain-name-servers" } else { "dns-servers" };
        let addresses: Vec<_> = name_servers.iter().map(ToString::to_string).collect();
        options.push(json!({"name": name, "data": addresses.join(", ")}));
    }
    let pool = json!({"pool": format!("{} - {}", range.first(), range.last())});
    let mut subnet = json!({"id": 1, "subnet": network.to_string(), "pools": [pool], "option-data": options});
    if range.first().is_ipv4() {
        // Firmware, iPXE and the operating system each have their own client identifier.
        subnet["match-client-id"] = json!(false);
    } else if plan.own_addresses().any(|address| network.contains(&address)) {
        // A machine on the link asks from a link-local address, which is in no subnet.
        subnet["interface"] = json!(plan.interface);
    }
    subnet
}
