//! `render --dest-dir`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::console::{self, CommandError, Console, Outcome};
use super::serving::NO_TEMPLATES;
use crate::Manifests;
use crate::api::rendered_tree::RenderedTree;
use crate::fs::shown;

/// Nothing is written unless every pool renders.
pub fn write(manifests: &Manifests, origin: &Path, only: Option<&str>, base: &Path, console: &Console) -> Outcome {
    let tree = RenderedTree::new(manifests, only, base).map_err(CommandError::Findings)?;
    console::show(&tree.warnings);
    let changes = tree.write(origin).map_err(|error| CommandError::Message(error.to_string()))?;
    console::warn(NO_TEMPLATES);
    if !manifests.set.hosts.all().is_empty() {
        console::warn("`bootstrap` serves no HostConfigs, so they are left out");
    }
    for path in &changes.removed {
        console::note(format!("removed {}, since its pool is gone", shown(path)));
    }
    let names = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy().into()).collect::<Vec<String>>();
    let written = names(&changes.written);
    console.report(&json!({"written": written, "removed": names(&changes.removed)}), || written.join("\n") + "\n")
}
