//! `spec.images`: the operating systems that machines boot from the network.

mod arguments;
pub mod lock;
mod read;

use serde::{Deserialize, Serialize};

pub use self::arguments::GRUB_SETTINGS;
pub(super) use self::arguments::{
    check_filled_kernel_argument, check_for_grub, check_kernel_argument, check_kernel_cell,
};
use super::files::within_directory;
use crate::ignition::lint::Os;
use crate::ignition::url::Url;

const FEDORA_STREAMS: &str = "https://builds.coreos.fedoraproject.org/streams";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    X86_64,
    Aarch64,
}

#[derive(Serialize)]
pub struct Image {
    pub architectures: Vec<Architecture>,
    #[serde(flatten)]
    pub origin: Origin,
    /// Each machine can have an ISO of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub iso: bool,
    /// UEFI machines boot it through a shim and GRUB, which are among its files or else in its ISO.
    #[serde(rename = "secureBoot", skip_serializing_if = "std::ops::Not::not")]
    pub secure_boot: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// CoreOS stream metadata names the files.
    Stream(Location),
    /// `images.lock` holds the stream at a release for each architecture.
    Locked {
        stream: Location,
        releases: Vec<LockedRelease>,
    },
    Files(Release),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LockedRelease {
    pub architecture: Architecture,
    pub release: Release,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Location {
    Url(String),
    /// The path is absolute, or relative to the fleet's directory.
    Path(String),
}

/// A release is one set of files that belong together.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Release {
    #[serde(serialize_with = "write_os")]
    pub os: Os,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub artifacts: Vec<Artifact>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub role: Role,
    pub location: Location,
    /// Only a path may go without one.
    pub sha256: Option<Sha256>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Kernel,
    Initrd,
    Rootfs,
    /// `flatcar-install` writes this to the disk.
    DiskImage,
    /// CoreOS's live system boots from this.
    Iso,
    /// Secure Boot trusts this, and this trusts GRUB and the kernel.
    Shim,
    Grub,
    /// This is the file of `provisioningOSDownloadURL`, whose checksum covers its unpacked contents.
    ProvisioningOs,
}

/// A checksum is 64 hex digits in lower case, so it is safe as a file's name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Sha256(String);

impl TryFrom<String> for Sha256 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        if text.len() != 64 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("a SHA-256 checksum is 64 hex digits, as `sha256sum` prints it");
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl Image {
    pub fn os(&self) -> Os {
        match &self.origin {
            Origin::Stream(_) | Origin::Locked { .. } => Os::CoreOs,
            Origin::Files(release) => release.os,
        }
    }

    /// Whether a stream's ISO is to be downloaded with its other files.
    pub fn needs_iso(&self) -> bool {
        self.iso || (self.secure_boot && self.origin.stream().is_some())
    }
}

impl Role {
    /// A boot loader leaves no trace on a machine, and a stream's ISO holds the same system as its other files.
    pub fn shapes_the_system(self, origin: &Origin) -> bool {
        match self {
            Self::Shim | Self::Grub => false,
            Self::Iso => origin.stream().is_none(),
            Self::Kernel | Self::Initrd | Self::Rootfs | Self::DiskImage | Self::ProvisioningOs => true,
        }
    }
}

impl Sha256 {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Architecture {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// UEFI has this in the names of its programs.
    pub fn uefi_name(self) -> &'static str {
        match self {
            Self::X86_64 => "x64",
            Self::Aarch64 => "aa64",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }
}

impl Origin {
    pub fn stream(&self) -> Option<&Location> {
        match self {
            Self::Stream(stream) | Self::Locked { stream, .. } => Some(stream),
            Self::Files(_) => None,
        }
    }

    /// Returns the origin without the files that make no difference to a machine.
    pub fn of_the_system(&self) -> Self {
        let mut origin = self.clone();
        let trim = |release: &mut Release| release.artifacts.retain(|artifact| artifact.role.shapes_the_system(self));
        match &mut origin {
            Self::Stream(_) => {}
            Self::Locked { releases, .. } => releases.iter_mut().for_each(|locked| trim(&mut locked.release)),
            Self::Files(release) => trim(release),
        }
        origin
    }
}

impl Location {
    pub fn as_str(&self) -> &str {
        let (Self::Url(text) | Self::Path(text)) = self;
        text
    }

    pub fn url(text: &str) -> Result<Self, &'static str> {
        match Url::parse(text) {
            Ok(url) if url.is_http() && !url.split_host().0.is_empty() => Ok(Self::Url(text.into())),
            _ => Err("expected a URL that begins with https:// or http://"),
        }
    }

    fn path(text: &str) -> Result<Self, &'static str> {
        if text.contains("://") {
            return Err("a download needs its checksum: write {url: …, sha256: …}");
        }
        if text.contains(char::is_control) {
            return Err("a path cannot hold a line break or control character");
        }
        Ok(Self::Path(if text.starts_with('/') { text.into() } else { within_directory(text)? }))
    }

    fn of_stream(text: &str) -> Result<Self, &'static str> {
        if text.contains("://") {
            Self::url(text)
        } else if !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') {
            Ok(Self::Url(format!("{FEDORA_STREAMS}/{text}.json")))
        } else {
            Self::path(text)
        }
    }

    /// Returns the path, or the URL without what could be a credential.
    pub fn shown(&self) -> String {
        match self {
            Self::Url(url) => Url::parse(url).map(|url| url.redacted()).unwrap_or_default(),
            Self::Path(path) => path.clone(),
        }
    }

    pub fn file_name(&self) -> &str {
        let path = match self {
            Self::Url(url) => Url::parse(url).map_or("", |url| url.path),
            Self::Path(path) => path,
        };
        path.rsplit('/').next().unwrap_or_default()
    }
}

impl Release {
    pub fn os_name(&self) -> &'static str {
        name_of_os(self.os)
    }

    pub fn has_iso(&self) -> bool {
        self.artifacts.iter().any(|artifact| artifact.role == Role::Iso)
    }

    pub fn adds_iso_to(&self, other: &Self) -> bool {
        self.has_iso() && !other.has_iso() && self.artifacts.starts_with(&other.artifacts)
    }

    pub fn drop_iso(&mut self) {
        self.artifacts.retain(|artifact| artifact.role != Role::Iso);
    }

    pub fn of_provisioning(url: &str) -> Result<Self, &'static str> {
        let location = Location::url(url)?;
        let sha256 = Url::parse(url)?.parameter("sha256");
        let sha256 = sha256.ok_or("the URL must end in ?sha256= and the checksum of the unpacked image")?;
        let artifact = Artifact { role: Role::ProvisioningOs, location, sha256: Some(sha256.try_into()?) };
        Ok(Self { os: Os::CoreOs, version: None, artifacts: vec![artifact] })
    }
}

fn name_of_os(os: Os) -> &'static str {
    if os == Os::Flatcar { "flatcar" } else { "fcos" }
}

fn write_os<S: serde::Serializer>(os: &Os, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(name_of_os(*os))
}
