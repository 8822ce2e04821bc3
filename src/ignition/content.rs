//! The bytes behind a resource: decoding, compression and hashes.

use std::io::{Read, Write};

use aws_lc_rs::digest;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::data_url;
use super::v3::Resource;
use crate::document::Text;

const MAX_INFLATED: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the data URL is invalid: {0}")]
    Url(#[from] data_url::Error),
    #[error("the contents are marked as gzip, but are not a whole gzip file")]
    Gzip,
    #[error("gzip contents expand past the limit of {} MiB for one config", MAX_INFLATED >> 20)]
    TooLarge,
    #[error("the contents do not match `verification.hash`")]
    Hash,
}

/// Opens resources under one allowance, so that many small gzip bombs cost no more than one.
#[derive(Debug, Default)]
pub struct Inflater {
    inflated: usize,
}

impl Inflater {
    /// Makes one with less than the usual allowance.
    pub fn with_allowance(bytes: usize) -> Self {
        Self { inflated: MAX_INFLATED.saturating_sub(bytes) }
    }

    /// What an inline resource puts on the machine.
    pub fn open(&mut self, resource: &Resource) -> Result<Vec<u8>, Error> {
        match resource.source.as_deref() {
            None | Some("") => Ok(Vec::new()),
            Some(source) => self.unpack(resource, data_url::decode(source)?),
        }
    }

    /// Decompresses and verifies what was fetched for `resource`.
    pub fn unpack(&mut self, resource: &Resource, fetched: Vec<u8>) -> Result<Vec<u8>, Error> {
        let bytes = if resource.is_gzip() { self.inflate(&fetched)? } else { fetched };
        match &resource.verification.hash {
            Some(expected) if !hash_like(expected, &bytes).eq_ignore_ascii_case(expected) => Err(Error::Hash),
            _ => Ok(bytes),
        }
    }

    fn inflate(&mut self, compressed: &[u8]) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let allowance = MAX_INFLATED.saturating_sub(self.inflated);
        let outcome = MultiGzDecoder::new(compressed).take(allowance as u64 + 1).read_to_end(&mut bytes);
        self.inflated += bytes.len();
        match outcome {
            _ if bytes.len() > allowance => Err(Error::TooLarge),
            Ok(_) => Ok(bytes),
            Err(_) => Err(Error::Gzip),
        }
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail.
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}

/// The hash of `bytes` in Ignition's notation, by the function that `example` names.
pub fn hash_like(example: &str, bytes: &[u8]) -> Text {
    let (name, function) =
        if example.starts_with("sha256") { ("sha256", &digest::SHA256) } else { ("sha512", &digest::SHA512) };
    format!("{name}-{}", hex::encode(digest::digest(function, bytes))).into()
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// Where each PEM block stands in `text`, its final line break included.
pub fn pem_blocks(text: &str) -> Vec<std::ops::Range<usize>> {
    let (mut blocks, mut begin, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        if line.starts_with("-----BEGIN ") {
            begin = Some(offset);
        }
        offset += line.len();
        if line.starts_with("-----END ") {
            blocks.extend(begin.take().map(|begin| begin..offset));
        }
    }
    blocks
}
