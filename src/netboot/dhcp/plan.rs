//! What a DHCP server is to answer, whichever one it is.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::IpNet;

use super::DhcpError;
use super::menu::Offer;
use crate::netboot::images::Loaders;
use crate::netboot::interface::Family;
use crate::netboot::{BootUrl, loaders};
use crate::resource::AddressRange;

pub(super) const LEASE_HOURS: u32 = 12;

/// dnsmasq is started again whenever its plan changes.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub interface: Option<String>,
    pub(super) addressing: Addressing,
    pub(super) server: BootUrl,
    /// This differs from `server` where that is an IPv4 address and the interface has an IPv6 one too.
    pub(super) server_over_ipv6: BootUrl,
    pub(super) offers: Vec<Offer>,
    pub(super) signed: Vec<Arc<Loaders>>,
    /// dnsmasq binds once, to the interface's index and addresses as they are then.
    pub(super) link: Option<(u32, Vec<IpNet>)>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Addressing {
    Elsewhere,
    /// Each address stands for its network.
    Proxy(Vec<IpAddr>),
    Lease(Vec<Lease>),
}

#[derive(Clone, PartialEq)]
pub(super) struct Lease {
    pub range: AddressRange,
    pub network: IpNet,
    pub router: Option<Ipv4Addr>,
    pub name_servers: Vec<IpAddr>,
}

pub(super) struct Answer<'a> {
    pub offer: &'a Offer,
    /// These are the architecture types that it is for.
    pub types: &'static [u16],
    pub is_http: bool,
    pub boot_file: String,
}

impl Plan {
    pub fn hands_out_a_shim(&self) -> bool {
        self.offers.iter().any(|offer| loaders::is_signed(&offer.file))
    }

    /// Kea and ISC's server see no MAC address in DHCPv6, so there they give every machine the usual program.
    pub fn needs_macs_over_ipv6(&self) -> bool {
        self.only_family().is_ok_and(|family| family == Family::Ipv6)
            && self.offers.iter().any(|offer| !offer.macs.is_empty())
    }

    pub(super) fn leases(&self) -> &[Lease] {
        match &self.addressing {
            Addressing::Lease(leases) => leases,
            Addressing::Elsewhere | Addressing::Proxy(_) => &[],
        }
    }

    pub(super) fn only_family(&self) -> Result<Family, DhcpError> {
        match self.leases() {
            [] => Ok(self.server.host.parse().map_or(Family::Ipv4, Family::of)),
            [lease] => Ok(Family::of(lease.range.first())),
            _ => Err(DhcpError::TwoFamilies),
        }
    }

    /// Firmware looks up no name in a TFTP URL, so an address of the interface is preferred to one.
    pub(super) fn tftp_url(&self, file: &str) -> String {
        let host = &self.server_over_ipv6.host;
        match host.parse().ok().or_else(|| self.own_addresses().find(IpAddr::is_ipv6)) {
            Some(address) => format!("tftp://[{address}]/{file}"),
            None => format!("tftp://{host}/{file}"),
        }
    }

    /// Returns each way of asking with its answer, for a server that takes the first that fits.
    pub(super) fn answers(&self, family: Family) -> Vec<Answer<'_>> {
        let mut answers = Vec::new();
        for offer in &self.offers {
            let Offer { firmware, file, macs } = offer;
            let (server, by_tftp) = match family {
                Family::Ipv4 => (&self.server, file.clone()),
                Family::Ipv6 if firmware.uefi.is_none() || !macs.is_empty() => continue,
                Family::Ipv6 => (&self.server_over_ipv6, self.tftp_url(file)),
            };
            answers.push(Answer { offer, types: firmware.pxe_types, is_http: false, boot_file: by_tftp });
            if firmware.uefi.is_some() {
                let boot_file = loaders::url(server, file);
                answers.push(Answer { offer, types: firmware.http_types, is_http: true, boot_file });
            }
        }
        answers
    }

    pub(super) fn own_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.link.iter().flat_map(|(_, networks)| networks).map(IpNet::addr)
    }

    pub(super) fn next_server(&self) -> Result<IpAddr, DhcpError> {
        let advertised = self.server.ipv4_address().map(IpAddr::from);
        advertised.or_else(|| self.own_addresses().find(IpAddr::is_ipv4)).ok_or(DhcpError::NoNextServer)
    }
}
