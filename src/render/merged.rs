//! A pool's MachineConfigs merged into one, as OpenShift's render controller does it.

use serde_json::{Value, json};

use crate::document::{At, Findings, Text, json};
use crate::ignition::{self, Spec, compression_follows_source, content, v3, validate};
use crate::resource::{ControllerConfig, DaemonSettings, MCO_API_VERSION, MachineConfig};

#[derive(Debug, Clone)]
pub struct Rendered {
    pub name: String,
    pub config: v3::Config,
    pub settings: DaemonSettings,
}

impl Rendered {
    pub fn to_object(&self) -> Value {
        let mut spec = json!(self.settings);
        spec["config"] = json!(self.config);
        json!({"apiVersion": MCO_API_VERSION, "kind": "MachineConfig", "metadata": {"name": self.name}, "spec": spec})
    }
}

/// Worker configs come first, so that a custom pool's own configs win whatever their names.
pub fn order(config: &MachineConfig) -> (bool, &str) {
    (config.role() != Some("worker"), &config.name)
}

/// Merges valid configs that are in `order`. The findings' paths are those of a MachineConfig.
pub fn merge(pool: &str, configs: &[&MachineConfig], controller: &ControllerConfig) -> Result<Rendered, Findings> {
    let layers = configs.iter().filter_map(|config| config.ignition.clone()).map(compression_follows_source);
    let mut config = ignition::merge([v3::Config::empty(Spec::V3_5)].into_iter().chain(layers).collect());
    config.storage.files.iter_mut().for_each(overwrite_by_default);
    let settings = settings(configs, controller);

    let (mut findings, spec) = (Findings::default(), At::Root.key("spec"));
    findings.absorb(&spec.key("config"), Findings(validate::spec3(&config).errors().cloned().collect()));
    if &*settings.kernel_type != "default" && settings.extensions.iter().any(|name| &**name == "kernel-devel") {
        findings
            .error(&spec.key("kernelType"), "the extension `kernel-devel` works only with the default kernel")
            .hint("drop one of them");
    }
    if findings.has_errors() {
        return Err(findings);
    }
    let hash = content::sha256_hex(json::compact(&(&config, &settings)).as_bytes());
    Ok(Rendered { name: format!("rendered-{pool}-{}", &hash[..32]), config, settings })
}

/// The node's daemon always overwrites, so Ignition must too.
pub(super) fn overwrite_by_default(file: &mut v3::File) {
    if file.contents.source.is_some() {
        file.overwrite.get_or_insert(true);
    }
}

fn settings(configs: &[&MachineConfig], controller: &ControllerConfig) -> DaemonSettings {
    let all = || configs.iter().map(|config| &config.settings);
    // A generated config only repeats the ControllerConfig's image, and must not beat a user's.
    let image = |default: &Text, of: fn(&DaemonSettings) -> &Text| {
        let counted = configs.iter().filter(|config| !config.generated);
        counted.map(|config| of(&config.settings)).rfind(|image| !image.is_empty()).unwrap_or(default).clone()
    };
    let kernel_type = all().map(|settings| &*settings.kernel_type).rfind(|kind| !matches!(*kind, "" | "default"));
    DaemonSettings {
        os_image_url: image(&controller.os_image, |settings| &settings.os_image_url),
        extensions_image: image(&controller.extensions_image, |settings| &settings.extensions_image),
        kernel_arguments: all().flat_map(|settings| settings.kernel_arguments.clone()).collect(),
        extensions: all().flat_map(|settings| settings.extensions.clone()).collect(),
        fips: all().any(|settings| settings.fips),
        kernel_type: kernel_type.unwrap_or("default").into(),
    }
}
