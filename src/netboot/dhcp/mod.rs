//! DHCP and TFTP, which dnsmasq provides, and the same answers as a configuration for a site's own server.

mod config;
mod dnsmasq;
mod ipxe;
mod isc;
mod kea;
mod menu;
mod plan;
mod planning;
mod tftp;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

pub use self::dnsmasq::{Dnsmasq, Trouble};
pub use self::ipxe::Ipxe;
pub use self::plan::Plan;
pub use self::planning::Site;
use super::interface::Family;
use crate::resource::AddressRange;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DhcpMode {
    /// The site's own server leases addresses and says what to boot, so only TFTP is needed.
    Tftp,
    /// The site's own server leases addresses, and dnsmasq adds only what to boot.
    Proxy,
    Managed,
}

/// A dialect is the language of one DHCP server's configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Dnsmasq,
    Kea,
    Isc,
}

/// What the flags say. A Provisioning object supplies the rest.
pub struct DhcpOptions {
    pub mode: DhcpMode,
    pub interface: Option<String>,
    /// There is at most one of each family.
    pub ranges: Vec<AddressRange>,
    pub router: Option<Ipv4Addr>,
    pub name_servers: Vec<IpAddr>,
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
    #[error("interface {0} has no {family} address; add one with `ip address add ADDRESS/PREFIX dev {0}`", family = .1.as_str())]
    NoAddress(String, Family),
    #[error("--dhcp managed needs addresses to lease; give --dhcp-range, or a Provisioning object that is Managed")]
    NoRange,
    #[error(
        "the DHCP range is IPv6, and machines are sent to {0} over IPv4; give an IPv6 address or a name as --advertise"
    )]
    UnreachableOverIpv6(String),
    #[error("Kea and ISC's server run once for IPv4 and once for IPv6; print for one --dhcp-range at a time")]
    TwoFamilies,
    #[error("DHCP names the TFTP server by its IPv4 address; give that as --advertise, or give --bind-interface")]
    NoNextServer,
    #[error("{0} is past DHCP's limit of 127 bytes; shorten --advertise, or the image's name")]
    LongBootFile(String),
    #[error("the DHCP range {range} is in no network of interface {interface}; change the range, or add an address")]
    RangeElsewhere { range: AddressRange, interface: String },
    #[error("the proxy's network is not known; give --bind-interface, or an IPv4 address as --advertise")]
    NoNetwork,
    #[error("{folder} has no {file}; install the package ipxe (Fedora: ipxe-bootimgs), or give --ipxe-dir")]
    NoIpxe { folder: String, file: &'static str },
    #[error(
        "--tftp-root and --ipxe-dir cannot hold a quote, a backslash or a control character; choose another folder"
    )]
    OddFolder,
    #[error(
        "dnsmasq is not on the PATH; install the package dnsmasq-base (Fedora: dnsmasq), which puts it in /usr/sbin"
    )]
    NoDnsmasq,
    #[error("dnsmasq has ended ({how}){}", dnsmasq::explained(.said))]
    Ended { how: String, said: String },
    #[error("cannot run dnsmasq: {0}")]
    Io(#[from] io::Error),
}

impl Plan {
    /// Returns the configuration of someone's own server. Only dnsmasq serves TFTP too, from `tftp_root` if it is given.
    pub fn printed(&self, dialect: Dialect, ipxe: &Ipxe, tftp_root: Option<&Path>) -> Result<String, DhcpError> {
        match dialect {
            Dialect::Dnsmasq => config::for_dnsmasq(self, &std::path::absolute(tftp_root.unwrap_or(&ipxe.folder))?),
            Dialect::Kea => kea::configuration(self),
            Dialect::Isc => isc::configuration(self),
        }
    }

    /// Writes all that the configuration names into the folder of someone's own TFTP server.
    pub fn write_files(&self, tftp_root: &Path, ipxe: &Ipxe) -> Result<(), DhcpError> {
        ipxe.check()?;
        tftp::fill(tftp_root, self, ipxe)
    }
}
