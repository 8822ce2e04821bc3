//! The IPv4 addresses of a network interface, which the kernel tells over netlink.

use std::io::{self, Read};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use socket2::{Domain, Socket, Type};

use crate::runtime::net::listener::interface_index;

const AF_NETLINK: i32 = 16;
const AF_INET: u8 = 2;
const RTM_NEWADDR: u16 = 20;
const RTM_GETADDR: u16 = 22;
const REQUEST_DUMP: u16 = 0x301;
const IFA_LOCAL: u16 = 2;
/// These are the sizes of `nlmsghdr` and `ifaddrmsg`.
const HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;

pub fn primary_address(interface: &str) -> Option<Ipv4Addr> {
    Some(addresses(interface_index(interface)?).ok()?.first()?.addr())
}

/// The primary address comes first.
pub fn addresses(interface_index: u32) -> io::Result<Vec<Ipv4Net>> {
    let mut request = [0; HEADER + ADDRESS_HEADER];
    request[..4].copy_from_slice(&((HEADER + ADDRESS_HEADER) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&RTM_GETADDR.to_ne_bytes());
    request[6..8].copy_from_slice(&REQUEST_DUMP.to_ne_bytes());
    request[HEADER] = AF_INET;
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

fn local_address(message: &[u8]) -> Option<Ipv4Net> {
    let (prefix_length, mut attributes) = (*message.get(1)?, message.get(ADDRESS_HEADER..)?);
    while u16::from_ne_bytes(bytes_at(attributes, 2)?) != IFA_LOCAL {
        attributes = after(attributes, u16::from_ne_bytes(bytes_at(attributes, 0)?).max(1).into());
    }
    Ipv4Net::new(Ipv4Addr::from(bytes_at::<4>(attributes, 4)?), prefix_length).ok()
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn after(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(length.next_multiple_of(4)..).unwrap_or_default()
}
