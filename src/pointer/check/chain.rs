//! Certificate checks by Go's rules, with a wrong CA, a missing name and a wrong clock told apart.

use jiff::Timestamp;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};

use super::FetchError;
use crate::pki::certificate::{Certificate, Summary};

/// Checks the dates and the issuer of a server's `chain`. Ignition adds `authorities` to the system's CAs.
pub fn verify_chain(chain: &[Certificate], authorities: &[Certificate]) -> Result<(), FetchError> {
    let (leaf, sent) = chain.split_first().ok_or_else(unreadable)?;
    let leaf_der = der(leaf);
    let parsed = ParsedCertificate::try_from(&leaf_der).map_err(|_| unreadable())?;
    in_date(&leaf.summary)?;
    // Go accepts a certificate that is itself trusted, and holds a CA to its dates. webpki does neither.
    if authorities.contains(leaf) {
        return Ok(());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().filter(|ca| in_date(&ca.summary).is_ok()).map(der));
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let sent: Vec<_> = sent.iter().map(der).collect();
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms.all;
    verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &sent, UnixTime::now(), algorithms)
        .map_err(|error| untrusted(chain, authorities, &error))
}

/// `host` is a DNS name or an address, with no brackets and no port.
pub fn verify_name(leaf: &Certificate, host: &str) -> Result<(), FetchError> {
    let leaf_der = der(leaf);
    let parsed = ParsedCertificate::try_from(&leaf_der).map_err(|_| unreadable())?;
    let without_zone = host.split('%').next().unwrap_or_default();
    if ServerName::try_from(without_zone).is_ok_and(|name| verify_server_name(&parsed, &name).is_ok()) {
        return Ok(());
    }
    let names = if leaf.summary.names.is_empty() { "no name".into() } else { leaf.summary.names.join(", ") };
    let detail = format!("the certificate has no SAN for {host}; it is valid for {names}");
    Err(FetchError::new("NameMismatch", detail + ". Use one of those, or reissue it (`serve --san`)"))
}

pub(super) fn unreadable() -> FetchError {
    FetchError::new("InvalidCertificate", "the server's certificate cannot be read")
}

fn untrusted(chain: &[Certificate], authorities: &[Certificate], error: &Error) -> FetchError {
    let issuers: Vec<_> = chain.iter().map(|certificate| &certificate.summary.issuer).collect();
    let mut involved = authorities.iter().chain(chain).filter(|held| issuers.contains(&&held.summary.subject));
    if let Some(out_of_date) = involved.find_map(|held| in_date(&held.summary).err()) {
        return out_of_date;
    }
    if let Error::InvalidCertificate(CertificateError::InvalidPurposeContext { .. }) = error {
        return FetchError::new("InvalidCertificate", "the server's certificate is not meant for a server");
    }
    let issuer = issuers.last().map_or("", |issuer| issuer);
    let detail = format!("the certificate comes from {issuer}, whose key the pointer does not trust");
    FetchError::new("UnknownIssuer", detail + "; add that CA with `pointer update --ca`")
}

fn in_date(certificate: &Summary) -> Result<(), FetchError> {
    let (now, Summary { subject, not_before, not_after, .. }) = (Timestamp::now(), certificate);
    let (reason, fault) = if now < *not_before {
        ("CertificateNotYetValid", format!("is not valid before {not_before}"))
    } else if now > *not_after {
        ("CertificateExpired", format!("expired at {not_after}"))
    } else {
        return Ok(());
    };
    let detail = format!("{subject} {fault}, and this clock says {now:.0}; set the clock, or reissue it");
    Err(FetchError::new(reason, detail))
}

fn der(certificate: &Certificate) -> CertificateDer<'_> {
    certificate.der.as_slice().into()
}
