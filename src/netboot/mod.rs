//! Network boot: the images, what firmware and live systems are given, and DHCP.

pub mod dhcp;
pub mod failure;
pub mod hook;
pub mod images;
pub mod initrd;
pub mod installer;
pub mod interface;
pub mod iso;
pub mod pointer;
pub mod script;

use std::net::Ipv4Addr;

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
        let Self { host, port } = self;
        if host.contains(':') { format!("http://[{host}]:{port}{path}") } else { format!("http://{host}:{port}{path}") }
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
