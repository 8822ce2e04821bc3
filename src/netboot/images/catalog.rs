//! What the boot port can serve at one moment.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::cache::FileIdentity;
use super::{Loaders, Variant};
use crate::document::Text;
use crate::fleet::image::{Artifact, Role};
use crate::fs::Stamp;
use crate::ignition::content::sha256_hex;
use crate::ignition::lint::Os;
use crate::netboot::iso::EmbedAreas;

/// A boot image is a release whose files are all whole and verified.
#[derive(Clone, PartialEq)]
pub struct BootImage {
    pub os: Os,
    pub version: Option<String>,
    /// This changes exactly when the contents of the files do. Their names and places make no difference.
    pub digest: Text,
    pub assets: Vec<Asset>,
    /// These are in its ISO, if machines are to have their own.
    pub embed_areas: Option<EmbedAreas>,
    pub loaders: Option<Arc<Loaders>>,
}

#[derive(Clone, PartialEq)]
pub struct Asset {
    pub role: Role,
    /// The path begins with `/assets/`, and has nothing that a URL, iPXE or a shell would read as syntax.
    pub url_path: String,
    pub identity: FileIdentity,
    pub(super) has_checksum: bool,
    file: PathBuf,
}

#[derive(Default)]
pub struct Catalog {
    /// Each variant has its files, or the reason why its machines wait.
    pub(super) variants: Vec<(Variant, Result<Arc<BootImage>, String>)>,
    /// A request's path is only ever a key here, so it cannot lead to another file.
    pub(super) assets: HashMap<String, Asset>,
}

impl Catalog {
    pub fn image(&self, variant: &Variant) -> Result<&Arc<BootImage>, &str> {
        match self.variants.iter().find(|(known, _)| known == variant) {
            Some((_, state)) => state.as_ref().map_err(String::as_str),
            None => Err("it is being prepared"),
        }
    }

    /// Returns the shim and GRUB of each image that has them and is ready.
    pub fn loaders(&self) -> Vec<Arc<Loaders>> {
        self.variants.iter().filter_map(|(_, image)| image.as_ref().ok()?.loaders.clone()).collect()
    }

    pub fn asset(&self, url_path: &str) -> Option<&Asset> {
        self.assets.get(url_path)
    }
}

impl BootImage {
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Asset> {
        self.assets.iter().filter(move |asset| asset.role == role)
    }
}

impl Asset {
    /// A checksum goes into the path, so that a machine never mixes the files of two releases.
    pub(super) fn new(
        variant: &Variant,
        position: usize,
        artifact: &Artifact,
        file: PathBuf,
        identity: FileIdentity,
    ) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        let name = artifact.location.file_name().replace(|letter| !is_plain(letter), "_");
        let name = if name.trim_matches('.').is_empty() { "file" } else { &name[name.len().saturating_sub(100)..] };
        let url_path = match &artifact.sha256 {
            _ if artifact.role == Role::ProvisioningOs => format!("/assets/{name}"),
            Some(sha256) => format!("/assets/{}/{}/{name}", variant.name, &sha256.as_str()[..12]),
            None => format!("/assets/{}/{position}/{name}", variant.name),
        };
        Self { role: artifact.role, url_path, identity, has_checksum: artifact.sha256.is_some(), file }
    }

    /// A file that is no longer the one that was verified does not open.
    pub fn open(&self) -> Option<(File, Stamp)> {
        let file = File::open(&self.file).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| FileIdentity::of(metadata) == self.identity)?;
        let stamp = Stamp::from(metadata);
        stamp.outlast_clock_tick();
        Some((file, stamp))
    }

    pub fn etag(&self) -> String {
        format!("\"{}\"", &sha256_hex(format!("{:?}", self.identity).as_bytes())[..32])
    }
}
