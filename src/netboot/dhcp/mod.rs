//! DHCP and TFTP, which dnsmasq provides.

mod config;
mod dnsmasq;
mod ipxe;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use ipnet::Ipv4Net;

use self::config::Addressing;
pub use self::config::Plan;
pub use self::dnsmasq::{Dnsmasq, Trouble};
pub use self::ipxe::Ipxe;
use super::{BootUrl, interface};
use crate::resource::{AddressRange, Provisioning};
use crate::runtime::net::listener::interface_index;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DhcpMode {
    /// The site's own server leases addresses, and dnsmasq adds only what to boot.
    Proxy,
    Managed,
}

/// What the flags say. A Provisioning object supplies the rest.
pub struct DhcpOptions {
    pub mode: DhcpMode,
    pub interface: Option<String>,
    pub range: Option<AddressRange>,
    pub router: Option<Ipv4Addr>,
    pub name_servers: Vec<Ipv4Addr>,
    pub ipxe: Ipxe,
}

#[derive(Debug, thiserror::Error)]
pub enum DhcpError {
    #[error("--dhcp needs an interface; give --bind-interface, or --provisioning with a provisioningInterface")]
    NoInterfaceGiven,
    #[error("fleet.yaml has no Provisioning object named {0}; add it, or drop --provisioning")]
    NoProvisioning(String),
    #[error("there is no interface named {}; `ip link` lists those that DHCP can run on", .0.escape_debug())]
    NoSuchInterface(String),
    #[error("dnsmasq cannot be given the interface name {}; use one of letters, digits, `-`, `.` and `_`", .0.escape_debug())]
    OddInterfaceName(String),
    #[error("interface {0} has no IPv4 address; add one with `ip address add ADDRESS/PREFIX dev {0}`")]
    NoAddress(String),
    #[error("--dhcp managed needs addresses to lease; give --dhcp-range, or a Provisioning object that is Managed")]
    NoRange,
    #[error("the DHCP range {0} is IPv6, and only IPv4 is leased; give an IPv4 range, or run your own DHCP server")]
    NotIpv4(AddressRange),
    #[error("the DHCP range {range} is in no network of interface {interface}; change the range, or add an address")]
    RangeElsewhere { range: AddressRange, interface: String },
    #[error("the proxy's network is not known; give --bind-interface, or an IPv4 address as --advertise")]
    NoNetwork,
    #[error("{folder} has no {file}; install the package ipxe (Fedora: ipxe-bootimgs), or give --ipxe-dir")]
    NoIpxe { folder: String, file: &'static str },
    #[error("--ipxe-dir cannot hold a quote, a backslash or a control character; choose another folder")]
    OddIpxeFolder,
    #[error(
        "dnsmasq is not on the PATH; install the package dnsmasq-base (Fedora: dnsmasq), which puts it in /usr/sbin"
    )]
    NoDnsmasq,
    #[error("dnsmasq has ended ({how}){}", dnsmasq::explained(.said))]
    Ended { how: String, said: String },
    #[error("cannot run dnsmasq: {0}")]
    Io(#[from] io::Error),
}

impl DhcpOptions {
    /// Returns what dnsmasq should do on this machine now.
    pub fn plan(&self, provisioning: Option<&Provisioning>, server: Option<&BootUrl>) -> Result<Plan, DhcpError> {
        let name = self.interface_name(provisioning)?.ok_or(DhcpError::NoInterfaceGiven)?;
        let index = interface_index(name).ok_or_else(|| DhcpError::NoSuchInterface(name.into()))?;
        let networks = interface::addresses(index)?;
        if networks.is_empty() {
            return Err(DhcpError::NoAddress(name.into()));
        }
        let addressing = self.addressing(provisioning, networks.iter().map(Ipv4Net::addr).collect())?;
        if let Addressing::Lease { first, last, .. } = addressing
            && !networks.iter().any(|network| network.contains(&first) && network.contains(&last))
        {
            return Err(DhcpError::RangeElsewhere { range: self.range(provisioning)?, interface: name.into() });
        }
        let script = server.ok_or_else(|| DhcpError::NoAddress(name.into()))?.at("/boot.ipxe");
        Ok(Plan { interface: Some(name.into()), addressing, script, link: Some((index, networks)) })
    }

    /// Returns a configuration for someone's own dnsmasq, which may be on another machine.
    pub fn printed(&self, provisioning: Option<&Provisioning>, server: &BootUrl) -> Result<String, DhcpError> {
        let name = self.interface_name(provisioning)?;
        let mut networks = Vec::new();
        if let Some(index) = name.and_then(interface_index) {
            networks.extend(interface::addresses(index)?.iter().map(Ipv4Net::addr));
        }
        if networks.is_empty() {
            networks.extend(server.ipv4_address());
        }
        let addressing = self.addressing(provisioning, networks)?;
        let plan = Plan { interface: name.map(str::to_owned), addressing, script: server.at("/boot.ipxe"), link: None };
        let folder: PathBuf = std::path::absolute(&self.ipxe.folder)?;
        plan.configuration(&self.ipxe, &folder)
    }

    /// The object's interface wins, as it does for the listeners.
    fn interface_name<'a>(&'a self, provisioning: Option<&'a Provisioning>) -> Result<Option<&'a str>, DhcpError> {
        let name = provisioning.and_then(|object| object.interface.as_deref()).or(self.interface.as_deref());
        // dnsmasq reads `*` as a wildcard, and a comma as the start of another name.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        match name {
            Some(name) if name.is_empty() || !name.chars().all(is_plain) => {
                Err(DhcpError::OddInterfaceName(name.into()))
            }
            name => Ok(name),
        }
    }

    fn range(&self, provisioning: Option<&Provisioning>) -> Result<AddressRange, DhcpError> {
        self.range.or(provisioning.and_then(|object| object.dhcp_range)).ok_or(DhcpError::NoRange)
    }

    fn addressing(&self, provisioning: Option<&Provisioning>, own: Vec<Ipv4Addr>) -> Result<Addressing, DhcpError> {
        if self.mode == DhcpMode::Proxy {
            return if own.is_empty() { Err(DhcpError::NoNetwork) } else { Ok(Addressing::Proxy(own)) };
        }
        let range = self.range(provisioning)?;
        let (IpAddr::V4(first), IpAddr::V4(last)) = (range.first(), range.last()) else {
            return Err(DhcpError::NotIpv4(range));
        };
        Ok(Addressing::Lease { first, last, router: self.router, name_servers: self.name_servers.clone() })
    }
}
