//! Which certificates of BMCs are good enough to be sent a password.

use std::sync::{Arc, LazyLock, OnceLock};

use futures::future::BoxFuture;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::BmcError;
use crate::fleet::Trust;
use crate::ignition::content::sha256_hex;
use crate::pki::certificate::{Certificate, Summary};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| aws_lc_rs::default_provider().into());
static SYSTEM_AUTHORITIES: LazyLock<RootCertStore> =
    LazyLock::new(|| root_store(rustls_native_certs::load_native_certs().certs));

/// This keeps the fingerprint that each BMC had at its first use. A change is durable when its future ends.
pub trait Pins: Send + Sync {
    /// Returns the BMC's pin, which becomes `seen` if it has none.
    fn first_use(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<String, String>>;

    fn replace(&self, endpoint: String, seen: String) -> BoxFuture<'_, Result<(), String>>;
}

pub fn unkept(cause: String) -> BmcError {
    BmcError::new(format!("no password is sent, since the pins of the BMCs' certificates cannot be kept: {cause}"))
}

/// A verifier lasts for one call. With `Trust::FirstUse` it takes any one certificate and then no other, and its
/// owner must hold that against the pin before it sends a password.
pub struct Verifier {
    trust: Trust,
    first_seen: OnceLock<String>,
    rejection: OnceLock<String>,
}

impl Verifier {
    pub fn new(trust: Trust) -> Arc<Self> {
        Arc::new(Self { trust, first_seen: OnceLock::new(), rejection: OnceLock::new() })
    }

    pub fn client_config(self: Arc<Self>) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
        let mut config = builder.dangerous().with_custom_certificate_verifier(self).with_no_client_auth();
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    /// Returns the fingerprint of the first certificate.
    pub fn first_seen(&self) -> Option<&String> {
        self.first_seen.get()
    }

    /// Says why a certificate was refused, if one was.
    pub fn rejection(&self) -> Option<&String> {
        self.rejection.get()
    }

    fn judge(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
    ) -> Result<(), String> {
        let seen = sha256_hex(leaf);
        let first_seen = self.first_seen.get_or_init(|| seen.clone());
        let verdict = match &self.trust {
            Trust::Fingerprint(pinned) if *pinned == seen => Ok(()),
            Trust::Fingerprint(_) => return Err(format!("its SHA-256 is {seen}, and not the row's `bmcFingerprint`")),
            Trust::FirstUse if *first_seen == seen => Ok(()),
            Trust::FirstUse => return Err("it changed from one connection to the next".into()),
            Trust::SystemAuthorities => verify(leaf, sent, name, Some(&SYSTEM_AUTHORITIES)),
            // A self-signed certificate is its own CA, and webpki refuses one that says so.
            Trust::Authorities(all) if all.iter().any(|der| **der == **leaf) => verify(leaf, sent, name, None),
            Trust::Authorities(all) => {
                verify(leaf, sent, name, Some(&root_store(all.iter().map(|der| der[..].into()))))
            }
        };
        verdict.map_err(|fault| {
            let cure =
                "name its CA under `ca` in `spec.bmc`, set `trust: first-use` there, or pin it in `bmcFingerprint`";
            format!("{fault}; {cure}. Its SHA-256 is {seen}")
        })
    }
}

fn root_store<'a>(certificates: impl IntoIterator<Item = CertificateDer<'a>>) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    store
}

/// Without `authorities`, only the dates and the name are checked.
fn verify(
    leaf: &CertificateDer<'_>,
    sent: &[CertificateDer<'_>],
    name: &ServerName<'_>,
    authorities: Option<&RootCertStore>,
) -> Result<(), String> {
    let parsed = ParsedCertificate::try_from(leaf).ok().zip(Certificate::from_der(leaf.to_vec()));
    let (parsed, certificate) = parsed.ok_or("it is malformed, or older than X.509 version 3")?;
    let Summary { issuer, names, not_before, not_after, .. } = certificate.summary;
    if !(not_before..=not_after).contains(&jiff::Timestamp::now()) {
        return Err(format!("it is valid only from {not_before} to {not_after}"));
    }
    if let Some(authorities) = authorities {
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&parsed, authorities, sent, UnixTime::now(), algorithms)
            .map_err(|_| format!("it comes from `{issuer}`, and no trusted CA vouches for it"))?;
    }
    verify_server_name(&parsed, name).map_err(|_| match names.first() {
        Some(other) => format!("it is for {other}, and not for {}", name.to_str()),
        None => format!("it has no subject alternative name, so none for {}", name.to_str()),
    })
}

/// BMCs have certificates of X.509 version 1, and odd ones of version 3, from which webpki would take no key.
fn parse<'a>(leaf: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    Ok(X509Certificate::from_der(leaf).or(Err(CertificateError::BadEncoding))?.1)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Err(rejection) = self.judge(leaf, sent, name) {
            _ = self.rejection.set(rejection);
            return Err(CertificateError::UnknownIssuer.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(leaf)?;
        let key = &certificate.public_key().subject_public_key.data;
        let of_scheme =
            PROVIDER.signature_verification_algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| algorithm.verify_signature(key, message, signed.signature()).is_ok()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(leaf)?;
        let key = certificate.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Verifier").finish_non_exhaustive()
    }
}
