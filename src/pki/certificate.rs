//! X.509 certificates in PEM text.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::PemError;
use crate::document::text::printable;
use crate::ignition::content::sha256_hex;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificate {
    pub der: Vec<u8>,
    pub summary: Summary,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub subject: String,
    pub issuer: String,
    /// These are the DNS names and addresses that it is valid for.
    pub names: Vec<String>,
    #[serde(serialize_with = "as_text")]
    pub not_before: Timestamp,
    #[serde(serialize_with = "as_text")]
    pub not_after: Timestamp,
    /// This is its SHA-256, in hex.
    pub fingerprint: String,
}

impl Certificate {
    pub fn from_der(der: Vec<u8>) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(&der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok().flatten();
        let names = alternatives.iter().flat_map(|extension| &extension.value.general_names).filter_map(name_text);
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let summary = Summary {
            subject: printable(&parsed.subject().to_string()),
            issuer: printable(&parsed.issuer().to_string()),
            names: names.collect(),
            not_before: time(parsed.validity().not_before.timestamp()),
            not_after: time(parsed.validity().not_after.timestamp()),
            fingerprint: sha256_hex(&der),
        };
        Some(Self { der, summary })
    }

    /// Reads one PEM block.
    pub fn from_block(block: &str) -> Option<Self> {
        Self::from_der(CertificateDer::from_pem_slice(block.as_bytes()).ok()?.to_vec())
    }

    /// The text ends in a single newline, the one form that every Ignition release reads.
    pub fn to_pem(&self) -> String {
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.clone()), layout)
    }

    pub fn fingerprint(&self) -> &str {
        &self.summary.fingerprint
    }
}

/// Returns every certificate of a PEM or DER file once, and at least one.
pub fn read_bundle(bytes: &[u8]) -> Result<Vec<Certificate>, PemError> {
    if let Some(binary) = Certificate::from_der(bytes.into()) {
        return Ok(vec![binary]);
    }
    let mut bundle = Vec::new();
    for (number, der) in (1..).zip(super::pem::certificates(bytes)) {
        let certificate = Certificate::from_der(der?.to_vec()).ok_or(PemError::DamagedCertificate(number))?;
        if !bundle.contains(&certificate) {
            bundle.push(certificate);
        }
    }
    if bundle.is_empty() { Err(PemError::NoCertificate) } else { Ok(bundle) }
}

fn name_text(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(printable(name)),
        GeneralName::IPAddress(bytes) => {
            let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(short.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}

pub fn as_text<S: serde::Serializer>(time: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{time:.0}"))
}
