//! The server's side of TLS: its certificate, its versions and its cipher suites.

pub mod authority;
pub mod certificate;
mod profile;

use std::path::Path;
use std::sync::Arc;

pub use profile::{MinVersion, Profile};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::NoServerSessionStorage;
use tokio_rustls::TlsAcceptor;

use self::certificate::Summary;
use crate::fs::shown;

/// All that a handshake needs. A reload swaps it whole.
pub struct Identity {
    pub acceptor: TlsAcceptor,
    pub certificate: Summary,
}

/// A file's name, for messages, and its contents.
pub type PemFile<'a> = (&'a Path, &'a [u8]);

impl Identity {
    pub fn new(chain: PemFile<'_>, key: PemFile<'_>, profile: &Profile) -> Result<Self, String> {
        let (chain_name, key_name) = (shown(chain.0), shown(key.0));
        let chain = certificate::read_bundle(chain.1).map_err(|cause| format!("cannot use {chain_name}: {cause}"))?;
        let key = private_key(key.1).map_err(|cause| format!("cannot use {key_name}: {cause}"))?;
        let certificate = chain[0].summary.clone();
        let builder = ServerConfig::builder_with_provider(Arc::new(profile.provider()))
            .with_protocol_versions(profile.versions())
            .map_err(|error| format!("the TLS profile is unusable: {error}"))?;
        let chain = chain.into_iter().map(|certificate| certificate.der.into()).collect();
        let mut config = builder.with_no_client_auth().with_single_cert(chain, key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("the key {key_name} does not belong to the first certificate of {chain_name}")
            }
            rustls::Error::InvalidCertificate(_) => {
                format!("cannot use {chain_name}: it must be X.509 version 3, with a subjectAltName")
            }
            _ => format!("cannot use {key_name}: it must be RSA of 2048 bits or more, ECDSA or Ed25519"),
        })?;
        // A node connects once, so resumption would only cost time and memory.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }
}

fn private_key(bytes: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    let text = certificate::tidy_pem(bytes);
    if text.contains("ENCRYPTED") {
        return Err("the key is encrypted; remove its passphrase");
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes()).or(Err("it holds no whole PKCS#1, PKCS#8 or SEC1 private key"))
}
