//! TLS to the database, with libpq's meaning of `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::url::DatabaseUrl;
use crate::fs::{self, shown};
use crate::pki::certificate::read_bundle;

const SYSTEM_ROOTS: &str = "system";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug)]
struct Verifier {
    /// Without any, every certificate is accepted.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl SslMode {
    pub fn of(mode: Option<&str>, roots: Option<&str>) -> Result<Self, &'static str> {
        match (mode, roots) {
            (Some("verify-full"), _) | (None, Some(SYSTEM_ROOTS)) => Ok(Self::VerifyFull),
            (_, Some(SYSTEM_ROOTS)) => Err("anyone can get a certificate from the system's CAs; use verify-full"),
            (Some("disable"), _) => Ok(Self::Disable),
            (Some("allow"), _) => Ok(Self::Allow),
            (Some("prefer") | None, _) => Ok(Self::Prefer),
            (Some("require"), _) => Ok(Self::Require),
            (Some("verify-ca"), _) => Ok(Self::VerifyCa),
            _ => Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        }
    }
}

/// The files are read for each connection, so a rotation needs no restart.
pub(super) fn client_config(url: &DatabaseUrl, mode: SslMode) -> Result<ClientConfig, String> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier {
        roots: roots(url, mode)?,
        checks_name: mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(chain) = url.file("sslcert", ".postgresql/postgresql.crt").filter(|_| mode != SslMode::Disable) else {
        return Ok(builder.with_no_client_auth());
    };
    let path = url.file("sslkey", ".postgresql/postgresql.key").ok_or("sslcert needs sslkey")?;
    let key = PrivateKeyDer::from_pem_slice(&fs::read(&path).map_err(|error| error.to_string())?);
    let key = key.map_err(|_| format!("{} holds no unencrypted key in PEM", shown(&path)))?;
    builder.with_client_auth_cert(certificates(&chain)?, key).map_err(|error| format!("{}: {error}", shown(&path)))
}

/// A weaker mode verifies the issuer too, if there is a file of roots.
fn roots(url: &DatabaseUrl, mode: SslMode) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
    match url.file("sslrootcert", ".postgresql/root.crt") {
        _ if mode == SslMode::Disable => Ok(None),
        Some(path) if path == Path::new(SYSTEM_ROOTS) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        Some(path) => certificates(&path).map(Some),
        None if mode < SslMode::VerifyCa => Ok(None),
        None => Err("this sslmode needs the database's CA; add sslrootcert=FILE, or sslrootcert=system".into()),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let bundle = read_bundle(&fs::read(path).map_err(|error| error.to_string())?);
    let bundle = bundle.map_err(|error| format!("{}: {error}", shown(path)))?;
    Ok(bundle.into_iter().map(|certificate| certificate.der.into()).collect())
}

fn parsed<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    Ok(X509Certificate::from_der(certificate).or(Err(CertificateError::BadEncoding))?.1)
}

/// libpq goes by the common name of a certificate that has no other.
fn has_only_this_common_name(certificate: &X509Certificate<'_>, name: &str) -> bool {
    let common_name = certificate.subject().iter_common_name().next().and_then(|common| common.as_str().ok());
    matches!(certificate.subject_alternative_name(), Ok(None))
        && common_name.is_some_and(|common| common.eq_ignore_ascii_case(name))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = parsed(leaf)?;
        // PostgreSQL's manual makes a self-signed certificate that is its own root, which webpki would refuse.
        if !(roots.contains(leaf) && certificate.validity().is_valid()) {
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(roots.iter().cloned());
            let leaf = ParsedCertificate::try_from(leaf)?;
            verify_server_cert_signed_by_trust_anchor(&leaf, &anchors, chain, now, self.algorithms.all)?;
        }
        if self.checks_name && !has_only_this_common_name(&certificate, &name.to_str()) {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    /// This takes only the key, since a mode that verifies nothing must accept a certificate of X.509 version 1.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parsed(leaf)?.public_key().raw.to_vec().into();
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
