//! The URL of one request. Go's URLs may hold an IPv6 zone, as in `[fe80::1%25eth0]`, and reqwest's may not.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use reqwest::header::HOST;
use reqwest::{ClientBuilder, RequestBuilder};

use super::FetchError;
use crate::ignition::url::Url;

/// This name stands in for an address with a zone. It never reaches a resolver.
const ZONED_HOST: &str = "zoned.invalid";

pub struct Target {
    pub url: reqwest::Url,
    zoned: Option<SocketAddr>,
}

impl Target {
    pub fn parse(source: &str) -> Result<Self, FetchError> {
        let Some(written) = Url::parse(source).ok().filter(Url::is_http) else {
            return Err(FetchError::new("InvalidPointer", "only HTTP and HTTPS sources can be checked"));
        };
        let unreachable = |cause: &dyn std::fmt::Display| {
            FetchError::new("Unreachable", format!("cannot connect to {}: {cause}", written.redacted()))
        };
        let (host, _) = written.split_host();
        let (mut source, mut zoned) = (source.to_owned(), None);
        if host.contains(':') && host.contains("%25") {
            zoned = (host.replace("%25", "%"), 0).to_socket_addrs().map_err(|error| unreachable(&error))?.next();
            source = source.replacen(&format!("[{host}]"), ZONED_HOST, 1);
        }
        Ok(Self { url: source.parse().map_err(|error| unreachable(&error))?, zoned })
    }

    /// Returns the target of a redirect from here.
    pub fn join(&self, location: &str) -> Result<Self, FetchError> {
        let Some(url) = self.url.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(FetchError::new("InvalidResponse", "the server redirects to what is no HTTP or HTTPS URL"));
        };
        Ok(Self { zoned: self.zoned.filter(|_| url.host_str() == Some(ZONED_HOST)), url })
    }

    pub fn get(&self, builder: ClientBuilder) -> reqwest::Result<RequestBuilder> {
        match self.zoned {
            Some(address) => Ok(builder
                .resolve(ZONED_HOST, address)
                .build()?
                .get(self.url.clone())
                .header(HOST, self.host_and_port())),
            None => Ok(builder.build()?.get(self.url.clone())),
        }
    }

    pub fn zoned_address(&self) -> Option<IpAddr> {
        self.zoned.map(|address| address.ip())
    }

    /// Names the server in a message. A later `@` means that the host and port may be the start of a password.
    pub fn place(&self) -> String {
        let rest = [Some(self.url.path()), self.url.query(), self.url.fragment()];
        if rest.into_iter().flatten().any(|part| part.contains('@')) {
            redacted(&self.url)
        } else {
            self.host_and_port()
        }
    }

    fn host_and_port(&self) -> String {
        let port = self.url.port_or_known_default().unwrap_or_default();
        match self.zoned_address() {
            Some(address) => SocketAddr::new(address, port).to_string(),
            None => format!("{}:{port}", self.url.host_str().unwrap_or_default()),
        }
    }
}

/// Leaves out the credentials and the query.
pub fn redacted(url: &reqwest::Url) -> String {
    Url::parse(url.as_str()).map_or("a malformed URL".into(), |url| url.redacted())
}
