//! The response that carries a config, from shared buffers.

use axum::response::{IntoResponse, Response};
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, StatusCode};

use super::request::Compression;
use crate::render::Body;
use crate::runtime::response::body_of;

pub fn config(body: Body, compression: Compression, request: &HeaderMap) -> Response {
    let Body { chunks, length, etag } = body;
    let mut response;
    if client_has(&etag, request) {
        response = StatusCode::NOT_MODIFIED.into_response();
    } else {
        response = Response::new(body_of(chunks, length));
        let media_type = if compression == Compression::File { "application/gzip" } else { "application/json" };
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    }
    let headers = response.headers_mut();
    if let Ok(etag) = HeaderValue::from_maybe_shared(etag) {
        headers.insert(header::ETAG, etag);
    }
    headers.insert(header::VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if compression == Compression::InTransit {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

/// `If-None-Match` compares weakly, so a `W/` that a proxy added makes no difference.
fn client_has(etag: &[u8], request: &HeaderMap) -> bool {
    let lists = request.get_all(header::IF_NONE_MATCH).into_iter().filter_map(|list| list.to_str().ok());
    let mut tags = lists.flat_map(|list| list.split(',')).map(str::trim);
    tags.any(|tag| tag == "*" || tag.trim_start_matches("W/").as_bytes() == etag)
}
