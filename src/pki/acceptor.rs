//! The server's side of a TLS handshake.

use std::io;
use std::sync::Arc;

use rustls::NamedGroup::{X25519, secp256r1, secp384r1};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::Profile;

/// rustls chooses P-384 whenever a client lists it. Ignition lists it, but sends a key share for X25519, so every boot
/// would cost a second round trip and a slower curve. P-384 is therefore kept for the clients that prefer it.
#[derive(Clone)]
pub struct Acceptor {
    with_p384: Arc<ServerConfig>,
    without_p384: Arc<ServerConfig>,
}

impl Acceptor {
    pub(super) fn new(key: CertifiedKey, profile: &Profile) -> Result<Self, rustls::Error> {
        let key = Arc::new(SingleCertAndKey::from(key));
        let config = |provider: CryptoProvider| {
            let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
                .with_protocol_versions(profile.versions())?
                .with_no_client_auth()
                .with_cert_resolver(key.clone());
            // A node connects once, so resumption would only cost time and memory.
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
            Ok::<_, rustls::Error>(Arc::new(config))
        };
        let mut fewer = profile.provider();
        fewer.kx_groups.retain(|group| group.name() != secp384r1);
        Ok(Self { with_p384: config(profile.provider())?, without_p384: config(fewer)? })
    }

    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(self, stream: S) -> io::Result<TlsStream<S>> {
        let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), stream).await?;
        let offered = start.client_hello().named_groups().unwrap_or_default();
        let first_curve = offered.iter().find(|group| [X25519, secp256r1, secp384r1].contains(group));
        let config = if first_curve == Some(&secp384r1) { self.with_p384 } else { self.without_p384 };
        start.into_stream(config).await
    }
}
