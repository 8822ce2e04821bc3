//! Finding the cluster and the credentials for it.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::document::Source;
use crate::fs::{self, shown};

pub async fn load(path: Option<&Path>) -> Result<Config, String> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = match path {
        Some(path) => vec![path.into()],
        None if listed.is_empty() => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        None => std::env::split_paths(&listed).collect(),
    };
    paths.retain(|candidate| path.is_some() || candidate.exists());
    let Some(first) = paths.first() else {
        return Config::incluster()
            .or(Err("there is no kubeconfig, and this is not a pod with a service account; pass --kubeconfig".into()));
    };
    let unusable = |error: KubeconfigError| format!("cannot use the kubeconfig {}: {error}", shown(first));
    let mut merged = Kubeconfig::default();
    for path in &paths {
        merged = merged.merge(read(path)?).map_err(unusable)?;
    }
    Config::from_custom_kubeconfig(merged, &KubeConfigOptions::default()).await.map_err(unusable)
}

/// kube's own reader quotes the text around a mistake, which here is a credential.
fn read(path: &Path) -> Result<Kubeconfig, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let root =
        Source::new(&shown(path), &bytes).and_then(|source| source.document()).map_err(|fault| fault.one_line())?;
    let mut config: Kubeconfig =
        serde_json::from_value(root.to_value()).map_err(|_| format!("{} is not a kubeconfig", shown(path)))?;
    let clusters = config.clusters.iter_mut().flat_map(|named| &mut named.cluster);
    let users = config.auth_infos.iter_mut().flat_map(|named| &mut named.auth_info);
    let of_users = users.flat_map(|user| [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
    for file in clusters.map(|cluster| &mut cluster.certificate_authority).chain(of_users).flatten() {
        *file = path.with_file_name("").join(&*file).to_string_lossy().into();
    }
    Ok(config)
}
