//! Certificates and keys in PEM files, as editors, YAML and `cat` leave them.

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::document::text::lenient;

const BEGIN: &str = "-----BEGIN";

/// No form of it quotes the file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PemError {
    #[error("a PEM block is cut short")]
    CutShort,
    #[error("certificate {0} is damaged")]
    DamagedCertificate(usize),
    #[error("it holds no PEM certificate")]
    NoCertificate,
    #[error("the key is encrypted; remove its passphrase")]
    EncryptedKey,
    #[error("it holds no whole PKCS#1, PKCS#8 or SEC1 private key")]
    NoKey,
}

/// Reads each certificate on its own. Blocks of other kinds are skipped, so a key is never passed on.
pub(super) fn certificates(bytes: &[u8]) -> Vec<Result<CertificateDer<'static>, PemError>> {
    let mut found = Vec::new();
    for block in blocks(bytes) {
        match CertificateDer::from_pem_slice(block.as_bytes()) {
            Ok(der) => found.push(Ok(der)),
            Err(pem::Error::MissingSectionEnd { .. } | pem::Error::IllegalSectionStart { .. }) => {
                found.push(Err(PemError::CutShort));
            }
            Err(_) if block.starts_with("-----BEGIN CERTIFICATE-----") => {
                found.push(Err(PemError::DamagedCertificate(found.len() + 1)));
            }
            Err(_) => {}
        }
    }
    found
}

/// Returns at least one key.
pub(super) fn private_keys(bytes: &[u8]) -> Result<Vec<PrivateKeyDer<'static>>, PemError> {
    let blocks = blocks(bytes);
    if blocks.iter().any(|block| block.contains("ENCRYPTED")) {
        return Err(PemError::EncryptedKey);
    }
    let keys: Vec<_> = blocks.iter().flat_map(|block| PrivateKeyDer::from_pem_slice(block.as_bytes())).collect();
    if keys.is_empty() { Err(PemError::NoKey) } else { Ok(keys) }
}

/// The parser wants each marker at the start of a line, which indentation and `cat` undo.
fn blocks(bytes: &[u8]) -> Vec<String> {
    let unindented = |rest: &str| {
        let block = format!("{BEGIN}{rest}");
        block.split(['\r', '\n']).map(str::trim).collect::<Vec<_>>().join("\n")
    };
    lenient(bytes).split(BEGIN).skip(1).map(unindented).collect()
}
