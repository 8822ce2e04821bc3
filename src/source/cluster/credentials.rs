//! The kubeconfig that `start` gives a node, from the mounted token and the API's CA.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::document::Element;
use crate::document::text::lenient;
use crate::fs::{Contents, Follower, shown};
use crate::render;

pub const CONFIG_MAP: &str = "kubeconfig-data";

pub fn api_ca(config_map: &Element) -> Vec<u8> {
    BASE64_STANDARD.decode(config_map.text_at(&["binaryData", "ca-bundle.crt"])).unwrap_or_default()
}

pub struct TokenDir {
    folder: PathBuf,
    files: Follower,
}

impl TokenDir {
    pub fn new(folder: &Path) -> Self {
        let files = Follower::new(vec![folder.join("token"), folder.join("ca.crt")]);
        Self { folder: folder.into(), files: files.doubting(looks_unfinished) }
    }

    pub async fn changed(&mut self) {
        self.files.changed().await;
    }

    pub fn kubeconfig(&self, server: &str, api_ca: Option<&[u8]>) -> Result<Vec<u8>, String> {
        let filled = |index: usize, name: &str| {
            let empty = || format!("{} is empty", shown(&self.folder.join(name)));
            let bytes = self.files.contents()[index].as_deref().map_err(String::clone);
            let bytes = bytes.and_then(|bytes| if lenient(bytes).trim().is_empty() { Err(empty()) } else { Ok(bytes) });
            bytes.map_err(|cause| format!("{cause}; mount the Secret node-bootstrapper-token there"))
        };
        let token = lenient(filled(0, "token")?);
        let ca = api_ca.filter(|ca| !ca.is_empty()).map_or_else(|| filled(1, "ca.crt"), Ok)?;
        Ok(render::kubeconfig(server, ca, token.trim()))
    }
}

/// An empty file, or a JWT or PEM block that stops short, is most likely still being written.
fn looks_unfinished(contents: &Contents) -> bool {
    let text = contents.as_deref().map(lenient).unwrap_or_default();
    text.trim().is_empty()
        || (text.starts_with("eyJ") && text.matches('.').count() < 2)
        || text.matches("-----BEGIN").count() > text.matches("-----END").count()
}
