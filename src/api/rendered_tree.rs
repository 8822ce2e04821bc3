//! Writing the installer's tree, which `bootstrap` reads, from a directory of manifests.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Manifests;
use crate::document::text::lenient;
use crate::document::{Diagnostic, single_document, yaml};
use crate::fs::{self, PUBLIC_MODE, Recorder, shown};
use crate::manifest::in_reading_order;
use crate::resource::{ControllerConfig, MCO_API_VERSION};
use crate::source::bootstrap::{CONFIGS_DIR, CONTROLLER_CONFIG_FILE, POOLS_DIR, pool_file};
use crate::source::scan::{self, SKIP_MARKER};

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("{} is read as manifests, so the tree would overwrite or hide them; give --dest-dir a folder of its own", shown(.0))]
    HoldsManifests(PathBuf),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A rendered tree is ready to be written under its base.
pub struct RenderedTree {
    base: PathBuf,
    /// A pool's file comes after the config that it names, so a live server never misses one.
    objects: Vec<(PathBuf, Value)>,
    /// These are all the pools that the manifests have, whether or not they were asked for.
    pools: HashSet<String>,
    pub warnings: Vec<Diagnostic>,
}

pub struct Changes {
    pub written: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
}

impl RenderedTree {
    /// Renders every pool, or only one. The error holds every finding, if any pool fails.
    pub fn new(manifests: &Manifests, only: Option<&str>, base: &Path) -> Result<Self, Vec<Diagnostic>> {
        let mut chosen = manifests.chosen_pools(only);
        if chosen.is_empty() {
            // Rendering this one gives the finding that there is no pool.
            chosen.push("master");
        }
        let mut objects = vec![(base.join(CONTROLLER_CONFIG_FILE), controller_config(manifests))];
        let mut diagnostics = Vec::new();
        for pool in chosen {
            match manifests.rendered(pool) {
                Err(error) => diagnostics.extend_from_slice(error.diagnostics()),
                Ok((rendered, warnings)) => {
                    diagnostics.extend(warnings);
                    objects
                        .push((base.join(CONFIGS_DIR).join(format!("{}.yaml", rendered.name)), rendered.to_object()));
                    objects.push((pool_file(base, pool), pool_object(pool, &rendered.name)));
                }
            }
        }
        let diagnostics = in_reading_order(diagnostics);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(diagnostics);
        }
        let pools = manifests.chosen_pools(None).into_iter().map(String::from).collect();
        Ok(Self { base: base.into(), objects, pools, warnings: diagnostics })
    }

    /// Writes the tree, and removes the files of pools that are gone. `origin` is where the manifests came from.
    pub fn write(self, origin: &Path) -> Result<Changes, TreeError> {
        let read = match scan::inodes_reached(origin) {
            Ok(inodes) => inodes,
            // The manifests came from stdin.
            Err(error) if error.kind() == ErrorKind::NotFound => HashSet::new(),
            Err(error) => return Err(io::Error::from(error).into()),
        };
        // A base such as `new/..` names a folder that exists only once the others on its way do.
        fs::create_dir(&self.base)?;
        let is_read = |path: &Path| inode(path).is_some_and(|inode| read.contains(&inode));
        let removed = self.files_of_removed_pools();
        if is_read(&self.base) {
            let is_origin = inode(&self.base) == inode(origin);
            if is_origin || !scan::read_once(&self.base).map_err(io::Error::from)?.is_empty() {
                return Err(TreeError::HoldsManifests(self.base));
            }
        } else {
            for file in self.objects.iter().map(|(path, _)| path).chain(&removed) {
                if let Some(path) = file.ancestors().take(2).find(|path| is_read(path)) {
                    return Err(TreeError::HoldsManifests(path.into()));
                }
            }
        }

        if self.base.canonicalize()?.ancestors().any(is_read) {
            fs::write(&self.base.join(SKIP_MARKER), b"", PUBLIC_MODE)?;
        }
        for (path, object) in &self.objects {
            if let Some(folder) = path.parent() {
                fs::create_dir(folder)?;
            }
            fs::write_secret(path, yaml::write(object).as_bytes())?;
        }
        for path in &removed {
            std::fs::remove_file(path).map_err(|error| fs::about("remove", path, &error))?;
        }
        Ok(Changes { written: self.objects.into_iter().map(|(path, _)| path).collect(), removed })
    }

    /// Finds what an earlier run wrote for pools that the manifests no longer have. Nobody else's files are among them.
    fn files_of_removed_pools(&self) -> Vec<PathBuf> {
        let files_in = |folder: &str| {
            let folder = self.base.join(folder);
            let entries = Recorder::default().list(&folder).unwrap_or_default();
            entries.into_iter().map(|entry| folder.join(entry.name)).collect::<Vec<_>>()
        };
        let (configs, mut found) = (files_in(CONFIGS_DIR), Vec::new());
        for path in files_in(POOLS_DIR) {
            if let Some(pool) = yaml_stem(&path)
                && !self.pools.contains(pool)
                && is_our_pool_file(&path, pool)
            {
                found.push(path.clone());
                found.extend(configs.iter().filter(|config| is_config_of(config, pool)).cloned());
            }
        }
        found
    }
}

fn pool_object(pool: &str, config: &str) -> Value {
    let configuration = json!({"configuration": {"name": config}});
    json!({
        "apiVersion": MCO_API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": pool},
        "spec": configuration, "status": configuration,
    })
}

/// `bootstrap` waits for a ControllerConfig, so a directory without one gets an empty one.
fn controller_config(manifests: &Manifests) -> Value {
    let empty = json!({
        "apiVersion": MCO_API_VERSION, "kind": "ControllerConfig", "metadata": {"name": ControllerConfig::NAME}, "spec": {},
    });
    manifests.set.controller_config().map_or(empty, |own| own.node.to_value())
}

fn is_our_pool_file(path: &Path, pool: &str) -> bool {
    let Ok(bytes) = Recorder::default().read(path) else { return false };
    let Ok(object) = single_document(&lenient(&bytes)) else { return false };
    object.to_value() == pool_object(pool, object.text_at(&["status", "configuration", "name"]))
}

fn is_config_of(path: &Path, pool: &str) -> bool {
    let hash = yaml_stem(path).and_then(|name| name.strip_prefix(&format!("rendered-{pool}-")));
    hash.is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn yaml_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".yaml")
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}
