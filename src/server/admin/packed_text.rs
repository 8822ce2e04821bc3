//! A long answer that is made in one go, and kept compressed until it is sent.

use std::io::{self, Read};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use flate2::read::GzDecoder;
use hyper::StatusCode;
use hyper::header::CONTENT_LENGTH;

use crate::ignition::content::gzip;
use crate::runtime::response::document;

const PIECE_BYTES: usize = 64 << 10;

/// The list of a large fleet is many megabytes, which the allocator would hold on to long after the response.
#[derive(Default)]
pub struct PackedText {
    pieces: Vec<Vec<u8>>,
    unpacked_end: String,
    length: usize,
}

impl PackedText {
    pub fn push(&mut self, text: &str) {
        self.length += text.len();
        self.unpacked_end += text;
        if self.unpacked_end.len() >= PIECE_BYTES {
            self.pieces.push(gzip(self.unpacked_end.as_bytes()));
            self.unpacked_end.clear();
        }
    }

    pub fn into_response(self, media_type: &'static str) -> Response {
        let pieces = self.pieces.into_iter().map(unpack).chain([Ok(self.unpacked_end.into_bytes())]);
        let body = Body::from_stream(futures::stream::iter(pieces));
        ([(CONTENT_LENGTH, self.length)], document(StatusCode::OK, media_type, body)).into_response()
    }
}

fn unpack(piece: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(&piece[..]).read_to_end(&mut bytes)?;
    Ok(bytes)
}
