//! Certificate checks by Go's rules, with a wrong CA, a missing name and a wrong clock told apart.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::FetchError;
use crate::pki::certificate::{Certificate, Summary};

#[derive(Debug)]
pub struct Verifier {
    /// These are the pointer's. Ignition adds them to the system's.
    authorities: Vec<Certificate>,
    /// The certificate must name this address, for which the request's host only stands in.
    zoned_address: Option<IpAddr>,
    provider: Arc<CryptoProvider>,
    rejection: Mutex<Option<FetchError>>,
}

impl Verifier {
    pub fn new(authorities: Vec<Certificate>, zoned_address: Option<IpAddr>) -> Arc<Self> {
        let provider = aws_lc_rs::default_provider().into();
        Arc::new(Self { authorities, zoned_address, provider, rejection: Mutex::default() })
    }

    pub fn client_config(self: Arc<Self>) -> Result<ClientConfig, FetchError> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| FetchError::new("HandshakeFailed", error.to_string()))?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self).with_no_client_auth())
    }

    /// Says why the last handshake's certificate was refused, if it was.
    pub fn rejection(&self) -> Option<FetchError> {
        self.rejection.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn judge(
        &self,
        der: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), FetchError> {
        let unreadable = || FetchError::new("InvalidCertificate", "the server's certificate cannot be read");
        let leaf = Certificate::from_der(der.to_vec()).ok_or_else(unreadable)?;
        let parsed = ParsedCertificate::try_from(der).map_err(|_| unreadable())?;
        let sent: Vec<_> = chain.iter().filter_map(|der| Certificate::from_der(der.to_vec())).collect();
        in_date(&leaf.summary)?;
        // Go accepts a certificate that is itself trusted, and holds a CA to its dates. webpki does neither.
        if !self.authorities.contains(&leaf) {
            let mut roots = RootCertStore::empty();
            let current = self.authorities.iter().filter(|authority| in_date(&authority.summary).is_ok());
            roots.add_parsable_certificates(current.map(|authority| authority.der.clone().into()));
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            let algorithms = self.provider.signature_verification_algorithms.all;
            if let Err(error) = verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, algorithms) {
                return Err(self.untrusted(&leaf, &sent, &error));
            }
        }
        verify_server_name(&parsed, name).map_err(|_| {
            let names = if leaf.summary.names.is_empty() { "no name".into() } else { leaf.summary.names.join(", ") };
            let detail = format!("the certificate has no SAN for {}; it is valid for {names}", name.to_str());
            FetchError::new("NameMismatch", detail + ". Use one of those, or reissue it (`serve --san`)")
        })
    }

    fn untrusted(&self, leaf: &Certificate, sent: &[Certificate], error: &Error) -> FetchError {
        let issuers: Vec<_> = [leaf].into_iter().chain(sent).map(|certificate| &certificate.summary.issuer).collect();
        let mut involved = self.authorities.iter().chain(sent).filter(|held| issuers.contains(&&held.summary.subject));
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
    Err(FetchError::new(
        reason,
        format!("{subject} {fault}, and this clock says {now:.0}; set the clock, or reissue it"),
    ))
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
        let name = self.zoned_address.map_or(name.clone(), ServerName::from);
        if let Err(rejection) = self.judge(leaf, chain, &name, now) {
            *self.rejection.lock().unwrap_or_else(PoisonError::into_inner) = Some(rejection);
            return Err(CertificateError::UnknownIssuer.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
