//! The kubeconfig that `start` gives a node, from the mounted token and the API's CA.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::document::Element;
use crate::document::text::lenient;
use crate::fs::{Contents, Follower, shown};
use crate::refusal::{Reason, Refusal};
use crate::render;

pub const CONFIG_MAP: &str = "kubeconfig-data";
const FILES: [&str; 2] = ["token", "ca.crt"];
const TOKEN: usize = 0;
const CA: usize = 1;

pub fn api_ca(config_map: &Element) -> Vec<u8> {
    BASE64_STANDARD.decode(config_map.text_at(&["binaryData", "ca-bundle.crt"])).unwrap_or_default()
}

pub struct TokenDir {
    folder: PathBuf,
    files: Follower,
}

impl TokenDir {
    pub fn new(folder: &Path) -> Self {
        let files = Follower::new(FILES.iter().map(|name| folder.join(name)).collect());
        Self { folder: folder.into(), files: files.doubting(looks_unfinished) }
    }

    pub async fn changed(&mut self) {
        self.files.changed().await;
    }

    /// The mounted CA stands in for `api_ca` where the cluster has none, or it may not be read.
    pub fn kubeconfig(&self, server: &str, api_ca: Option<&[u8]>) -> Result<Vec<u8>, Refusal> {
        let token = lenient(self.filled(TOKEN)?);
        let ca = match api_ca {
            Some(ca) if !ca.is_empty() => ca,
            _ => self.filled(CA)?,
        };
        Ok(render::kubeconfig(server, ca, token.trim()))
    }

    fn filled(&self, file: usize) -> Result<&[u8], Refusal> {
        let cause = match &self.files.contents()[file] {
            Ok(bytes) if !lenient(bytes).trim().is_empty() => return Ok(bytes),
            Ok(_) => format!("{} is empty", shown(&self.folder.join(FILES[file]))),
            Err(cause) => cause.to_string(),
        };
        Err(Reason::CredentialsMissing.because(format!("{cause}; mount the Secret node-bootstrapper-token there")))
    }
}

/// An empty file, or a JWT or PEM block that stops short, is most likely still being written.
fn looks_unfinished(contents: &Contents) -> bool {
    let text = contents.as_deref().map(lenient).unwrap_or_default();
    text.trim().is_empty()
        || (text.starts_with("eyJ") && text.matches('.').count() < 2)
        || text.matches("-----BEGIN").count() > text.matches("-----END").count()
}
