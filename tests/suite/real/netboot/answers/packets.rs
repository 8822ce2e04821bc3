//! The DHCP requests of firmware, and what is read from the replies.

use crate::real::network::Machine;
use crate::support::process::Daemon;
use crate::support::{Folder, wait_for};

/// Each feature is a sub-option of iPXE's option 175: 19 is HTTP, 24 is bzImage and 36 is EFI.
#[derive(Clone, Copy, Debug)]
pub enum Asker {
    Pxe(u16),
    Http(u16),
    Ipxe(u16, &'static [u8]),
}

#[derive(Debug)]
pub struct Reply {
    pub boot_file: String,
    pub is_for_http: bool,
}

impl Asker {
    fn architecture(self) -> [u8; 2] {
        let (Self::Pxe(kind) | Self::Http(kind) | Self::Ipxe(kind, _)) = self;
        kind.to_be_bytes()
    }

    fn vendor(self) -> &'static [u8] {
        if matches!(self, Self::Http(_)) { b"HTTPClient:Arch" } else { b"PXEClient:Arch" }
    }

    /// Port 4011 is where UEFI asks a proxy for its file, once it has an address.
    pub fn over_ipv4(self, client: &Machine, last_of_mac: u8, port: u16) -> Reply {
        let mut packet = vec![0; 236];
        packet[..12].copy_from_slice(&[1, 1, 6, 0, 1, 2, 3, 4, 0, 0, 0x80, 0]);
        packet[28..34].copy_from_slice(&[0x52, 0x54, 0, 0, 0, last_of_mac]);
        packet.extend([99, 130, 83, 99]);
        let mut add = |code: u8, value: &[u8]| packet.extend([&[code, value.len() as u8], value].concat());
        add(53, &[if port == 67 { 1 } else { 3 }]);
        add(55, &[1, 3, 60]);
        add(60, self.vendor());
        add(93, &self.architecture());
        if let Self::Ipxe(_, features) = self {
            add(77, b"iPXE");
            add(175, &features.iter().flat_map(|feature| [*feature, 1, 1]).collect::<Vec<_>>());
        }
        packet.push(255);
        packet.resize(packet.len().max(300), 0);
        let server = if port == 67 { "255.255.255.255" } else { "192.0.2.1" };
        if port != 67 {
            packet[12..16].copy_from_slice(&[192, 0, 2, 9]);
        }
        let reply = exchange(client, &packet, &format!("UDP4-DATAGRAM:{server}:{port},broadcast,bind=:68"));
        let boot_file = String::from_utf8_lossy(&reply[108..236]).split('\0').next().unwrap().to_owned();
        Reply { boot_file, is_for_http: names_http(&reply[240..]) }
    }

    pub fn over_ipv6(self, client: &Machine) -> Reply {
        let mut packet = vec![1, 1, 2, 3];
        let mut add = |code: u8, value: &[u8]| packet.extend([&[0, code, 0, value.len() as u8], value].concat());
        add(1, &[&[0, 4][..], &[7; 16]].concat());
        add(3, &[0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
        add(6, &[0, 59, 0, 16]);
        add(8, &[0, 0]);
        add(16, &[&[0, 0, 1, 87, 0, self.vendor().len() as u8], self.vendor()].concat());
        add(61, &self.architecture());
        if let Self::Ipxe(..) = self {
            add(15, b"\0\x04iPXE");
        }
        let reply = exchange(client, &packet, "UDP6-DATAGRAM:[ff02::1:2]:547,bind=[::]:546");
        let mut options = &reply[4..];
        let mut boot_file = String::new();
        while let [_, code, high, low, rest @ ..] = options {
            // Kea answers from each of its link-local addresses, so a second reply may follow.
            let Some((value, others)) = rest.split_at_checked(u16::from_be_bytes([*high, *low]).into()) else { break };
            if *code == 59 {
                boot_file = String::from_utf8_lossy(value).into();
            }
            options = others;
        }
        Reply { boot_file, is_for_http: names_http(&reply) }
    }
}

fn names_http(options: &[u8]) -> bool {
    options.windows(11).any(|window| window == b"\x0aHTTPClient" || window == b"\x0bHTTPClient")
}

/// The request is repeated, as firmware does, since the server may still be starting.
fn exchange(client: &Machine, request: &[u8], address: &str) -> Vec<u8> {
    let folder = Folder::new();
    let sent = folder.write("request", request);
    let received = folder.write("reply", "");
    let mut sender = None::<Daemon>;
    wait_for("a DHCP reply", || {
        let reply = std::fs::read(&received).unwrap();
        if reply.is_empty() && sender.as_mut().is_none_or(|sender| sender.child.try_wait().unwrap().is_some()) {
            let files = format!("OPEN:{sent}!!OPEN:{received}");
            let socket = format!("{address},so-bindtodevice=eth0");
            sender = Some(Daemon::start(client.command("socat", &["-t4", &files, &socket])));
        }
        Some(reply).filter(|reply| !reply.is_empty())
    })
}
