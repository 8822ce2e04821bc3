//! Butane configs, read as Butane reads them.
//!
//! The fields are read straight into Ignition's model. What Butane's shorthand generates is then laid underneath, so
//! that the author's own entries win, and the result is checked against the variant's rules and Ignition's.

mod boot_device;
mod fields;
mod generated;
mod grub;
mod local;
mod mounts;
mod openshift;
mod origins;
mod resource;
mod rules;
mod sections;
mod storage;
mod trees;
mod version;

pub use self::local::{LocalError, LocalFiles, NoFiles, TreeEntry, TreeKind};
pub use self::mounts::escape_path;
pub use self::openshift::MachineConfigParts;

use self::fields::Context;
use self::origins::Origins;
use self::version::Version;
use crate::document::{At, Diagnostic, Element, Finding, Findings, Severity, Source, has_extension, yaml};
use crate::ignition::{v3, validate};

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether embedded contents are gzipped where that makes them shorter, as Butane does.
    pub compress: bool,
    /// Whether a string may stand for a number or a boolean. A template yields only strings.
    pub templated: bool,
    /// The caller has validated this very document before, and so wants neither the last checks nor findings' places.
    pub is_repeat: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { compress: true, templated: false, is_repeat: false }
    }
}

/// What a Butane config stands for.
#[derive(Debug, Clone)]
pub struct Translated {
    /// It is valid, and in the spec that belongs to the Butane version.
    pub config: v3::Config,
    /// Only the `openshift` variant has these.
    pub machine_config: Option<MachineConfigParts>,
    origins: Origins,
}

impl Translated {
    /// Moves a finding about `config` to the Butane field that produced what it concerns.
    pub fn relocate(&self, finding: Finding) -> Finding {
        self.origins.relocate(finding)
    }

    pub fn relocate_all(&self, findings: Findings) -> Findings {
        Findings(findings.0.into_iter().map(|finding| self.relocate(finding)).collect())
    }

    /// Wraps `config` as the MachineConfig that the `openshift` variant stands for.
    pub fn to_machine_config(&self, config: &impl serde::Serialize) -> Option<serde_json::Value> {
        Some(self.machine_config.as_ref()?.wrap(config))
    }
}

pub fn is_butane_name(name: &str) -> bool {
    has_extension(name, &["bu", "fcc", "rcc"])
}

/// Whether the document has Butane's `variant`. Ignition and Kubernetes ignore a stray key of that name.
pub fn is_butane(root: &Element) -> bool {
    root.get("variant").is_some() && root.get("apiVersion").is_none() && root.dig(&["ignition", "version"]).is_none()
}

/// Reads the text in Butane's dialect of YAML, which is the only tree that `translate` reads correctly.
pub fn parse(source: &Source) -> Result<Element, Box<Diagnostic>> {
    if let Some(mut damage) = source.damage() {
        damage.severity = Severity::Error;
        return Err(damage.into());
    }
    yaml::butane_document(&source.text).map_err(|error| source.syntax_error(&error).into())
}

/// Parses the file if its name or its contents say that it is Butane.
pub fn recognise(source: &Source) -> Result<Option<Element>, Box<Diagnostic>> {
    if is_butane_name(&source.name) {
        return parse(source).map(Some);
    }
    Ok(parse(source).ok().filter(is_butane))
}

/// A result comes back only if there is no error. The findings' paths are those of `root`.
pub fn translate(root: &Element, files: &mut dyn LocalFiles, options: &Options) -> (Option<Translated>, Findings) {
    let mut findings = Findings::default();
    let Some(version) = Version::declared(root, &mut findings) else {
        return (None, findings);
    };
    let origins = if options.is_repeat { Origins::unrecorded() } else { Origins::default() };
    let mut context = Context { version, options: *options, files, findings, origins, embedded: 0 };
    let built = build(root, &mut context);
    let Context { findings, origins, .. } = context;
    (built.map(|(config, machine_config)| Translated { config, machine_config, origins }), findings)
}

/// Each stage needs the one before it to have succeeded, or its findings would only be echoes.
fn build(root: &Element, context: &mut Context<'_>) -> Option<(v3::Config, Option<MachineConfigParts>)> {
    let document = context.object(root, &At::Root, sections::read);
    let sections::Document { mut config, shorthand, boot_device, grub, machine_config } = document;
    if context.findings.has_errors() {
        return None;
    }

    rules::check_reuse_by_label(&config, &boot_device.mirror, context);
    trees::add(&shorthand.trees, &mut config.storage, context);
    let mut generated = v3::Config::empty(context.version.spec);
    grub::generate(&grub, &mut generated, context);
    boot_device.generate(&mut generated, context);
    mounts::generate(&shorthand.mounts, &config.storage.luks, &mut generated, context);
    let mut config = generated::lay_under(generated, config, context);
    if context.findings.has_errors() {
        return None;
    }

    let mut findings = Findings::default();
    if let Some(parts) = &machine_config {
        parts.complete(&mut config, context);
        openshift::check(&config, context.version, &mut findings);
    }
    if !context.options.is_repeat {
        findings.0.extend(validate::spec3(&config).0);
        rules::check(&config, context.version, &mut findings);
    }
    context.report(findings);
    (!context.findings.has_errors()).then_some((config, machine_config))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(body: &str, options: Options) -> Option<Translated> {
        let source = Source::new("a.bu", format!("variant: fcos\nversion: 1.5.0\n{body}").as_bytes()).unwrap();
        translate(&parse(&source).unwrap(), &mut NoFiles, &options).0
    }

    #[test]
    fn a_template_can_yield_numbers_and_booleans() {
        let body = "storage: {files: [{path: /a, mode: '0600', overwrite: 'false'}]}";
        let options = Options { templated: true, ..Options::default() };
        let file = translated(body, options).unwrap().config.storage.files.remove(0);
        assert_eq!((file.mode, file.overwrite), (Some(0o600), Some(false)));
        assert!(translated(&body.replace("0600", "rw"), options).is_none());
        assert!(translated(body, Options::default()).is_none());
    }

    #[test]
    fn compression_can_be_turned_off() {
        let body = format!("storage: {{files: [{{path: /a, contents: {{inline: {}}}}}]}}", "a".repeat(500));
        for compress in [true, false] {
            let config = translated(&body, Options { compress, ..Options::default() }).unwrap().config;
            assert_eq!(config.storage.files[0].contents.is_gzip(), compress);
        }
    }

    #[test]
    fn a_later_finding_moves_to_the_field_that_produced_its_subject() {
        let body = "storage: {filesystems: [{device: /dev/a, format: xfs, path: /var, with_mount_unit: true}]}
systemd: {units: [{name: a.service}]}";
        let translated = translated(body, Options::default()).unwrap();
        let mut findings = Findings::default();
        for (_, at) in crate::ignition::each(&translated.config.systemd.units, &At::Root.key("systemd").key("units")) {
            findings.warn(&at.key("name"), "");
        }
        let paths: Vec<_> = translated.relocate_all(findings).0.iter().map(|found| found.path.to_string()).collect();
        assert_eq!(paths, ["storage.filesystems[0].with_mount_unit", "systemd.units[0].name"]);
    }
}
