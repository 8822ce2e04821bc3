//! Network boot: the images, what firmware and live systems are given, and DHCP.

pub mod dhcp;
pub mod images;
pub mod initrd;
pub mod installer;
pub mod interface;
pub mod pointer;
pub mod script;

use std::net::Ipv4Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::fleet::image::Architecture;
use crate::resource::HostId;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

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

/// Returns the query by which a machine asks for its pointer. It is safe in an iPXE script and on a kernel's line.
pub fn query(machine: &HostId, architecture: Architecture) -> String {
    let value = utf8_percent_encode(&machine.value, ESCAPED);
    format!("{}={value}&arch={}", machine.kind.as_str(), architecture.as_str())
}
