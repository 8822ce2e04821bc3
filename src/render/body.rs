//! A response as a list of shared pieces.
//!
//! Specs and hosts differ in a few entries, so their bodies share everything else. Each piece is
//! also deflated on its own, which lets any list of pieces be sent as one gzip file without
//! compressing again.

use std::sync::Arc;

use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use flate2::{Compress, Compression, FlushCompress};

/// No name and no time, so that the bytes depend on the content alone.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
}

/// How much work a body still needs, which decides whether an async thread may do it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Slight,
    /// Nobody has asked for this spec and encoding of the pool yet.
    FirstOfPool,
    /// Much of the body is the host's own.
    LargeForHost,
}

#[derive(Clone)]
pub struct Body {
    pub chunks: Arc<[Bytes]>,
    pub length: usize,
    /// With its quotes.
    pub etag: Bytes,
}

impl Body {
    pub fn to_vec(&self) -> Vec<u8> {
        self.chunks.concat()
    }

    pub(super) fn join(pieces: &[Piece], encoding: Encoding) -> Self {
        let chunks: Arc<[Bytes]> = match encoding {
            Encoding::Plain => pieces.iter().map(|piece| piece.plain.clone()).collect(),
            Encoding::Gzip => {
                let blocks = pieces.iter().map(|piece| piece.deflated.clone().unwrap_or_else(|| stored(&piece.plain)));
                [Bytes::from_static(GZIP_HEADER)].into_iter().chain(blocks).chain([gzip_trailer(pieces)]).collect()
            }
        };
        let mut hash = digest::Context::new(&SHA256);
        hash.update(&[encoding as u8]);
        pieces.iter().for_each(|piece| hash.update(piece.digest.as_ref()));
        let etag = format!("\"{}\"", hex::encode(&hash.finish().as_ref()[..16])).into();
        Self { length: chunks.iter().map(Bytes::len).sum(), chunks, etag }
    }
}

#[derive(Clone)]
pub(super) struct Piece {
    plain: Bytes,
    /// Whole deflate blocks that refer to nothing before them.
    deflated: Option<Bytes>,
    crc: crc32fast::Hasher,
    digest: digest::Digest,
}

impl Piece {
    /// For bytes made for one request, which are few and not worth compressing.
    pub fn once(plain: Bytes) -> Self {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&plain);
        Self { digest: digest::digest(&SHA256, &plain), crc, deflated: None, plain }
    }
}

/// Makes the pieces of one pool, each distinct one once.
#[derive(Default)]
pub(super) struct Pieces {
    by_digest: std::collections::HashMap<Vec<u8>, Piece>,
    compressor: Option<Compress>,
}

impl Pieces {
    /// Without this, gzip bodies are valid but no smaller.
    pub fn compressing() -> Self {
        Self { compressor: Some(Compress::new(Compression::default(), false)), ..Self::default() }
    }

    pub fn share(&mut self, plain: Bytes) -> Piece {
        let piece = Piece::once(plain);
        let make = || Piece {
            deflated: self.compressor.as_mut().and_then(|compressor| deflate(compressor, &piece.plain)),
            plain: Bytes::copy_from_slice(&piece.plain),
            ..piece.clone()
        };
        self.by_digest.entry(piece.digest.as_ref().into()).or_insert_with(make).clone()
    }
}

fn deflate(compressor: &mut Compress, plain: &[u8]) -> Option<Bytes> {
    compressor.reset();
    let mut packed = Vec::with_capacity(plain.len() + plain.len() / 8 + 128);
    compressor.compress_vec(plain, &mut packed, FlushCompress::Sync).ok()?;
    let whole = compressor.total_in() == plain.len() as u64 && packed.len() < packed.capacity();
    whole.then(|| Bytes::copy_from_slice(&packed))
}

/// Deflate's uncompressed block type.
fn stored(plain: &[u8]) -> Bytes {
    let mut blocks = Vec::with_capacity(plain.len() + 5);
    for part in plain.chunks(u16::MAX.into()) {
        let length = part.len() as u16;
        blocks.push(0);
        blocks.extend(length.to_le_bytes());
        blocks.extend((!length).to_le_bytes());
        blocks.extend_from_slice(part);
    }
    blocks.into()
}

fn gzip_trailer(pieces: &[Piece]) -> Bytes {
    let mut crc = crc32fast::Hasher::new();
    pieces.iter().for_each(|piece| crc.combine(&piece.crc));
    // gzip records the length modulo 2^32.
    let length = pieces.iter().map(|piece| piece.plain.len()).sum::<usize>() as u32;
    [&LAST_DEFLATE_BLOCK[..], &crc.finalize().to_le_bytes(), &length.to_le_bytes()].concat().into()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn any_list_of_pieces_is_one_gzip_member() {
        let mut pieces = Pieces::compressing();
        let shared = pieces.share("shared ".repeat(9000).into());
        let list = [
            Piece::once("x".repeat(70_000).into()),
            shared.clone(),
            pieces.share(Bytes::new()),
            Piece::once("end".into()),
            shared,
        ];
        let (plain, gzip) = (Body::join(&list, Encoding::Plain), Body::join(&list, Encoding::Gzip));
        let mut inflated = Vec::new();
        flate2::read::GzDecoder::new(&gzip.to_vec()[..]).read_to_end(&mut inflated).unwrap();
        assert_eq!(inflated, plain.to_vec());
        assert!(gzip.length < 71_000 && gzip.etag != plain.etag);
    }
}
