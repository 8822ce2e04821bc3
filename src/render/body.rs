//! A response as a list of shared pieces.
//!
//! Specs and hosts differ in a few entries, so their bodies share everything else. Each piece is
//! also deflated on its own, which lets any list of pieces be sent as one gzip file without
//! compressing again.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use flate2::{Compress, Compression, FlushCompress};

use super::shared::Shared;

static PIECES: Shared<Piece> = Shared::new();

/// No name and no time, so that the bytes depend on the content alone.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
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

    pub(super) fn join(pieces: &[Arc<Piece>], encoding: Encoding) -> Self {
        let chunks: Arc<[Bytes]> = match encoding {
            Encoding::Plain => pieces.iter().map(|piece| piece.plain.clone()).collect(),
            Encoding::Gzip => {
                let blocks = pieces.iter().map(|piece| piece.deflated());
                [Bytes::from_static(GZIP_HEADER)].into_iter().chain(blocks).chain([gzip_trailer(pieces)]).collect()
            }
        };
        let mut hash = digest::Context::new(&SHA256);
        hash.update(&[encoding as u8]);
        for piece in pieces {
            hash.update(piece.digest.as_ref());
        }
        let etag = format!("\"{}\"", hex::encode(&hash.finish().as_ref()[..16])).into();
        Self { length: chunks.iter().map(Bytes::len).sum(), chunks, etag }
    }
}

pub(super) struct Piece {
    plain: Bytes,
    /// These are whole deflate blocks that refer to nothing before them, made when first asked for. A piece that
    /// serves one request has none.
    deflated: Option<OnceLock<Bytes>>,
    crc: crc32fast::Hasher,
    digest: digest::Digest,
}

impl Piece {
    /// Bytes made for one request are few, and not worth compressing.
    pub fn once(plain: Bytes) -> Arc<Self> {
        Arc::new(Self::new(plain))
    }

    /// Every spec and pool with these bytes gets the same piece.
    pub fn shared(plain: Bytes) -> Arc<Self> {
        let piece = Self::new(plain);
        // The copy lets go of the larger buffer that the bytes may be a slice of.
        PIECES.get_or_insert(piece.digest, || Self {
            plain: Bytes::copy_from_slice(&piece.plain),
            deflated: Some(OnceLock::new()),
            crc: piece.crc.clone(),
            digest: piece.digest,
        })
    }

    /// Whether joining the piece in `encoding` needs no compression first.
    pub fn is_ready(&self, encoding: Encoding) -> bool {
        encoding == Encoding::Plain || self.deflated.as_ref().is_none_or(|deflated| deflated.get().is_some())
    }

    fn new(plain: Bytes) -> Self {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&plain);
        Self { digest: digest::digest(&SHA256, &plain), crc, deflated: None, plain }
    }

    fn deflated(&self) -> Bytes {
        match &self.deflated {
            Some(deflated) => {
                deflated.get_or_init(|| deflate(&self.plain).unwrap_or_else(|| stored(&self.plain))).clone()
            }
            None => stored(&self.plain),
        }
    }
}

fn deflate(plain: &[u8]) -> Option<Bytes> {
    let mut compressor = Compress::new(Compression::default(), false);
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

fn gzip_trailer(pieces: &[Arc<Piece>]) -> Bytes {
    let mut crc = crc32fast::Hasher::new();
    for piece in pieces {
        crc.combine(&piece.crc);
    }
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
        let shared = Piece::shared("shared ".repeat(9000).into());
        let list = [
            Piece::once("x".repeat(70_000).into()),
            shared.clone(),
            Piece::shared(Bytes::new()),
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
