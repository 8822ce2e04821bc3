//! Signing new certificates.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};
use time::{Duration, OffsetDateTime};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::ignition::content::sha256_hex;
use crate::pki::certificate::Certificate;

const LIFETIME: Duration = Duration::days(3650);

/// A CA whose key is at hand.
pub struct Signer {
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl Signer {
    /// Finds the key's certificate in `bundle`.
    pub fn of(key: KeyPair, bundle: &[Certificate]) -> Option<Self> {
        let certificate = bundle.iter().find(|certificate| belongs_to(&key, certificate))?.clone();
        Some(Self { certificate, key })
    }

    pub fn has_issued(&self, leaf: &Certificate) -> bool {
        leaf.summary.issuer == self.certificate.summary.subject
    }

    pub fn serving_certificate(&self, key: &KeyPair, names: Vec<String>) -> Result<Certificate, Error> {
        let issuer = Issuer::from_ca_cert_der(&self.certificate.der.as_slice().into(), &self.key)?;
        let mut params = backdated("machine-config-server", names)?;
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // By default the serial number follows from the key, which a reissue may keep.
        let mut serial = [0; 16];
        aws_lc_rs::rand::fill(&mut serial).or(Err(Error::RingUnspecified))?;
        params.serial_number = Some(serial.to_vec().into());
        read_back(&params.signed_by(key, &issuer)?)
    }
}

pub fn authority(key: &KeyPair) -> Result<Certificate, Error> {
    // A name of its own lets a client tell two of these CAs apart.
    let tag = sha256_hex(key.der_bytes());
    let mut params = backdated(&format!("machine-config-server CA {}", &tag[..8]), Vec::new())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    read_back(&params.self_signed(key)?)
}

pub fn belongs_to(key: &KeyPair, certificate: &Certificate) -> bool {
    let parsed = X509Certificate::from_der(&certificate.der);
    parsed.is_ok_and(|(_, parsed)| *parsed.public_key().subject_public_key.data == *key.der_bytes())
}

/// A certificate is valid since 1970, where the clock of a machine with a flat battery stands.
fn backdated(common_name: &str, names: Vec<String>) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (OffsetDateTime::UNIX_EPOCH, OffsetDateTime::now_utc() + LIFETIME);
    Ok(params)
}

fn read_back(made: &rcgen::Certificate) -> Result<Certificate, Error> {
    Certificate::from_der(made.der().to_vec()).ok_or(Error::CouldNotParseCertificate)
}
