//! The `[ipv4]` and `[ipv6]` sections of a NetworkManager profile.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Faults;
use super::address::{self, OnLine, shown};
use super::keyfile::controller;
use crate::document::Code;
use crate::ignition::lint::ini::{Ini, Setting};
use crate::ignition::lint::names::Names;

pub(super) const KEYS: Names = Names(
    "method dns dns-search dns-options dns-priority gateway route-metric route-table ignore-auto-routes \
     ignore-auto-dns dhcp-hostname dhcp-send-hostname dhcp-send-hostname-v2 dhcp-send-hostname-deprecated \
     dhcp-hostname-flags dhcp-dscp never-default may-fail dad-timeout dhcp-timeout required-timeout dhcp-iaid \
     dhcp-reject-servers auto-route-ext-gw replace-local-rule dhcp-send-release routed-dns shared-dhcp-range \
     shared-dhcp-lease-time forwarding dhcp-client-id dhcp-fqdn dhcp-vendor-class-identifier dhcp-ipv6-only-preferred \
     link-local clat ip6-privacy temp-valid-lifetime temp-preferred-lifetime addr-gen-mode token dhcp-duid ra-timeout \
     mtu dhcp-pd-hint address1 route1",
);

struct Family {
    section: &'static str,
    name: &'static str,
    methods: Names,
    /// An address that is written without a prefix gets this one.
    default_prefix: u8,
    example: &'static str,
}

const FAMILIES: [Family; 2] = [
    Family {
        section: "ipv4",
        name: "IPv4",
        methods: Names("auto manual disabled link-local shared"),
        default_prefix: 24,
        example: "write it as `address1=192.0.2.21/24,192.0.2.1`, with one prefix and no spaces",
    },
    Family {
        section: "ipv6",
        name: "IPv6",
        methods: Names("auto manual disabled link-local shared dhcp ignore"),
        default_prefix: 64,
        example: "write it as `address1=2001:db8::21/64,2001:db8::1`, with one prefix and no spaces",
    },
];

/// The fields of `ADDRESS/PREFIX,GATEWAY,METRIC`. libnm takes `/`, `,` and `;` alike between them.
struct Fields<'a> {
    address: IpAddr,
    prefix: Option<&'a str>,
    gateway: Option<&'a str>,
    rest: Vec<&'a str>,
}

pub(super) fn is_numbered_key(key: &str) -> bool {
    let stem = key.strip_suffix("_options").unwrap_or(key);
    matches!(without_number(stem), "address" | "addresses" | "route" | "routes" | "routing-rule")
}

pub(super) fn check(profile: &Ini<'_>, faults: &mut Faults<'_>) {
    for family in FAMILIES.iter().filter(|family| profile.in_section(family.section).next().is_some()) {
        family.check(profile, faults);
    }
}

/// Returns the addresses that the profile puts on a network at boot.
pub(super) fn own_addresses(profile: &Ini<'_>) -> Vec<IpAddr> {
    let is_private = matches!(profile.value("connection", "type"), Some("dummy" | "loopback"));
    if is_private || matches!(profile.value("connection", "autoconnect"), Some("false" | "0")) {
        return Vec::new();
    }
    let mut addresses = Vec::new();
    for family in FAMILIES.iter().filter(|family| profile.value(family.section, "method") != Some("shared")) {
        let settings = profile.in_section(family.section).filter(|setting| is_address_key(setting.key));
        addresses.extend(settings.filter_map(|setting| family.fields(&setting.value)).map(|fields| fields.address));
    }
    addresses
}

impl Family {
    fn check(&self, profile: &Ini<'_>, faults: &mut Faults<'_>) {
        let section = self.section;
        let written: Vec<_> = profile.in_section(section).filter(|setting| is_address_key(setting.key)).collect();
        let method = profile.value(section, "method").unwrap_or_default();
        if !self.methods.contains(method) {
            let meant = if written.is_empty() { "auto" } else { "manual" };
            let hint = format!("write `method={meant}` and nothing after it; there are {}", self.methods.listed());
            faults.refuse_profile(Code::KeyfileInvalid, format!("[{section}] has no valid `method`"), hint);
        }
        self.check_method_allows(method, &written, profile, faults);

        let mut addresses = Vec::new();
        let mut gateways = Vec::new();
        let mut keys = HashSet::new();
        for setting in written.iter().rev() {
            if keys.insert(setting.key) {
                self.read_address(setting, &mut addresses, &mut gateways, faults);
            } else {
                let cause = format!("`{}` is repeated further down", setting.key);
                faults.ignore_in_profile(Code::KeyfileInvalid, setting.line, cause, "number them: address1, address2");
            }
        }
        if let Some(setting) = profile.get(section, "gateway") {
            gateways.extend(self.read_gateway(setting.line, &setting.value, faults));
        }
        if method == "manual" && addresses.is_empty() {
            let cause = format!("[{section}] has `method=manual` and no valid address");
            faults.refuse_profile(Code::KeyfileInvalid, cause, self.example);
        } else if addresses.is_empty() && !gateways.is_empty() {
            let cause = format!("[{section}] has a gateway and no valid address");
            faults.refuse_profile(Code::KeyfileInvalid, cause, "add an address, or remove the gateway");
        }
        address::check_usable(&addresses, faults);
        let has_routes = self.check_routes(profile, faults);
        for gateway in gateways.into_iter().filter(|_| method == "manual" && !has_routes) {
            address::check_gateway(gateway, &addresses, faults);
        }
        self.check_dns(profile, faults);
    }

    fn check_method_allows(
        &self,
        method: &str,
        addresses: &[&Setting<'_>],
        profile: &Ini<'_>,
        faults: &mut Faults<'_>,
    ) {
        let has_no_address = matches!(method, "disabled" | "ignore" | "link-local");
        let dns = ["dns", "dns-search"].into_iter().filter_map(|key| profile.get(self.section, key));
        let dns = dns.filter(|setting| !setting.value.is_empty() && (has_no_address || method == "shared"));
        if let Some(Setting { key, line, .. }) = addresses.iter().copied().filter(|_| has_no_address).chain(dns).next()
        {
            let cause = format!("`{key}` on line {line} cannot stand beside `method={method}`");
            faults.refuse_profile(Code::KeyfileInvalid, cause, "remove it, or write `method=manual`");
        }
        let port_type = profile.value("connection", "port-type").or_else(|| profile.value("connection", "slave-type"));
        let is_port = controller(profile).is_some() && matches!(port_type, Some("bond" | "bridge" | "team"));
        if let Some(first) = addresses.first().filter(|_| is_port) {
            let hint = "move the address to the profile of the bond or bridge";
            faults.ignore_in_profile(Code::KeyfileInvalid, first.line, "a port has no address".into(), hint);
        }
    }

    fn read_address(
        &self,
        Setting { line, value, .. }: &Setting<'_>,
        addresses: &mut Vec<OnLine<IpNet>>,
        gateways: &mut Vec<OnLine<IpAddr>>,
        faults: &mut Faults<'_>,
    ) {
        let Some(fields) = self.fields(value).filter(|fields| fields.rest.is_empty()) else {
            let cause = format!("{} is not an {} address with its prefix", shown(value), self.name);
            return faults.ignore_in_profile(Code::InvalidAddress, *line, cause, self.example);
        };
        let network = fields.network().or_else(|| {
            let assumed = self.default_prefix;
            let message = format!("on line {line}, {} has no valid prefix, so it gets /{assumed}", shown(value));
            faults.add(Code::InvalidAddress, message, self.example);
            IpNet::new(fields.address, assumed).ok()
        });
        addresses.extend(network.map(|network| (*line, network)));
        gateways.extend(fields.gateway.and_then(|gateway| self.read_gateway(*line, gateway, faults)));
    }

    fn read_gateway(&self, line: usize, text: &str, faults: &mut Faults<'_>) -> Option<OnLine<IpAddr>> {
        let gateway = self.parse(text);
        if gateway.is_none() {
            let cause = format!("the gateway on line {line} is not an {} address", self.name);
            faults.refuse_profile(Code::InvalidAddress, cause, self.example);
        }
        Some((line, gateway?))
    }

    /// Returns whether there are any.
    fn check_routes(&self, profile: &Ini<'_>, faults: &mut Faults<'_>) -> bool {
        let is_route = |setting: &&Setting<'_>| matches!(without_number(setting.key), "route" | "routes");
        let is_valid = |fields: Fields<'_>| {
            let is_number = |text: &str| text.parse::<u32>().is_ok();
            // An old release wrote an IPv6 route's metric in the gateway's place.
            let is_hop = |hop: &str| self.parse(hop).is_some() || (fields.address.is_ipv6() && is_number(hop));
            (fields.prefix.is_none() || fields.network().is_some())
                && fields.gateway.is_none_or(is_hop)
                && fields.rest.len() <= 1
                && fields.rest.iter().all(|metric| is_number(metric))
        };
        let routes: Vec<_> = profile.in_section(self.section).filter(is_route).collect();
        for route in routes.iter().filter(|route| !self.fields(&route.value).is_some_and(is_valid)) {
            let cause = format!("{} is not an {} route", shown(&route.value), self.name);
            faults.ignore_in_profile(Code::InvalidAddress, route.line, cause, "write NETWORK/PREFIX,GATEWAY,METRIC");
        }
        !routes.is_empty()
    }

    fn check_dns(&self, profile: &Ini<'_>, faults: &mut Faults<'_>) {
        let Some(Setting { line, value, .. }) = profile.get(self.section, "dns") else { return };
        let is_server =
            |text: &str| text.contains("://") || self.parse(text.split(['#', '%']).next().unwrap_or(text)).is_some();
        if let Some(server) = value.split(';').find(|server| !server.trim().is_empty() && !is_server(server)) {
            let message = format!(
                "NetworkManager ignores a DNS server on line {line}: {} is not an {} address",
                shown(server),
                self.name
            );
            faults.add(Code::InvalidAddress, message, "put `;` between the servers, and no spaces");
        }
    }

    fn parse(&self, text: &str) -> Option<IpAddr> {
        text.parse().ok().filter(|address: &IpAddr| address.is_ipv4() == (self.section == "ipv4"))
    }

    fn fields<'a>(&self, value: &'a str) -> Option<Fields<'a>> {
        let is_known = |byte: u8| byte.is_ascii_hexdigit() || b":.%/,;".contains(&byte);
        let mut fields = value.split_terminator(['/', ',', ';']).peekable();
        let address = self.parse(fields.next()?).filter(|_| value.bytes().all(is_known))?;
        let prefix = fields.next_if(|field| field.bytes().all(|byte| byte.is_ascii_digit()));
        let gateway = fields.next().filter(|field| !field.is_empty());
        Some(Fields { address, prefix, gateway, rest: fields.collect() })
    }
}

impl Fields<'_> {
    fn network(&self) -> Option<IpNet> {
        IpNet::new(self.address, self.prefix?.parse().ok()?).ok()
    }
}

fn is_address_key(key: &str) -> bool {
    matches!(without_number(key), "address" | "addresses")
}

/// libnm does not take `address01` for `address1`.
fn without_number(key: &str) -> &str {
    let stem = key.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = &key[stem.len()..];
    if number.len() > 1 && number.starts_with('0') { key } else { stem }
}
