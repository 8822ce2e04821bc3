//! CoreOS stream metadata, as Fedora publishes it and `openshift-install coreos print-stream-json` prints it.

use std::path::Path;

use serde_json::Value;

use super::ImageError;
use super::download::Download;
use crate::document::text::{lenient, printable};
use crate::fleet::image::{Architecture, Artifact, Location, Release, Role, Sha256};
use crate::fs;
use crate::ignition::lint::Os;

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("is not stream metadata: it is not JSON at line {0}")]
    NotJson(usize),
    #[error("is not stream metadata: it has no `architectures`")]
    NotAStream,
    #[error("is larger than any stream metadata")]
    TooLarge,
    #[error("has no network boot files for {0}")]
    NoPxeFiles(&'static str),
    #[error("has no ISO for {0}")]
    NoIso(&'static str),
    #[error("has no usable `{field}` for its {file}")]
    BadField { file: &'static str, field: &'static str },
}

/// A stream's metadata at one moment.
pub struct StreamMetadata {
    place: String,
    bytes: Vec<u8>,
}

impl StreamMetadata {
    pub async fn fetch(stream: &Location, fleet_directory: &Path) -> Result<Self, ImageError> {
        let bytes = match stream {
            Location::Url(url) => Download::new(url)?.metadata().await?,
            Location::Path(path) => fs::read(&fleet_directory.join(path))?,
        };
        Ok(Self { place: stream.shown(), bytes })
    }

    pub fn release(&self, architecture: Architecture, with_iso: bool) -> Result<Release, ImageError> {
        release(&self.bytes, architecture, with_iso)
            .map_err(|fault| ImageError::Stream { place: self.place.clone(), fault })
    }
}

fn release(metadata: &[u8], architecture: Architecture, with_iso: bool) -> Result<Release, StreamError> {
    let stream: Value = serde_json::from_str(&lenient(metadata)).map_err(|error| StreamError::NotJson(error.line()))?;
    let architectures = stream.get("architectures").ok_or(StreamError::NotAStream)?;
    let metal = &architectures[architecture.as_str()]["artifacts"]["metal"];
    let pxe = metal["formats"].get("pxe").ok_or(StreamError::NoPxeFiles(architecture.as_str()))?;
    let mut artifacts = Vec::new();
    for (file, role) in [("kernel", Role::Kernel), ("initramfs", Role::Initrd), ("rootfs", Role::Rootfs)] {
        artifacts.push(artifact(&pxe[file], file, role)?);
    }
    if with_iso {
        let iso = metal["formats"].get("iso").ok_or(StreamError::NoIso(architecture.as_str()))?;
        artifacts.push(artifact(&iso["disk"], "ISO", Role::Iso)?);
    }
    Ok(Release { os: Os::CoreOs, version: metal["release"].as_str().map(printable), artifacts })
}

fn artifact(entry: &Value, file: &'static str, role: Role) -> Result<Artifact, StreamError> {
    let text = |field| entry[field].as_str().unwrap_or_default();
    let bad = |field| StreamError::BadField { file, field };
    let location = Location::url(text("location")).or(Err(bad("location")))?;
    let sha256 = Sha256::try_from(text("sha256").to_owned()).or(Err(bad("sha256")))?;
    Ok(Artifact { role, location, sha256: Some(sha256) })
}
