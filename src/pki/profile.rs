//! OpenShift's TLS profiles, cut down to what rustls has.

use std::str::FromStr;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{CipherSuite, SupportedProtocolVersion, version};

use crate::document::Element;
use crate::document::text::printable;

/// rustls's TLS 1.2 suites, with OpenSSL's names. Go's names are the standard ones.
const SUITES: [(CipherSuite, &str); 6] = [
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256"),
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384"),
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305"),
];
const TLS13_SUITES: [&str; 3] = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];
static ONLY_TLS13: [&SupportedProtocolVersion; 1] = [&version::TLS13];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MinVersion {
    BelowTls12,
    Tls12,
    Tls13,
}

#[derive(Debug, thiserror::Error)]
#[error("expected VersionTLS10, VersionTLS11, VersionTLS12 or VersionTLS13")]
pub struct UnknownVersion;

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("spec.tlsSecurityProfile.custom.minTLSVersion: {0}")]
    Version(#[from] UnknownVersion),
    #[error("spec.tlsSecurityProfile.type must be Old, Intermediate, Modern or Custom")]
    Type,
}

impl FromStr for MinVersion {
    type Err = UnknownVersion;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim() {
            "VersionTLS10" | "VersionTLS11" => Ok(Self::BelowTls12),
            "" | "VersionTLS12" => Ok(Self::Tls12),
            "VersionTLS13" => Ok(Self::Tls13),
            _ => Err(UnknownVersion),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    /// It is empty to serve TLS 1.3 only.
    tls12_suites: Vec<CipherSuite>,
    /// These say where the profile could not be followed to the letter.
    pub warnings: Vec<String>,
}

impl Profile {
    /// `names` are Go's or OpenSSL's. None at all allows every suite.
    pub fn new<'a>(minimum: MinVersion, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().map(str::trim).filter(|name| !name.is_empty()).collect();
        let mut warnings = Vec::new();
        if minimum == MinVersion::BelowTls12 {
            warnings.push("TLS 1.0 and 1.1 are not supported, so the minimum is TLS 1.2".into());
        }
        let lacking = names.iter().filter(|name| suite(name).is_none() && !TLS13_SUITES.contains(name));
        let lacking: Vec<_> = lacking.map(|name| printable(name)).collect();
        if !lacking.is_empty() {
            warnings.push(format!("skipping unsupported cipher suites: {}", lacking.join(", ")));
        }
        let allowed = |known: &CipherSuite| names.is_empty() || names.iter().any(|name| suite(name) == Some(*known));
        let mut tls12_suites: Vec<_> = SUITES.iter().map(|(known, _)| *known).filter(allowed).collect();
        if minimum == MinVersion::Tls13 {
            tls12_suites.clear();
        } else if tls12_suites.is_empty() {
            warnings.push("the cipher suites leave none for TLS 1.2, so only TLS 1.3 is served".into());
        }
        Self { tls12_suites, warnings }
    }

    /// Returns the profile that an `APIServer` object asks for.
    pub fn of_api_server(object: &Element) -> Result<Self, ProfileError> {
        let profile = object.dig(&["spec", "tlsSecurityProfile"]);
        match (profile.map_or("", |profile| profile.text_at(&["type"])), profile.and_then(|found| found.get("custom")))
        {
            ("Old", _) => Ok(Self::new(MinVersion::BelowTls12, [])),
            ("Modern", _) => Ok(Self::new(MinVersion::Tls13, [])),
            ("Custom", Some(custom)) => {
                let minimum = custom.text_at(&["minTLSVersion"]).parse()?;
                let names = custom.get("ciphers").map_or(&[][..], Element::items).iter().filter_map(Element::text);
                Ok(Self::new(minimum, names.map(|name| &**name)))
            }
            ("" | "Intermediate" | "Custom", _) => Ok(Self::default()),
            _ => Err(ProfileError::Type),
        }
    }

    pub(super) fn versions(&self) -> &'static [&'static SupportedProtocolVersion] {
        if self.tls12_suites.is_empty() { &ONLY_TLS13 } else { rustls::ALL_VERSIONS }
    }

    pub(super) fn provider(&self) -> CryptoProvider {
        let mut provider = aws_lc_rs::default_provider();
        provider.cipher_suites.retain(|suite| suite.tls13().is_some() || self.tls12_suites.contains(&suite.suite()));
        provider
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::new(MinVersion::Tls12, [])
    }
}

fn suite(name: &str) -> Option<CipherSuite> {
    // Go also spells its ChaCha20 suites without the hash.
    let is_standard = |standard: &str| standard == name || standard.strip_suffix("_SHA256") == Some(name);
    let found = SUITES.iter().find(|(suite, openssl)| *openssl == name || suite.as_str().is_some_and(is_standard));
    found.map(|(suite, _)| *suite)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_namings_select_a_suite_and_the_rest_share_one_warning() {
        let names =
            "TLS_AES_128_GCM_SHA256,ECDHE-RSA-AES128-GCM-SHA256, TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,DES-CBC3-SHA,X";
        let profile = Profile::new(MinVersion::Tls12, names.split(','));
        assert_eq!(profile.tls12_suites, [SUITES[3].0, SUITES[5].0]);
        assert_eq!(profile.warnings, ["skipping unsupported cipher suites: DES-CBC3-SHA, X"]);
    }

    #[test]
    fn an_empty_list_allows_every_suite() {
        assert_eq!(Profile::new(MinVersion::Tls12, "".split(',')).tls12_suites.len(), SUITES.len());
    }
}
