//! An HTTP client that sends exactly what it is given, on a new connection each time.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};
use serde_json::Value;

use super::PATIENCE;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    pub tls: Option<Arc<ClientConfig>>,
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

/// The header of an Ignition client that reads up to `spec`.
pub fn accept(spec: &str) -> String {
    format!("Accept: application/vnd.coreos.ignition+json;version={spec}, */*;q=0.1")
}

/// This is the greeting of Ignition, as of any Go program: AES-128 first, and a key share for X25519.
pub fn tls_config(ca: &str, versions: &[&'static SupportedProtocolVersion]) -> Arc<ClientConfig> {
    tls_config_with_groups(ca, versions, vec![X25519, SECP256R1, SECP384R1])
}

pub fn tls_config_with_groups(
    ca: &str,
    versions: &[&'static SupportedProtocolVersion],
    groups: Vec<&'static dyn SupportedKxGroup>,
) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.kx_groups = groups;
    let builder = ClientConfig::builder_with_provider(provider.into());
    let mut config =
        builder.with_protocol_versions(versions).unwrap().with_root_certificates(roots).with_no_client_auth();
    config.resumption = rustls::client::Resumption::disabled();
    config.into()
}

impl Client {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, tls: None }
    }

    pub fn secure(address: SocketAddr, ca: &str) -> Self {
        Self { address, tls: Some(tls_config(ca, rustls::ALL_VERSIONS)) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    #[track_caller]
    pub fn get(&self, path: &str, headers: &[&str]) -> Response {
        self.send(&format!("GET {path} HTTP/1.1"), headers, "").unwrap()
    }

    /// Asks as Ignition does.
    #[track_caller]
    pub fn boot(&self, pool_and_query: &str, spec: &str) -> Response {
        self.get(&format!("/config/{pool_and_query}"), &[&accept(spec)])
    }

    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> io::Result<Response> {
        Response::read(self.open(TcpStream::connect(self.address)?, line, headers, body)?, line.starts_with("HEAD"))
    }

    /// Sends the request, and leaves the response unread.
    pub fn open(&self, socket: TcpStream, line: &str, headers: &[&str], body: &str) -> io::Result<Box<dyn Stream>> {
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_nodelay(true)?;
        let mut stream: Box<dyn Stream> = match &self.tls {
            Some(config) => {
                let connection = ClientConnection::new(config.clone(), self.address.ip().into()).unwrap();
                Box::new(StreamOwned::new(connection, socket))
            }
            None => Box::new(socket),
        };
        let length = (!body.is_empty()).then(|| format!("Content-Length: {}", body.len()));
        let headers: String =
            headers.iter().copied().chain(length.as_deref()).map(|header| format!("{header}\r\n")).collect();
        stream.write_all(
            format!("{line}\r\nHost: {}\r\nConnection: close\r\n{headers}\r\n{body}", self.address).as_bytes(),
        )?;
        stream.flush().map(|()| stream)
    }
}

impl Response {
    /// No answer at all is `ConnectionAborted`, which a node retries. A cut body is `InvalidData`.
    pub fn read(mut stream: impl Read, without_body: bool) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let ending = stream.read_to_end(&mut bytes);
        let Some(split) = bytes.windows(4).position(|window| window == b"\r\n\r\n") else {
            return Err(io::Error::new(io::ErrorKind::ConnectionAborted, format!("no answer: {ending:?}")));
        };
        let head = String::from_utf8_lossy(&bytes[..split]).into_owned();
        let response = Self { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(split + 4) };
        match response.header("content-length") {
            Some(length) if !without_body && length != response.body.len().to_string() => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "the body was cut"))
            }
            _ => Ok(response),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.head.lines().filter_map(|line| line.split_once(": "));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(matches!(self.status, 200 | 201), "{}: {}", self.status, self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn reason(&self) -> String {
        serde_json::from_slice::<Value>(&self.body).unwrap_or_default()["reason"].as_str().unwrap_or_default().into()
    }

    /// Returns the detail.
    #[track_caller]
    pub fn refused(&self, status: u16, reason: &str) -> String {
        assert_eq!((self.status, &*self.reason()), (status, reason), "{:.300}", self.text());
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        self.text()
    }
}
