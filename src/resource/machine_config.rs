//! MachineConfig.

use std::collections::HashMap;

use serde::Serialize;

use super::fields::Fields;
use super::selector::{Labels, read_labels};
use super::{ROLE_LABEL, annotation};
use crate::document::{At, Code, Element, Finding, Findings, Severity, Text, nearest};
use crate::ignition::v3::{self, SPECIAL_MODE_BITS};
use crate::ignition::{Config, Spec, TranslateOptions};

const SPEC_KEYS: &[&str] =
    &["config", "kernelArguments", "extensions", "fips", "kernelType", "osImageURL", "baseOSExtensionsContainerImage"];
const KERNEL_TYPES: [&str; 3] = ["default", "realtime", "64k-pages"];
const EXTENSIONS: [&str; 7] =
    ["ipsec", "kerberos", "kernel-devel", "sandboxed-containers", "sysstat", "two-node-ha", "usbguard"];
const GENERATED: &str = "machineconfiguration.openshift.io/generated-by-controller-version";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct MachineConfig {
    pub name: String,
    pub labels: Labels,
    /// Whether OpenShift's controller wrote it.
    pub generated: bool,
    /// `spec.config` in spec 3. Absent if there is none, or it is invalid.
    pub ignition: Option<v3::Config>,
    /// The spec that `spec.config` was written in.
    pub declared: Option<Spec>,
    pub settings: DaemonSettings,
}

/// The part of the spec that the node's daemon applies, and not Ignition.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonSettings {
    #[serde(rename = "osImageURL")]
    pub os_image_url: Text,
    #[serde(rename = "baseOSExtensionsContainerImage")]
    pub extensions_image: Text,
    pub kernel_arguments: Vec<Text>,
    pub extensions: Vec<Text>,
    pub fips: bool,
    pub kernel_type: Text,
}

impl MachineConfig {
    /// Reads a config that has been rendered already, or that is only looked at.
    pub fn read(object: &Element) -> (Self, Findings) {
        Self::read_checking(object, |_, _| {})
    }

    /// Reads a config that is about to be merged, under OpenShift's rules for those.
    pub fn read_input(object: &Element) -> (Self, Findings) {
        let (config, mut findings) = Self::read_checking(object, refuse_special_file_modes);
        let mut root = Fields::root(object, &mut findings);
        root.only(&["apiVersion", "kind", "metadata", "spec", "status"], Severity::Warning);
        // The reader of manifests names a kustomize patch as such.
        let patch = object.entries().find(|entry| &*entry.key == "$patch").map(|entry| entry.key_span);
        findings.0.retain(|finding| patch.is_none() || finding.key != patch);
        config.check_settings(&At::Root.key("spec"), &mut findings);
        (config, findings)
    }

    pub fn role(&self) -> Option<&str> {
        self.labels.get(ROLE_LABEL).map(String::as_str)
    }

    fn read_checking(object: &Element, check: fn(&Config, &mut Findings)) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let labels = read_labels(root.object("metadata").object("labels"));
        let name = root.object("metadata").text("name").to_string();
        let mut spec = root.object("spec");
        spec.only(SPEC_KEYS, Severity::Warning);
        let settings = DaemonSettings {
            os_image_url: spec.text("osImageURL"),
            extensions_image: spec.text("baseOSExtensionsContainerImage"),
            kernel_arguments: spec.texts("kernelArguments"),
            extensions: spec.texts("extensions"),
            fips: spec.flag("fips"),
            kernel_type: spec.text("kernelType"),
        };
        let (mut ignition, mut declared) = (None, None);
        if let Some(node) = spec.node.get("config") {
            let (config, mut inner) = Config::read(node);
            if let Some(config) = &config {
                check(config, &mut inner);
            }
            declared = config.as_ref().map(Config::spec);
            ignition = config.and_then(|config| config.into_v3(&TranslateOptions::for_machine_config(), &mut inner));
            spec.findings.absorb(&spec.at.key("config"), inner);
        }
        let generated = !annotation(object, GENERATED).is_empty();
        (Self { name, labels, generated, ignition, declared, settings }, findings)
    }

    fn check_settings(&self, at: &At<'_>, findings: &mut Findings) {
        let DaemonSettings { kernel_type, extensions, .. } = &self.settings;
        if !kernel_type.is_empty() && !KERNEL_TYPES.contains(&&**kernel_type) {
            findings
                .error(&at.key("kernelType"), "unknown `kernelType`")
                .code(Code::InvalidValue)
                .hint(format!("use one of {}", KERNEL_TYPES.join(", ")));
        }
        for (index, extension) in extensions.iter().enumerate().filter(|(_, name)| !EXTENSIONS.contains(&&***name)) {
            let hint = nearest(extension, EXTENSIONS).map_or_else(
                || format!("it knows {}", EXTENSIONS.join(", ")),
                |meant| format!("did you mean `{meant}`?"),
            );
            findings
                .warn(&at.key("extensions").item(index, None), "OpenShift would refuse this unknown extension")
                .code(Code::OpenShiftRefuses)
                .hint(hint);
        }
        if let Some(spec @ (Spec::V2_3 | Spec::V2_4 | Spec::V3_6)) = self.declared {
            let message = format!("OpenShift would refuse spec {}", spec.short());
            findings
                .warn(&at.key("config").key("ignition").key("version"), message)
                .code(Code::OpenShiftRefuses)
                .hint("it reads 2.2 and 3.0 to 3.5");
        }
    }
}

fn refuse_special_file_modes(config: &Config, findings: &mut Findings) {
    const REFUSAL: &str = "OpenShift refuses a file mode above 0777";
    let modes: Vec<_> = match config {
        _ if config.spec() >= Spec::V3_6 => return,
        Config::V2(config) => config.storage.files.iter().map(|file| (&file.path, file.mode)).collect(),
        Config::V3(config) => config.storage.files.iter().map(|file| (&file.path, file.mode)).collect(),
    };
    let storage = At::Root.key("storage");
    let files = storage.key("files");
    // Validation warned of these modes already, and knows which of them are decimal slips.
    let is_special = |finding: &Finding| matches!(finding.code, Code::ModeDecimal | Code::ModeSpecialBits);
    let mut warnings: HashMap<_, _> = findings
        .0
        .iter_mut()
        .filter(|finding| is_special(finding))
        .map(|finding| (finding.path.to_string(), finding))
        .collect();
    let mut others = Findings::default();
    for (index, (path, mode)) in modes.into_iter().enumerate() {
        if mode.unwrap_or(0) & SPECIAL_MODE_BITS == 0 {
            continue;
        }
        let file = files.item(index, Some(path));
        match warnings.remove(&file.key("mode").path().to_string()) {
            Some(warning) => {
                warning.severity = Severity::Error;
                warning.message = format!("{REFUSAL} ({})", warning.message);
            }
            None => {
                others.error(&file.key("mode"), REFUSAL).code(Code::ModeSpecialBits);
            }
        }
    }
    findings.0.append(&mut others.0);
}
