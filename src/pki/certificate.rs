//! X.509 certificates in PEM text.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::Serialize;
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::document::text::{lenient, printable};
use crate::ignition::content::{pem_blocks, sha256_hex};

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
    /// The DNS names and addresses that it is valid for.
    pub names: Vec<String>,
    #[serde(serialize_with = "as_text")]
    pub not_before: Timestamp,
    #[serde(serialize_with = "as_text")]
    pub not_after: Timestamp,
    /// SHA-256, in hex.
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
        let block = pem::parse(block).ok().filter(|block| block.tag() == "CERTIFICATE")?;
        Self::from_der(block.into_contents())
    }

    /// Ends in a single newline, the one form that every Ignition release reads.
    pub fn to_pem(&self) -> String {
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.clone()), layout)
    }

    pub fn fingerprint(&self) -> &str {
        &self.summary.fingerprint
    }
}

/// Every certificate of a PEM file, once. Blocks of other kinds are skipped, so a key is never passed on.
pub fn read_bundle(bytes: &[u8]) -> Result<Vec<Certificate>, String> {
    if let Some(binary) = Certificate::from_der(bytes.into()) {
        return Ok(vec![binary]);
    }
    let text = tidy_pem(bytes);
    let blocks = pem_blocks(&text);
    if text.matches("-----BEGIN").count() != blocks.len() {
        return Err("a PEM block is cut short".into());
    }
    let mut bundle = Vec::new();
    let blocks = blocks.into_iter().map(|range| &text[range]);
    for (index, block) in blocks.filter(|block| block.starts_with("-----BEGIN CERTIFICATE-----")).enumerate() {
        let certificate =
            Certificate::from_block(block).ok_or_else(|| format!("certificate {} is damaged", index + 1))?;
        if !bundle.contains(&certificate) {
            bundle.push(certificate);
        }
    }
    if bundle.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(bundle) }
}

/// PEM text without what editors and `cat` do to it: marks, indentation, CRs and joined lines.
pub fn tidy_pem(bytes: &[u8]) -> String {
    let text = lenient(bytes).replace("----------BEGIN", "-----\n-----BEGIN");
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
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
