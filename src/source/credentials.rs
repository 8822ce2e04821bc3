//! A directory of secrets that systemd has loaded as credentials.
//!
//! `LoadCredential=secrets:DIR` makes no directory `secrets`. It gives `DIR/luks/w01` the name `secrets_luks_w01`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::document::text::printable;
use crate::fleet::SecretError;

pub struct Credentials {
    folder: PathBuf,
    prefix: String,
    /// This is the secret that each credential was taken for.
    taken_for: HashMap<String, String>,
}

impl Credentials {
    /// There are some if `directory` names a credential of this process.
    pub fn standing_for(directory: &Path) -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("CREDENTIALS_DIRECTORY")?);
        let prefix = directory.file_name()?.to_str()?.to_owned();
        let is_credential = directory.parent() == Some(&folder) && !directory.is_dir();
        is_credential.then(|| Self { folder, prefix, taken_for: HashMap::new() })
    }

    /// Returns the folder and the file that hold a secret.
    pub fn locate(&mut self, name: &str) -> Result<(PathBuf, String), SecretError> {
        let file = format!("{}_{}", self.prefix, name.replace('/', "_"));
        let first = self.taken_for.entry(file.clone()).or_insert_with(|| name.into());
        if first != name {
            let cause = format!("systemd gives it the same credential as `{}`; rename one of them", printable(first));
            return Err(SecretError::Unreadable(cause));
        }
        Ok((self.folder.clone(), file))
    }
}
