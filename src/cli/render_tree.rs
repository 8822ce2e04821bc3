//! `render --dest-dir`.

use std::path::Path;

use serde_json::{Value, json};

use super::console::{self, CommandError, Console, Outcome};
use super::serving::NO_TEMPLATES;
use crate::Manifests;
use crate::document::{Diagnostic, yaml};
use crate::fs::{self, PUBLIC_MODE};
use crate::manifest::in_reading_order;
use crate::resource::{ControllerConfig, MCO_API_VERSION};
use crate::source::bootstrap::{CONFIGS_DIR, CONTROLLER_CONFIG_FILE, pool_file};
use crate::source::scan::SKIP_MARKER;

/// Nothing is written unless every pool renders, and a pool's file comes after the config that it names.
pub fn write(manifests: &Manifests, origin: &Path, only: Option<&str>, base: &Path, console: &Console) -> Outcome {
    let pools = manifests.chosen_pools(only);
    let (mut objects, mut diagnostics) =
        (vec![(base.join(CONTROLLER_CONFIG_FILE), controller_config(manifests))], Vec::new());
    for &pool in if pools.is_empty() { &["master"][..] } else { &pools } {
        match manifests.rendered(pool) {
            Err(error) => diagnostics.extend_from_slice(error.diagnostics()),
            Ok((rendered, warnings)) => {
                diagnostics.extend(warnings);
                let configuration = json!({"configuration": {"name": rendered.name}});
                let object = json!({
                    "apiVersion": MCO_API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": pool},
                    "spec": configuration, "status": configuration,
                });
                objects.push((base.join(CONFIGS_DIR).join(format!("{}.yaml", rendered.name)), rendered.to_object()));
                objects.push((pool_file(base, pool), object));
            }
        }
    }
    let diagnostics = in_reading_order(diagnostics);
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(CommandError::Findings(diagnostics));
    }
    console::show(&diagnostics);
    fs::create_dir(base)?;
    if base.canonicalize().is_ok_and(|base| origin.canonicalize().is_ok_and(|origin| base.starts_with(origin))) {
        fs::write(&base.join(SKIP_MARKER), b"", PUBLIC_MODE)?;
    }
    for (path, object) in &objects {
        path.parent().map(fs::create_dir).transpose()?;
        fs::write_secret(path, yaml::write(object).as_bytes())?;
    }
    console::warn(NO_TEMPLATES);
    if !manifests.set.hosts.all().is_empty() {
        console::warn("`bootstrap` serves no HostConfigs, so they are left out");
    }
    let written: Vec<_> = objects.iter().map(|(path, _)| path.to_string_lossy()).collect();
    console.report(&json!({"written": written}), || written.join("\n") + "\n")
}

/// `bootstrap` waits for one, so a directory without gets an empty one.
fn controller_config(manifests: &Manifests) -> Value {
    let empty = json!({
        "apiVersion": MCO_API_VERSION, "kind": "ControllerConfig", "metadata": {"name": ControllerConfig::NAME}, "spec": {},
    });
    manifests.set.controller_config().map_or(empty, |own| own.node.to_value())
}
