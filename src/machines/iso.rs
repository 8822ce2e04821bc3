//! A machine's own ISO, as its arming keeps it.

use serde::{Deserialize, Serialize};

use crate::document::Text;
use crate::fleet::image::Architecture;

/// It holds all that is laid over the image's file, so every server sends the same bytes whatever changes meanwhile.
/// It has no `Debug`, since it holds the secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Iso {
    /// This is in its URL, and in its pointer.
    pub secret: String,
    /// This is the digest of the image.
    pub image: Text,
    pub architecture: Architecture,
    pub arguments: String,
    /// This holds the pointer. It is in base64.
    pub initrd: String,
}

/// The server leaves this in its note, so that a command can make an ISO that leads to it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IsoOffer {
    /// This is the boot port, as a URL without a path.
    pub plain_origin: String,
    pub secure_origin: String,
    /// These are the CAs of the TLS port, as PEM.
    pub authorities: String,
    pub images: Vec<OfferedIso>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferedIso {
    pub name: Text,
    pub architecture: Architecture,
    pub digest: Text,
    /// This stands for what the server's files say of the image.
    pub origin: Text,
    pub room_for_arguments: usize,
}

impl Iso {
    pub fn has_secret(&self, given: &str) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(self.secret.as_bytes(), given.as_bytes()).is_ok()
    }

    /// The start of the secret tells this ISO's URL from another's, and is too little of it to open anything.
    pub fn mark(&self) -> String {
        self.secret.chars().take(8).collect()
    }
}
