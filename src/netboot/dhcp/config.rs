//! dnsmasq's configuration. It is made of addresses and checked names, and nothing in it comes from an inventory.

use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::Ipv4Net;

use super::{DhcpError, Ipxe};

const LEASE_TIME: &str = "12h";

/// dnsmasq is started again whenever its plan changes.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub interface: Option<String>,
    pub(super) addressing: Addressing,
    pub(super) script: String,
    /// dnsmasq binds once, to the interface's index and addresses as they are then.
    pub(super) link: Option<(u32, Vec<Ipv4Net>)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Addressing {
    /// Each address stands for its network.
    Proxy(Vec<Ipv4Addr>),
    Lease {
        first: Ipv4Addr,
        last: Ipv4Addr,
        router: Option<Ipv4Addr>,
        name_servers: Vec<Ipv4Addr>,
    },
}

impl Plan {
    pub(super) fn configuration(&self, ipxe: &Ipxe, tftp_root: &Path) -> Result<String, DhcpError> {
        let is_odd = |letter: char| letter.is_control() || matches!(letter, '"' | '\\');
        let root = tftp_root.to_str().filter(|root| !root.contains(is_odd)).ok_or(DhcpError::OddIpxeFolder)?;
        let mut lines = vec!["# Network boot for machine-config-server. There is no DNS.".to_owned(), "port=0".into()];
        if let Some(interface) = &self.interface {
            lines.extend([format!("interface={interface}"), "except-interface=lo".into(), "bind-interfaces".into()]);
        }
        lines.push("enable-tftp".into());
        lines.push(if root.contains([' ', ',', '#']) {
            format!("tftp-root=\"{root}\"")
        } else {
            format!("tftp-root={root}")
        });
        self.add_addressing(&mut lines);

        lines.push("# Firmware is handed iPXE, and iPXE is handed the first script.".into());
        lines.extend(["dhcp-no-override".into(), "dhcp-userclass=set:ipxe,iPXE".into()]);
        for (firmware, file) in &ipxe.programs {
            let (tag, is_proxy) = (firmware.name, matches!(self.addressing, Addressing::Proxy(_)));
            for architecture in firmware.client_architectures {
                lines.push(if is_proxy {
                    format!("pxe-service=tag:!ipxe,{architecture},\"iPXE\",{file}")
                } else {
                    format!("dhcp-match=set:{tag},option:client-arch,{architecture}")
                });
            }
            if !is_proxy {
                lines.push(format!("dhcp-boot=tag:!ipxe,tag:{tag},{file}"));
            }
        }
        // iPXE ignores a proxy's answer that names no next server, although the URL needs none.
        let next_server = match &self.addressing {
            Addressing::Proxy(own) => own.first().map(|address| format!(",,{address}")),
            Addressing::Lease { .. } => None,
        };
        lines.push(format!("dhcp-boot=tag:ipxe,{}{}", self.script, next_server.unwrap_or_default()));
        Ok(lines.join("\n") + "\n")
    }

    fn add_addressing(&self, lines: &mut Vec<String>) {
        match &self.addressing {
            Addressing::Proxy(own) => lines.extend(own.iter().map(|address| format!("dhcp-range={address},proxy"))),
            Addressing::Lease { first, last, router, name_servers } => {
                lines.push(format!("dhcp-range={first},{last},{LEASE_TIME}"));
                lines.push(format!("dhcp-lease-max={}", (last.to_bits() - first.to_bits()).clamp(999, 1 << 20) + 1));
                lines.push("# Firmware, iPXE and the operating system each have their own client identifier.".into());
                lines.push("dhcp-ignore-clid".into());
                lines.push(format!("dhcp-option=option:router{}", listed(router.as_slice())));
                lines.push(format!("dhcp-option=option:dns-server{}", listed(name_servers)));
            }
        }
    }
}

/// An option without values is not sent, where dnsmasq would otherwise name itself.
fn listed(addresses: &[Ipv4Addr]) -> String {
    addresses.iter().map(|address| format!(",{address}")).collect()
}
