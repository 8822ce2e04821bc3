//! Provisioning (metal3.io): the network that bare-metal machines boot on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::address::{AddressRange, canonical_network};
use super::fields::Fields;
use crate::document::{Element, Findings, Severity};

const MODE: &str = "provisioningNetwork";
const NETWORK: &str = "provisioningNetworkCIDR";
const DHCP_RANGE: &str = "provisioningDHCPRange";

/// Who runs the provisioning network.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ProvisioningMode {
    /// The cluster leases addresses from the object's DHCP range.
    #[default]
    Managed,
    /// The site's own DHCP server leases addresses, anywhere in the network.
    Unmanaged,
    /// There is no provisioning network, and machines boot on the ordinary one.
    Disabled,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Provisioning {
    pub mode: ProvisioningMode,
    /// The interface to listen on. A disabled network has none.
    pub interface: Option<String>,
    /// The peers to admit. Without a range nobody is served, unless [`Self::admits_everyone`].
    pub range: Option<AddressRange>,
    /// `provisioningIP`, the server's own address.
    pub ip: Option<IpAddr>,
    /// `provisioningNetworkCIDR`.
    pub network: Option<IpNet>,
    /// The addresses to lease. Only a managed network has them.
    pub dhcp_range: Option<AddressRange>,
    /// `provisioningOSDownloadURL`, as written.
    pub os_download_url: Option<String>,
}

impl Provisioning {
    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        let mode = read_mode(&mut spec);
        let mut read = Self {
            mode,
            ip: read_ip(&mut spec),
            os_download_url: optional(&mut spec, "provisioningOSDownloadURL"),
            ..Self::default()
        };
        if mode != ProvisioningMode::Disabled {
            read.interface = optional(&mut spec, "provisioningInterface");
            read.read_addresses(&mut spec);
        }
        if findings.has_errors() {
            // An object that cannot be understood must not open the server to anyone.
            read = Self { interface: read.interface, ..Self::default() };
        }
        (read, findings)
    }

    /// Whether the object restricts nobody, which leaves `--allow-from` as the only address rule.
    pub fn admits_everyone(&self) -> bool {
        self.mode == ProvisioningMode::Disabled
    }

    /// Whether the object says who may be served. If it does not, everyone gets 503.
    pub fn is_usable(&self) -> bool {
        self.admits_everyone() || self.range.is_some()
    }

    fn read_addresses(&mut self, spec: &mut Fields<'_>) {
        let is_managed = self.mode == ProvisioningMode::Managed;
        let stated_range = if is_managed { optional(spec, DHCP_RANGE) } else { None };
        let network = optional(spec, NETWORK);
        self.network = network.as_ref().and_then(|text| text.trim().parse().ok()).map(canonical_network);
        if self.network.is_none() && (network.is_some() || stated_range.is_none()) {
            // A stated range is all that admission needs.
            let severity = if stated_range.is_some() { Severity::Warning } else { Severity::Error };
            spec.findings.add(severity, &spec.at.key(NETWORK), "expected a CIDR, such as 172.22.0.0/24");
        }
        if let Some(text) = stated_range {
            match text.parse::<AddressRange>() {
                Ok(range) => self.dhcp_range = Some(range),
                Err(error) => _ = spec.error(DHCP_RANGE, error.to_string()),
            }
        } else if is_managed {
            self.dhcp_range = self.network.and_then(default_dhcp_range);
        }
        self.range = self.dhcp_range.or(self.network.map(AddressRange::from));
    }
}

fn optional(spec: &mut Fields<'_>, key: &'static str) -> Option<String> {
    Some(spec.text(key).to_string()).filter(|text| !text.is_empty())
}

fn read_mode(spec: &mut Fields<'_>) -> ProvisioningMode {
    match &*spec.text(MODE) {
        "" if spec.flag("provisioningDHCPExternal") => ProvisioningMode::Unmanaged,
        "" | "Managed" => ProvisioningMode::Managed,
        "Unmanaged" => ProvisioningMode::Unmanaged,
        "Disabled" => ProvisioningMode::Disabled,
        _ => {
            spec.error(MODE, "expected Managed, Unmanaged or Disabled");
            ProvisioningMode::Managed
        }
    }
}

fn read_ip(spec: &mut Fields<'_>) -> Option<IpAddr> {
    let address = optional(spec, "provisioningIP")?.trim().parse::<IpAddr>();
    if address.is_err() {
        spec.findings.add(Severity::Warning, &spec.at.key("provisioningIP"), "expected an address, so this is ignored");
    }
    Some(address.ok()?.to_canonical())
}

/// Returns the network's 10th to 100th addresses, or as many of them as a small network has for hosts.
fn default_dhcp_range(network: IpNet) -> Option<AddressRange> {
    let nth = |offset: u8| match network.network() {
        IpAddr::V4(start) => Some(IpAddr::from(Ipv4Addr::from_bits(start.to_bits().checked_add(offset.into())?))),
        IpAddr::V6(start) => Some(IpAddr::from(Ipv6Addr::from_bits(start.to_bits().checked_add(offset.into())?))),
    };
    AddressRange::new(nth(10)?, nth(100)?.min(network.hosts().next_back()?)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(spec: &str) -> Provisioning {
        Provisioning::read(&crate::resource::objects(&format!("spec: {{{spec}}}")).unwrap()[0]).0
    }

    fn admitted(spec: &str) -> String {
        read(spec).range.map(|range| range.to_string()).unwrap_or_default()
    }

    const BOTH: &str = "provisioningNetworkCIDR: 172.22.0.0/24, provisioningDHCPRange: '172.22.0.20, 172.22.0.30'";

    #[test]
    fn a_managed_network_admits_its_dhcp_range() {
        assert_eq!(admitted(BOTH), "172.22.0.20,172.22.0.30");
        let managed = format!("{BOTH}, provisioningNetwork: Managed, provisioningDHCPExternal: true");
        assert_eq!(admitted(&managed), "172.22.0.20,172.22.0.30");
        assert_eq!(read(&managed).dhcp_range, read(&managed).range);
    }

    #[test]
    fn the_dhcp_range_defaults_to_the_10th_to_100th_address() {
        assert_eq!(admitted("provisioningNetworkCIDR: 172.22.0.3/24"), "172.22.0.10,172.22.0.100");
        assert_eq!(admitted("provisioningNetworkCIDR: 'fd00::/64'"), "fd00::a,fd00::64");
        assert_eq!(admitted("provisioningNetworkCIDR: 10.0.0.32/27"), "10.0.0.42,10.0.0.62");
        assert_eq!(admitted("provisioningNetworkCIDR: 10.0.0.0/29"), "10.0.0.0,10.0.0.7");
    }

    #[test]
    fn an_unmanaged_network_ignores_a_leftover_range() {
        for mode in ["provisioningNetwork: Unmanaged", "provisioningDHCPExternal: true"] {
            let spec = format!("{BOTH}, {mode}");
            assert_eq!(admitted(&spec), "172.22.0.0,172.22.0.255");
            assert_eq!(read(&spec).dhcp_range, None);
        }
    }

    #[test]
    fn a_disabled_network_restricts_nobody() {
        let disabled = read(&format!("{BOTH}, provisioningNetwork: Disabled, provisioningInterface: eth1"));
        assert!(disabled.admits_everyone() && disabled.is_usable());
        assert_eq!((disabled.interface, disabled.range), (None, None));
    }

    #[test]
    fn an_object_that_is_not_understood_admits_nobody() {
        for spec in [
            "",
            "provisioningNetwork: disabled, provisioningNetworkCIDR: 10.0.0.0/24",
            "provisioningNetwork: Unmanaged, provisioningDHCPRange: '10.0.0.1,10.0.0.9'",
            "provisioningNetworkCIDR: 10.0.0.0/24, provisioningDHCPRange: '10.0.0.9,10.0.0.1'",
        ] {
            assert!(!read(spec).is_usable(), "{spec}");
        }
    }
}
