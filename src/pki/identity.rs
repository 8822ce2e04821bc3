//! A certificate and its key, ready for handshakes.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use super::acceptor::Acceptor;
use super::certificate::{Summary, read_bundle};
use super::{PemError, Profile, pem};
use crate::fs::shown;

/// This is the DER of the identifier `prime-field`, which occurs only where a curve is spelt out.
const PRIME_FIELD: [u8; 9] = [0x06, 0x07, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x01, 0x01];

/// All that a handshake needs. A reload swaps it whole.
pub struct Identity {
    pub acceptor: Acceptor,
    pub certificate: Summary,
}

/// A file's name, for messages, and its contents.
pub type PemFile<'a> = (&'a Path, &'a [u8]);

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("cannot use {file}: {cause}")]
    Pem { file: String, cause: PemError },
    #[error("the TLS profile is unusable: {0}")]
    Profile(rustls::Error),
    #[error("the key {key} does not belong to the first certificate of {chain}")]
    Mismatch { chain: String, key: String },
    #[error(
        "cannot use {file}: its EC key has explicit curve parameters, and TLS clients such as Ignition accept only a \
         named curve; convert the key with `openssl ec -in {key} -param_enc named_curve -out named.key`, and issue \
         the certificate again from that"
    )]
    ExplicitCurve { file: String, key: String },
    #[error("cannot use {0}: it must be X.509 version 3, with a subjectAltName")]
    UnsupportedCertificate(String),
    #[error("cannot use {0}: it must be RSA of 2048 bits or more, ECDSA or Ed25519")]
    UnsupportedKey(String),
}

impl Identity {
    /// The key file may hold several keys, as it does while a certificate directory changes its key.
    pub fn new(chain: PemFile<'_>, key: PemFile<'_>, profile: &Profile) -> Result<Self, IdentityError> {
        let (chain_name, key_name) = (shown(chain.0), shown(key.0));
        let chain = read_bundle(chain.1).map_err(|cause| IdentityError::Pem { file: chain_name.clone(), cause })?;
        let keys = pem::private_keys(key.1).map_err(|cause| IdentityError::Pem { file: key_name.clone(), cause })?;
        if spells_out_its_curve(&chain[0].der) {
            return Err(IdentityError::ExplicitCurve { file: chain_name, key: key_name });
        }
        let certificate = chain[0].summary.clone();
        let chain: Vec<CertificateDer<'_>> = chain.into_iter().map(|certificate| certificate.der.into()).collect();
        let provider = profile.provider();

        let mut failure = IdentityError::Mismatch { chain: chain_name.clone(), key: key_name.clone() };
        for key in keys {
            match CertifiedKey::from_der(chain.clone(), key.clone_key(), &provider) {
                Ok(pair) => {
                    let acceptor = Acceptor::new(pair, profile).map_err(IdentityError::Profile)?;
                    return Ok(Self { acceptor, certificate });
                }
                Err(rustls::Error::InconsistentKeys(_)) => {}
                Err(rustls::Error::InvalidCertificate(_)) => {
                    return Err(IdentityError::UnsupportedCertificate(chain_name));
                }
                Err(_) if spells_out_its_curve(key.secret_der()) => {
                    failure = IdentityError::ExplicitCurve { file: key_name.clone(), key: key_name.clone() };
                }
                Err(_) => failure = IdentityError::UnsupportedKey(key_name.clone()),
            }
        }
        Err(failure)
    }
}

fn spells_out_its_curve(der: &[u8]) -> bool {
    der.windows(PRIME_FIELD.len()).any(|window| window == PRIME_FIELD)
}
