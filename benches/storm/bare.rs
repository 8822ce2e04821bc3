//! The floor: rustls and hyper over one buffer, with no routes, limits, logs or metrics.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[tokio::main]
pub async fn serve(port: u16, folder: &str) {
    let body = Bytes::from(std::fs::read(format!("{folder}/body")).unwrap());
    let chain = vec![CertificateDer::from_pem_file(format!("{folder}/tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(format!("{folder}/tls.key")).unwrap();
    // With P-384 on its list, rustls would ask every client for a second key share.
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.kx_groups = vec![rustls::crypto::aws_lc_rs::kx_group::X25519];
    let builder = rustls::ServerConfig::builder_with_provider(provider.into());
    let mut config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    config.send_tls13_tickets = 0;
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, body) = (acceptor.clone(), body.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let answer = |_| std::future::ready(Ok::<_, Infallible>(hyper::Response::new(Full::new(body.clone()))));
            let secured = TokioIo::new(acceptor.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .serve_connection(secured, hyper::service::service_fn(answer))
                .await
                .ok()
        });
    }
}
