//! One HTTP request, with the headers and the patience of Ignition.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HOST, HeaderName, HeaderValue, USER_AGENT};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::FetchError;
use super::verifier::Verifier;
use crate::document::text::printable_words;
use crate::document::{MAX_BYTES, json};
use crate::ignition::url::Url;
use crate::ignition::{Spec, v3};

/// How long Ignition waits for a response before it tries again.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn fetch(resource: &v3::Resource, announced: Spec, verifier: Arc<Verifier>) -> Result<Vec<u8>, FetchError> {
    let url = Url::parse(resource.source.as_deref().unwrap_or_default()).ok().filter(Url::is_http);
    let url = url.ok_or_else(|| FetchError::new("InvalidPointer", "only HTTP and HTTPS sources can be checked"))?;
    let request = request(&url, resource, announced);
    let request =
        request.ok_or_else(|| FetchError::new("InvalidPointer", "its URL or a header cannot be sent over HTTP"))?;
    let late = |_| {
        FetchError::new("Timeout", format!("{} did not answer within {} s", url.host_and_port(), PATIENCE.as_secs()))
    };
    match timeout(PATIENCE, exchange(&url, request, verifier)).await.map_err(late)?? {
        (StatusCode::OK, body) => Ok(body),
        (status, body) => Err(refusal(status, &body)),
    }
}

fn request(url: &Url<'_>, resource: &v3::Resource, announced: Spec) -> Option<Request<Empty<Bytes>>> {
    let query = url.query.map_or(String::new(), |query| format!("?{query}"));
    let mut request =
        Request::get(format!("/{}{query}", url.path.strip_prefix('/').unwrap_or_default()).replace(' ', "%20"))
            .header(HOST, url.host_and_port())
            .header(ACCEPT, format!("application/vnd.coreos.ignition+json;version={announced}, */*;q=0.1"))
            .header(ACCEPT_ENCODING, "identity")
            .header(USER_AGENT, concat!("machine-config-server-check/", env!("CARGO_PKG_VERSION")));
    if let Some(userinfo) = url.userinfo() {
        let pair = format!("{userinfo}{}", if userinfo.contains(':') { "" } else { ":" });
        let pair: Vec<_> = percent_decode_str(&pair).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
    }
    let mut request = request.body(Empty::new()).ok()?;
    for header in &resource.http_headers {
        let value = HeaderValue::from_str(header.value.as_deref().unwrap_or_default()).ok()?;
        request.headers_mut().insert(HeaderName::from_bytes(header.name.as_bytes()).ok()?, value);
    }
    Some(request)
}

async fn exchange(
    url: &Url<'_>,
    request: Request<Empty<Bytes>>,
    verifier: Arc<Verifier>,
) -> Result<(StatusCode, Vec<u8>), FetchError> {
    let unreachable = |cause: &dyn Display| {
        FetchError::new("Unreachable", format!("cannot connect to {}: {cause}", url.host_and_port()))
    };
    let ((host, port), secure) = (url.split_host(), url.has_scheme("https"));
    let port = port.filter(|port| !port.is_empty()).unwrap_or(if secure { "443" } else { "80" });
    let port: u16 = port.parse().map_err(|_| unreachable(&"the port is out of range"))?;
    let stream = TcpStream::connect((host.replace("%25", "%"), port)).await.map_err(|error| unreachable(&error))?;
    if !secure {
        return converse(stream, request).await;
    }
    let name = ServerName::try_from(host.split('%').next().unwrap_or_default().to_owned())
        .map_err(|error| unreachable(&error))?;
    let connector = verifier.clone().connector().map_err(|error| unreachable(&error))?;
    let secured = connector.connect(name, stream).await.map_err(|error| {
        let detail = format!("the TLS handshake failed: {error}; check that this is the HTTPS port");
        verifier.rejection().unwrap_or_else(|| FetchError::new("HandshakeFailed", detail))
    })?;
    converse(secured, request).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<(StatusCode, Vec<u8>), FetchError> {
    let broken =
        |cause: &dyn Display| FetchError::new("InvalidResponse", format!("the answer is not whole HTTP: {cause}"));
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
    let (mut sender, connection) = handshake.map_err(|error| broken(&error))?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await.map_err(|error| broken(&error))?.into_parts();
    let body = Limited::new(body, MAX_BYTES).collect().await.map_err(|error| broken(&error))?;
    Ok((head.status, body.to_bytes().into()))
}

/// Our own server says why. Of any other, the status is all there is.
fn refusal(status: StatusCode, body: &[u8]) -> FetchError {
    let problem = json::parse(&String::from_utf8_lossy(body)).unwrap_or_default();
    let fate = if status.is_server_error() { "a node would retry for ever" } else { "a node would give up" };
    let detail = match problem.text_at(&["detail"]) {
        "" => format!("the server answered {status}, and {fate}"),
        detail => format!("the server answered {status}, and {fate}: {}", printable_words(detail)),
    };
    let reason = Some(problem.text_at(&["reason"])).filter(|reason| !reason.is_empty()).unwrap_or("HttpStatus");
    FetchError { status: Some(status.as_u16()), ..FetchError::new(reason, detail) }
}
