//! Our certificate checks as a rustls verifier, which remembers why it refused.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::FetchError;
use super::chain::{unreadable, verify_chain, verify_name};
use crate::pki::certificate::Certificate;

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
        self.rejection.lock().take()
    }

    fn judge(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
    ) -> Result<(), FetchError> {
        let mut chain = vec![Certificate::from_der(leaf.to_vec()).ok_or_else(unreadable)?];
        chain.extend(sent.iter().filter_map(|der| Certificate::from_der(der.to_vec())));
        verify_chain(&chain, &self.authorities)?;
        let host = self.zoned_address.map_or(name.to_str(), |address| address.to_string().into());
        verify_name(&chain[0], &host)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Err(rejection) = self.judge(leaf, chain, name) {
            *self.rejection.lock() = Some(rejection);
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
