//! Network boot: the images, what firmware and live systems are given, and DHCP.

pub mod dhcp;
pub mod failure;
pub mod grub;
pub mod hook;
pub mod images;
pub mod initrd;
pub mod installer;
pub mod interface;
pub mod iso;
mod live_system;
pub mod loaders;
pub mod pointer;
pub mod script;

use std::net::{IpAddr, Ipv4Addr};

pub use self::live_system::{FAILURE_INITRD, LiveSystem, NetworkBoot};
use crate::fleet::image::Architecture;
use crate::ignition::url::query_pair;
use crate::machines::check_in::curl_config;
use crate::resource::HostId;

/// The boot port as machines reach it.
#[derive(Debug, Clone, PartialEq)]
pub struct BootUrl {
    /// This is a valid DNS name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl BootUrl {
    pub fn at(&self, path: &str) -> String {
        format!("http://{}{path}", self.authority())
    }

    /// A machine that boots over IPv6 cannot reach an IPv4 address, so it is told the server's `own` one instead.
    pub fn over_ipv6(&self, own: Option<IpAddr>) -> Self {
        let host = own.filter(|_| self.ipv4_address().is_some()).map_or(self.host.clone(), |own| own.to_string());
        Self { host, port: self.port }
    }

    fn authority(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn ipv4_address(&self) -> Option<Ipv4Addr> {
        self.host.parse().ok()
    }
}

/// A reporter is what a script needs to speak to the TLS port for its machine.
pub struct Reporter<'a> {
    pub origin: &'a str,
    pub authorities: &'a str,
    pub credential: String,
}

impl Reporter<'_> {
    fn files(&self) -> Vec<(&'static str, String)> {
        vec![("credential", curl_config(self.origin, &self.credential)), ("ca.crt", self.authorities.to_owned())]
    }
}

/// Returns the query by which a machine asks for its pointer. It is safe in an iPXE script and on a kernel's line.
pub fn query(machine: &HostId, architecture: Architecture) -> String {
    // A tilde is fine in a URL, but not to a shell that reads the kernel's line.
    let identity = query_pair(machine.kind.as_str(), &machine.value).replace('~', "%7E");
    format!("{identity}&arch={}", architecture.as_str())
}
