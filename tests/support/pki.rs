//! Throwaway CAs and certificates.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use time::{Duration, OffsetDateTime};

use super::Folder;

pub struct Ca {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

pub struct Leaf {
    pub chain: String,
    pub key: String,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { pem: params.self_signed(&key).unwrap().pem(), issuer: Issuer::new(params, key) }
    }

    /// ECDSA, for loopback.
    pub fn leaf(&self) -> Leaf {
        self.leaf_for("127.0.0.1")
    }

    pub fn leaf_for(&self, name: &str) -> Leaf {
        self.issue(name, -1..90, KeyPair::generate().unwrap())
    }

    pub fn rsa_leaf(&self) -> Leaf {
        self.issue(
            "127.0.0.1",
            -1..90,
            KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048).unwrap(),
        )
    }

    /// `days` count from now.
    pub fn issue(&self, name: &str, days: std::ops::Range<i64>, key: KeyPair) -> Leaf {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        let day = |offset| OffsetDateTime::now_utc() + Duration::days(offset);
        (params.not_before, params.not_after) = (day(days.start), day(days.end));
        Leaf { chain: params.signed_by(&key, &self.issuer).unwrap().pem(), key: key.serialize_pem() }
    }
}

impl Leaf {
    /// Returns the flags that serve it.
    pub fn install(&self, folder: &Folder) -> [String; 2] {
        [
            format!("--cert={}", folder.write("tls.crt", &self.chain)),
            format!("--key={}", folder.write("tls.key", &self.key)),
        ]
    }
}
