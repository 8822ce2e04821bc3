//! The addresses of a network interface, which the kernel tells over netlink.

use std::io::{self, Read};
use std::net::IpAddr;

use ipnet::IpNet;
use socket2::{Domain, Socket, Type};

use crate::runtime::net::listener::interface_index;

const AF_NETLINK: i32 = 16;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const RTM_NEWADDR: u16 = 20;
const RTM_GETADDR: u16 = 22;
const REQUEST_DUMP: u16 = 0x301;
const IFA_ADDRESS: u16 = 1;
const IFA_LOCAL: u16 = 2;
const IFA_F_TEMPORARY: u8 = 1;
/// These are the sizes of `nlmsghdr` and `ifaddrmsg`.
const HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::Ipv4 } else { Self::Ipv6 }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ipv4 => "IPv4",
            Self::Ipv6 => "IPv6",
        }
    }
}

pub fn primary_address(interface: &str, family: Family) -> Option<IpAddr> {
    Some(addresses(interface_index(interface)?, family).ok()?.first()?.addr())
}

/// The primary address comes first. IPv6's link-local and temporary ones are left out, since no URL can rely on them.
pub fn addresses(interface_index: u32, family: Family) -> io::Result<Vec<IpNet>> {
    let mut request = [0; HEADER + ADDRESS_HEADER];
    request[..4].copy_from_slice(&((HEADER + ADDRESS_HEADER) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&RTM_GETADDR.to_ne_bytes());
    request[6..8].copy_from_slice(&REQUEST_DUMP.to_ne_bytes());
    request[HEADER] = if family == Family::Ipv4 { AF_INET } else { AF_INET6 };
    let mut socket = Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, None)?;
    socket.send(&request)?;

    let (mut found, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let count = socket.read(&mut buffer)?;
        let mut messages = &buffer[..count];
        while let Some(length) = bytes_at(messages, 0).map(u32::from_ne_bytes) {
            // The other kinds of message end the list.
            if bytes_at(messages, 4).map(u16::from_ne_bytes) != Some(RTM_NEWADDR) {
                return Ok(found);
            }
            let message = messages.get(HEADER..length as usize).ok_or(io::ErrorKind::InvalidData)?;
            if bytes_at(message, 4).map(u32::from_ne_bytes) == Some(interface_index) {
                found.extend(local_address(message));
            }
            messages = after(messages, length as usize);
        }
    }
}

fn local_address(message: &[u8]) -> Option<IpNet> {
    let [family, prefix_length, flags, scope] = bytes_at(message, 0)?;
    let address = match family {
        AF_INET => IpAddr::from(attribute::<4>(message, IFA_LOCAL)?),
        AF_INET6 if scope == 0 && flags & IFA_F_TEMPORARY == 0 => {
            IpAddr::from(attribute::<16>(message, IFA_LOCAL).or_else(|| attribute(message, IFA_ADDRESS))?)
        }
        _ => return None,
    };
    IpNet::new(address, prefix_length).ok()
}

fn attribute<const N: usize>(message: &[u8], kind: u16) -> Option<[u8; N]> {
    let mut attributes = message.get(ADDRESS_HEADER..)?;
    while u16::from_ne_bytes(bytes_at(attributes, 2)?) != kind {
        attributes = after(attributes, u16::from_ne_bytes(bytes_at(attributes, 0)?).max(1).into());
    }
    bytes_at(attributes, 4)
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn after(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(length.next_multiple_of(4)..).unwrap_or_default()
}
