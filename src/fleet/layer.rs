//! One config of a machine's merge, and the way from a finding about it back to its file.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use crate::butane::Translated;
use crate::document::{At, Code, Diagnostic, Element, Finding, Findings, Source, Text};
use crate::ignition::lint::{self, Carrier, Context, Os};
use crate::ignition::{self, Spec, v3};
use crate::resource::DaemonSettings;

/// One document of a config file.
pub(super) struct Document {
    /// This is the file's path within the fleet.
    pub name: Text,
    pub source: Arc<Source>,
    pub root: Element,
}

pub(super) enum Format {
    Ignition,
    MachineConfig,
    /// The translation has given up its config, and is kept to relocate findings.
    Butane(Box<Translated>),
}

pub(super) struct Layer {
    pub config: Arc<v3::Config>,
    pub document: Arc<Document>,
    /// This is the system that the file is written for.
    pub os: Os,
    format: Format,
    /// The values on these lines hold stand-ins for secrets, so nothing can be said of them.
    pub stand_in_lines: Vec<RangeInclusive<usize>>,
    /// There is a list for each system, since many pools and hosts may share the layer.
    lints: [OnceLock<Vec<Diagnostic>>; 2],
}

impl Layer {
    pub fn new(config: v3::Config, document: Arc<Document>, format: Format, os: Os) -> Self {
        Self { config: config.into(), document, os, format, stand_in_lines: Vec::new(), lints: Default::default() }
    }

    /// A layer comes back only if there is no error.
    pub fn of_butane(
        (translated, mut findings): (Option<Translated>, Findings),
        document: &Arc<Document>,
        stand_in_lines: Vec<RangeInclusive<usize>>,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        let layer = translated.map(|mut translated| {
            let mut config = std::mem::take(&mut translated.config);
            if let Some(parts) = &translated.machine_config {
                config =
                    with_settings(config, &parts.settings, &At::Root.key("openshift"), "kernel_type", &mut findings);
            }
            let os = if document.root.text_at(&["variant"]) == "flatcar" { Os::Flatcar } else { Os::CoreOs };
            Self { stand_in_lines, ..Self::new(config, document.clone(), Format::Butane(translated.into()), os) }
        });
        let mut diagnostics = document.source.locate_all(&document.root, &findings);
        if let Some(layer) = &layer {
            diagnostics.retain(|finding| finding.is_error() || !layer.holds_stand_in(finding));
        }
        (layer.filter(|_| !findings.has_errors()), diagnostics)
    }

    /// Returns the errors that hold whatever the layer is merged with. None depends on the system.
    pub fn lint_errors(&self) -> impl Iterator<Item = Diagnostic> {
        self.lints(self.os).iter().filter(|finding| finding.is_error()).cloned()
    }

    /// Returns the warnings that hold on a machine with this system, whatever the layer is merged with.
    pub fn lint_warnings(&self, os: Os) -> impl Iterator<Item = Diagnostic> {
        self.lints(os).iter().filter(|finding| !finding.is_error()).cloned()
    }

    /// Warns if the layer is Butane for the other system.
    pub fn variant_warning(&self, os: Os) -> Option<Diagnostic> {
        if !matches!(self.format, Format::Butane(_)) || self.os == os {
            return None;
        }
        let mut findings = Findings::default();
        let warning = findings
            .warn(&At::Root.key("variant"), format!("this variant is not for {}, which the image is", os.name()))
            .code(Code::WrongOs)
            .hint("write `variant: fcos` for CoreOS and `variant: flatcar` for Flatcar, each with its own `version`");
        Some(self.document.source.locate(&self.document.root, warning))
    }

    fn lints(&self, os: Os) -> &[Diagnostic] {
        let context = Context { os, carrier: Carrier::Ignition };
        self.lints[os as usize].get_or_init(|| self.locate_all(lint::lint(&self.config, context)))
    }

    /// Places findings about the layer's Ignition config.
    pub fn locate_all(&self, findings: Findings) -> Vec<Diagnostic> {
        let located = findings.0.into_iter().map(|finding| self.locate(finding));
        located.filter(|finding| !self.holds_stand_in(finding)).collect()
    }

    pub fn locate(&self, finding: Finding) -> Diagnostic {
        let mut findings = Findings::default();
        match &self.format {
            Format::Ignition => findings.0.push(finding),
            Format::MachineConfig => findings.absorb(&At::Root.key("spec").key("config"), Findings(vec![finding])),
            Format::Butane(translated) => findings.0.push(translated.relocate(finding)),
        }
        self.document.source.locate(&self.document.root, &findings.0[0])
    }

    /// Whether the layer has a file, unit, device or account of this name.
    pub fn mentions(&self, name: &Text) -> bool {
        let v3::Config { storage, systemd, passwd, .. } = &*self.config;
        self.config.node_paths().any(|path| path == name)
            || systemd.units.iter().any(|unit| unit.name == *name)
            || storage.disks.iter().any(|disk| disk.device == *name)
            || storage.filesystems.iter().any(|filesystem| filesystem.device == *name)
            || storage.luks.iter().any(|volume| volume.name == *name)
            || storage.raid.iter().any(|array| array.name == *name)
            || passwd.users.iter().any(|user| user.name == *name)
    }

    fn holds_stand_in(&self, finding: &Diagnostic) -> bool {
        self.stand_in_lines.iter().any(|lines| lines.contains(&finding.line))
    }
}

/// Makes a MachineConfig's kernel arguments Ignition's, and refuses the settings that nothing would apply.
pub(super) fn with_settings(
    config: v3::Config,
    settings: &DaemonSettings,
    at: &At<'_>,
    kernel_type_key: &'static str,
    findings: &mut Findings,
) -> v3::Config {
    let DaemonSettings { os_image_url, extensions_image, kernel_arguments, extensions, fips, kernel_type } = settings;
    let unapplied = [
        ("osImageURL", !os_image_url.is_empty()),
        ("baseOSExtensionsContainerImage", !extensions_image.is_empty()),
        (kernel_type_key, !matches!(&**kernel_type, "" | "default")),
        ("extensions", !extensions.is_empty()),
        ("fips", *fips),
    ];
    for (key, _) in unapplied.into_iter().filter(|(_, is_set)| *is_set) {
        let message = format!("only OpenShift's daemon applies `{key}`, and a fleet's machines have none");
        findings.error(&at.key(key), message).code(Code::FleetField).hint("remove it, or apply it in the cluster");
    }
    if kernel_arguments.is_empty() {
        return config;
    }
    let mut arguments = v3::Config::empty(Spec::V3_3);
    // OpenShift splits an entry at its spaces, unless it has quotes.
    for entry in kernel_arguments {
        let words: Vec<_> = if entry.contains('"') { vec![&**entry] } else { entry.split_whitespace().collect() };
        arguments.kernel_arguments.should_exist.extend(words.into_iter().map(Text::from));
    }
    let words = &arguments.kernel_arguments.should_exist;
    if words.iter().collect::<std::collections::HashSet<_>>().len() < words.len() {
        let message = "a kernel argument is repeated, and Ignition can set each only once";
        findings
            .warn(at, message)
            .code(Code::Duplicate)
            .hint("if the repeat matters, set it with `rpm-ostree kargs` in a unit");
    }
    ignition::merge(vec![config, arguments])
}
