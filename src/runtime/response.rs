//! The responses that any port gives: documents, metrics, readiness, and a refusal as a problem document.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::StatusCode;
use hyper::body::{Frame, SizeHint};
use hyper::header::{self, HeaderValue};
use prometheus::{TextEncoder, proto::MetricFamily};
use serde_json::json;

use crate::refusal::Refusal;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let problem = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "reason": self.reason,
            "detail": self.detail,
        });
        let mut response = document(status, "application/problem+json", format!("{problem}\n"));
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, HEAD")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        if let Some((name, value)) = advice {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        // The recording layer finds the reason here.
        response.extensions_mut().insert(self);
        response
    }
}

pub fn document(status: StatusCode, media_type: &'static str, text: impl Into<axum::body::Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, text.into()).into_response()
}

pub fn metrics(families: &[MetricFamily]) -> Response {
    match TextEncoder::new().encode_to_string(families) {
        Ok(text) => document(StatusCode::OK, prometheus::TEXT_FORMAT, text),
        Err(error) => document(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
    }
}

/// The answer of `/readyz`: a verdict, then one line for each thing that is amiss.
pub fn readiness(ready: bool, notes: impl IntoIterator<Item = String>) -> Response {
    let (status, verdict) =
        if ready { (StatusCode::OK, "ready") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready") };
    let lines = [verdict.to_owned()].into_iter().chain(notes).map(|line| line + "\n");
    document(status, "text/plain; charset=utf-8", lines.collect::<String>())
}

pub fn body_of(chunks: Arc<[Bytes]>, length: usize) -> axum::body::Body {
    axum::body::Body::new(Chunks { chunks, next: 0, remaining: length })
}

struct Chunks {
    chunks: Arc<[Bytes]>,
    next: usize,
    remaining: usize,
}

impl hyper::body::Body for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let chunk = self.chunks.get(self.next).cloned();
        self.next += 1;
        self.remaining -= chunk.as_ref().map_or(0, Bytes::len);
        Poll::Ready(chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining as u64)
    }
}
