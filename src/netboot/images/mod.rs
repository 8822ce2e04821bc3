//! Operating system images: downloaded, verified, cached and listed for the boot port.

mod cache;
mod catalog;
mod checksum;
mod download;
mod keeper;
mod loaders;
mod part_file;
mod prune;
mod pull;
mod stream;

use std::{fmt, io};

pub use self::cache::Cache;
pub use self::catalog::{Asset, BootImage, Catalog};
pub use self::keeper::Keeper;
pub use self::loaders::Loaders;
pub use self::pull::{Pins, Progress};
pub use self::stream::StreamMetadata;
use crate::document::Text;
use crate::fleet::Definition;
use crate::fleet::image::{Architecture, Image, Origin, Release};

/// A variant is an image for one architecture, or the file of a Provisioning object.
#[derive(Debug, Clone, PartialEq)]
pub struct Variant {
    pub name: Text,
    /// A Provisioning object does not say.
    pub architecture: Option<Architecture>,
    pub origin: Origin,
    /// Each machine can have an ISO of its own.
    pub iso: bool,
    /// A stream's ISO is among its files.
    pub needs_iso: bool,
    /// It has a shim and GRUB, as files or in its ISO.
    pub secure_boot: bool,
}

/// No form of it quotes a URL's credentials.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it has not been downloaded yet")]
    NotPulled,
    #[error("{0} has not been verified yet")]
    NotVerified(String),
    #[error("{0} is empty, or is not a file")]
    NotAFile(String),
    #[error("{file} fails its checksum: its sha256 is {actual}, and should be {expected}")]
    Checksum { file: String, expected: String, actual: String },
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String, may_pass: bool },
    #[error("there is no room for {url}: {cause}; make room, as with `images prune`")]
    NoRoom { url: String, cause: io::Error },
    #[error("{place} {fault}")]
    Stream { place: String, fault: stream::StreamError },
    #[error("its release was pulled without its ISO, and the stream has moved on; `images pull` moves to the newest")]
    IsoOfOldRelease,
    #[error("{file} is no live ISO of CoreOS: {cause}")]
    NotALiveIso { file: String, cause: io::Error },
    #[error("its shim and GRUB cannot be read: {0}")]
    NoLoaders(String),
    #[error("a download is under way; prune when it is done")]
    Busy,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Variant {
    pub fn of(name: &Text, image: &Image, architecture: Architecture) -> Self {
        Self {
            name: name.clone(),
            architecture: Some(architecture),
            origin: image.origin.clone(),
            iso: image.iso,
            needs_iso: image.needs_iso(),
            secure_boot: image.secure_boot,
        }
    }

    pub fn all_of(definition: &Definition) -> Vec<Self> {
        let mut variants = Vec::new();
        for (name, image) in &definition.images {
            for architecture in &image.architectures {
                variants.push(Self::of(name, image, *architecture));
            }
        }
        for (name, provisioning) in &definition.provisionings {
            if let Some(Ok(release)) = provisioning.os_download_url.as_deref().map(Release::of_provisioning) {
                let name = format!("Provisioning/{name}").into();
                variants.push(Self {
                    name,
                    architecture: None,
                    origin: Origin::Files(release),
                    iso: false,
                    needs_iso: false,
                    secure_boot: false,
                });
            }
        }
        variants
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.architecture {
            Some(architecture) => write!(out, "image {} for {}", self.name, architecture.as_str()),
            None => write!(out, "the image of {}", self.name.escape_debug()),
        }
    }
}

impl ImageError {
    /// Whether nothing is wrong that a pull would not mend.
    pub fn awaits_pull(&self) -> bool {
        matches!(self, Self::NotPulled | Self::NotVerified(_))
    }
}
