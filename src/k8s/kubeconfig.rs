//! Finding the cluster and the credentials for it.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::fs::shown;

/// Why there is no client. No form of it quotes a kubeconfig, which holds credentials.
#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("there is no kubeconfig, and this is not a pod with a service account; pass --kubeconfig")]
    Missing,
    #[error("cannot use the kubeconfig {}: {cause}", shown(.path))]
    File { path: PathBuf, cause: String },
    #[error("the kubeconfig is unusable: {0}")]
    Unusable(String),
}

pub async fn load(given: Option<&Path>) -> Result<Config, CredentialsError> {
    let paths = given.map_or_else(default_paths, |path| vec![path.into()]);
    let Some(first) = paths.first() else {
        return Config::incluster().map_err(|_| CredentialsError::Missing);
    };
    let mut merged = Kubeconfig::default();
    for path in &paths {
        let mut next = Kubeconfig::read_from(path).map_err(|error| file_error(path, error))?;
        // kubectl writes an empty name for "none", which must not hide a later file's context.
        next.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(next).map_err(|error| file_error(path, error))?;
    }
    let config = Config::from_custom_kubeconfig(merged, &KubeConfigOptions::default()).await;
    config.map_err(|error| file_error(first, error))
}

/// Like kubectl, and unlike kube, this passes over listed files that do not exist.
fn default_paths() -> Vec<PathBuf> {
    let mut paths: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|listed| !listed.is_empty()) {
        Some(listed) => std::env::split_paths(&listed).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    paths.retain(|path| path.exists());
    paths
}

fn file_error(path: &Path, error: KubeconfigError) -> CredentialsError {
    let cause = match error {
        // The parser's own message quotes the text around the mistake.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("it is not a kubeconfig; look at line {}, column {}", place.line(), place.column()),
            None => "it is not a kubeconfig".into(),
        },
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        other => other.to_string(),
    };
    CredentialsError::File { path: path.into(), cause }
}
