//! The PROXY protocol's header, versions 1 and 2.

use std::net::IpAddr;

use ppp::{PartialResult, v1, v2};

const TEXT_PREFIX: &[u8] = b"PROXY ";
const MAX_TEXT_LENGTH: usize = 107;

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    Absent,
    Incomplete,
    Invalid,
    /// A load balancer's own connection, such as a health check, has no source.
    Header {
        length: usize,
        source: Option<IpAddr>,
    },
}

pub fn parse(bytes: &[u8]) -> Parsed {
    let may_start_with = |prefix: &[u8]| bytes.starts_with(prefix) || prefix.starts_with(bytes);
    if may_start_with(TEXT_PREFIX) {
        text(bytes)
    } else if may_start_with(v2::PROTOCOL_PREFIX) {
        binary(bytes)
    } else {
        Parsed::Absent
    }
}

fn text(bytes: &[u8]) -> Parsed {
    let Some(end) = bytes.iter().take(MAX_TEXT_LENGTH).position(|byte| *byte == b'\n') else {
        return if bytes.len() < MAX_TEXT_LENGTH { Parsed::Incomplete } else { Parsed::Invalid };
    };
    let line = &bytes[..=end];
    let source = match line.is_ascii().then(|| v1::Header::try_from(line).ok()).flatten().map(|header| header.addresses)
    {
        None => return Parsed::Invalid,
        Some(v1::Addresses::Tcp4(addresses)) => Some(addresses.source_address.into()),
        Some(v1::Addresses::Tcp6(addresses)) => Some(addresses.source_address.into()),
        Some(v1::Addresses::Unknown) => None,
    };
    Parsed::Header { length: line.len(), source }
}

fn binary(bytes: &[u8]) -> Parsed {
    let header = match v2::Header::try_from(bytes) {
        Ok(header) => header,
        Err(error) if error.is_incomplete() => return Parsed::Incomplete,
        Err(_) => return Parsed::Invalid,
    };
    let source = match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => Some(addresses.source_address.into()),
        (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => Some(addresses.source_address.into()),
        _ => None,
    };
    Parsed::Header { length: header.len(), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_may_arrive_a_byte_at_a_time() {
        let binary = [v2::PROTOCOL_PREFIX, &[0x21, 0x11, 0, 12, 10, 0, 0, 7, 10, 0, 0, 1, 0, 1, 0, 2]].concat();
        for header in [&b"PROXY TCP4 10.0.0.7 10.0.0.1 1 2\r\n"[..], &binary] {
            (1..header.len()).for_each(|cut| assert_eq!(parse(&header[..cut]), Parsed::Incomplete, "{cut}"));
            let whole = Parsed::Header { length: header.len(), source: Some([10, 0, 0, 7].into()) };
            assert_eq!(parse(&[header, b"\x16\x03\xff"].concat()), whole);
        }
        assert_eq!((parse(b"POST / HTTP/1.1"), parse(b"PROXY TCP4 x\r\n")), (Parsed::Absent, Parsed::Invalid));
    }
}
